"""Readers for the user's matrix files. `matrix.read_matrix` is the way in."""
