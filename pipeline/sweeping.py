"""Running a sweep from Python."""

import contextlib
from typing import TYPE_CHECKING

import xarray as xr

from sparsesweep.pipeline.execution.driver import Where, drive
from sparsesweep.pipeline.spec.spec import SpecLike, load_spec
from sparsesweep.pipeline.store.dataset import as_dataset
from sparsesweep.pipeline.store.folder import Location, open_folder

if TYPE_CHECKING:
    from distributed import Client


def run(
    spec: SpecLike,
    store: Location,
    *,
    client: "Client | None" = None,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Compute what `store` lacks of `spec`, and return the spec's trials as `open_sweep` would.

    `spec` is a YAML file, a dict or a `Spec`. Without a `client`, the work runs on `workers`
    threads: by default, one for each core. Trials that fail are shown on standard error and
    marked in ``status``; the next run retries them.
    """
    resolved, folder = load_spec(spec), open_folder(store)
    where = Where(lambda: contextlib.nullcontext(client), workers, progress)
    manifest, _ = drive(resolved, folder, where)
    return as_dataset(folder, manifest, resolved.grid)
