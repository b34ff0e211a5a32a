"""A family of problems at one grid point: its components, and the draws that they make."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, Numbers
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.grid import Family, Sizes
from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.plugins.calling import Caller, as_finite, as_matrix, blaming
from sparsesweep.pipeline.plugins.loading import describe
from sparsesweep.pipeline.problems.covariance import COVARIANCES, Covariance
from sparsesweep.pipeline.problems.designs import DESIGNS, Design, exceeds
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.responses import RESPONSES
from sparsesweep.pipeline.problems.signals import SIGNALS
from sparsesweep.pipeline.problems.streams import Stream, generator

#: The built-in components of each role. Each states its `parameters`.
BUILT_IN: dict[str, Mapping[str, Any]] = {
    "problem": {},
    "design": DESIGNS,
    "covariance": COVARIANCES,
    "signal": SIGNALS,
    "noise": NOISES,
    "response": RESPONSES,
}
#: How many arguments a plug-in takes before its options, for each role that may have one.
ARGUMENTS = {"problem": 1, "design": 3, "signal": 3, "noise": 2}
#: The parameters that give a signal structure. Solvers are told them, and plug-ins that ask.
STRUCTURE = ("block", "snapshots")
#: The axes that set the number of rows.
ROW_AXES = ("n", "delta")
#: From this many entries on, a transform is applied by FFT, and not formed.
_FORMED_ENTRIES = 2**22


def row_norms(x: NDArray[Any]) -> Floats:
    """The size of each entry of a signal, over all its snapshots."""
    return np.asarray(np.abs(x) if x.ndim == 1 else np.linalg.norm(x, axis=1))


class Seeds:
    """The seeds that are drawn together, those of them that are wanted, and those that failed."""

    def __init__(self, tile: range, wanted: Collection[int]) -> None:
        self.tile, self.wanted = tile, wanted
        self.errors: dict[int, str] = {}


@lru_cache(maxsize=4)
def _permutations(root_seed: int, tile: range, size: int) -> Ints:
    """One for each seed. Its start is the support at every n and s*, so it is kept a while."""
    order = np.arange(size)[None].repeat(len(tile), axis=0)
    return generator(root_seed, Stream.SUPPORT, tile.start).permuted(order, axis=1, out=order)


def _plugin_design(rng: np.random.Generator, at: Setting, rows: range) -> Any:
    """It is always asked for n rows, since its scale may depend on n."""
    shape, blocks = at.sizes[:2], []
    for _ in range(0, len(rows), at.sizes.n):
        result = at.call("design", at.seed, rng, *shape)
        rng.random()  # so that the global generators move on too
        with blaming("design", at.parts["design"]):
            blocks.append(A := as_matrix(result, "its result"))
            if A.shape != shape:
                raise InputError(f"its result has shape {A.shape}, not (n, d) = {shape}")
            if A.dtype.kind == "c" and not at.is_complex:
                raise InputError("its result is complex; give the spec `field: complex`")
            if len(rows) == at.sizes.n:
                return A
            if not isinstance(A, np.ndarray):
                raise InputError("its result is not an array, so validation must equal n")
    return np.concatenate(blocks)[: len(rows)]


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
        for part in self.parts.values():  # an entry in a list may have values of its own
            self.point = (
                {**self.point, **part.options} if part.name and part.options else self.point
            )
        self.is_complex = family.field == "complex"
        self.response = RESPONSES[
            str(self.parts["response"].name) if "response" in self.parts else "linear"
        ]
        self.structure = {name: point[name] for name in STRUCTURE if name in point}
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

    @cached_property
    def is_nested(self) -> bool:
        """Whether a seed's own matrix is the first rows of its matrix for any larger n."""
        return self.is_fresh and not self.is_whole and self.design.nested(self)

    @property
    def is_matrix_free(self) -> bool:
        """Whether the design is a transform that is too large to be worth forming."""
        if self.is_whole or not self.design.is_transform:
            return False
        return self.sizes.n * self.sizes.d >= _FORMED_ENTRIES

    @cached_property
    def matrix_key(self) -> tuple[Any, ...]:
        """Equal for the points that have the same matrix at each seed, or rows of it if nested."""
        free = ROW_AXES if self.is_nested else ()
        shapes = self.family.shapes_matrix
        key = tuple(v for axis, v in self.point.items() if shapes(axis) and axis not in free)
        return (*key, self.sizes.s_star) if not self.is_whole and self.design.signal else key

    def obstacle(self) -> str | None:
        """Why there is no problem at this point, or None if there is one."""
        if self.is_whole:
            return None
        (n, d, s_star), support = self.sizes, self.family.support
        if min(n, s_star) < 1:
            return "delta gives n = 0" if n < 1 else "rho gives s_star = 0"
        for name, size in ("d", d), ("s_star", s_star):
            if size % self.point.get("block", 1):
                return f"{name} = {size} is no multiple of block = {self.point['block']}"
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
        options = part.options_at(self.point)
        return self.caller(role, part, seed, number, (rng, *args), options, self.structure)

    def draw_matrix(self, seed: int) -> Any:
        """The matrix of `seed`. A fixed matrix is that of seed 0."""
        self.seed, rng = seed, self.rng(Stream.MATRIX, seed if self.is_fresh else 0)
        return self.design.draw(rng, self, range(self.sizes.n))

    def draw_validation_rows(self, seed: int) -> Any:
        """Further rows: independent ones, or some of those that the matrix has not taken."""
        self.seed, first = seed, self.sizes.n if self.design.population else 0
        stream = Stream.MATRIX if first else Stream.VALIDATION_MATRIX
        rng = self.rng(stream, seed if self.is_fresh else 0)
        return self.design.draw(rng, self, range(first, first + self.family.validation))

    def _blank(self, seeds: Seeds, rows: int) -> NDArray[Any]:
        """Zeros in place of x̄ or η, for a tile."""
        snapshots = [self.point["snapshots"]] if "snapshots" in self.point else []
        return np.zeros((len(seeds.tile), rows, *snapshots), complex if self.is_complex else float)

    def in_field(self, draw: Callable[[tuple[int, int]], Floats], rows: int, count: int) -> Numbers:
        """Random numbers (rows, count). A complex one is two real ones, scaled by 1/√2."""
        if not self.is_complex:
            return draw((rows, count))
        parts = draw((rows, 2 * count))
        parts *= 0.5**0.5
        return parts.view(complex)

    def draw_signals(self, seeds: Seeds) -> tuple[Ints, NDArray[Any]]:
        """The true supports (m, s*) and the signals of a tile."""
        (_, d, s_star), m = self.sizes, len(seeds.tile)
        x = self._blank(seeds, d)
        if not self.design.signal and self.parts["signal"].call:
            return self._fill_from_plugin(seeds, x), x
        signal = self.design.signal or SIGNALS[str(self.parts["signal"].name)]
        support, count = self._draw_supports(seeds), x.size // d
        rng = self.rng(Stream.SIGNAL, seeds.tile.start)

        def draw(shape: tuple[int, int]) -> Floats:
            found = signal.values(rng, shape, self.point)
            return found if found.shape == shape else np.broadcast_to(found, shape).copy()

        values = self.in_field(draw, s_star, count) if signal.random else draw((s_star, count))
        scale = self.point["amplitude"] if "amplitude" in signal.parameters else 1.0
        values = scale * values.reshape(s_star, m, *x.shape[2:])
        if m == 1:  # one index array is several times as fast as two
            x[0][support[0]] = values[:, 0]
        else:
            x[np.arange(m), support.T] = values
        return support, x

    def _draw_supports(self, seeds: Seeds) -> Ints:
        block, given = (
            self.point.get("block", 1),
            "first" if self.design.signal else self.family.support,
        )
        places, count = self.sizes.d // block, self.sizes.s_star // block
        if given is None:
            order = _permutations(self.family.root_seed, seeds.tile, places)
        elif given == "equispaced":
            order = np.linspace(0, places - 1, count).round().astype(np.int64)
        else:
            order = np.asarray(given) if isinstance(given, tuple) else np.arange(count)
        if order.ndim == 1:
            order = order[None].repeat(len(seeds.tile), axis=0)
        if block == 1:
            return order[:, :count].copy()
        entries: Ints = np.add.outer(block * order[:, :count], np.arange(block))
        return entries.reshape(len(order), -1)

    def _fill_from_plugin(self, seeds: Seeds, signals: NDArray[Any]) -> Ints:
        """Return the supports: the s* largest non-zeros of each signal."""
        s_star = self.sizes.s_star
        for x in self._each("signal", Stream.SIGNAL, seeds, signals, "d", s_star):
            if (count := np.count_nonzero(x if x.ndim == 1 else row_norms(x))) < s_star:
                with blaming("signal", self.parts["signal"]):
                    raise InputError(
                        f"its result has {count} non-zeros, fewer than s_star = {s_star}; "
                        "write a `problem` for a signal whose sparsity varies"
                    )
        sizes = row_norms(signals.reshape(-1, *signals.shape[2:])).reshape(signals.shape[:2])
        return np.argsort(-sizes, axis=1, kind="stable")[:, :s_star].copy()

    def draw_noise(self, seeds: Seeds, rows: int, stream: Stream, variance: Floats) -> NDArray[Any]:
        """Noise for a tile, with this `variance` for each seed."""
        noise = self._blank(seeds, rows)
        if (name := self.parts["noise"].name) is None:
            list(self._each("noise", stream, seeds, noise, "n"))
        elif np.count_nonzero(variance):
            rng, kind = self.rng(stream, seeds.tile.start), NOISES[name]
            noise = self.in_field(
                lambda shape: kind.draw(rng, shape, self.point), len(noise), noise[0].size
            ).reshape(noise.shape)
        else:
            return noise
        np.multiply(noise.T, np.sqrt(variance), out=noise.T)
        return noise

    def _each(
        self, role: str, stream: Stream, seeds: Seeds, out: NDArray[Any], size: str, *args: Any
    ) -> Iterator[NDArray[Any]]:
        """Fill and yield the wanted items of `out` from a plug-in, with a generator for each."""
        names = f"({size}, snapshots)" if out.ndim == 3 else f"({size},)"
        kind, blame = complex if self.is_complex else float, blaming(role, self.parts[role])
        for seed, item in zip(seeds.tile, out, strict=True):
            if seed not in seeds.wanted:
                continue
            try:
                result = self.call(role, seed, self.rng(stream, seed), len(item), *args)
            except (Exception, SystemExit) as error:
                seeds.errors[seed] = describe(error)
                continue
            with blame:
                item[:] = as_finite(result, "its result", item.shape, names, kind)
            yield item
