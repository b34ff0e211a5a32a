"""Checking a store, and recomputing what is damaged."""

import numpy as np

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.execution.driver import Where, execute, keep_matrix
from sparsesweep.pipeline.execution.plan import Plan
from sparsesweep.pipeline.execution.progress import Tally
from sparsesweep.pipeline.spec.spec import SpecLike, load_spec
from sparsesweep.pipeline.store.cells import list_attempts
from sparsesweep.pipeline.store.claim import claim
from sparsesweep.pipeline.store.damage import Damage, find_damage
from sparsesweep.pipeline.store.extension import with_versions
from sparsesweep.pipeline.store.folder import Folder, Location, open_folder
from sparsesweep.pipeline.store.manifest import SPARE_ROOT, Manifest, find_manifest, read_manifest
from sparsesweep.pipeline.store.metadata import commit
from sparsesweep.pipeline.store.survey import asked, written
from sparsesweep.pipeline.stored_code import plugins_for


def _manifest(folder: Folder) -> Manifest:
    """The store's manifest, from the spare copy if the root is damaged."""
    try:
        return read_manifest(folder)
    except InputError:
        if (spare := find_manifest(folder, SPARE_ROOT)) is None:
            raise
        return spare


def verify(store: Location) -> Damage:
    """Read the whole store against its checksums. The result is false if all is well."""
    folder = open_folder(store)
    return find_damage(folder, _manifest(folder))


def repair(
    store: Location, spec: SpecLike | None = None, where: Where | None = None
) -> tuple[Damage, Tally]:
    """Recompute every damaged or missing cell. Plug-ins, and a lost matrix, come from `spec`."""
    folder, resolved = open_folder(store), None if spec is None else load_spec(spec)
    _manifest(folder)  # a claim must not be left in some other folder
    with claim(folder) as key:
        manifest = _manifest(folder)
        damage, wanted = find_damage(folder, manifest), asked(manifest, manifest.requests)
        if not damage:
            return damage, Tally()
        attempts = list_attempts(folder, wanted.ndim)
        cells = {*damage.cells, *(c for c in attempts if damage.attempts.keys() & attempts[c])}
        todo = np.where(written(folder, manifest), np.int32(0), wanted)
        for cell in cells:
            todo[cell] = wanted[cell]
        labels = [k for k, t in zip(manifest.grid.extent.solvers, todo, strict=True) if t.any()]
        plugins = plugins_for(folder, manifest, resolved, labels)
        if resolved:
            keep_matrix(resolved, folder)
        elif damage.matrix:
            raise InputError(
                f"the matrix in {folder} is damaged; give the spec to restore it (--spec)"
            )
        manifest = with_versions(manifest)
        commit(folder, manifest)
        for cell in cells:
            # The status goes first, so that a kill leaves the cell pending.
            folder.remove(manifest.form.key(name, cell) for name in manifest.form.variables[::-1])
        folder.remove(damage.attempts)
        plan = Plan(manifest, todo, list_attempts(folder, wanted.ndim))
        return damage, execute(folder, key, plan, plugins, None, where or Where())
