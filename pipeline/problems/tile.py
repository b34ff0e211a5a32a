"""The problems of a few neighbouring seeds at one grid point."""

import math
from collections.abc import Collection
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.common.arrays import Floats, Ints, read_only
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Sizes
from sparsesweep.pipeline.model.parameters import noise_variance
from sparsesweep.pipeline.plugins.calling import as_finite, as_matrix, blaming
from sparsesweep.pipeline.problems.covariance import quadratic_form
from sparsesweep.pipeline.problems.setting import Seeds, Setting, row_norms
from sparsesweep.pipeline.problems.streams import Stream, tile_length
from sparsesweep.solvers.linalg.products import RunningGram
from sparsesweep.solvers.operators import Operator, column_norms, dense
from sparsesweep.solvers.problem import Batch, Matrix

LONGEST_TILE = 128


def squared_norms(arrays: NDArray[Any]) -> Floats:
    """The squared norm of each array in a stack."""
    flat = arrays if arrays.ndim == 2 else arrays.reshape(len(arrays), -1)
    norms: Floats = np.vecdot(flat, flat).real
    return norms


def tile_of(seed: int, length: int) -> range:
    return range(seed - seed % length, seed - seed % length + length)


class DesignMatrix:
    """A as it was drawn (an array, a sparse matrix or an operator), and its other forms.

    Unless `reused`, it serves one seed, and its Gram matrix may add to its first rows' `sums`.
    """

    def __init__(self, A: Any, *, reused: bool = False, sums: RunningGram | None = None) -> None:
        self.is_array, self.is_real = isinstance(A, np.ndarray), A.dtype.kind != "c"
        self.A, self._reused = read_only(A) if self.is_array else A, reused
        self._sums = None if reused else sums or RunningGram()
        #: The validation rows, once drawn. The points that share A share them too.
        self.further: DesignMatrix | None = None
        if self.is_array and self.is_real:  # at once, so that threads share one Gram matrix
            self.A = self.for_kernels.A

    def expect(self, jobs: int) -> None:
        """Note that later grid points have so many jobs on these rows, or on more."""
        if self._sums and self.is_array and self.is_real:
            self.for_kernels.jobs_to_come = jobs

    @cached_property
    def dense(self) -> NDArray[Any]:
        return read_only(dense(self.A))

    @cached_property
    def for_kernels(self) -> Matrix:
        return Matrix(self.A if self.is_array else self.dense, reused=self._reused, sums=self._sums)

    @cached_property
    def norms(self) -> Floats:
        """Of the columns."""
        if self.is_array and self.is_real:
            return np.sqrt(self.for_kernels.squared_norms)
        return column_norms(self.A)

    @cached_property
    def equalising(self) -> Floats:
        """The factors that scale each column to the root mean square of their norms."""
        common = np.sqrt(np.mean(self.norms**2) or 1.0)
        return np.asarray(common / np.where(self.norms > 0, self.norms, 1.0))

    @cached_property
    def equalised(self) -> NDArray[Any]:
        return np.asarray(self.dense * self.equalising)

    def times(self, signals: NDArray[Any]) -> NDArray[Any]:
        """Ax for each x in a stack."""
        if self.is_array and signals.ndim == 2:
            return np.asarray(signals @ self.A.T)
        return np.moveaxis(self._operator.forward(np.moveaxis(signals, 1, -1)), -1, 1)

    @cached_property
    def _operator(self) -> Operator:
        return Operator(self.A, norms=1.0)


class Rows(NamedTuple):
    matrix: DesignMatrix
    y: NDArray[Any]  #: for each problem


