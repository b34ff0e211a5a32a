"""Solvers that find the ℓ₀ optimum itself."""
