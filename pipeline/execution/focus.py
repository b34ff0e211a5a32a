"""Spending seeds where they matter: from what is stored, how many each point gets next.

A round depends only on the seeds asked for so far and on their results, so every way of running a
spec passes through the same stores. `within` decides where to stop, and never what to ask, so a
tighter one goes further along the same path.
"""

import math
from collections.abc import Iterator
from enum import Enum
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sparsesweep.common.arrays import Bools, Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.intervals import wilson
from sparsesweep.pipeline.analysis.summary import summarize
from sparsesweep.pipeline.analysis.thresholds import as_run, locate, shares
from sparsesweep.pipeline.metrics.table import SIZES, stored_for
from sparsesweep.pipeline.model.focus import Focus
from sparsesweep.pipeline.model.grid import RATIOS
from sparsesweep.pipeline.model.trials import Request
from sparsesweep.pipeline.store.dataset import gathered
from sparsesweep.pipeline.store.store import Store
from sparsesweep.pipeline.store.survey import cell_at

#: The numbers of seeds that a point may have. Each is √2 times the last, which keeps rounds few.
LADDER = np.round(4 * math.sqrt(2) ** np.arange(52)).astype(np.int64)
#: An axis is first scanned in this many steps, and again in more if that shows no crossing.
_SCAN, _FINE_SCAN = 16, 64
#: No interval is accepted on fewer seeds, and no grid called too coarse on fewer than the second.
_FEWEST, _FEWEST_IF_COARSE = 16, 128
#: A gap is halved if the curve changes across it by this many standard errors, or by over a half.
_STEEP = 6.0
#: "It never crosses" is tested at every round, so each test must be strict.
_STRICT = 0.999
_VALUES_A_READ = 2_000_000
_FINDINGS_SHOWN = 20


class Limit(Enum):
    """What keeps an estimate from the accuracy asked for."""

    CAP = "`seeds` is too few"
    COARSE = "the grid is too coarse there"
    FAILED = "too many trials failed"
    NO_MEAN = "the mean is not finite"


class Estimates(NamedTuple):
    """Columns of a summary. Each has a row for each level, and then the shape of the points."""

    mean: Floats
    ci_low: Floats
    ci_high: Floats
    count: Floats  # type: ignore[assignment]
    failed: Floats

    def at(self, index: Any) -> Estimates:
        return Estimates(*(column[index] for column in self))

    @property
    def spoilt(self) -> Bools:
        """Where failed trials widen the interval more than chance does, so seeds cannot help."""
        return self.failed > np.sqrt(self.count)


class Step(NamedTuple):
    """What one curve needs next."""

    seeds: Ints  #: at each point
    enough: bool = False  #: whether it is accurate enough as it is
    finding: str = ""  #: what the user must be told, if the run ends here


def rung_above(seeds: Any) -> Any:
    return LADDER[np.searchsorted(LADDER, seeds, side="right")]


def scan(points: int, steps: int = _SCAN) -> Ints:
    """The seeds for a first look along an axis."""
    seeds = np.zeros(points, np.int64)
    seeds[np.linspace(0, points - 1, steps + 1).round().astype(int)] = LADDER[0]
    return seeds


def crossing_step(focus: Focus, x: Floats, asked: Ints, found: Estimates, cap: int) -> Step:
    """The next round for one curve, which has had `asked` seeds at the values `x`."""
    exists = found.count > 0
    if exists.any() and (found.failed == found.count).all():
        return Step(asked, finding=f"no crossing is located, as {Limit.FAILED.value}")
    if np.isnan(found.mean[exists]).any():
        return Step(asked, finding=f"no crossing is located, as {Limit.NO_MEAN.value}")
    # The crossing may lie just short of where the points become impossible.
    tried, wanted = np.flatnonzero(asked), asked.copy()
    edges = _middles(tried)[np.diff(exists[tried])]
    wanted[edges] = np.maximum(wanted[edges], LADDER[0])
    crosses = np.diff(found.mean[exists] >= focus.probability).any()
    step = _narrow(focus, x, asked, found, cap) if crosses else _search(focus, asked, found)
    return step._replace(seeds=np.minimum(np.maximum(step.seeds, wanted), cap))


def _search(focus: Focus, asked: Ints, found: Estimates) -> Step:
    """No crossing has been seen: look closer, and make sure of every point's side."""
    sampled, probability = np.flatnonzero(found.count), focus.probability
    seen, wanted = found.at(sampled), np.maximum(asked, scan(len(asked), _FINE_SCAN))
    if not len(sampled):
        return Step(wanted)
    # A crossing hides most easily at an end, or at a point whose trials disagree.
    suspect = ~np.isin(seen.mean, (0, 1)) | np.isin(sampled, sampled[[0, -1]])
    undecided = _undecided(seen, probability)
    unsure = sampled[undecided | (suspect & _undecided(seen, probability, _STRICT))]
    wanted[unsure] = rung_above(asked[unsure])
    if (undecided | ((seen.ci_low <= probability) & (probability <= seen.ci_high))).any():
        limit = Limit.CAP if undecided.any() else Limit.FAILED
        return Step(wanted, finding=f"no crossing is seen, but {limit.value} to rule one out")
    side = f"{'above' if seen.mean[0] >= probability else 'below'} {probability:g}"
    return Step(wanted, finding=f"no crossing on the grid: {focus.metric} stays {side}")


