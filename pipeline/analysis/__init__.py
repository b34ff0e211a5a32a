"""From stored trials to curves, thresholds and pictures. Nothing here runs a sweep."""
