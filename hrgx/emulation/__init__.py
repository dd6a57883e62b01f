"""Designs, Gaussian-process emulators, and their validation."""
