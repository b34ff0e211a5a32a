"""A sweep in motion: the plan of blocks, the work of one block, and the schedulers."""
