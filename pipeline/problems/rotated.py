"""The rotated form of a tall problem, whose cost does not grow with n.

With a fixed A = QR and Gaussian noise, a sweep draws Qᵀη and the norm of the rest of η, and solves
on R. That fixes AᵀA, Aᵀy and ‖y‖² exactly. Whoever needs the rows gets a y with those very values.
"""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.problems.designs import Factors
from sparsesweep.pipeline.problems.noise import NOISES
from sparsesweep.pipeline.problems.setting import Seeds, Setting
from sparsesweep.pipeline.problems.streams import Stream, tile_length
from sparsesweep.pipeline.problems.tile import (
    LONGEST_TILE,
    DesignMatrix,
    FirstRows,
    Rows,
    Tile,
    squared_norms,
    tile_of,
)
from sparsesweep.pipeline.problems.ziggurat import normals
from sparsesweep.solvers.problem import Batch, Matrix


def is_rotated(at: Setting) -> bool:
    if at.is_fresh or at.is_complex or at.response.binary or "snapshots" in at.point:
        return False
    noise = at.parts["noise"].name
    return bool(noise and NOISES[noise].spherical) and (
        at.design.factored or at.sizes.n > at.sizes.d
    )


class Rotation:
    """A = QR. Q, and A if it was not given, are worked out when they are first needed."""

    def __init__(self, drawn: Floats | Factors) -> None:
        R = drawn.R if isinstance(drawn, Factors) else np.linalg.qr(drawn, mode="r")
        self.R = DesignMatrix(np.asfortranarray(R), reused=True)
        self._expand = partial(_expand, drawn)

    def expanded(self) -> tuple[DesignMatrix, Floats]:
        """A and Q."""
        return self.R.for_kernels.derived(self._expand)


def _expand(drawn: Floats | Factors, R: Matrix) -> tuple[DesignMatrix, Floats]:
    if isinstance(drawn, Factors):
        Q = drawn.draw_basis()
        return DesignMatrix(Q @ R.A, reused=True), Q
    return DesignMatrix(drawn, reused=True), np.linalg.qr(drawn).Q


#: (setting, seed, the seeds wanted) -> the tile that holds that seed.
TileSource = Callable[[Setting, int, Collection[int]], Tile]


def tile_source(at: Setting, seed: int) -> TileSource:
    """Draw the matrix of `seed`, and return what draws problems on it, rotated where that pays."""
    drawn = at.draw_matrix(seed)
    if at.is_nested:
        return FirstRows(drawn)
    if is_rotated(at) and isinstance(drawn, np.ndarray | Factors):
        return partial(RotatedTile, Rotation(drawn))
    if isinstance(drawn, Factors):
        matrix = Rotation(drawn).expanded()[0]
    else:
        matrix = DesignMatrix(drawn, reused=not at.is_fresh)
    return partial(Tile.around, matrix)


class RotatedTile(Tile):
    def __init__(self, rotation: Rotation, at: Setting, seed: int, wanted: Collection[int]) -> None:
        (n, d, _), tile = at.sizes, tile_of(seed, tile_length(at.sizes.d, LONGEST_TILE))
        super().__init__(at, rotation.R, Seeds(tile, wanted))
        if n > d:  # σ² times a χ² with n − d degrees of freedom
            rng = at.rng(Stream.OUTSIDE_NORM, tile.start)
            self.outside += 2 * self.variance * rng.standard_gamma((n - d) / 2, len(tile))
        self._rotation, self._run = rotation, min(len(tile), tile_length(n, 32))
        self._completed: dict[int, Floats] = {}

    def rows_end(self, first: int) -> int:
        return tile_of(first, self._run).stop

    def rows(self, part: slice) -> Rows:
        # A whole aligned run at a time, so that no result depends on how the seeds were cut.
        (A, Q), first = self._rotation.expanded(), tile_of(part.start, self._run).start
        if first not in self._completed:
            self._completed = {first: self._complete(Q, slice(first, first + self._run))}
        return Rows(A, self._completed[first][part.start - first : part.stop - first])

    def batch_of_rows(self, part: slice) -> Batch:
        first = tile_of(part.start, self._run).start
        matrix, y = self.rows(slice(first, first + self._run))
        return Batch.of(matrix.for_kernels, y)[part.start - first : part.stop - first]

    def _complete(self, Q: Floats, run: slice) -> Floats:
        inside: Floats = self.y[run]
        if not self.outside[run].any():
            return inside @ Q.T
        # y = Q·inside + c·(w − QQᵀw), where c gives the second part its drawn norm.
        rng = self.at.rng(Stream.OUTSIDE_DIRECTION, self.seeds.tile.start + run.start)
        w = normals(rng, (len(inside), len(Q)))
        within = w @ Q
        if len(Q) < 2 * Q.shape[1]:  # the difference of norms below would cancel
            w -= within @ Q.T
            within = w @ Q
        c = np.sqrt(self.outside[run] / (squared_norms(w) - squared_norms(within)))[:, None]
        w *= c
        w += (inside - c * within) @ Q.T
        return w
