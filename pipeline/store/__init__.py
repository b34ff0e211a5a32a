"""The Zarr store: its layout, its chunks, and who may write them."""
