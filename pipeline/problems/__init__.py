"""Designs, signals and noise: (parameters, seed) -> problem."""
