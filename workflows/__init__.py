"""What a person calls: the command line, the shipped studies and the report."""
