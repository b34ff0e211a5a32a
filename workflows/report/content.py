"""What a report says, gathered from a store."""

import json
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from sparsesweep.pipeline import plot, read_failures, survey
from sparsesweep.pipeline.analysis.plots.style import save
from sparsesweep.pipeline.metrics.table import METRICS
from sparsesweep.pipeline.model.status import Status

_MAIN_METRICS = ("s_hat", "recovered", "success", "prediction_error")
_MOST_FAILURES = 50


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    width: int  #: in CSS pixels

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        file = BytesIO()
        save(figure, file, format="png")
        return cls(caption, file.getvalue(), round(120 * figure.get_figwidth()))

    @property
    def url(self) -> str:
        """The picture itself, so that the page needs no other file."""
        return "data:image/png;base64," + b64encode(self.png).decode()


@dataclass(frozen=True)
class Record:
    """What was run in one sweep, how far it got, and how to run it again."""

    name: str
    settings: dict[str, str]
    trials: dict[str, dict[str, int]]  #: by solver, then by status
    failures: list[dict[str, str]]  #: the first few
    failures_left_out: int
    provenance: dict[str, Any]
    spec: str

    @property
    def totals(self) -> dict[str, int]:
        names = [status.name.lower() for status in Status]
        return {name: sum(row[name] for row in self.trials.values()) for name in names}


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture]
    records: list[Record]


def record(name: str, store: str, ds: xr.Dataset) -> Record:
    """The record of `store`, which was opened as `ds`."""
    failures = read_failures(store)
    listed = [
        {
            "solver": failure.solver,
            "where": ", ".join(f"{key} = {value}" for key, value in failure.where.items()),
            "seeds": _some(failure.seeds),
            "error": failure.error,
        }
        for failure in failures[:_MOST_FAILURES]
    ]
    settings = {key: str(ds.attrs[key]) for key in ("design", "signal") if ds.attrs.get(key)}
    settings["solver"] = ", ".join(map(str, ds["solver"].values))
    for key in sorted(map(str, ds.coords), key=lambda key: key in ("seed", "s")):
        if "solver" not in ds[key].dims:
            settings[key] = _some(sorted(set(ds[key].values.ravel().tolist())))
    provenance = {"root seed": ds.attrs["root_seed"], **json.loads(ds.attrs["versions"])}
    provenance |= {f"hash of {key}": value for key, value in json.loads(ds.attrs["hashes"]).items()}
    trials, left_out = survey(store).counts, len(failures) - len(listed)
    return Record(name, settings, trials, listed, left_out, provenance, ds.attrs["spec"])


def main_pictures(ds: xr.Dataset) -> list[Picture]:
    """The usual curves of a sweep, or those of whatever it does hold."""
    # At a single level, s_hat says no more than `recovered` does.
    idle = ["s_hat"] if "s" not in ds.dims and "recovered" in ds else []
    names = [name for name in _MAIN_METRICS if name in ds and name not in idle]
    names = names or [name for name in METRICS if name in ds and METRICS[name].kind != "code"]
    meanings = {name: metric.meaning for name, metric in METRICS.items()}
    meanings["success"] = f"the relative error is under {ds.attrs['success_tol']:g}"
    return [Picture.of(plot(ds, name, max_panels=9), f"{name}: {meanings[name]}") for name in names]


def _some(values: list[Any]) -> str:
    shown = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values[:8]]
    if len(values) <= 8:
        return ", ".join(shown)
    return f"{', '.join(shown[:3])}, …, {values[-1]:.12g} ({len(values):,} values)"
