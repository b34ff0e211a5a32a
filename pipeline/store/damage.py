"""Finding the files of a store that are missing, truncated or corrupt."""

import json
from dataclasses import dataclass, field

import numpy as np

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.store.cells import list_attempts, read_attempts
from sparsesweep.pipeline.store.chunks import DamageError, decode, unseal
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import ROOT, SPARE_ROOT, Cell, Form, Manifest
from sparsesweep.pipeline.store.matrix import load_matrix
from sparsesweep.pipeline.store.metadata import metadata_files
from sparsesweep.pipeline.store.survey import asked, batches, written


@dataclass
class Damage:
    """What is wrong with a store. Each fault is a line that names a file."""

    cells: dict[Cell, list[str]] = field(default_factory=dict)
    attempts: dict[str, str] = field(default_factory=dict)  #: by key
    metadata: list[str] = field(default_factory=list)
    matrix: list[str] = field(default_factory=list)
    #: Cells that were asked for but have no status: deleted, or never computed.
    unwritten: int = 0
    checked: int = 0  #: cells

    @property
    def faults(self) -> list[str]:
        of_cells = [fault for faults in self.cells.values() for fault in faults]
        return [*self.metadata, *self.matrix, *self.attempts.values(), *of_cells]

    def __bool__(self) -> bool:
        return bool(self.faults or self.unwritten)


def find_damage(folder: Folder, manifest: Manifest) -> Damage:
    """Read every file, and check it against its checksum."""
    damage, form = Damage(metadata=_metadata_faults(folder, manifest)), manifest.form
    if manifest.grid.family.source and manifest.grid.family.shape:
        try:
            load_matrix(folder, manifest.grid.family.source)
        except DamageError as error:
            damage.matrix.append(str(error))
    attempts = list_attempts(folder, len(manifest.cell_shape))
    for key in (key for keys in attempts.values() for key in keys):
        try:
            read_attempts(folder, form, [key])
        except DamageError as error:
            damage.attempts[key] = str(error)
    present = written(folder, manifest)
    damage.checked = int(present.sum())
    damage.unwritten = int(((asked(manifest, manifest.requests) > 0) & ~present).sum())
    for cell in (cell for cells in batches(present) for cell in cells):
        if faults := _cell_faults(folder, form, cell, cell in attempts):
            damage.cells[cell] = faults
    return damage


def _cell_faults(folder: Folder, form: Form, cell: Cell, attempted: bool) -> list[str]:
    names, faults = form.variables[::-1], []  # status first
    keys = [form.key(name, cell) for name in names]
    for name, key, sealed in zip(names, keys, folder.read_many(keys), strict=True):
        try:
            values = decode(form, name, sealed, key)
        except DamageError as error:
            faults.append(str(error))
            continue
        if name == "status" and np.all(values == Status.SKIPPED):
            break
        if name == "status" and np.any(values == Status.FAILED) and not attempted:
            faults.append(f"the record of the failures in {key} is missing")
    return faults


def _metadata_faults(folder: Folder, manifest: Manifest) -> list[str]:
    expected, faults = metadata_files(manifest), []
    for key, found in zip(expected, folder.read_many(list(expected)), strict=True):
        try:
            if not key.endswith(".json"):
                unseal(found, key)
            elif found is None or not _agrees(json.loads(found), json.loads(expected[key])):
                faults.append(f"{key} is missing or does not match the manifest")
        except DamageError as error:
            faults.append(str(error))
        except ValueError:
            faults.append(f"{key} is truncated or corrupt")
    if not faults and folder.read(ROOT) != folder.read(SPARE_ROOT):
        faults.append(f"{ROOT} and its copy, {SPARE_ROOT}, differ")
    return faults


def _agrees(found: object, expected: object, key: str = "") -> bool:
    """Equal on what gives chunks their meaning. Versions of Zarr differ in their optional keys."""
    if isinstance(found, dict) and isinstance(expected, dict):
        if key == "attributes":
            return found.get("_FillValue") == expected.get("_FillValue")
        needed = {name for name, value in expected.items() if value not in (None, [], {})}
        whole = key != "metadata" or found.keys() == expected.keys()
        return whole and all(_agrees(found.get(name), expected[name], name) for name in needed)
    return found == expected
