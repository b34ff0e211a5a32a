"""Reducing over seeds in one pass, a chunk at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

Block = NDArray[Any]


#: Chunks are joined up to this many values: for smaller ones, a task costs more than its work.
_WORTH_A_TASK = 50_000


def coarsened(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with small chunks joined across grid points, as in a wide sweep of few seeds."""
    room, chunks = _WORTH_A_TASK // (ds.sizes["seed"] * ds.sizes.get("s", 1)), {}
    for dim, lengths in reversed(list(ds["status"].chunksizes.items())):
        if dim != "seed" and room > 1 and max(lengths) == 1:
            chunks[dim] = min(room, len(lengths))
            room //= chunks[dim]
    return ds.chunk(chunks) if chunks else ds


def fold(
    inputs: Mapping[str, xr.DataArray],
    reduce: Callable[..., Block],
    merge: Callable[[Block], Block],
    into: tuple[str, int],
) -> xr.DataArray:
    """Replace the seed dimension of the first input by the dimension `into` (name, size), lazily.

    ``reduce(**blocks)`` gets one chunk of each input, with seeds first and the other axes lined up
    to broadcast, and returns its statistics along the first axis. ``merge`` gets several such
    results, stacked along a new first axis, and returns one.
    """
    first = next(iter(inputs.values()))
    name, size = into
    dims = ["seed", *(dim for dim in first.dims if dim != "seed")]
    layout = {key: array.dims for key, array in inputs.items()}
    operands = [x for array in inputs.values() for x in (da.asarray(array.data), array.dims)]
    parts = da.blockwise(
        partial(_reduce_chunk, reduce, layout, dims),
        ["seed", name, *dims[1:]],
        *operands,
        new_axes={name: size},
        adjust_chunks={"seed": 1},
        meta=np.empty((0,) * (len(dims) + 1)),
    )
    if parts.numblocks[0] > 1:
        step = partial(_merge_chunks, merge)
        parts = da.reduction(
            parts, step, step, axis=0, keepdims=True, split_every=16, dtype=float, meta=parts._meta
        )
    coords = {key: coord for key, coord in first.coords.items() if "seed" not in coord.dims}
    return xr.DataArray(parts[0], dims=[name, *dims[1:]], coords=coords)


def _reduce_chunk(
    reduce: Callable[..., Block],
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
        return reduce(**lined_up)[None]


def _merge_chunks(merge: Callable[[Block], Block], parts: Block, **_: Any) -> Block:
    with np.errstate(all="ignore"):
        return merge(parts)[None]
