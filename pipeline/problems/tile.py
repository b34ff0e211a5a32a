"""The problems of a few neighbouring seeds at one grid point."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from sparsesweep.common.arrays import Floats, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Sizes
from sparsesweep.pipeline.model.parameters import noise_variance
from sparsesweep.pipeline.plugins.calling import as_finite, blaming
from sparsesweep.pipeline.problems.covariance import quadratic_form
from sparsesweep.pipeline.problems.setting import Seeds, Setting
from sparsesweep.pipeline.problems.streams import Stream, tile_length
from sparsesweep.solvers.problem import Batch, Matrix

LONGEST_TILE = 128


def squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows))


def tile_of(seed: int, length: int) -> range:
    return range(seed - seed % length, seed - seed % length + length)


class Tile:
    """y = Ax̄ + η for some seeds that share A. Each array has a row for each seed."""

    sizes: Sizes
    x: Floats
    support: Ints  #: (m, s*) the true columns
    nonzero: Ints  #: columns outside which x̄ is 0
    signal_power: Floats  #: ‖Ax̄‖²/n
    variance: Floats  #: σ²
    noise: Floats  #: η, on the rows of `batch`
    outside: Floats  #: ‖η‖² beyond those rows
    batch: Batch  #: what a solver is given, unless it needs `rows`

    def __init__(self, at: Setting, matrix: Matrix, seeds: Seeds) -> None:
        self.at, self.seeds, self.sizes = at, seeds, at.sizes
        self.support, self.x = at.draw_signals(seeds)
        self.nonzero = self.support
        if not at.design.signal and at.parts["signal"].call:
            self.nonzero = np.arange(at.sizes.d)[None].repeat(len(self.x), axis=0)
        clean = self.x @ matrix.A.T
        self.signal_power = squared_norms(clean) / at.sizes.n
        population = self.signal_variance if "population_snr" in at.point else None
        self.variance = np.zeros(len(clean))
        self.variance += noise_variance(at.point, self.signal_power, population)
        self.noise = at.draw_noise(seeds, len(matrix.A))
        self.noise *= np.sqrt(self.variance)[:, None]
        self.outside = np.zeros(len(clean))
        self.batch = Batch.of(matrix, clean + self.noise)

    @classmethod
    def around(cls, at: Setting, matrix: Matrix, seed: int, wanted: Collection[int]) -> "Tile":
        length = 1 if at.is_fresh else tile_length(max(at.sizes[:2]), LONGEST_TILE)
        return cls(at, matrix, Seeds(tile_of(seed, length), wanted))

    @cached_property
    def signal_variance(self) -> Floats:
        """x̄ᵀΣx̄, or NaN if Σ is not known."""
        band = self.at.band
        return quadratic_form(band, self.x) if len(band) else np.full(len(self.x), np.nan)

    @cached_property
    def noise_energy(self) -> Floats:
        """‖η‖²."""
        return squared_norms(self.noise) + self.outside

    @cached_property
    def noise_corr(self) -> Floats:
        """Aᵀη, (m, d)."""
        return self.noise @ self.batch.matrix.A

    @cached_property
    def validation(self) -> tuple[Matrix, Floats]:
        """The validation rows, and the noise on them."""
        at, rows = self.at, self.at.family.validation
        matrix = Matrix(np.asfortranarray(at.draw_validation_rows(min(self._wanted()))))
        noise = at.draw_noise(self.seeds, rows, Stream.VALIDATION_NOISE)
        return matrix, noise * np.sqrt(self.variance)[:, None]

    def _wanted(self) -> list[int]:
        return [seed for seed in self.seeds.tile if seed in self.seeds.wanted]

    def jitter(self, number: int) -> None:
        """Change y in its last digits."""
        shake = np.random.default_rng(number).uniform(-1e-14, 1e-14, self.batch.y.shape)
        self.batch = Batch.of(self.batch.matrix, self.batch.y * (1 + shake))
        self.batch.energy[:] += self.outside

    def rows_end(self, first: int) -> int:
        """The position up to which `rows` can give the problems from `first` on at once."""
        return len(self.x)

    def rows(self, part: slice) -> Batch:
        """The problems at these positions, with all n rows."""
        return self.batch[part]


class WholeProblem(Tile):
    """The A, y and x̄ that a `problem` plug-in gives for one seed."""

    def __init__(self, at: Setting, seed: int) -> None:
        result = at.call("problem", seed, at.rng(Stream.MATRIX, seed))
        with blaming("problem", at.parts["problem"]):
            if not isinstance(result, tuple | list) or len(result) != 3:
                raise InputError(f"it returned {type(result).__name__}, not the three (A, y, x)")
            if len(shape := np.shape(result[0])) != 2 or 0 in shape:
                raise InputError(f"its A has shape {shape}, not (n, d)")
            A = as_finite(result[0], "its A", shape, "(n, d)")
            y = as_finite(result[1], "its y", shape[:1], "(n,)")[None]
            self.x = as_finite(result[2], "its x", shape[1:], "(d,)")[None]
        self.at, self.seeds = at, Seeds(range(seed, seed + 1), (seed,))
        self.support = self.nonzero = np.flatnonzero(self.x)[None]
        self.sizes, clean = Sizes(shape[0], shape[1], self.support.size), self.x @ A.T
        self.signal_power = squared_norms(clean) / len(A)
        self.noise, self.outside = y - clean, np.zeros(1)
        self.variance = self.noise_energy / len(A)
        self.batch = Batch.of(Matrix(A), y)
