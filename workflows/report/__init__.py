"""One self-contained HTML page about a sweep, or about the shipped studies."""
