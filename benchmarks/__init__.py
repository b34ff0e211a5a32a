"""Side-by-side timings. Run them with ``make bench``."""