class Tile:
    """y = Ax̄ + η for some seeds that share A. Each array has an item for each seed.

    With snapshots, x̄, η and y have a column for each.
    """

    sizes: Sizes
    matrix: DesignMatrix
    x: NDArray[Any]
    y: NDArray[Any]
    support: Ints  #: (m, s*) the true columns
    nonzero: Ints  #: columns outside which x̄ is 0
    signal_power: Floats  #: the mean square of Ax̄
    variance: Floats  #: σ²
    noise: NDArray[Any]  #: η, on the rows of `matrix`
    outside: Floats  #: ‖η‖² beyond those rows

    def __init__(self, at: Setting, matrix: DesignMatrix, seeds: Seeds) -> None:
        self.at, self.matrix, self.seeds, self.sizes = at, matrix, seeds, at.sizes
        self.support, self.x = at.draw_signals(seeds)
        self.nonzero = self.support
        if not at.design.signal and at.parts["signal"].call:
            self.nonzero = np.arange(at.sizes.d)[None].repeat(len(self.x), axis=0)
        clean = matrix.times(self.x)
        self.signal_power = squared_norms(clean) / self.observations
        population = self.signal_variance if "population_snr" in at.point else None
        self.variance, self.outside = np.zeros(len(clean)), np.zeros(len(clean))
        self.variance += noise_variance(at.point, self.signal_power, population)
        self.noise, self.y = self._observe(clean, Stream.NOISE, Stream.RESPONSE)

    def _observe(
        self, clean: NDArray[Any], of_noise: Stream, of_response: Stream
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """η and y for the noiseless values `clean`."""
        noise = self.at.draw_noise(self.seeds, clean.shape[1], of_noise, self.variance)
        rng = partial(self.at.rng, of_response, self.seeds.tile.start)
        return noise, self.at.response.observe(rng, clean + noise)

    @classmethod
    def around(cls, matrix: DesignMatrix, at: Setting, seed: int, wanted: Collection[int]) -> Tile:
        width = max(at.sizes[:2]) * at.point.get("snapshots", 1)
        length = 1 if at.is_fresh else tile_length(width, LONGEST_TILE)
        return cls(at, matrix, Seeds(tile_of(seed, length), wanted))

    @property
    def observations(self) -> int:
        """The entries of one y."""
        return self.sizes.n * math.prod(self.x.shape[2:])

    @property
    def structure(self) -> dict[str, int]:
        """`block` and `snapshots`, where they apply."""
        return self.at.structure | dict(zip(["snapshots"], self.x.shape[2:], strict=False))

    @property
    def is_real_vector(self) -> bool:
        """Whether it can be made a `batch`."""
        return self.matrix.is_real and self.x.ndim == 2 and self.x.dtype == self.y.dtype == float

    @cached_property
    def batch(self) -> Batch:
        matrix = self.matrix.for_kernels
        corr = self.y @ matrix.A
        corr *= matrix.scale
        return Batch(matrix, self.y, corr, self.energy)

    @cached_property
    def energy(self) -> Floats:
        """‖y‖²."""
        return squared_norms(self.y) + self.outside

    @cached_property
    def signal_variance(self) -> Floats:
        """x̄ᵀΣx̄, or NaN if Σ is not known."""
        return quadratic_form(self.at.band, self.x, self.nonzero)

    @cached_property
    def noise_energy(self) -> Floats:
        """‖η‖²."""
        return squared_norms(self.noise) + self.outside

    @cached_property
    def noise_corr(self) -> Floats:
        """Aᵀη, for a `batch`."""
        if not np.count_nonzero(self.noise):
            return np.zeros(self.x.shape)
        return np.asarray(self.noise @ self.batch.matrix.A)

    @cached_property
    def validation(self) -> tuple[Rows, NDArray[Any]]:
        """The validation rows, and the noise on them."""
        if (matrix := self.matrix.further) is None:
            seed = next(seed for seed in self.seeds.tile if seed in self.seeds.wanted)
            rows = self.at.draw_validation_rows(seed)
            matrix = self.matrix.further = DesignMatrix(rows)
        streams = Stream.VALIDATION_NOISE, Stream.VALIDATION_RESPONSE
        noise, y = self._observe(matrix.times(self.x), *streams)
        return Rows(matrix, y), noise

    def jitter(self, number: int) -> None:
        """Change y in its last digits, before anything has been derived from it."""
        if not self.at.response.binary:
            self.y = self.y * np.random.default_rng(number).uniform(
                1 - 1e-14, 1 + 1e-14, self.y.shape
            )

    def rows_end(self, first: int) -> int:
        """The position up to which `rows` can give the problems from `first` on at once."""
        return len(self.x)

    def rows(self, part: slice) -> Rows:
        """The problems at these positions, with all n rows."""
        return Rows(self.matrix, self.y[part])

    def batch_of_rows(self, part: slice) -> Batch:
        return self.batch[part]


class FirstRows:
    """The tiles of a seed at any n up to that of `A`. Sizes in ascending order cost the least."""

    def __init__(self, A: NDArray[Any]) -> None:
        self._A, self._sums = A, RunningGram()
        self._matrix: DesignMatrix | None = None

    def __call__(self, at: Setting, seed: int, wanted: Collection[int]) -> Tile:
        if self._matrix is None or len(self._matrix.A) != at.sizes.n:
            self._matrix = DesignMatrix(self._A[: at.sizes.n], sums=self._sums)
        return Tile.around(self._matrix, at, seed, wanted)


class WholeProblem(Tile):
    """The A, y and x̄ that a `problem` plug-in gives for one seed."""

    def __init__(self, at: Setting, seed: int) -> None:
        result = at.call("problem", seed, at.rng(Stream.MATRIX, seed))
        with blaming("problem", at.parts["problem"]):
            if not isinstance(result, tuple | list) or len(result) != 3:
                raise InputError(f"it returned {type(result).__name__}, not the three (A, y, x)")
            self.matrix = DesignMatrix(as_matrix(result[0], "its A"))
            (n, d), snapshots = self.matrix.A.shape, np.shape(result[2])[1:2]
            snapshots *= snapshots != (1,)
            kind = complex if any(map(np.iscomplexobj, (self.matrix.A, *result[1:]))) else float
            more = ", snapshots)" if snapshots else ",)"
            self.y = as_finite(result[1], "its y", (n, *snapshots), f"(n{more}", kind)[None]
            self.x = as_finite(result[2], "its x", (d, *snapshots), f"(d{more}", kind)[None]
        self.at, self.seeds = at, Seeds(range(seed, seed + 1), (seed,))
        self.support = self.nonzero = np.flatnonzero(row_norms(self.x[0]))[None]
        self.sizes, clean = Sizes(n, d, self.support.size), self.matrix.times(self.x)
        for name, size in self.sizes._asdict().items():
            if at.point.get(name, size) != size:
                with blaming("problem", at.parts["problem"]):
                    option = f"its option {name} is {at.point[name]}"
                    raise InputError(f"{option}, but its {name} is {size}; rename the option")
        self.signal_power = squared_norms(clean) / self.observations
        self.noise, self.outside = self.y - clean, np.zeros(1)
        self.variance = self.noise_energy / self.observations
