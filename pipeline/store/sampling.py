"""Stored trials in the form in which they were computed, to set beside a new computation."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.model.grid import Family
from sparsesweep.pipeline.model.trials import Request, Trials
from sparsesweep.pipeline.store.snapshot import Snapshot

Sample = tuple[Request, Trials]
_SEEDS_A_SAMPLE = 64


def read_trials(snapshot: Snapshot, requests: Sequence[Request]) -> list[Trials]:
    manifest, shape = snapshot.manifest, snapshot.manifest.tile_shape
    grid, tile, found = manifest.grid, lru_cache(4)(snapshot.tile), []
    for point, seeds, solver, variables in requests:
        cell = [manifest.solver_ids.get(solver), *(point[name] for name in grid.box.axes)]
        place = [known.get(v, -1) for known, v in zip(snapshot.positions, cell, strict=True)]
        if min(place) < 0:
            raise InputError(f"{snapshot.folder} has no trials of {solver!r} at {dict(point)}")
        names = tuple(k for k in manifest.measured if variables is None or k in variables)
        kinds = (grid.variables[name] for name in (*names, "status"))
        trials = Trials.blank(kinds, len(seeds), grid.level_count)
        column, inside = np.divmod(place, shape[:-1])
        numbers, offsets = np.divmod(np.asarray(seeds, np.int64), shape[-1])
        offsets += np.ravel_multi_index(tuple(inside), shape[:-1]) * shape[-1]
        for number in np.unique(numbers).tolist():
            rows, some = tile((*column.tolist(), number), names), np.flatnonzero(numbers == number)
            trials.arrays["status"][some] = rows.status[offsets[some]]
            for name in names:
                held = some[rows.held[name][offsets[some]]]
                trials.arrays[name][held] = rows.values[name][offsets[held]]
            for k in some.tolist() if rows.errors else ():
                if offsets[k] in rows.errors:
                    trials.errors[int(seeds[k])] = rows.errors[offsets[k]]
        found.append(trials)
    return found


def sample_trials(
    snapshot: Snapshot, label: str, names: list[str], count: int, family: Family
) -> list[Sample]:
    """Up to `count` runs of a solver's finished trials, at points whose components `family` has."""
    indices, samples = snapshot.indices(label), list[Sample]()
    axes, length = snapshot.manifest.grid.box.axes, snapshot.manifest.tile_shape[-1]
    for k, index in enumerate(_spread(indices)):
        rows, points = snapshot.tile(index, names), [*snapshot.points(index)]
        done = rows.done.reshape(-1, length)
        found = (
            (p, dict(zip(axes, points[p], strict=True)))
            for p in _spread(np.flatnonzero(done.any(axis=1)).tolist())
        )
        known = (
            (p, point)
            for p, point in found
            if None not in point.values()
            and all(point[role] in kinds for role, kinds in family.parts.items() if role in point)
        )
        share = -(-(count - len(samples)) // (len(indices) - k))
        for p, point in itertools.islice(known, share):
            seeds = np.flatnonzero(done[p])[:_SEEDS_A_SAMPLE]
            at = p * length + seeds
            held = tuple(name for name in names if rows.held[name][at].all())
            arrays = {name: rows.values[name][at] for name in held} | {"status": rows.status[at]}
            request = Request(point, snapshot.seeds(index)[seeds].tolist(), label, held)
            samples.append((request, Trials(arrays)))
        if len(samples) >= count:
            break
    return samples


def _spread[T](items: list[T]) -> Iterator[T]:
    """All `items`, in an order of which each start covers them evenly: the ends, the middle, ..."""
    seen: set[int] = set()
    for halvings in range(len(items).bit_length() + 1 if items else 0):
        for k in np.linspace(0, len(items) - 1, 2**halvings + 1).round().astype(int).tolist():
            if k not in seen:
                seen.add(k)
                yield items[k]
