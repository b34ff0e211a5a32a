"""Greedy solvers: one loop that adds a column at each step, with a score for each solver."""
