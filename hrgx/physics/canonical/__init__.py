"""The canonical ensembles of the ideal gas, in which any subset of B, Q, S and C is conserved exactly."""
