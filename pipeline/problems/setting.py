"""A family of problems at one grid point: its components, and the draws that they make."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.grid import Family, Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.plugins.calling import Caller, as_finite, blaming
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.covariance import COVARIANCES, Covariance
from sparsesweep.pipeline.problems.designs import DESIGNS, Design, Factors, exceeds
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.pipeline.problems.streams import Stream, generator

#: The built-in components of each role. Each states its `parameters`.
BUILT_IN: dict[str, Mapping[str, Any]] = {
    "problem": {},
    "design": DESIGNS,
    "covariance": COVARIANCES,
    "signal": SIGNALS,
    "noise": NOISES,
}
#: How many arguments a plug-in takes before its options, for each role that may have one.
ARGUMENTS = {"problem": 1, "design": 3, "signal": 3, "noise": 2}


class Seeds:
    """The seeds that are drawn together, those of them that are wanted, and those that failed."""

    def __init__(self, tile: range, wanted: Collection[int]) -> None:
        self.tile, self.wanted = tile, wanted
        self.errors: dict[int, str] = {}


def _plugin_design(rng: np.random.Generator, at: "Setting", rows: int) -> Floats:
    # It is always asked for n rows, since its scale may depend on n.
    shape, blocks = at.sizes[:2], []
    for _ in range(-(-rows // at.sizes.n)):
        result = at.call("design", at.seed, rng, *shape)
        with blaming("design", at.parts["design"]):
            blocks.append(as_finite(result, "its result", shape, "(n, d)"))
        rng.random()  # so that the global generators move on too
    return blocks[0][:rows] if len(blocks) == 1 else np.concatenate(blocks)[:rows]


def design_of(part: Component) -> Design:
    return DESIGNS[part.name] if part.name else Design(_plugin_design)


class Setting:
    """To draw, it needs a `caller` for its plug-ins, and the user's `matrix` if there is one."""

    def __init__(
        self, family: Family, point: Point, caller: Caller | None = None, matrix: Any = None
    ) -> None:
        self.family, self.point, self.caller, self.matrix = family, point, caller, matrix
        self.parts: dict[str, Component] = {
            role: part for role in family.parts if (part := family.part(role, point))
        }
        self.is_whole = "problem" in self.parts  #: one plug-in gives A, y and x
        self.seed = 0  #: of the trial whose matrix is being drawn

    @cached_property
    def sizes(self) -> Sizes:
        return self.family.sizes(self.point)

    @cached_property
    def design(self) -> Design:
        return design_of(self.parts["design"])

    @cached_property
    def covariance(self) -> Covariance:
        name = self.parts["covariance"].name if "covariance" in self.design.keys else None
        return COVARIANCES[name or "identity"]

    @cached_property
    def band(self) -> Floats:
        """The first row of the rows' covariance Σ, or nothing if that is not known."""
        known = not self.is_whole and self.design.known_covariance
        return self.covariance.band(self.point, self.sizes.d) if known else np.empty(0)

    @cached_property
    def is_fresh(self) -> bool:
        """Whether each seed has a matrix of its own."""
        return self.is_whole or (self.design.random(self) and not self.family.fixed_matrix)

    @property
    def has_spherical_noise(self) -> bool:
        name = self.parts["noise"].name
        return name is not None and NOISES[name].spherical

    @cached_property
    def matrix_key(self) -> tuple[Any, ...]:
        """Equal for the points that have the same matrix at each seed."""
        key = tuple(value for axis, value in self.point.items() if self.family.shapes_matrix(axis))
        return (*key, self.sizes.s_star) if not self.is_whole and self.design.signal else key

    def obstacle(self) -> str | None:
        """Why there is no problem at this point, or None if there is one."""
        if self.is_whole:
            return None
        (n, d, s_star), support = self.sizes, self.family.support
        if min(n, s_star) < 1:
            return "delta gives n = 0" if n < 1 else "rho gives s_star = 0"
        if isinstance(support, tuple) and "support" in self.design.keys:
            if s_star > len(support):
                return f"s_star = {s_star} exceeds the {len(support)} columns of support"
            if max(support[:s_star]) >= d:
                return f"support names column {max(support[:s_star])}, but columns are 0 to {d - 1}"
        if self.design.population:
            rows, more = self.design.population(self), self.family.validation
            if reason := exceeds("n + validation" if more else "n", n + more, "its rows", rows):
                return reason
        return exceeds("s_star", s_star, "d", d) or self.design.obstacle(self)

    def rng(self, stream: Stream, seed: int) -> np.random.Generator:
        return generator(self.family.root_seed, stream, seed)

    def call(self, role: str, seed: int, rng: np.random.Generator, *args: Any) -> Any:
        """Call a plug-in. The global generators are seeded as `rng` is, without using it up."""
        assert self.caller is not None
        part, number = self.parts[role], int(rng.bit_generator.state["state"]["state"][0])
        return self.caller(role, part, seed, number, (rng, *args), part.options_at(self.point))

    def draw_matrix(self, seed: int) -> Floats | Factors:
        """The matrix of `seed`. A fixed matrix is that of seed 0."""
        self.seed, rng = seed, self.rng(Stream.MATRIX, seed if self.is_fresh else 0)
        return self.design.draw(rng, self, self.sizes.n)

    def draw_validation_rows(self, seed: int) -> Floats:
        """Further rows: independent ones, or some of those that the matrix has not taken."""
        self.seed = seed
        seed, more = seed if self.is_fresh else 0, self.family.validation
        if self.design.population:
            rows = self.design.draw(self.rng(Stream.MATRIX, seed), self, self.sizes.n + more)
        else:
            rows = self.design.draw(self.rng(Stream.VALIDATION_MATRIX, seed), self, more)
        return np.asarray(rows)[-more:]

    def draw_signals(self, seeds: Seeds) -> tuple[Ints, Floats]:
        """The true supports (m, s*) and the signals (m, d) of a tile."""
        (_, d, s_star), m, first = self.sizes, len(seeds.tile), seeds.tile.start
        if not self.design.signal and self.parts["signal"].call:
            return self._plugin_signals(seeds)
        signal = self.design.signal or SIGNALS[str(self.parts["signal"].name)]
        given = "first" if self.design.signal else self.family.support
        if given == "equispaced":
            order = np.linspace(0, d - 1, s_star).round().astype(np.int64)
        else:
            order = np.asarray(given) if isinstance(given, tuple) else np.arange(d)
        order = order[None].repeat(m, axis=0)
        if given is None:
            self.rng(Stream.SUPPORT, first).permuted(order, axis=1, out=order)
        support, x = order[:, :s_star].copy(), np.zeros((m, d))
        values = signal.values(self.rng(Stream.SIGNAL, first), (s_star, m), self.point)
        scale = self.point["amplitude"] if "amplitude" in signal.parameters else 1.0
        x[np.arange(m), support.T] = scale * values
        return support, x

    def _plugin_signals(self, seeds: Seeds) -> tuple[Ints, Floats]:
        _, d, s_star = self.sizes
        x = np.zeros((len(seeds.tile), d))
        for row in self._each("signal", Stream.SIGNAL, seeds, x, "(d,)", s_star):
            if (count := np.count_nonzero(row)) < s_star:
                with blaming("signal", self.parts["signal"]):
                    raise InputError(
                        f"its result has {count} non-zeros, fewer than s_star = {s_star}; "
                        "write a `problem` for a signal whose sparsity varies"
                    )
        return np.argsort(-np.abs(x), axis=1, kind="stable")[:, :s_star].copy(), x

    def draw_noise(self, seeds: Seeds, rows: int, stream: Stream = Stream.NOISE) -> Floats:
        """Noise at σ = 1 for a tile, (m, rows)."""
        shape = len(seeds.tile), rows
        if name := self.parts["noise"].name:
            return NOISES[name].draw(self.rng(stream, seeds.tile.start), shape, self.point)
        noise = np.zeros(shape)
        list(self._each("noise", stream, seeds, noise, "(n,)"))
        return noise

    def _each(
        self, role: str, stream: Stream, seeds: Seeds, out: Floats, shape: str, *args: Any
    ) -> Iterator[Floats]:
        """Fill and yield the wanted rows of `out` from a plug-in, with a generator for each."""
        for seed, row in zip(seeds.tile, out, strict=True):
            if seed not in seeds.wanted:
                continue
            try:
                result = self.call(role, seed, self.rng(stream, seed), len(row), *args)
            except (Exception, SystemExit) as error:
                seeds.errors[seed] = describe(error)
                continue
            with blaming(role, self.parts[role]):
                row[:] = as_finite(result, "its result", row.shape, shape)
            yield row
