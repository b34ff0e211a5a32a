"""What a store holds so far: which trials are finished, which failed, and which are missing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Bools, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Box, Grid, Value
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.store.claim import describe_holder, holders
from sparsesweep.pipeline.store.comparison import remedies
from sparsesweep.pipeline.store.folder import Location, open_folder
from sparsesweep.pipeline.store.manifest import Index, places
from sparsesweep.pipeline.store.migration import JUDGED
from sparsesweep.pipeline.store.root import read_manifest
from sparsesweep.pipeline.store.rows import Rows
from sparsesweep.pipeline.store.snapshot import Snapshot

_COUNTED = (Status.PENDING, Status.DONE, Status.SKIPPED, Status.FAILED)


@dataclass(frozen=True)
class Failure:
    """The trials of one solver at one grid point that failed in the same way."""

    solver: str
    where: dict[str, Value]
    seeds: list[int]
    error: str


@dataclass(frozen=True)
class Survey:
    counts: dict[str, dict[str, int]]  #: solver -> status -> trials that runs have asked for
    holders: list[str] = field(default_factory=list)  #: the run that is writing the store now
    #: For each variable that was added later, the finished trials that do not have it yet.
    lacking: dict[str, int] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  #: files whose trials are pending again
    #: The solvers for which a focus has yet to decide whether it needs more trials.
    focusing: list[str] = field(default_factory=list)


@dataclass
class Missing:
    """Trials to compute, as runs of consecutive seeds, in the order of (cell, start)."""

    box: Box
    cell: Ints  #: a flat index into `box.shape`
    start: Ints
    stop: Ints
    kind: Ints  #: which of `variables` a run lacks
    variables: list[tuple[str, ...] | None]  #: the first is None, for whole trials
    failed: bool  #: whether failed trials are among them
    damaged: list[Index]  #: the tiles in which some are missing because of damage

    @property
    def trials(self) -> int:
        return int((self.stop - self.start).sum())

    @property
    def additions(self) -> int:
        """The trials that are stored, and lack only some variables."""
        return int((self.stop - self.start)[self.kind > 0].sum())

    @property
    def labels(self) -> list[str]:
        points = self.box.trials // self.box.seeds // len(self.box.solvers)
        return [self.box.solvers[k] for k in np.unique(self.cell // points)]

    def request(self, k: int) -> Request:
        label, point = cell_at(self.box, int(self.cell[k]))
        seeds = range(self.start[k], self.stop[k])
        return Request(point, seeds, label, self.variables[self.kind[k]])

    def __len__(self) -> int:
        return len(self.cell)

    def __iter__(self) -> Iterator[Request]:
        return map(self.request, range(len(self)))


def cell_at(box: Box, cell: int) -> tuple[str, dict[str, Value]]:
    """The solver and the point at a flat index."""
    point: dict[str, Any] = dict.fromkeys(box.axes)
    for name, values in reversed(box.axes.items()):
        cell, k = divmod(cell, len(values))
        point[name] = values[k]
    return box.solvers[cell], point


class Visit(NamedTuple):
    at: Index
    rows: Rows
    cells: Ints  #: each point's flat index in the box, or −1
    wanted: Bools  #: (points, seeds)
    damaged: bool


def visit(
    snapshot: Snapshot,
    box: Box,
    wanted: NDArray[Any],
    names: Collection[str] = (),
    ignored: Collection[str] = (),
    *,
    look: bool = True,
) -> Iterator[Visit]:
    """Read each tile that has something stored, and some of the `wanted` seeds of `box`'s cells."""
    stored, shape = snapshot.manifest.grid.box, snapshot.manifest.tile_shape
    strides = dict(
        zip(["solver", *box.axes], np.cumprod([1, *box.shape[:0:-1]])[::-1], strict=True)
    )
    # Each stored value's share of a flat index. One that the box lacks makes the sum negative.
    shares, absent = [], -wanted.size
    for name, found, n in zip(
        ["solver", *stored.axes], places(stored, box), (*stored.shape,), strict=True
    ):
        shares.append(np.full(n + max(shape[:-1]), absent))
        shares[-1][found[found >= 0]] = np.flatnonzero(found >= 0) * strides[name]
    faults = snapshot.faults if snapshot.faults is not None else []
    for index in snapshot.indices():
        spans = (
            share[k * n : (k + 1) * n] for share, k, n in zip(shares, index, shape, strict=False)
        )
        cells = np.maximum(-1, np.ravel(sum(np.ix_(*spans))))
        asked = snapshot.seeds(index) < np.where(cells < 0, 0, wanted.ravel()[cells])[:, None]
        if asked.any() and stored.solvers[index[0]] not in ignored:
            before, rows = len(faults), snapshot.tile(index, names, look=look)
            yield Visit(index, rows, cells, asked, len(faults) > before)


