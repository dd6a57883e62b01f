"""The ensemble sampler, its moves and its learnt proposal."""
