"""Cutting the missing cells into blocks, lazily, and sized by the speeds measured so far."""

import itertools
import threading
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sparsesweep.pipeline.execution.block import Block, Report, Task
from sparsesweep.pipeline.execution.costs import cell_bytes, trial_seconds
from sparsesweep.pipeline.model.parameters import parameter
from sparsesweep.pipeline.spec.spec import why_skipped
from sparsesweep.pipeline.store.manifest import Cell, Manifest
from sparsesweep.pipeline.store.survey import batches

BLOCK_SECONDS = 1.0
#: A distributed task costs the driver a few milliseconds, so more workers need longer blocks.
SECONDS_A_WORKER = 0.02
FILE_SECONDS = 1e-4
_BLOCK_BYTES = 64_000_000


class Plan:
    """Hands out blocks. A cell's results do not depend on its block, so their sizes may adapt."""

    def __init__(
        self, manifest: Manifest, todo: NDArray[np.int32], attempts: dict[Cell, list[str]]
    ) -> None:
        """`todo` holds the number of seeds asked for in each cell to compute, and 0 elsewhere."""
        self.manifest, self.todo, self.attempts = manifest, todo, attempts
        self.cells = self.cells_left = int(np.count_nonzero(todo))
        self.trials = int(todo.sum(dtype=np.int64))
        self._tasks = self._in_order()
        self._speed: dict[str, float] = {}  # measured seconds for each estimated one, by solver
        self._lock = threading.Lock()
        self._cell_bytes = cell_bytes(manifest.form)
        self._estimate = lru_cache(4096)(self._estimate_at)

    def _in_order(self) -> Iterator[Task]:
        """Cells that share a matrix and seeds come together, so that a block draws them once."""
        manifest, last = self.manifest, self.todo.ndim - 1
        split = 1 + sum(parameter(name).shapes_matrix for name in manifest.grid.extent.axes)
        order = [*range(1, split), last, *range(split, last), 0]
        back = np.argsort(order).tolist()
        for place in itertools.chain.from_iterable(batches(self.todo.transpose(order) > 0)):
            cell = tuple(place[k] for k in back)
            yield Task(
                cell=cell,
                label=manifest.label(cell),
                point=manifest.point(cell),
                asked=int(self.todo[cell]),
                estimate=self._estimate(cell[:-1]),
                earlier=self.attempts.get(cell, []),
            )

    def _estimate_at(self, place: Cell) -> float:
        grid, form, point = self.manifest.grid, self.manifest.form, self.manifest.point(place)
        if why_skipped(grid, point):
            return FILE_SECONDS
        trials = form.seeds * trial_seconds(grid, self.manifest.label(place), point)
        return trials + FILE_SECONDS * len(form.variables)

    def take(self, workers: int) -> Block:
        """The next block, which is empty once all are handed out."""
        seconds = max(BLOCK_SECONDS, workers * SECONDS_A_WORKER)
        block: Block = []
        with self._lock:
            # Blocks shrink towards the end, so that the workers finish together.
            most = max(1, self.cells_left // (2 * workers))
            held = 0
            while len(block) < most and seconds > 0 and (task := next(self._tasks, None)):
                # A worker holds in memory all the cells that share their draws.
                held = held + 1 if block and block[-1].draws == task.draws else 1
                block.append(task)
                seconds -= task.estimate * self._speed.get(task.label, 4.0)
                if held * self._cell_bytes >= _BLOCK_BYTES:
                    break
            self.cells_left -= len(block)
        return block

    def learn(self, block: Block, report: Report) -> None:
        """Correct the estimates by how long a block took."""
        for label, seconds in report.seconds.items():
            speed = seconds / sum(task.estimate for task in block if task.label == label)
            # The first block may have waited for the compiler, so a faster one counts in full.
            self._speed[label] = min(speed, (speed + self._speed.get(label, speed)) / 2)
