"""Cutting the missing trials into blocks, lazily, and sized by the speeds measured so far."""

import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.pipeline.execution.block import BATCH_BYTES, MOST_BATCH_BYTES, Block, Report
from sparsesweep.pipeline.execution.memory import bytes_needed
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.problems.setting import ROW_AXES
from sparsesweep.pipeline.problems.tile import LONGEST_TILE
from sparsesweep.pipeline.store.survey import Missing
from sparsesweep.pipeline.trial import Experiment
from sparsesweep.pipeline.trial.experiment import DRAW_SECONDS

BLOCK_SECONDS = 1.0
#: A distributed task costs the driver a few milliseconds, so more workers need longer blocks.
SECONDS_A_WORKER = 0.02
_SHORTEST_BLOCK, _LONGEST_BLOCK = 0.05, 20.0
REQUEST_SECONDS = 3e-4  # in the interpreter
_GRAM_SECONDS = 2.5e-11  # to add a row of a matrix to one entry of its Gram matrix
#: A plug-in is slow if a call takes this long, and several times as long as drawing its matrix.
_SLOW_CALL = 0.02
#: Starting processes costs about as much as threads lose over this many seconds in the interpreter.
_WORTH_PROCESSES = 0.6
_LARGEST_GROUP = 2048


class _Piece(NamedTuple):
    request: Request
    modelled: float  #: seconds for one trial, by the cost model; 0 if its point does not exist
    interpreted: float = 0.0  #: those of them that threads cannot overlap

    def between(self, start: float, stop: float) -> _Piece:
        seeds = self.request.seeds
        seeds = range(int(max(start, seeds[0])), int(min(stop, seeds[-1] + 1)))
        return _Piece(self.request._replace(seeds=seeds), self.modelled, self.interpreted)


@dataclass
class _Lane:
    """The work of some solvers. Lanes take turns, so that a slow one holds up no other."""

    pieces: Iterator[_Piece]
    trials: int  #: not handed out yet
    first: deque[_Piece] = field(default_factory=deque)  #: to go before `pieces`
    seconds: float = 0.0  #: handed out
    latest: list[_Piece] = field(default_factory=list)  #: those of its latest block
    a_trial: float = 0.0  #: seconds, in that block


