"""Solvers with no finished trial. Such a label may be redefined, since no results can mix."""

import numpy as np

from sparsesweep.pipeline.model.status import Status
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.store.cells import ATTEMPTS
from sparsesweep.pipeline.store.chunks import DamageError
from sparsesweep.pipeline.store.extension import method_change
from sparsesweep.pipeline.store.folder import Folder
from sparsesweep.pipeline.store.manifest import Manifest, named_cell
from sparsesweep.pipeline.store.reader import with_remedy
from sparsesweep.pipeline.store.survey import batches, reader_for, written


def redefined(old: Manifest, grid: Grid, folder: Folder) -> Manifest:
    """`old`, in which each label without a finished trial means what it does in `grid`."""
    methods = dict(old.grid.methods)
    for label in methods.keys() & grid.methods.keys():
        if method_change(methods[label], grid.methods[label]) and _is_barren(folder, old, label):
            methods[label] = grid.methods[label]
    return old.model_copy(update={"grid": old.grid.model_copy(update={"methods": methods})})


def _is_barren(folder: Folder, manifest: Manifest, label: str) -> bool:
    cells, reader = written(folder, manifest), reader_for(folder, manifest)
    cells[np.array(manifest.grid.extent.solvers) != label] = False
    try:
        return not any((reader.status(some) == Status.DONE).any() for some in batches(cells))
    except DamageError as error:
        raise with_remedy(error, folder) from None


def clear_redefined(folder: Folder, old: Manifest, new: Manifest) -> None:
    """Remove what the labels' former meanings left: errors, and chunks that got no status."""
    solvers = enumerate(old.grid.extent.solvers)
    gone = {(k,) for k, label in solvers if old.grid.methods[label] != new.grid.methods[label]}
    # The status goes first, so that a kill leaves the cells pending.
    for prefix in (*old.grid.variables[::-1], ATTEMPTS) if gone else ():
        names = folder.names(prefix)
        folder.remove(f"{prefix}/{name}" for name in names if named_cell(name, 1) in gone)
