"""An experiment: a grid, with the code and the matrix that it names."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from sparsesweep.pipeline.model.grid import Grid, Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.plugins.calling import Caller
from sparsesweep.pipeline.plugins.loading import Plugin
from sparsesweep.pipeline.problems.rotated import TileSource, is_rotated, tile_source
from sparsesweep.pipeline.problems.setting import Setting
from sparsesweep.pipeline.problems.tile import WholeProblem
from sparsesweep.pipeline.trial.solving import Call, levels_at, numbers_at, plan_call
from sparsesweep.solvers.problem import shares_gram

MAX_MATRIX_ENTRIES = 2**31
#: Without a matrix, a trial holds about this many vectors.
_VECTORS = 8
#: A few fixed matrices are kept, but only one that has more entries than this.
_MATRICES_KEPT, _LARGE_ENTRIES = 4, 2**23
#: What is assumed of a `problem` plug-in's sizes, for planning, until it has been called.
_USUAL_SIZES = Sizes(1000, 1000, 10)
#: Seconds to draw one entry of a matrix, and to go over it a few times.
DRAW_SECONDS = 5e-9
#: Seconds in the interpreter: for a trial with a fresh matrix or a fixed one, and for a level of a
#: solver's general form, in lockstep or not.
_TRIAL_SECONDS, _GENERAL_SECONDS = {True: 2e-4, False: 2e-6}, {True: 3e-4, False: 2e-3}


class Cost(NamedTuple):
    """The rough seconds of one trial."""

    seconds: float
    interpreted: float  #: those of them that threads cannot overlap


class Experiment:
    """All that a trial depends on. It keeps the last few fixed matrices that it has drawn.

    Its pickle leaves out the grid's axes, which may be long, and the matrix, which a store holds.
    """

    def __init__(
        self, grid: Grid, plugins: Mapping[str, Plugin] | None = None, matrix: Any = None
    ) -> None:
        self.grid, self.plugins, self.matrix = grid, dict(plugins or {}), matrix
        self.warm: set[Any] = set()  #: the calls that have been made once before being timed
        self._sources: OrderedDict[Any, TileSource] = OrderedDict()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        box = self.grid.box.model_copy(update={"axes": {}})
        return Experiment, (self.grid.model_copy(update={"box": box}), self.plugins)

    def but(self, **changes: Any) -> Experiment:
        """This experiment with other fields in its grid. The two share the matrices kept."""
        other = object.__new__(Experiment)
        vars(other).update(vars(self), grid=self.grid.model_copy(update=changes))
        return other

    def load(self) -> None:
        """Run the plug-ins' files, unless that has been done."""
        with self._lock:
            for plugin in self.plugins.values():
                _ = plugin.function

    def setting(self, point: Point, caller: Caller | None = None) -> Setting:
        return Setting(self.grid.family, point, caller, self.matrix)

    def tile_source(self, at: Setting, seed: int) -> TileSource:
        """What draws the problems on the matrix of `seed`."""
        if at.is_whole:
            return lambda at, seed, _: WholeProblem(at, seed)
        if at.is_fresh:
            return tile_source(at, seed)
        key = at.matrix_key, is_rotated(at)
        with self._lock:
            if key not in self._sources:
                is_large = self.matrix_entries(at.point) > _LARGE_ENTRIES
                while len(self._sources) >= (1 if is_large else _MATRICES_KEPT):
                    self._sources.popitem(last=False)
                self._sources[key] = tile_source(at, seed)
            return self._sources[key]

    def sizes(self, point: Point) -> Sizes:
        if "problem" not in self.grid.family.parts:
            return self.grid.family.sizes(point)
        return _USUAL_SIZES._replace(**{k: point[k] for k in Sizes._fields if k in point})

    def why_skipped(self, point: Point) -> str | None:
        """What makes a grid point impossible, if anything does."""
        return why_skipped(self.grid, self.setting(point))

    def is_fresh(self, point: Point) -> bool:
        return self.setting(point).is_fresh

    def matrix_entries(self, point: Point) -> int:
        """How many numbers the matrix of one problem holds in memory."""
        (n, d, _), at = self.sizes(point), self.setting(point)
        if at.is_whole:
            return n * d
        if self._is_operator(at):
            calls = (self.call(point, label) for label in self.grid.solvers)
            if all(call.takes_operator(is_complex=at.is_complex) for call in calls):
                return _VECTORS * (n + d) * int(point.get("snapshots", 1))
        return (d if is_rotated(at) and at.design.factored else n) * d * (1 + at.is_complex)

    def gram_entries(self, point: Point) -> int:
        """The size of the Gram matrix that the trials of a seed share, if they do."""
        n, d, _ = self.sizes(point)
        return d * d if self.is_fresh(point) and shares_gram(n, d) else 0

    def _is_operator(self, at: Setting) -> bool:
        """Whether A is not an array. A plug-in's is taken to be none if it could not be one."""
        if at.parts["design"].call:
            return at.sizes.n * at.sizes.d > MAX_MATRIX_ENTRIES
        return at.is_matrix_free or self._is_sparse(at)

    def _is_sparse(self, at: Setting) -> bool:
        file = self.grid.family.matrix
        return bool(file and file.sparse and "matrix" in at.design.keys)

    def refusal(self, point: Point, solver: str) -> str | None:
        """Why the solver cannot take the problems at a point, as far as the spec tells."""
        at = self.setting(point)
        is_operator = not at.is_whole and self._is_sparse(at)
        return self.call(point, solver).refusal(is_complex=at.is_complex, is_operator=is_operator)

    def runs_users_code(self, solver: str) -> bool:
        parts = (part for role, _, part in self.grid.components() if role != "solver")
        return any(part.call for part in (self.grid.solvers[solver], *parts))

    def call(self, point: Point, solver: str) -> Call:
        """How the solver is called at a point that exists. Where σ² varies, it is taken as 1."""
        numbers = {"sigma2": 1.0} | numbers_at(point, self.sizes(point))
        return plan_call(self.grid.levels, self.grid.solvers[solver], numbers)

    def levels(self, point: Point, solver: str) -> list[int]:
        """The levels at which the solver is run."""
        return list(self.call(point, solver).solved.tolist())

    def seconds(self, point: Point, solver: str) -> float:
        """Rough seconds for one trial at a point that exists. It refuses a job past a limit."""
        return self.cost(point, solver).seconds

    def cost(self, point: Point, solver: str) -> Cost:
        sizes = n, d, _ = self.sizes(point)
        at, call = self.setting(point), self.call(point, solver)
        interpreted = _TRIAL_SECONDS[at.is_fresh]
        is_vector = not (at.is_complex or "snapshots" in point or at.is_matrix_free)
        if call.solver and not (is_vector and call.solver.is_fast(call.options)):
            interpreted += _GENERAL_SECONDS[call.solver.lockstep] * len(call.solved)
        if at.is_whole or at.is_matrix_free:  # some hundred fast products at each level
            return Cost(interpreted + 1e-6 * d * len(call.solved), interpreted)
        drawing = DRAW_SECONDS * n * d if at.is_fresh else 4e-6
        return Cost(interpreted + drawing + call.seconds(sizes), interpreted)


def why_skipped(grid: Grid, at: Setting) -> str | None:
    if reason := at.obstacle():
        return reason
    if not at.is_whole and not levels_at(grid.levels, numbers_at(at.point, at.sizes)):
        lowest = grid.levels[0] if isinstance(grid.levels, list) else grid.levels.removeprefix("=")
        return f"s = {lowest} exceeds d = {at.sizes.d}"
    return None
