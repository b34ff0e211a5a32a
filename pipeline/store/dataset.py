"""A store as a lazy xarray Dataset."""

import contextlib
import itertools
import json
import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.layers import ArrayBlockIdDep
from numpy.typing import NDArray

from sparsesweep.common.arrays import Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import say
from sparsesweep.pipeline.metrics.table import with_derived
from sparsesweep.pipeline.model.component import entry_names
from sparsesweep.pipeline.model.grid import Box, Grid
from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.pipeline.store.chunks import DamageError, Stamp, with_remedy
from sparsesweep.pipeline.store.comparison import outdated
from sparsesweep.pipeline.store.coordinates import coordinates, derived_sizes, dimensions
from sparsesweep.pipeline.store.folder import Folder, Location, open_folder
from sparsesweep.pipeline.store.journal import entry_keys
from sparsesweep.pipeline.store.manifest import Index, Manifest, places, values_a_trial
from sparsesweep.pipeline.store.root import parse_root, provenance, read_manifest, read_root
from sparsesweep.pipeline.store.snapshot import Snapshot

#: A Dask chunk spans as many tiles of one solver as fit in about this many values.
_VALUES_A_TASK = 2_000_000
_TILES_A_TASK = 400
SUCCESS_TOL = 0.01


def open_sweep(store: Location, success_tol: float = SUCCESS_TOL) -> xr.Dataset:
    """The trials in a store: lazy, sorted, with NaN wherever a trial is not done.

    Derived metrics are added; `success` means a relative error under `success_tol`. Reading a
    damaged chunk raises an error. Nothing that the store names is imported or run.
    """
    folder = open_folder(store)
    manifest = read_manifest(folder)
    return as_dataset(folder, manifest, manifest.grid, success_tol)


def as_dataset(folder: Folder, manifest: Manifest, grid: Grid, success_tol: float) -> xr.Dataset:
    """The part `grid` of a store."""
    if not 0 < success_tol < math.inf:
        raise InputError(f"the tolerance for success must be above 0, not {success_tol}")
    grid = grid.model_copy(update={"box": grid.box.in_order()})
    scalars = {name for name, values in grid.box.axes.items() if len(values) == 1} - {*grid.listed}
    coords: dict[str, Any] = {"seed": np.arange(grid.box.seeds)}
    for name, (dims, values) in (coordinates(grid) | derived_sizes(grid)).items():
        kept = tuple(0 if dim in scalars else slice(None) for dim in dims)
        coords[name] = [dim for dim in dims if dim not in scalars], values[kept]
    coords.setdefault("s", grid.levels)
    variables = {
        name: (
            [d for d in dimensions(grid, name) if d not in scalars],
            array,
            grid.variables[name].attributes(),
        )
        for name, array in _Source(folder, manifest, grid, scalars).arrays().items()
    }
    for warning in (warnings := _warnings(manifest, grid)):
        say(f"{folder}: {warning}")
    notes = [
        f"The solver {label} is not repeatable: computing a trial again may give another result."
        for label, part in grid.solvers.items()
        if not part.repeatable
    ] + [
        f"The s_hat of {label} was judged on its whole support, not on its s largest entries."
        for label in manifest.whole_support
        if label in grid.solvers and "s_hat" in grid.variables
    ]
    attrs = provenance(manifest, grid) | {
        "success_tol": success_tol,
        "field": grid.family.field,
        "solver_order": json.dumps([*grid.solvers]),
        "solver_history": json.dumps([*manifest.solver_ids]),
        "solver_entries": json.dumps(entry_names(grid.solvers)),
        "fixed_matrix": int(_has_fixed_matrix(grid, coords)),
        "notes": json.dumps(warnings + notes),
    }
    attrs |= {"focus": json.dumps(grid.focus.written())} if grid.focus else {}
    return with_derived(xr.Dataset(variables, coords, attrs))


