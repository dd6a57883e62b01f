"""From data, a model and options to one fit: the `FitContext`."""
