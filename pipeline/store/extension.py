"""Whether a spec may run into a store, and what the store's manifest then becomes."""

import math
import platform
import reprlib
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.problems.streams import draws_fingerprint
from sparsesweep.pipeline.model.grid import Grid, Method
from sparsesweep.pipeline.store.folder import SIDE, Folder
from sparsesweep.pipeline.store.manifest import ROOT, Manifest, find_manifest, named_cell

MAX_CELLS = 10**7
_PACKAGES = ("sparsesweep", "numpy", "scipy", "numba", "dask", "xarray", "zarr")


def existing_manifest(folder: Folder) -> Manifest | None:
    """The store's manifest, or None if a store may be made here. Anything else is refused."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a sparsesweep store; choose another store")
    if manifest := find_manifest(folder):
        return manifest
    # A run that was killed while it made the store leaves SIDE, and no results.
    if (names := folder.names()) and SIDE not in names:
        raise InputError(f"{folder} holds something else ({min(names)!r}); choose another store")
    if any(named_cell(name, 1) for name in folder.names("status")):
        # Another run may have made the store since the first look.
        if manifest := find_manifest(folder):
            return manifest
        raise InputError(f"{folder} holds results but has lost its {ROOT}; try `verify --repair`")
    return None


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def new_manifest(grid: Grid, seeds_per_chunk: int) -> Manifest:
    manifest = Manifest(
        grid=grid,
        requests=[grid.extent],
        seeds_per_chunk=seeds_per_chunk,
        draws=draws_fingerprint(),
        versions=_versions(),
    )
    return _within_limit(manifest)


def extended(old: Manifest, grid: Grid, folder: Folder) -> Manifest:
    """`old`, grown to hold `grid` too."""
    require_comparable(old, grid, folder)
    methods = grid.methods | old.grid.methods
    listed = [name for name in grid.extent.axes if name in old.grid.listed + grid.listed]
    requests = old.requests
    if not any(request.covers(grid.extent) for request in requests):
        requests = [*(r for r in requests if not grid.extent.covers(r)), grid.extent]
    changes = {
        "extent": old.grid.extent.joined(grid.extent),
        "methods": dict(sorted(methods.items())),
        "listed": listed,
    }
    grown = old.grid.model_copy(update=changes)
    return _within_limit(old.model_copy(update={"grid": grown, "requests": requests}))


def with_versions(manifest: Manifest) -> Manifest:
    """`manifest`, with the packages that are about to add results among its versions."""
    versions = {}
    for name, now in _versions().items():
        before = manifest.versions.get(name, now).split(", ")
        versions[name] = ", ".join(dict.fromkeys([*before, now]))
    return manifest.model_copy(update={"versions": manifest.versions | versions})


def _within_limit(manifest: Manifest) -> Manifest:
    if (cells := math.prod(manifest.cell_shape)) > MAX_CELLS:
        raise InputError(
            f"the store would have {cells:,} chunks a variable, of {manifest.seeds_per_chunk:,} "
            f"seeds each, and the limit is {MAX_CELLS:,}; split the sweep or raise seeds_per_chunk"
        )
    return manifest


def require_comparable(old: Manifest, grid: Grid, folder: Folder) -> None:
    """Refuse a grid whose trials would not mean what the stored ones do."""
    if differences := list(_differences(old, grid)):
        raise InputError(f"{folder} holds a different sweep: {'; '.join(differences)}")


def _differences(old: Manifest, new: Grid) -> Iterator[str]:
    was, now = _fixed(old.grid), _fixed(new)
    changed = [key for key in was if was[key] != now[key]]
    if "design" in changed:  # the rest follows from that
        changed = ["design"]
    for key in changed:
        if isinstance(was[key], set):
            lost, gained = sorted(was[key] - now[key]), sorted(now[key] - was[key])
            yield f"the {key} differ (only in the store: {lost}; only in the spec: {gained})"
        else:
            yield f"{key} is {reprlib.repr(was[key])} there, not {reprlib.repr(now[key])}"
    if old.draws != draws_fingerprint():
        yield f"NumPy {old.versions['numpy']} drew other random numbers than this version does"
    if changed:
        yield "use a new store"
    for label in sorted(old.grid.methods.keys() & new.methods.keys()):
        if change := method_change(old.grid.methods[label], new.methods[label]):
            yield f"the solver {label!r} {change}: give it a new label, and only it is computed"


def _fixed(grid: Grid) -> dict[str, Any]:
    """What is fixed for a store's life, under the names that a spec uses."""
    family, source = grid.family, grid.family.source
    digest = source.sha256 if source else None
    return family.model_dump(exclude={"source"}) | {
        "the hash of the matrix": digest if family.shape else None,
        "the hash of the design's source": None if family.shape else digest,
        "the design's options": source and source.options,
        "parameters": set(grid.extent.axes),
        "s (the levels)": grid.levels,
        "metrics": set(grid.variables),
    }


def method_change(was: Method, now: Method) -> str | None:
    """How a label's meaning has changed, if it has."""
    if was.name != now.name:
        return f"was {was.name or 'a plug-in'}"
    if was.source and now.source and was.source.sha256 != now.source.sha256:
        return "has been edited (its source hash changed)"
    changes = [
        f"{key} = {was.options.get(key)!r}, not {now.options.get(key)!r}"
        for key in sorted(was.options | now.options)
        if was.options.get(key, ...) != now.options.get(key, ...)
    ]
    return f"had {' and '.join(changes)}" if changes else None
