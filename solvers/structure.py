"""What it means for x to be sparse: which entries go together, and which signs they may have."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from sparsesweep.common.arrays import Floats, Ints, Numbers
from sparsesweep.solvers.linalg.jit import kernel
from sparsesweep.solvers.linalg.lanes import WIDTH, largest, load

#: Magnitudes within this share of each other are a tie.
TIE = 1e-10


def squares(values: Numbers) -> Floats:
    """The squared norm over the last two axes, which hold one problem's snapshots."""
    if values.ndim == 2:
        return cast(Floats, np.vdot(values, values).real)
    flat = values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])
    total: Floats = np.vecdot(flat, flat).real
    return total


@kernel
def _reaching(x: Floats, floor: float) -> Ints:
    """The places where x² is at least `floor`, in one pass. It is quick if they are few."""
    places, count = np.empty(len(x), np.int64), 0
    for start in range(0, len(x), WIDTH):
        if start + WIDTH > len(x) or largest(load(x, start) * load(x, start)) >= floor:
            for j in range(start, min(start + WIDTH, len(x))):
                places[count] = j
                count += x[j] * x[j] >= floor
    return places[:count].copy()


@dataclass(frozen=True)
class Structure:
    """x is (..., snapshots, d), real or complex. A group is an aligned block, in all snapshots."""

    block: int = 1
    nonnegative: bool = False

    def _is_scalar(self, x: Numbers) -> bool:
        return bool(self.block == x.shape[-2] == 1 and x.dtype.kind != "c")

    def feasible(self, x: Numbers) -> Numbers:
        """The nearest x of the allowed signs; x itself if any sign is."""
        return np.maximum(x, 0.0) if self.nonnegative else x

    def sizes(self, x: Numbers) -> Floats:
        """(..., groups) The squared norm of each group's feasible part."""
        x = self.feasible(x)
        sizes = np.square(x.real)
        if x.dtype.kind == "c":
            sizes += np.square(x.imag)
        sizes = sizes[..., 0, :] if x.shape[-2] == 1 else sizes.sum(axis=-2)
        return self.grouped(sizes)

    def grouped(self, values: Floats) -> Floats:
        """(..., groups) The sum of `values` (..., d) over each block."""
        if self.block == 1:
            return values
        return values.reshape(*values.shape[:-1], -1, self.block) @ np.ones(self.block)

    def entries(self, groups: Ints) -> Ints:
        """The columns that make up `groups`, along the last axis."""
        if self.block == 1:
            return groups
        columns = groups[..., None] * self.block + np.arange(self.block)
        return columns.reshape(*groups.shape[:-1], groups.shape[-1] * self.block)

    def largest(self, x: Numbers, s: int, guess: Ints | None = None) -> Ints:
        """The columns, ascending, of one x's largest non-zero groups: s of them at most.

        Of tied groups, the first are taken. A `guess` at the answer saves time.
        """
        count = min(s, x.shape[-1]) // self.block
        if not count:
            return np.zeros(0, np.int64)
        if guess is not None and len(guess) >= count * self.block:
            floor = self.sizes(x.take(guess, axis=1)).min()  # at most the count-th largest
        else:
            floor = np.partition(self.sizes(x), -count)[-count]
        floor = np.maximum(floor * (1 - 2 * TIE), 5e-324)
        if self._is_scalar(x) and not self.nonnegative:
            groups = _reaching(np.ascontiguousarray(x[0]), floor)
        else:
            groups = np.flatnonzero(self.sizes(x) >= floor)
        if len(groups) > count:
            sizes = self.sizes(x.take(self.entries(groups), axis=1))
            cut = np.partition(sizes, -count)[-count]
            kept = sizes > cut * (1 + 2 * TIE)
            tied = np.flatnonzero(~kept & (sizes >= cut * (1 - 2 * TIE)))
            kept[tied[: count - np.count_nonzero(kept)]] = True
            groups = groups[kept]
        return self.entries(groups)

    def restricted(self, x: Numbers, support: Ints) -> Numbers:
        """The feasible part of x on the columns `support`, and 0 elsewhere."""
        kept = np.zeros(x.shape, x.dtype)
        kept[..., support] = self.feasible(x[..., support])
        return kept

    def shrunk(self, x: Numbers, by: Floats | float) -> Numbers:
        """Soft thresholding: the feasible part, with each group's norm lowered `by` (...,)."""
        if self._is_scalar(x):
            bound = np.asarray(by)[..., None, None]
            taken = np.clip(x, -np.inf if self.nonnegative else -bound, bound)
            return np.asarray(np.subtract(x, taken, out=taken))
        norms = np.sqrt(self.sizes(x))
        factor = np.maximum(norms - np.asarray(by)[..., None], 0.0)
        factor /= np.maximum(norms, np.finfo(np.float64).tiny, out=norms)
        if self.block > 1:
            factor = np.repeat(factor, self.block, axis=-1)
        return np.asarray(self.feasible(x) * factor[..., None, :])
