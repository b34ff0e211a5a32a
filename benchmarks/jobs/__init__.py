"""One module for each group of jobs; its ``rows()`` yields the results."""