def find_missing(
    snapshot: Snapshot | None,
    grid: Grid,
    wanted: NDArray[Any],
    needed: Collection[str],
    *,
    afresh: Collection[str] = (),
    failed: bool = True,
) -> Missing:
    """The `wanted` trials of `grid` that are not finished, or that lack a `needed` variable."""
    counts, kinds = wanted.ravel(), dict[tuple[str, ...] | None, int]({None: 0})
    reached, runs, damaged = np.zeros(len(counts), np.int32), [], []

    def gaps(cells: Ints, stop: Any) -> None:
        start, stop = reached[cells], np.minimum(stop, counts[cells])
        some = start < stop
        runs.append(np.array([cells[some], start[some], stop[some], 0 * start[some]], np.int32))

    for tile in visit(snapshot, grid.box, wanted, ignored=afresh) if snapshot else ():
        length = tile.wanted.shape[1]
        first, cells = tile.at[-1] * length, tile.cells[tile.cells >= 0]
        gaps(cells, first)
        reached[cells] = first + length
        damaged += [tile.at] * tile.damaged
        kind = _kinds(tile, grid, needed, kinds, failed)
        if kind.max() >= 0:
            # Each run starts at a change of kind, and ends at the next, which the padding ensures.
            point, at = np.nonzero(np.diff(kind, prepend=-1, append=-1))
            k = np.flatnonzero(np.pad(kind, [(0, 0), (0, 1)], constant_values=-1)[point, at] >= 0)
            found = [tile.cells[point[k]], first + at[k], first + at[k + 1], kind[point[k], at[k]]]
            runs.append(np.array(found, np.int32))
    gaps(np.arange(len(counts)), counts)
    cell, start, stop, kind = _joined(np.hstack(runs))
    return Missing(grid.box, cell, start, stop, kind, [*kinds], failed, damaged)


def _kinds(
    tile: Visit, grid: Grid, needed: Collection[str], kinds: dict[Any, int], failed: bool
) -> NDArray[np.int16]:
    """For each trial of a tile, the number in `kinds` of what it lacks; −1 if nothing."""
    rows, wanted = tile.rows, tile.wanted.ravel()
    unfinished = rows.status == Status.PENDING.value
    unfinished |= (rows.status == Status.FAILED.value) & failed
    kind, done = (unfinished & wanted).astype(np.int16) - np.int16(1), rows.done & wanted
    lacks = {name: done & ~rows.held[name] if name in rows.held else done for name in needed}
    if lacks := {name: mask for name, mask in lacks.items() if mask.any()}:
        label = cell_at(grid.box, int(tile.cells.max()))[0]
        repeatable = grid.solvers[label].repeatable
        added = [name for name in lacks if grid.variables[name].solved and name not in JUDGED]
        if added and not repeatable:
            raise InputError(
                f"{label!r} is not repeatable, so {', '.join(added)} cannot be added to its stored "
                f"trials: {remedies(label, may_keep=False)}"
            )
        patterns, which = np.unique(np.array([*lacks.values()]), axis=1, return_inverse=True)
        for k, pattern in enumerate(patterns.T):
            if names := tuple(name for name, lacked in zip(lacks, pattern, strict=True) if lacked):
                # A solver that is not repeatable gives a new estimate, so every metric changes.
                if not repeatable and any(grid.variables[name].solved for name in names):
                    names = tuple(name for name in grid.variables if name != "status")
                kind[which.ravel() == k] = kinds.setdefault(names, len(kinds))
    return np.reshape(kind, tile.wanted.shape)


def _joined(runs: Ints) -> Ints:
    """Runs in order, with those that follow on from one another made one."""
    runs = runs[:, np.lexsort(runs[1::-1])].astype(np.int64)
    cell, start, stop, kind = runs
    starts = np.ones(len(cell) + 1, bool)
    starts[1:-1] = (cell[1:] != cell[:-1]) | (start[1:] != stop[:-1]) | (kind[1:] != kind[:-1])
    return np.array([cell[starts[:-1]], start[starts[:-1]], stop[starts[1:]], kind[starts[:-1]]])


def count_trials(snapshot: Snapshot) -> Survey:
    manifest = snapshot.manifest
    box, asked = manifest.grid.box, manifest.seeds_asked()
    counts, lacking = np.zeros((len(asked), len(Status)), np.int64), Counter[str]()
    for tile in visit(snapshot, box, asked):
        wanted = tile.wanted.ravel()
        counts[tile.at[0]] += np.bincount(tile.rows.status[wanted], minlength=len(Status))
        done = tile.rows.done & wanted
        lacking.update(
            {k: int(np.count_nonzero(done & ~held)) for k, held in tile.rows.held.items()}
        )
    counts[:, Status.PENDING] += asked.reshape(len(asked), -1).sum(axis=1) - counts.sum(axis=1)
    rows = dict(zip(box.solvers, counts.tolist(), strict=True))
    table = {
        label: {status.name.lower(): rows[label][status] for status in _COUNTED}
        for label in box.in_order().solvers
    }
    running = [describe_holder(record) for record in holders(snapshot.folder).values()]
    focusing = [label for label in table if label in manifest.focusing]
    return Survey(table, running, dict(+lacking), snapshot.faults or [], focusing)


def survey(store: Location) -> Survey:
    """Count the trials in each state. It is safe while a run is going on."""
    folder = open_folder(store)
    for _ in range(5):
        manifest = read_manifest(folder)
        found = count_trials(Snapshot.take(folder, manifest, faults=[]))
        if manifest.chunk_format == 1 or read_manifest(folder) == manifest:
            break
    return found


def read_failures(store: Location) -> list[Failure]:
    """The failed trials, with their errors."""
    folder = open_folder(store)
    manifest = read_manifest(folder)
    box, groups = manifest.grid.box, defaultdict[tuple[int, str], list[int]](list)
    snapshot = Snapshot.take(folder, manifest, faults=[])
    for tile in visit(snapshot, box, manifest.seeds_asked(), look=False):
        seeds = snapshot.seeds(tile.at).tolist()
        for row, error in sorted(tile.rows.errors.items()):
            if tile.wanted.flat[row]:
                place, k = divmod(row, len(seeds))
                groups[int(tile.cells[place]), error].append(seeds[k])
    failures = []
    for (cell, error), seeds in sorted(groups.items(), key=lambda item: (item[0][0], item[1][0])):
        label, point = cell_at(box, cell)
        where = {name: value for name, value in point.items() if len(box.axes[name]) > 1}
        failures.append(Failure(label, where, seeds, error))
    return failures
