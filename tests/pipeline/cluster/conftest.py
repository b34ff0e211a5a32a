from faults.fixtures import bench, cluster, unbroken  # noqa: F401
from faults.services import slurm, sshd  # noqa: F401
