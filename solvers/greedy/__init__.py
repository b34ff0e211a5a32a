"""Greedy solvers: they add a column at each step, and refit. Start at omp.py."""