class Plan:
    """Hands out blocks in which requests with equal matrices travel together."""

    def __init__(
        self, experiment: Experiment, missing: Missing, stride: int, calls: dict[str, float]
    ) -> None:
        """`calls` has the seconds of one call of each plug-in entry that has been timed.

        The store writes fastest if seeds are cut at multiples of `stride`.
        """
        self._experiment, self._missing, self._stride = experiment, missing, stride
        grid = experiment.grid
        self._speed: dict[str, float] = {}  # measured seconds for each modelled one, by solver
        self._target = BLOCK_SECONDS
        self._interpreted = 0.0  # the highest share of a block, while processes were worth starting
        self._shared = 0.0  # seconds that a block spends on each seed's matrix, in the latest group
        piece_bytes = min(max(BATCH_BYTES, stride * grid.trial_bytes), MOST_BATCH_BYTES)
        self._most_seeds = piece_bytes // grid.trial_bytes  # of one piece
        point = missing.request(0).point
        fresh = experiment.is_fresh(point)
        drawing = DRAW_SECONDS * experiment.matrix_entries(point) if fresh else 0.0
        self._users = {*filter(experiment.runs_users_code, grid.solvers)}
        self._needs = lru_cache(_LARGEST_GROUP)(partial(_needs, experiment))
        self._first_guess, apart = {}, {}  # by solver: seconds for a trial, and its lane's name
        for label in grid.box.solvers:
            solver = grid.solvers[label]
            call = calls.get(solver.entry, BLOCK_SECONDS) * (label in self._users)
            self._first_guess[label] = 2 * call * grid.level_count
            slow = call > max(_SLOW_CALL, 5 * drawing)
            apart[label] = solver.entry if solver.call and slow else None
        solvers, points = np.divmod(missing.cell, math.prod(grid.box.shape[1:]))
        groups = _groups(grid, missing.cell) if fresh else points
        order = np.lexsort((solvers, points, groups))
        lanes = {}
        for name in sorted(set(apart.values()), key=lambda name: name or ""):
            runs = order[np.array([lane == name for lane in apart.values()])[solvers[order]]]
            trials = int(np.sum(missing.stop[runs] - missing.start[runs], dtype=np.int64))
            lanes[name] = _Lane(self._pieces(runs, groups[runs]), trials)
        self._lanes = list(lanes.values())
        self._lane_of = {label: lanes[name] for label, name in apart.items()}

    @property
    def seconds_left(self) -> float:
        """The work that is not handed out yet."""
        return sum(lane.trials * lane.a_trial for lane in self._lanes)

    def take(self, workers: int) -> Block | None:
        """The next block, if there is one."""
        lanes = [lane for lane in self._lanes if lane.trials]
        if not lanes:
            return None
        lane = min(lanes, key=lambda lane: lane.seconds)
        if not lane.a_trial:
            self._target = _SHORTEST_BLOCK  # one piece says little of the time that is left
            lane.first.append(next(lane.pieces))
            lane.a_trial = self._seconds(lane.first[0])
        # Blocks shrink towards the end, so that the workers finish together.
        longest = max(BLOCK_SECONDS, workers * SECONDS_A_WORKER)
        self._target = min(longest, max(_SHORTEST_BLOCK, self.seconds_left / (2 * workers)))
        lane.latest = self._fill(lane)
        block = self._block(lane.latest)
        lane.trials -= block.trials
        lane.seconds += block.seconds
        lane.a_trial = block.seconds / block.trials
        return block

    def learn(self, report: Report) -> None:
        """Correct the cost model by how long a block took, and take back what it left."""
        for solver, modelled in report.modelled.items():
            speed = report.computing[solver] / modelled
            # The first block may have waited for the compiler, so a faster one counts in full.
            self._speed[solver] = min(speed, (speed + self._speed.get(solver, speed)) / 2)
        if report.working and not report.modelled:  # it may have run out of time at its start
            for solver in {request.solver for request in report.left}:
                self._speed[solver] = 4 * self._speed.get(solver, 4.0)
        for lane in (lane for lane in self._lanes if lane.latest):
            trials = sum(len(piece.request.seeds) for piece in lane.latest)
            lane.a_trial = self._expected(lane.latest) / trials
        for request in reversed(report.left):
            lane = self._lane_of[request.solver]
            lane.first.appendleft(self._piece(request))
            lane.trials += len(request.seeds)

    def _fill(self, lane: _Lane) -> list[_Piece]:
        pieces: list[_Piece] = []
        seconds, target = 0.0, self._target
        while piece := lane.first.popleft() if lane.first else next(lane.pieces, None):
            seeds = piece.request.seeds
            if not pieces:  # a large matrix is worth a longer block, so that it is drawn less often
                target = max(target, min(_LONGEST_BLOCK, 10 * self._shared))
            # A block runs on for requests that share its matrices, and ends early between two sets.
            shares = bool(pieces and self._shared) and seeds == pieces[-1].request.seeds
            if not shares and seconds >= (target / 2 if self._shared else target):
                lane.first.appendleft(piece)
                break
            each = self._seconds(piece)
            if pieces and seconds + each * len(seeds) > 2 * target:
                lane.first.appendleft(piece)
                break
            if len(seeds) > 1 and each * len(seeds) > 2 * target:
                cut = self._after(seeds[0], max(1, int(target / each)))
                lane.first.appendleft(piece.between(cut, math.inf))
                piece = piece.between(0, cut)
            pieces.append(piece)
            seconds += REQUEST_SECONDS + each * len(piece.request.seeds)
        return pieces

    def _expected(self, pieces: list[_Piece]) -> float:
        return sum(REQUEST_SECONDS + self._seconds(p) * len(p.request.seeds) for p in pieces)

    def _block(self, pieces: list[_Piece]) -> Block:
        requests, seconds = [piece.request for piece in pieces], self._expected(pieces)
        if not (real := [piece.request for piece in pieces if piece.modelled]):
            return Block(requests, seconds, memory=0)
        users_code = not self._users.isdisjoint(request.solver for request in real)
        points = dict.fromkeys(tuple(request.point.items()) for request in real)
        memory, matrix = max(
            (self._needs(point, users_code) for point in points), key=itemgetter(0)
        )
        interpreted = sum(REQUEST_SECONDS + p.interpreted * len(p.request.seeds) for p in pieces)
        modelled = sum(REQUEST_SECONDS + p.modelled * len(p.request.seeds) for p in pieces)
        share = interpreted / modelled
        # Until a block has been timed, the estimate is double the cost model's.
        if self.seconds_left * share > _WORTH_PROCESSES * (1 if self._speed else 2):
            self._interpreted = max(self._interpreted, share)
        return Block(
            requests,
            seconds,
            memory=memory,
            matrix=matrix,
            isolated=users_code,
            interpreted=min(share, self._interpreted),
        )

    def _pieces(self, runs: NDArray[np.intp], groups: NDArray[np.intp]) -> Iterator[_Piece]:
        """Each group of requests in turn, a few seeds at a time."""
        edges = {*np.flatnonzero(np.diff(groups)) + 1, *range(0, len(runs), _LARGEST_GROUP)}
        for start, stop in itertools.pairwise([*sorted(edges), len(runs)]):
            group = [self._piece(self._missing.request(k)) for k in runs[start:stop].tolist()]
            self._shared = self._shared_seconds(max(group, key=lambda piece: piece.modelled))
            while group:
                cut = self._cut(group)
                yield from (p.between(0, cut) for p in group if p.request.seeds[0] < cut)
                group = [p.between(cut, math.inf) for p in group if p.request.seeds[-1] >= cut]

    def _cut(self, group: list[_Piece]) -> int:
        """The seed before which to end the next pieces of a group."""
        a_seed = sum(map(self._seconds, group))
        # As few seeds as fill a block, yet enough to repay the cost of a request. But more seeds
        # spread the group over more blocks, and each of those draws their matrices again.
        repaying = 20 * REQUEST_SECONDS * len(group) / a_seed
        if self._shared:
            each = a_seed / len(group)
            repaying = min(repaying, (self._target * REQUEST_SECONDS / each / self._shared) ** 0.5)
        seeds = max(1, int(min(max(self._target / a_seed, repaying), self._most_seeds)))
        start, stride = min(piece.request.seeds[0] for piece in group), self._stride
        if 2 * seeds < stride:
            return self._after(start, seeds)
        return max(start // stride + 1, (start + seeds) // stride) * stride

    def _after(self, start: int, seeds: int) -> int:
        """About `start + seeds`. On a fixed matrix, a tile that is cut is drawn on both sides."""
        step = 1 if self._shared else min(LONGEST_TILE, 1 << seeds.bit_length() - 1)
        return (start + seeds) // step * step

    def _shared_seconds(self, piece: _Piece) -> float:
        """For a seed's matrix and its Gram matrix, which all requests in a block share."""
        experiment, point = self._experiment, piece.request.point
        if not piece.modelled or not experiment.is_fresh(point):
            return 0.0
        products = experiment.sizes(point).n * experiment.gram_entries(point)
        return DRAW_SECONDS * experiment.matrix_entries(point) + _GRAM_SECONDS * products

    def _piece(self, request: Request) -> _Piece:
        if self._experiment.why_skipped(request.point):
            return _Piece(request, 0.0)
        return _Piece(request, *self._experiment.cost(request.point, request.solver))

    def _seconds(self, piece: _Piece) -> float:
        """For one trial. Until a solver has been timed, this errs high."""
        solver = piece.request.solver
        if piece.modelled and solver not in self._speed:
            return max(2 * piece.modelled, self._first_guess[solver])
        return max(1e-8, piece.modelled * self._speed.get(solver, 0.0))


def _needs(
    experiment: Experiment, items: tuple[tuple[str, Any], ...], users_code: bool
) -> tuple[int, Hashable]:
    """A block's `memory` and `matrix`, for the point with these items."""
    point, shapes = dict(items), experiment.grid.family.shapes_matrix
    fixed = None if experiment.is_fresh(point) else tuple(v for axis, v in items if shapes(axis))
    return bytes_needed(experiment, point, users_code=users_code), fixed


def _groups(grid: Grid, cells: NDArray[np.intp]) -> NDArray[np.intp]:
    """A number for each cell, which is equal for those whose matrices come from the same draws."""
    groups, (_, *places) = np.zeros_like(cells), np.unravel_index(cells, grid.box.shape)
    for (axis, values), place in zip(grid.box.axes.items(), places, strict=True):
        if grid.family.shapes_matrix(axis) and axis not in ROW_AXES:
            groups = groups * len(values) + place
    return groups


def by_size(
    experiment: Experiment, missing: Missing, label: str, *, largest: bool
) -> Iterator[Request]:
    """A solver's missing requests at points that exist, from the `largest` or the smallest."""
    box, runs = experiment.grid.box, runs_of(experiment.grid, missing, label)
    places = dict(zip(box.axes, np.unravel_index(missing.cell[runs], box.shape)[1:], strict=True))
    matrix, signal = np.ones((2, len(runs)))
    for axis in places.keys() & {"n", "delta", "d", "s_star", "rho"}:
        size = signal if axis in ("s_star", "rho") else matrix
        power = 2 if axis == "d" and "delta" in places else 1
        size *= np.array(box.axes[axis], float)[places[axis]] ** power
    requests = map(missing.request, runs[np.lexsort((signal, matrix))[:: -1 if largest else 1]])
    return (request for request in requests if not experiment.why_skipped(request.point))


def runs_of(grid: Grid, missing: Missing, label: str) -> NDArray[np.intp]:
    """The indices of a solver's runs of missing seeds."""
    points, solver = math.prod(grid.box.shape[1:]), grid.box.solvers.index(label)
    return np.arange(*np.searchsorted(missing.cell, [solver * points, (solver + 1) * points]))
