"""Runs on each worker that sparsesweep starts. One that cannot import it stops at once."""

from typing import Any


def dask_setup(worker: Any) -> None:
    """Close the HTTP port, which has no authentication."""
    worker.http_server.stop()