def _narrow(focus: Focus, x: Floats, asked: Ints, found: Estimates, cap: int) -> Step:
    """Add seeds in and beside the interval of `threshold`, and wherever else the curve may cross.

    As the interval shrinks, points drop out and nearer ones join, so interpolation stays local.
    """
    sampled, probability = np.flatnonzero(found.count), focus.probability
    seen = found.at(sampled)
    crossing = locate(x, probability, found.mean, found.ci_low, found.ci_high, found.count)
    # Rounding must not let an end that is on a grid point take in the next one.
    slack = 1e-9 * np.diff(x).min()
    first, last = np.searchsorted(x[sampled], [crossing.ci_low + slack, crossing.ci_high - slack])
    near = slice(max(0, first - 1), last + 1)
    above, undecided = seen.mean >= probability, _undecided(seen, probability)
    needed = undecided | np.append(np.diff(above), False) | np.append(False, np.diff(above))
    needed[near] = True
    counts = np.sort(asked[sampled[needed]])
    fewest, reached = counts[0], counts[-2]  # one point with many more must not set the pace
    error = math.sqrt(probability * (1 - probability) / reached)
    steep = np.abs(np.diff(seen.mean[near])) > min(0.5, _STEEP * error)
    middles = [k for k in _middles(sampled[near])[steep] if not asked[k]]
    wanted, raised = asked.copy(), [*sampled[needed], *middles]
    wanted[raised] = np.maximum(asked[raised], rung_above(reached))

    reach = _reach(*crossing[:3])
    # With no doubt about any point, this much is left open by the steps between them.
    floor = _reach(*locate(x, probability, found.mean, found.mean, found.mean, found.count)[:3])
    ready = fewest >= min(cap, max(_FEWEST, reached // 2))
    limit = Limit.COARSE if focus.within < floor and not middles and reach < math.inf else Limit.CAP
    if ready and seen.spoilt[near].any():
        wanted, limit = asked, Limit.FAILED
    elif fewest >= _FEWEST_IF_COARSE and floor > 0.75 * reach and not middles:
        wanted, limit = asked, Limit.COARSE
    findings = []
    if (times := np.count_nonzero(np.diff(above[~undecided]))) > 1:
        findings += [f"{focus.metric} crosses {probability:g} {times} times; the first is located"]
    if reach > focus.within:
        interval = f"from {crossing.ci_low:.4g} to {crossing.ci_high:.4g}"
        findings += [f"the crossing is only known to lie {interval}, as {limit.value}"]
    return Step(wanted, bool(ready and reach <= focus.within), "; ".join(findings))


def _middles(places: Ints) -> Ints:
    return (places[:-1] + places[1:]) // 2


def _undecided(seen: Estimates, probability: float, confidence: float = 0.95) -> Bools:
    """The points that more seeds might put on the other side. A failed trial is a miss."""
    low, high = wilson(seen.mean, seen.count, confidence)
    return np.asarray((low <= probability) & (probability <= high))


def _reach(estimate: Any, low: Any, high: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return np.maximum(estimate - low, high - estimate)


def point_steps(
    focus: Focus, asked: Ints, found: Estimates, cap: int
) -> tuple[Ints, dict[Limit, Bools]]:
    """The next round for points that each want an accurate mean, and what holds any back."""
    reach = _reach(found.mean, found.ci_low, found.ci_high)
    short = (found.count > 0) & ~(reach <= focus.within)
    spoilt = short & (found.spoilt | (np.isnan(found.mean) & (found.failed > 0)))
    meanless = short & ~spoilt & ~np.isfinite(found.mean)
    wanting = (short & ~spoilt & ~meanless).any(axis=0)
    limits = {Limit.CAP: wanting, Limit.FAILED: spoilt.any(0), Limit.NO_MEAN: meanless.any(0)}
    return np.minimum(np.where(wanting, rung_above(asked), asked), cap), limits


class Rounds:
    """Asks a store for the seeds that its spec's focus needs. The first are asked for at once."""

    def __init__(self, store: Store, focus: Focus) -> None:
        self._store, self._focus, self._box = store, focus, store.grid.box
        shape = self._box.shape
        # Flat indices into the box, with a row for each solver.
        self._cells = np.arange(math.prod(shape)).reshape(shape[0], -1)
        self._curves = self._along(focus.along) if focus.along else []
        first = np.full(self._cells.size, 0 if focus.along else _FEWEST)
        for _, cells in self._curves:
            first[cells] = scan(len(cells))
        self._asked = np.minimum(np.maximum(store.wanted.ravel(), first), self._box.seeds)
        self._stale = self._asked > 0  # the cells whose estimates are out of date
        self._found = Estimates(*np.zeros((len(Estimates._fields), 1, len(self._asked))))
        self._findings: dict[int, list[str]] = {}
        store.ask(self._asked.reshape(shape))

    def _along(self, axis: str) -> list[tuple[Floats, Ints]]:
        """Each curve's values and cells. Of those that round to the same sizes, one serves."""
        grid, shape, k = self._store.grid, self._box.shape, 1 + [*self._box.axes].index(axis)
        rows = np.moveaxis(self._cells.reshape(shape), k, -1).reshape(-1, shape[k])
        x = np.array(self._box.axes[axis], float)
        if axis not in RATIOS or "problem" in grid.family.parts:
            return [(x, cells) for cells in rows]
        curves = []
        for cells in rows:
            sizes = [grid.family.sizes(cell_at(self._box, cell)[1]) for cell in cells.tolist()]
            size, of = np.array([*map(attrgetter(*RATIOS[axis]), sizes)]).T
            ratios, at = as_run(x, size, of, self._store.wanted.ravel()[cells])
            curves.append((ratios, cells[at]))
        return curves

    def advance(self) -> bool:
        """With every trial so far stored, ask for more. Return whether there are any."""
        self._estimate()
        before = self._asked.copy()
        if self._focus.along:
            for x, cells in self._curves:
                if self._stale[cells].any():
                    self._advance_curves(x, cells)
        else:
            self._advance_points()
        self._stale = self._asked > before
        self._store.ask(self._asked.reshape(self._box.shape))
        return bool(self._stale.any())

    def findings(self) -> list[str]:
        """After the last round: where the answer is not what was asked for, and why."""
        lines = [line for cell in sorted(self._findings) for line in self._findings[cell]]
        more = len(lines) - _FINDINGS_SHOWN
        return lines[:_FINDINGS_SHOWN] + [f"and {more:,} more; `query` shows them all"] * (more > 0)

    def _advance_curves(self, x: Floats, cells: Ints) -> None:
        """The levels of a trial are computed together, so their curves all go on, or all stop."""
        focus, asked, levels = self._focus, self._asked[cells], self._store.grid.levels
        steps = [
            crossing_step(focus, x, asked, self._found.at((level, cells)), self._box.seeds)
            for level in range(len(self._found.mean))
        ]
        if not all(step.enough or (step.seeds == asked).all() for step in steps):
            self._asked[cells] = np.max([step.seeds for step in steps], axis=0)
        self._findings[cells[0]] = [
            f"{self._name(cells[0])}{f' s={levels[k]}' if len(steps) > 1 else ''}: {step.finding}"
            for k, step in enumerate(steps)
            if step.finding
        ]

    def _advance_points(self) -> None:
        focus, box, found = self._focus, self._box, self._found
        self._asked, limits = point_steps(focus, self._asked, found, box.seeds)
        self._findings = {}
        for limit, held in limits.items():
            by_solver = zip(self._cells, held.reshape(self._cells.shape), strict=True)
            for cells in (row[chosen] for row, chosen in by_solver if chosen.any()):
                others = f" and {len(cells) - 1:,} more" * (len(cells) > 1)
                self._findings.setdefault(cells[0], []).append(
                    f"{self._name(cells[0])}{others}: {focus.metric} is not known to "
                    f"±{focus.within:g}, as {limit.value}"
                )

    def _name(self, cell: int) -> str:
        label, point = cell_at(self._box, int(cell))
        swept = (
            k for k, axis in self._box.axes.items() if len(axis) > 1 and k != self._focus.along
        )
        return " ".join([label, *(f"{name}={point[name]}" for name in swept)])

    def _estimate(self) -> None:
        """Reduce the cells that have new trials, as `threshold` or `summarize` would."""
        grid, metric = self._store.grid, self._focus.metric
        sources = [metric, "outcome"] if metric in grid.metrics else stored_for([metric])
        sources += [str(grid.variables[name].worst) for name in sources]
        names = tuple(name for name in grid.variables if name in (*sources, *SIZES))
        for cells in self._batches():
            requests = []
            for cell in cells.tolist():
                label, point = cell_at(self._box, cell)
                requests.append(Request(point, range(self._asked[cell]), label, names))
            summary = self._reduce(gathered(grid, requests, self._store.read(requests)))
            columns = np.array([summary[name].transpose(..., "cell") for name in Estimates._fields])
            columns = columns.reshape(len(columns), -1, len(cells))
            if columns.shape[1] != len(self._found.mean):
                self._found = Estimates(*np.zeros((*columns.shape[:2], len(self._asked))))
            for column, values in zip(self._found, columns, strict=True):
                column[:, cells] = values

    def _reduce(self, ds: xr.Dataset) -> xr.Dataset:
        if not self._focus.along:
            return summarize(ds, self._focus.metric)
        try:
            return shares(ds.reset_coords(drop=True), self._focus.metric)  # they slow each step
        except InputError as error:
            raise InputError(f"focus: {error}") from None

    def _batches(self) -> Iterator[Ints]:
        cells = np.flatnonzero(self._stale)
        values = self._asked[cells].max(initial=1) * self._store.grid.level_count
        size = max(1, _VALUES_A_READ // values)
        return (cells[start : start + size] for start in range(0, len(cells), size))
