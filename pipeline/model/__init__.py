"""A sweep as plain data. It names code, but holds none."""