def gathered(grid: Grid, requests: Sequence[Request], found: Sequence[Trials]) -> xr.Dataset:
    """Trials in memory as a Dataset, with one dimension ``cell`` for their solvers and points."""
    seeds, variables = max(len(request.seeds) for request in requests), {}
    for name, first in found[0].arrays.items():
        variable = grid.variables[name]
        blank = Status.UNASKED if name == "status" else np.nan
        values = np.full((len(found), seeds, *first.shape[1:]), blank, _shown_as(variable))
        for row, trials in zip(values, found, strict=True):
            row[: len(trials.arrays[name])] = trials.arrays[name]
        if variable.fill == -1:
            values[values < 0] = np.nan
        variables[name] = ("cell", "seed", "s")[: values.ndim], values, variable.attributes()
    points = [dict(request.point) for request in requests]
    if "problem" not in grid.family.parts:
        points = [point | grid.family.sizes(point)._asdict() for point in points]
    coords = {name: ("cell", [point[name] for point in points]) for name in points[0]}
    attrs = {"success_tol": SUCCESS_TOL, "field": grid.family.field}
    return with_derived(xr.Dataset(variables, coords, attrs))


def _has_fixed_matrix(grid: Grid, coords: dict[str, Any]) -> bool:
    """Whether, at some point, every seed has one and the same random or given matrix."""
    matrix = grid.family.matrix
    return grid.family.fixed_matrix or bool(matrix and np.any(coords["n"][1] == matrix.shape[0]))


def _warnings(manifest: Manifest, grid: Grid) -> list[str]:
    old = "The results of {} are outdated: the solver has been corrected since. Run with --redo."
    added = "Some finished trials may lack {}, and show NaN, until their spec is run."
    return [
        *map(old.format, outdated(grid)),
        *[added.format(", ".join(manifest.unfilled))] * bool(manifest.unfilled),
    ]


def _shown_as(variable: Variable) -> type[np.floating[Any]]:
    """The type that a variable is read as: one with a NaN, and for a code a small one."""
    return np.float32 if variable.kind == "code" else np.float64


class _Source:
    """Makes the Dask arrays, and reads their chunks from the store as it is by then.

    A run may extend the store, or change its layout, while the Dataset is in use.
    """

    def __init__(self, folder: Folder, manifest: Manifest, grid: Grid, scalars: set[str]) -> None:
        self.folder, self.grid = folder, grid
        self.ids = manifest.solver_ids if manifest.chunk_format > 1 else {}
        self.shown = [True, *(name not in scalars for name in grid.box.axes), True]
        tile = dict(
            zip(["solver", *manifest.grid.box.axes, "seed"], manifest.tile_shape, strict=True)
        )
        self.sizes = [tile[name] for name in ("solver", *grid.box.axes, "seed")]
        room = min(_TILES_A_TASK, _VALUES_A_TASK // (math.prod(self.sizes) * values_a_trial(grid)))
        seeds = min(grid.box.seeds, int(manifest.seeds_asked().max()))
        for k, length in reversed([*enumerate((*grid.box.shape, seeds))][1:]):
            tiles = max(1, min(room, math.ceil(length / self.sizes[k])))
            self.sizes[k], room = self.sizes[k] * tiles, room // tiles
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock, self._root = threading.Lock(), b""
        self._view: _View | None = None

    def arrays(self) -> dict[str, da.Array]:
        grid = self.grid
        shape = [*itertools.compress((*grid.box.shape, grid.box.seeds), self.shown)]
        chunks = da.core.normalize_chunks([*itertools.compress(self.sizes, self.shown)], shape)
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
            name: status if name == "status" else lazy(name, _shown_as(variable), {}, status, index)
            for name, variable in grid.variables.items()
        }

    def _refreshed(self) -> _View:
        """The store now. It is the last view again if nothing has changed."""
        with self._lock:
            root, old = read_root(self.folder), self._view and self._view.snapshot
            if not old or root != self._root:
                snapshot = Snapshot.take(self.folder, parse_root(self.folder, root))
            elif entry_keys(self.folder) != [*old.entries]:
                snapshot = Snapshot.take(self.folder, old.manifest, known=old.entries)
            else:
                return self._view  # type: ignore[return-value]
            self._root, self._view = root, _View(snapshot, self.grid.box)
            return self._view

    def read(self, name: str, block: tuple[int, ...], status: NDArray[np.int8] | None) -> Any:
        numbers, box = iter(block), self.grid.box
        starts = [
            next(numbers) * n if shown else 0
            for n, shown in zip(self.sizes, self.shown, strict=True)
        ]
        ends = zip(starts, self.sizes, (*box.shape, box.seeds), strict=True)
        spans = [range(start, min(start + n, length)) for start, n, length in ends]
        shape, label = [*itertools.compress(map(len, spans), self.shown)], box.solvers[starts[0]]
        view = self._view or self._refreshed()
        # Trials that seem pending or damaged may only have been moved since the view was taken.
        for tries_left in reversed(range(6)):
            fault = None
            try:
                view.require(label, self.ids.get(label))
                if status is None and self.grid.focus and view.is_unasked(spans):
                    return np.broadcast_to(np.int8(Status.UNASKED), shape)
                if status is None:
                    found = view.status(spans).reshape(shape)
                    if not ((found == Status.PENDING.value) | (found == Status.FAILED.value)).any():
                        return found
                else:
                    found = view.values(name, spans, status == Status.DONE.value)
                    levels = [self.grid.level_count] * (dimensions(self.grid, name)[-1] == "s")
                    return found.reshape(*shape, *levels)
            except DamageError as error:
                fault = error
            last, view = view, self._refreshed()
            if view is last or not tries_left:
                break
        if fault:
            raise fault
        return found


