import pytest
import xarray as xr
from faults.fixtures import bench, cluster, unbroken  # noqa: F401
from faults.services import htcondor, network, slurm, sshd  # noqa: F401

from sparsesweep.pipeline import open_sweep, run


@pytest.fixture
def assert_equals_local_run(bench):  # noqa: F811
    """A check that the bench's store holds what one thread of this process computes."""

    def check():
        expected = run(bench.spec, bench.folder / "local.zarr", workers=1, progress=False)
        xr.testing.assert_equal(open_sweep(bench.store).compute(), expected.compute())

    return check
