"""How much disk, and how many files, a run will add to a store."""

import math
from collections.abc import Collection, Iterable

import numpy as np
from numcodecs import zstd

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.messages import size_text
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.model.variable import Variable
from sparsesweep.pipeline.store.chunks import ZSTD_LEVEL
from sparsesweep.pipeline.store.folder import Folder, Footprint
from sparsesweep.pipeline.store.manifest import Index, Manifest, places
from sparsesweep.pipeline.store.survey import Missing
from sparsesweep.pipeline.trial import Experiment

_BLOCK = 4096
#: About how many bytes a value takes once it is compressed.
_BYTES = {"count": 1.0, "code": 0.1}


def results_footprint(
    manifest: Manifest,
    missing: Missing,
    experiment: Experiment,
    stored: Collection[Index],
    samples: Iterable[tuple[Request, Trials]] = (),
) -> Footprint:
    """What the `missing` trials will take, from a sample of them. The tiles `stored` exist."""
    if not len(missing):
        return Footprint(0, 0)
    rng, variables = np.random.default_rng(0), experiment.grid.variables
    measured = [trials.arrays for _, trials in samples]

    def exists(k: int) -> bool:
        return not experiment.why_skipped(missing.request(k).point)

    each = {name: _value_bytes(variable, measured) for name, variable in variables.items()}
    lengths, data = missing.stop - missing.start, dict.fromkeys(variables, 0.0)
    runs, times = np.unique(
        rng.choice(len(missing), 2000, p=lengths / lengths.sum()), return_counts=True
    )
    for k, share in zip(runs, times / times.sum(), strict=True):
        if exists(k):
            point, _, solver, names = missing.request(k)
            levels = len(experiment.levels(point, solver))
            for name in names or variables:
                values = levels if variables[name].per == "level" else 1
                data[name] += share * missing.trials * values * each[name]
    column, tiles, new = _tiles(manifest, missing, stored)
    # A tile of points that do not exist has only a status.
    some = rng.choice(len(tiles), 40, p=tiles / tiles.sum())
    live = {
        c: any(map(exists, rng.permutation(np.flatnonzero(column == c))[:200])) for c in {*some}
    }
    added = {name for kind in np.unique(missing.kind) for name in missing.variables[kind] or ()}
    share, size, files = np.mean([live[c] for c in some]), 0.0, 0.0
    for name, total in data.items():
        count = (tiles.sum() if name in added else new) * (1 if name == "status" else share)
        size += max(count * _BLOCK, total + count * _BLOCK / 2)
        files += count
    return Footprint(round(size), round(files))


def _value_bytes(variable: Variable, measured: list[dict[str, np.ndarray]]) -> float:
    """A path that ends early repeats its last values, which only a sample can show."""
    values = np.concatenate(
        [[], *(each[variable.name].ravel() for each in measured if variable.name in each)]
    )
    values = values[~np.isnan(values)].astype(variable.dtype)
    if values.nbytes < 1000:
        return _BYTES.get(variable.kind, 8.0)
    return len(zstd.compress(values, ZSTD_LEVEL)) / len(values)


def _tiles(
    manifest: Manifest, missing: Missing, stored: Collection[Index]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each run's column of tiles; the tiles that runs touch in each; and how many are new."""
    box, shape, counts = manifest.grid.box, manifest.tile_shape, manifest.tile_counts
    own = dict(
        zip(
            ["solver", *missing.box.axes],
            np.unravel_index(missing.cell, missing.box.shape),
            strict=True,
        )
    )
    axes = zip(["solver", *box.axes], places(box, missing.box), shape, strict=False)
    flat = np.ravel_multi_index([found[own[name]] // n for name, found, n in axes], counts[:-1])
    columns, column = np.unique(flat, return_inverse=True)
    first, last = np.full(len(columns), counts[-1]), np.zeros(len(columns), int)
    np.minimum.at(first, column, missing.start // shape[-1])
    np.maximum.at(last, column, (missing.stop - 1) // shape[-1])
    tiles, existing = last - first + 1, 0
    if stored:
        *place, seeds = np.array([*stored]).T
        own_column = np.ravel_multi_index(place, counts[:-1])
        at = np.minimum(np.searchsorted(columns, own_column), len(columns) - 1)
        existing = int(
            np.sum((columns[at] == own_column) & (first[at] <= seeds) & (seeds <= last[at]))
        )
    return column, tiles, int(tiles.sum() - existing)


def metadata_footprint(manifest: Manifest) -> Footprint:
    """What a new store takes before it has any results. Its folders count as files."""
    grid = manifest.grid
    files = 2 * len(grid.variables) + 3 * (len(grid.box.axes) + 3) + 8
    file = grid.family.matrix
    matrix = 8 * math.prod(file.shape) if file and not file.sparse else 0
    return Footprint(files * _BLOCK + matrix + 80_000, files)


def require_room(folder: Folder, needed: Footprint) -> None:
    free = folder.free()
    if needed.bytes > free.bytes:
        raise InputError(
            f"the sweep needs about {size_text(needed.bytes)} of disk, but {folder} has "
            f"{size_text(free.bytes)} free; store fewer metrics, levels or seeds"
        )
    # Drafts, the claim and the journal need some more while the run lasts.
    if needed.files and needed.files + 50 > free.files:
        raise InputError(
            f"the sweep needs about {needed.files + 50:,.0f} files, but the disk of {folder} has "
            f"only {free.files:,.0f} inodes free; delete some files, or store fewer metrics"
        )
