"""How hard a matrix is for sparse recovery. Every answer is exact, or a proven bracket."""
