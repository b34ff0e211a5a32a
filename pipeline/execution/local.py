"""Running a plan on Dask's threaded scheduler."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.config
import dask.system
import dask.threaded

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.block import Block, Report, run_block
from sparsesweep.pipeline.execution.child import Child
from sparsesweep.pipeline.execution.costs import needs_processes
from sparsesweep.pipeline.execution.job import Job, one_blas_thread, pack_job
from sparsesweep.pipeline.execution.plan import Plan
from sparsesweep.pipeline.execution.progress import Progress
from sparsesweep.pipeline.io.messages import say

_BLOCKS_A_GRAPH = 128  # for each worker
#: A run that ends within this many seconds starts no process.
_SHORT_RUN = 0.25
Runner = Callable[[Block], Report]


def default_workers() -> int:
    """All the cores that this process may use, unless Dask's configuration says otherwise."""
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)


def run_locally(job: Job, plan: Plan, progress: Progress, workers: int) -> None:
    """Run every block, on threads or, where those would not scale, with child processes too."""
    idle: queue.SimpleQueue[Runner] = queue.SimpleQueue()
    stopped = threading.Event()

    def join(runner: Runner) -> None:
        idle.put(runner)
        progress.workers += 1

    def next_block() -> None:
        runner = idle.get()
        try:
            # A task takes its block as it starts, so the block's size uses the latest timings.
            if not stopped.is_set() and (block := plan.take(workers)):
                report = runner(block)
                plan.learn(block, report)
                progress.add(report)
        finally:
            idle.put(runner)

    threads = 1 if needs_processes(plan.manifest.grid, job.form, workers) else workers
    for _ in range(threads):
        join(partial(run_block, job))
    pool = ThreadPoolExecutor(workers, thread_name_prefix="sparsesweep")
    try:
        with one_blas_thread(), _children(job, min(workers, plan.cells) - threads, join):
            while count := min(plan.cells_left, _BLOCKS_A_GRAPH * workers):
                graph = {("block", k): (next_block,) for k in range(count)}
                dask.threaded.get(graph, list(graph), pool=pool)
    finally:
        # Blocks that are under way stop by themselves once the run's claim is gone.
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _children(job: Job, count: int, join: Callable[[Runner], None]) -> Iterator[None]:
    """Start `count` processes in the background. Each joins the work once it is ready."""
    ended, children = threading.Event(), list[Child]()

    def start(child: Child) -> None:
        try:
            if not ended.wait(_SHORT_RUN):
                child.start()
                join(child)
        except (InputError, OSError) as error:
            if not ended.is_set() and child is children[0]:
                say(f"working on one core, since {error}")

    try:
        packed = pack_job(job) if count > 0 else b""
        children += [Child(job, packed) for _ in range(count)]
    except InputError as error:
        say(f"working on one core, since {error}")
    starters = [threading.Thread(target=start, args=[child], daemon=True) for child in children]
    for starter in starters:
        starter.start()
    try:
        yield
    finally:
        ended.set()
        for child, starter in zip(children, starters, strict=True):
            child.close()
            starter.join()
