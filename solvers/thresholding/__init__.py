"""Solvers that take gradient steps and keep the largest entries."""
