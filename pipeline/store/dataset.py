"""A store as a lazy xarray Dataset."""

import math
import uuid
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.layers import ArrayBlockIdDep
from numpy.typing import NDArray

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.metrics.table import METRICS, with_derived
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.coordinates import coordinates, derived_sizes, dimensions
from sparsesweep.pipeline.store.folder import Folder, Location, open_folder
from sparsesweep.pipeline.store.manifest import Cell, Manifest, provenance, read_manifest
from sparsesweep.pipeline.store.reader import Reader, shown_as, with_remedy

#: A Dask chunk spans as many Zarr chunks of one grid point as fit in about this many values.
_VALUES_A_TASK = 2_000_000


def open_sweep(store: Location, success_tol: float = 0.01) -> xr.Dataset:
    """The trials in a store: lazy, sorted, with NaN wherever a trial is not done.

    Derived metrics are added; `success` means a relative error under `success_tol`. Reading a
    damaged chunk raises an error. Nothing that the store names is imported or run.
    """
    folder = open_folder(store)
    manifest = read_manifest(folder)
    return as_dataset(folder, manifest, manifest.grid, success_tol)


def as_dataset(
    folder: Folder, manifest: Manifest, grid: Grid, success_tol: float = 0.01
) -> xr.Dataset:
    """The part of a store that `grid` asks for."""
    if not 0 < success_tol < math.inf:
        raise InputError(f"the tolerance for success must be above 0, not {success_tol}")
    grid = grid.model_copy(update={"extent": grid.extent.in_order()})
    axes = grid.extent.axes
    scalars = {name for name, values in axes.items() if len(values) == 1} - {*grid.listed}
    source = _Source(folder, manifest, grid, scalars)
    coords: dict[str, Any] = {"seed": np.arange(grid.extent.seeds)}
    for name, (dims, values) in (coordinates(grid) | derived_sizes(grid)).items():
        kept = tuple(0 if dim in scalars else slice(None) for dim in dims)
        coords[name] = [dim for dim in dims if dim not in scalars], values[kept]
    coords.setdefault("s", grid.levels)
    variables = {
        name: ([d for d in dimensions(grid, name) if d not in scalars], array)
        for name, array in source.arrays(grid).items()
    }
    attrs = provenance(grid, manifest.versions) | {"success_tol": success_tol}
    ds = with_derived(xr.Dataset(variables, coords, attrs))
    for name in map(str, ds.data_vars):
        ds.variables[name].attrs = METRICS[name].attributes()
    return ds


class _Source:
    """Makes the Dask arrays, and reads their chunks."""

    def __init__(self, folder: Folder, manifest: Manifest, grid: Grid, scalars: set[str]) -> None:
        form = manifest.form
        self.reader = Reader(folder, form, len(manifest.cell_shape))
        self.places = manifest.places(grid.extent)
        self.shown = [True, *(name not in scalars for name in grid.extent.axes)]
        self.seeds = grid.extent.seeds
        self.seeds_a_task = form.seeds * max(1, _VALUES_A_TASK // (form.seeds * form.levels))

    def arrays(self, grid: Grid) -> dict[str, da.Array]:
        shape = [len(p) for p, shown in zip(self.places, self.shown, strict=True) if shown]
        chunks = da.core.normalize_chunks(
            [1] * len(shape) + [self.seeds_a_task], (*shape, self.seeds)
        )
        index = tuple(range(len(chunks)))
        # A running sweep changes, so no two openings may share their tasks' names.
        token = uuid.uuid4().hex

        def lazy(name: str, dtype: type, new: dict[int, Any], *args: Any) -> da.Array:
            out = (*index, *[len(index)] * (dimensions(grid, name)[-1] == "s"))
            array: da.Array = da.blockwise(
                _Task(self, name),
                out,
                ArrayBlockIdDep(chunks),
                index,
                *args,
                new_axes=new | dict.fromkeys(out[len(index) :], grid.level_count),
                name=f"{name}-{token}",
                meta=np.empty((0,) * len(out), dtype),
                align_arrays=False,
            )
            return array

        # Every variable is read after, and masked by, one and the same reading of the status.
        status = lazy("status", np.int8, dict(enumerate(chunks)))
        return {
            name: status if name == "status" else lazy(name, shown_as(name), {}, status, index)
            for name in grid.variables
        }

    def _cells(self, block: tuple[int, ...]) -> tuple[list[Cell], int]:
        """The cells of a Dask chunk, and how many of their seeds it shows."""
        indices, length = iter(block), self.reader.form.seeds
        point = [
            p[next(indices) if shown else 0]
            for p, shown in zip(self.places, self.shown, strict=True)
        ]
        first = block[-1] * self.seeds_a_task
        count = min(self.seeds_a_task, self.seeds - first)
        return [(*point, seed // length) for seed in range(first, first + count, length)], count

    def read(self, name: str, block: tuple[int, ...], status: NDArray[np.int8] | None) -> Any:
        (cells, count), form = self._cells(block), self.reader.form
        ones = (1,) * (len(block) - 1)
        if status is None:
            return self.reader.status(cells).ravel()[:count].reshape(*ones, count)
        done = np.zeros(len(cells) * form.seeds, np.bool_)
        done[:count] = status.ravel() == Status.DONE
        values = self.reader.values(name, cells, done.reshape(len(cells), form.seeds))
        levels = form.shape(name)[1:] if form.level_axis else ()
        return values.reshape(-1, *levels)[:count].reshape(*ones, count, *levels)


class _Task:
    def __init__(self, source: _Source, name: str) -> None:
        self.source, self.name = source, name

    def __call__(self, block: tuple[int, ...], status: NDArray[np.int8] | None = None) -> Any:
        try:
            return self.source.read(self.name, block, status)
        except DamageError as error:
            raise with_remedy(error, self.source.reader.folder) from None
