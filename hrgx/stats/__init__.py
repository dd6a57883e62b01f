"""Priors, likelihoods, optimisation, sampling and evidence on plain arrays."""
