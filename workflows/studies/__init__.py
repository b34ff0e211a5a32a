"""The shipped studies: ordinary specs, the figures drawn from them, and the claims they test."""
