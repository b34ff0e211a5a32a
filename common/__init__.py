"""What every layer shares: the error for bad input, and array types and checks."""
