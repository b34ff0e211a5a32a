"""Named cluster profiles, and the Dask clusters that they start."""
