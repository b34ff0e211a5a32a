"""Running a plan on Dask's threaded scheduler."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask.config
import dask.system
import dask.threaded
from threadpoolctl import threadpool_limits

from sparsesweep.pipeline.running.block import run_block
from sparsesweep.pipeline.running.job import Job
from sparsesweep.pipeline.running.plan import Plan
from sparsesweep.pipeline.running.progress import Progress

_BLOCKS_A_GRAPH = 128  # for each worker


def default_workers() -> int:
    """All the cores that this process may use, unless Dask's configuration says otherwise."""
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def one_blas_thread() -> threadpool_limits:
    """Give each worker one core. A limit reaches only the libraries that are already loaded."""
    import scipy.linalg.cython_blas  # noqa: F401  (the BLAS that Numba's kernels call)

    return threadpool_limits(1)


def run_locally(job: Job, plan: Plan, progress: Progress, workers: int) -> None:
    stopped = threading.Event()

    def next_block() -> None:
        # A task takes its block as it starts, so that the block's size uses the latest timings.
        if not stopped.is_set() and (block := plan.take(workers)):
            report = run_block(job, block)
            plan.learn(block, report)
            progress.add(report)

    progress.workers = workers
    pool = ThreadPoolExecutor(workers, thread_name_prefix="sparsesweep")
    try:
        with one_blas_thread():
            while count := min(plan.cells_left, _BLOCKS_A_GRAPH * workers):
                graph = {("block", k): (next_block,) for k in range(count)}
                dask.threaded.get(graph, list(graph), pool=pool)
    finally:
        # Blocks that are under way stop by themselves once the run's claim is gone.
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
