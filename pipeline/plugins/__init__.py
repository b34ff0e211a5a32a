"""The user's own functions: loading them, telling when they change, and calling them."""
