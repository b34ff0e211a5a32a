"""Finding the files of a store that are missing, truncated, corrupt or from somewhere else."""

from dataclasses import dataclass

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.folder import Folder, Location, open_folder
from sparsesweep.pipeline.store.inputs import load_matrix
from sparsesweep.pipeline.store.manifest import Index, Manifest
from sparsesweep.pipeline.store.root import find_manifest, metadata_faults
from sparsesweep.pipeline.store.snapshot import Snapshot
from sparsesweep.pipeline.store.survey import find_missing


@dataclass
class Damage:
    """What is wrong with a store. It is false if nothing is."""

    faults: list[str]  #: each is a line that names a file
    tiles: list[Index]  #: those whose chunks have faults
    #: Trials that were asked for but are not stored whole: deleted, or never computed.
    unwritten: int
    labels: list[str]  #: the solvers that a repair computes
    checked: int  #: chunks of each variable

    def __bool__(self) -> bool:
        return bool(self.faults or self.unwritten)


def find_damage(folder: Folder, manifest: Manifest) -> Damage:
    """Read every file, and check it against its checksum and its stamp."""
    grid, faults, tiles = manifest.grid, metadata_faults(folder, manifest), []
    try:
        load_matrix(folder, grid.family.matrix)
    except DamageError as error:
        faults.append(str(error))
    snapshot = Snapshot.take(folder, manifest, faults)
    for index in snapshot.indices():
        before = len(faults)
        snapshot.tile(index, manifest.measured)
        tiles += [index] * (len(faults) > before)
    snapshot.faults = []
    missing = find_missing(snapshot, grid, manifest.seeds_asked(), manifest.measured, failed=False)
    labels = {*missing.labels, *(grid.box.solvers[index[0]] for index in tiles)}
    return Damage(faults, tiles, missing.trials, sorted(labels), len(snapshot.indices()))


def verify(store: Location) -> Damage:
    """Read the whole store against its checksums. The result is false if all is well."""
    folder = open_folder(store)
    if (manifest := find_manifest(folder)) is None:
        raise InputError(f"there is no sparsesweep store at {folder}")
    return find_damage(folder, manifest)
