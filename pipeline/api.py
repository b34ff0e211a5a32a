"""Running, forecasting and repairing a sweep from Python."""

from __future__ import annotations  # so that `inspect.signature` needs neither Dask nor xarray

import contextlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sparsesweep.pipeline.execution.driver import describe_run, drive
from sparsesweep.pipeline.execution.forecast import Forecast, forecast_run
from sparsesweep.pipeline.execution.local import Resources
from sparsesweep.pipeline.execution.progress import Tally
from sparsesweep.pipeline.spec.spec import SpecLike, load_spec
from sparsesweep.pipeline.store.damage import Damage
from sparsesweep.pipeline.store.folder import Location
from sparsesweep.pipeline.store.store import Store, claimed

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

#: A solver's label or several. An entry's label stands for all those that its swept options give.
Labels = str | Iterable[str]


def run(
    spec: SpecLike,
    store: Location,
    *,
    client: Client | None = None,
    workers: int | None = None,
    progress: bool = True,
    redo: Labels = (),
    keep: Labels = (),
) -> xr.Dataset:
    """Compute what `store` lacks of `spec`, and return the spec's trials as `open_sweep` would.

    `spec` is a YAML file, a dict or a `Spec`. Without a `client`, the work runs on `workers` cores
    of this machine, by default all; ``workers=1`` keeps it in this process. Trials that fail are
    shown on standard error and marked in ``status``; the next run retries them.

    The solvers in `redo` are computed afresh. Those in `keep` have been edited, and keep their
    stored results if a sample of them still agrees.
    """
    connect = None if client is None else lambda: contextlib.nullcontext(client)
    return sweep(spec, store, Resources(connect, workers, progress), redo, keep)[0].dataset()


def sweep(
    spec: SpecLike, store: Location, resources: Resources, redo: Labels = (), keep: Labels = ()
) -> tuple[Store, Tally]:
    """As `run`, but it counts the trials, and opens no Dataset."""
    resolved = load_spec(spec)
    with claimed(store, resolved, _listed(redo), _listed(keep)) as opened:
        described = describe_run(opened, resolved, _file(spec))
        return opened, drive(opened, described, resources, opened.grid.box.solvers)


def forecast(
    spec: SpecLike,
    store: Location,
    resources: Resources | None = None,
    redo: Labels = (),
    keep: Labels = (),
) -> Forecast:
    """The size and time of a run. Nothing is written."""
    resolved = load_spec(spec)
    opened = Store(store, resolved, _listed(redo), _listed(keep))
    described = describe_run(opened, resolved, _file(spec))
    return forecast_run(opened, described, resources or Resources())


def repair(
    store: Location, spec: SpecLike | None = None, resources: Resources | None = None
) -> tuple[Damage, Tally]:
    """Recompute all that is damaged or missing. Plug-ins, and a lost matrix, come from `spec`."""
    resolved = None if spec is None else load_spec(spec)
    with claimed(store) as opened:
        if not (damage := opened.verify()):
            return damage, Tally()
        opened.borrow(resolved, damage.labels)
        described = describe_run(opened, resolved, _file(spec))
        tally = drive(opened, described, resources or Resources(), list(damage.labels), retry=False)
        return damage, tally


def _listed(labels: Labels) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _file(spec: SpecLike | None) -> str | None:
    return os.fspath(spec) if isinstance(spec, str | os.PathLike) else None
