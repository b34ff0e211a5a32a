"""Solvers that follow a path of penalties λ, from large to small."""
