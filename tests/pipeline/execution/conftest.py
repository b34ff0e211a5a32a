from faults.fixtures import bench, unbroken  # noqa: F401
