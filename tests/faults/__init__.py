"""Real processes and services, for tests that do harm to them."""
