"""Solvers that take gradient steps and keep the s largest entries."""
