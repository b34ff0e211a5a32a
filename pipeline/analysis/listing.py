"""Single trials as rows, from which to pick one to replay."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.analysis.differences import TIE, two_solvers
from sparsesweep.pipeline.analysis.observations import describe
from sparsesweep.pipeline.analysis.results import rows
from sparsesweep.pipeline.model.status import Status
from sparsesweep.solvers.results import Outcome

MOST_ROWS = 1_000_000
MOST_READ = 20_000_000  #: places in the grid, whether or not a trial was asked for there


def list_trials(
    ds: xr.Dataset, metrics: Sequence[str], pair: tuple[str, str] | None = None
) -> pd.DataFrame:
    """A row for each trial and level. For a `pair` of solvers, only those where they differ."""
    names = [describe(ds, metric).name for metric in metrics]
    extra = ["outcome"] * any(describe(ds, name).per == "level" for name in names)
    extra += [key for key in map(str, ds.data_vars) if key.startswith("tuned_")]
    sides = [ds] if pair is None else two_solvers(ds, *pair)
    shown = [name for name in dict.fromkeys([*names, *extra, "status"]) if name in ds]
    sides = [side[shown] for side in sides]
    _check_size(max(array.size for array in sides[0].values()), MOST_READ)
    sides = [xr.broadcast(side.compute())[0] for side in sides]
    if pair is None:
        table, kept = _in_words(sides[0]), sides[0]["status"] != Status.UNASKED
    else:
        one, other = (side.drop_vars("solver") for side in sides)
        a, b = (side[names].to_dataarray().astype(float) for side in (one, other))
        equal = a.copy(data=np.isclose(a, b, rtol=TIE, atol=0, equal_nan=True)).all("variable")
        ended = [Status.DONE, Status.FAILED]
        kept = ~equal & one["status"].isin(ended) & other["status"].isin(ended)
        worded = {side["solver"].item(): _in_words(side).drop_vars("solver") for side in sides}
        table = xr.Dataset(
            {f"{key}[{label}]": side[key] for key in one for label, side in worded.items()}
        )
    _check_size(int(kept.sum()), MOST_ROWS)
    return rows(table, kept)


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{size:,} trials are too many to list, past {most:,}; use --where")


def _in_words(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with names in place of its codes."""
    for name, codes in {"status": Status, "outcome": Outcome}.items():
        if name in ds:
            words = np.array([*(code.name.lower() for code in codes), None], object)
            places = ds[name].fillna(-1).astype(int)
            ds = ds.assign({name: places.copy(data=words[places.values])})
    return ds
