"""The user's own functions, in any role: loading, shipping, identifying and calling them."""
