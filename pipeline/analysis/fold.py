"""Reducing over a dimension in one pass, a chunk at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

Block = NDArray[Any]


def fold(
    inputs: Mapping[str, xr.DataArray],
    reduce: Callable[..., Sequence[Any]],
    merge: Callable[[Block], Block],
    names: Sequence[str],
    over: str = "seed",
) -> xr.DataArray:
    """Replace the dimension `over` of the first input by a dimension ``statistic``, lazily.

    ``reduce(**blocks)`` gets one chunk of each input, with `over` first and the other axes lined up
    to broadcast, and returns a statistic for each of `names`. ``merge`` gets several such results
    as one array, with an axis for the chunks and then one for the statistics, and returns one.
    """
    first = next(iter(inputs.values()))
    dims = [over, *(dim for dim in first.dims if dim != over)]
    layout = {key: array.dims for key, array in inputs.items()}
    operands = [x for array in inputs.values() for x in (da.asarray(array.data), array.dims)]
    parts = da.blockwise(
        partial(_reduce_chunk, reduce, layout, dims),
        [over, "statistic", *dims[1:]],
        *operands,
        new_axes={"statistic": len(names)},
        adjust_chunks={over: 1},
        meta=np.empty((0,) * (len(dims) + 1)),
    )
    if parts.numblocks[0] > 1:
        step = partial(_merge_chunks, merge)
        parts = da.reduction(
            parts, step, step, axis=0, keepdims=True, split_every=8, dtype=float, meta=parts._meta
        )
    coords = {key: coord for key, coord in first.coords.items() if over not in coord.dims}
    result = xr.DataArray(parts[0], dims=["statistic", *dims[1:]], coords=coords)
    return result.assign_coords(statistic=list(names))


def _reduce_chunk(
    reduce: Callable[..., Sequence[Any]],
    layout: Mapping[str, Sequence[Hashable]],
    dims: Sequence[Hashable],
    *blocks: Block,
) -> Block:
    # Lining up the axes here, rather than in the graph, saves several tasks a chunk.
    lined_up = {}
    for (key, own), block in zip(layout.items(), blocks, strict=True):
        ordered = block.transpose([own.index(dim) for dim in dims if dim in own])
        lined_up[key] = ordered[tuple(slice(None) if dim in own else None for dim in dims)]
    with np.errstate(all="ignore"):
        return np.array([np.broadcast_arrays(*reduce(**lined_up))], float)


def _merge_chunks(merge: Callable[[Block], Block], parts: Block, **_: Any) -> Block:
    with np.errstate(all="ignore"):
        return merge(parts)[None]


def total(mask: Block) -> Block:
    """The number of true rows. Masks are mostly all true or all false, which is quick to see."""
    true = np.count_nonzero(mask)
    if true in (0, mask.size):
        return np.full(mask.shape[1:], len(mask) * bool(true))
    return np.asarray(mask.sum(axis=0))
