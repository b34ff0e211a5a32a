"""The problems of a few neighbouring seeds at one grid point."""

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.problems.designs import DESIGNS, Setting, is_fresh
from sparsesweep.pipeline.problems.frame import Frame
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.signals import draw_signals
from sparsesweep.pipeline.problems.streams import Stream, generator, tile_length
from sparsesweep.solvers.problem import Batch, Matrix


def draw_frame(at: Setting, seed: int) -> Frame:
    """The matrix of `seed`. A fixed matrix is that of seed 0."""
    fresh = is_fresh(at)
    rng = generator(at.family.root_seed, Stream.MATRIX, seed if fresh else 0)
    drawn = DESIGNS[at.family.design].draw(rng, at)
    return drawn if isinstance(drawn, Frame) else Frame(Matrix(drawn, reused=not fresh))


def _rotates(at: Setting, frame: Frame) -> bool:
    return frame.shrinks and NOISES[at.family.noise].spherical


def tile_seeds(at: Setting, frame: Frame, seed: int) -> range:
    """The seeds that are drawn together with `seed`."""
    n, d, _ = at.sizes
    length = 1 if is_fresh(at) else tile_length(d if _rotates(at, frame) else max(n, d), 128)
    return range(seed - seed % length, seed - seed % length + length)


def squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows))


class Tile:
    """y = Ax̄ + η for each of `seeds`, which come from `tile_seeds`.

    With a tall fixed A = QR and Gaussian noise, it draws Qᵀη and the norm of the rest of η. They
    fix AᵀA, Aᵀy and ‖y‖² exactly, at a cost free of n. `dense` gives a y with those very values.
    """

    def __init__(self, at: Setting, frame: Frame, seeds: range) -> None:
        self.at, self.frame, self.seeds = at, frame, seeds
        self.rotated = _rotates(at, frame)
        matrix = frame.rotated if self.rotated else frame.dense
        m, n, k = len(seeds), at.sizes.n, len(matrix.A)
        self.support, self.x = draw_signals(at, seeds)
        clean = self.x @ matrix.A.T
        if "snr" in at.point:
            variance = squared_norms(clean) / (n * at.point["snr"])
        else:
            variance = np.full(m, at.point["sigma2"])
        self.noise = NOISES[at.family.noise].draw(self._rng(Stream.NOISE), (m, k), at.point)
        self.noise *= np.sqrt(variance)[:, None]
        #: ‖η‖² outside the column space: σ² times a χ² with n − k degrees of freedom.
        self.outside = np.zeros(m)
        if n > k:
            self.outside += (
                2 * variance * self._rng(Stream.OUTSIDE_NORM).standard_gamma((n - k) / 2, m)
            )
        self.noise_energy = squared_norms(self.noise) + self.outside
        self.batch = Batch.of(matrix, clean + self.noise)
        self.batch.energy[:] += self.outside
        self._noise_corr: Floats | None = None
        self._completed = slice(0), np.empty(0)

    def _rng(self, stream: Stream, offset: int = 0) -> np.random.Generator:
        return generator(self.at.family.root_seed, stream, self.seeds.start + offset)

    def noise_corr(self) -> Floats:
        """Aᵀη, (m, d)."""
        if self._noise_corr is None:
            self._noise_corr = self.noise @ self.batch.matrix.A
        return self._noise_corr

    def dense_run(self, part: slice) -> slice:
        """The trials that `dense` completes together with the first of `part`."""
        length = min(len(self.seeds), tile_length(self.at.sizes.n, 32))
        first = part.start - part.start % length
        return slice(first, first + length)

    def dense(self, part: slice) -> Floats:
        """y with all n rows, for a `part` that lies within one `dense_run`."""
        if not self.rotated:
            return self.batch.y[part]
        run = self.dense_run(part)
        if self._completed[0] != run:
            self._completed = run, self._complete(run)
        return self._completed[1][part.start - run.start : part.stop - run.start]

    def _complete(self, run: slice) -> Floats:
        Q, inside = self.frame.basis, self.batch.y[run]
        if not self.outside[run].any():
            return inside @ Q.T
        # y = Q·inside + c·(w − QQᵀw), where c gives the second part its drawn norm.
        w = self._rng(Stream.OUTSIDE_DIRECTION, run.start).standard_normal((len(inside), len(Q)))
        within = w @ Q
        if len(Q) < 2 * Q.shape[1]:  # the difference of norms below would cancel
            w -= within @ Q.T
            within = w @ Q
        c = np.sqrt(self.outside[run] / (squared_norms(w) - squared_norms(within)))[:, None]
        w *= c
        w += (inside - c * within) @ Q.T
        return w