class _View:
    """Reads boxes of trials from a snapshot. A span is a range on one dimension of `box`."""

    def __init__(self, snapshot: Snapshot, box: Box) -> None:
        self.snapshot, stored = snapshot, snapshot.manifest.grid.box
        self._fits = stored.axes.keys() == box.axes.keys() and stored.seeds >= box.seeds
        self._places = places(stored, box) if self._fits else []
        self._fits &= all(found.min() >= 0 for found in self._places[1:])
        self._asked = snapshot.manifest.seeds_asked()
        self._by_tile = cache(partial(_by_tile, self._places, snapshot.manifest.tile_shape))

    def require(self, label: str, solver_id: str | None) -> None:
        found = self.snapshot.manifest.solver_ids.get(label)
        if not (self._fits and found and solver_id in (None, found)):
            raise InputError(
                f"{label!r} in {self.snapshot.folder} has been dropped, redone or replaced since "
                "this Dataset was opened; open it again"
            )

    def _tiles(self, spans: list[range]) -> Iterator[tuple[Index, Any, Any]]:
        """Each tile that the spans touch, the trials to take from it, and where to put them."""
        shape = self.snapshot.manifest.tile_shape
        axes = itertools.starmap(self._by_tile, enumerate(spans[:-1]))
        (seeds, n), pieces = (spans[-1], shape[-1]), []
        for k in range(seeds.start // n, (seeds.stop - 1) // n + 1):
            start, stop = max(seeds.start, k * n), min(seeds.stop, (k + 1) * n)
            pieces.append(
                (
                    k,
                    slice(start - k * n, stop - k * n),
                    slice(start - seeds.start, stop - seeds.start),
                )
            )
        for *points, (k, take, put) in itertools.product(*axes, pieces):
            index, inside, outside = zip(*points, strict=True)
            yield (*index, k), (*_mesh(inside), take), (*_mesh(outside), put)

    def _where(self, spans: list[range]) -> list[Ints]:
        return [
            found[span.start : span.stop] for found, span in zip(self._places, spans, strict=False)
        ]

    def is_unasked(self, spans: list[range]) -> bool:
        return bool(spans[-1].start >= self._asked[np.ix_(*self._where(spans))].max())

    def status(self, spans: list[range]) -> NDArray[np.int8]:
        status, shape = np.empty([*map(len, spans)], np.int8), self.snapshot.manifest.tile_shape
        for index, take, put in self._tiles(spans):
            stored, stamp = self._alone(index, "status")
            stored = stored if stamp else self.snapshot.tile(index).status
            status[put] = stored.reshape(shape)[take]
        if not status.all():
            unasked = (
                np.arange(spans[-1].start, spans[-1].stop)
                >= self._asked[np.ix_(*self._where(spans))][..., None]
            )
            status[unasked & (status == Status.PENDING.value)] = Status.UNASKED
        return status

    def values(self, name: str, spans: list[range], done: NDArray[np.bool_]) -> NDArray[Any]:
        """A variable, with NaN but for the trials that are `done` and have it."""
        manifest, done = self.snapshot.manifest, done.reshape([*map(len, spans)])
        variable, shape = manifest.grid.variables[name], manifest.tile_shape
        levels = [manifest.grid.level_count] * (variable.per == "level")
        values, lacking = np.empty((*done.shape, *levels), _shown_as(variable)), ~done
        all_done = not lacking.any()
        for index, take, put in self._tiles(spans):
            if not (all_done or done[put].any()):
                continue
            # Slices give a view, and one that is as large as the tile has the tile's order.
            out = values[put] if all(isinstance(at, slice) for at in (*take, *put)) else None
            stored, stamp = self._alone(index, name, out)
            # Only if some are lacking need the status be read again, to say why.
            if not stamp or not (
                stamp.whole or (stamp.held.reshape(shape)[take] >= done[put]).all()
            ):
                rows = self.snapshot.tile(index, [name], expected=self._is_folded(index))
                if (done[put] & ~rows.done.reshape(shape)[take]).any():
                    raise DamageError(f"{manifest.key('status', index)} has lost trials")
                stored = rows.values[name]
                lacking[put] |= ~rows.held[name].reshape(shape)[take]
            if stored is not out:
                stored = stored.reshape(*shape, *levels)[take]
                has_gaps = variable.fill == -1 and stored.min() < 0
                values[put] = np.where(stored < 0, np.nan, stored) if has_gaps else stored
        if lacking.any():
            values[lacking] = np.nan
        return values

    def _is_folded(self, index: Index) -> bool:
        return index not in self.snapshot.in_journal

    def _alone(self, index: Index, name: str, out: Any = None) -> tuple[Any, Stamp | None]:
        """One variable of a tile and its stamp, if its chunk is sound and says all there is."""
        manifest = self.snapshot.manifest
        if self._is_folded(index) and manifest.chunk_format > 1 and name not in manifest.unfilled:
            with contextlib.suppress(DamageError):
                return self.snapshot.chunks.read_alone(index, name, out)
        return None, None


def _by_tile(
    places: list[Ints], tile_shape: Index, axis: int, span: range
) -> list[tuple[int, Any, Any]]:
    """A span of one axis, by tile: its number, the places within it, and those within the span."""
    tiles, inside = np.divmod(places[axis][span.start : span.stop], tile_shape[axis])
    groups = ((k, np.flatnonzero(tiles == k)) for k in np.unique(tiles).tolist())
    return [(k, _as_slice(inside[some]), _as_slice(some)) for k, some in groups]


def _as_slice(indices: Ints) -> Any:
    is_run = len(indices) == 1 or (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if is_run else indices


def _mesh(axes: tuple[Any, ...]) -> tuple[Any, ...]:
    """An index for every combination. With slices alone, it needs no copy."""
    if all(isinstance(axis, slice) for axis in axes):
        return axes
    return np.ix_(*(np.r_[axis] for axis in axes))


class _Task:
    def __init__(self, source: _Source, name: str) -> None:
        self.source, self.name = source, name

    def __call__(self, block: tuple[int, ...], status: NDArray[np.int8] | None = None) -> Any:
        try:
            return self.source.read(self.name, block, status)
        except DamageError as error:
            raise with_remedy(error, self.source.folder) from None
