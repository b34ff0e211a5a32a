"""What a report says, gathered from a store."""

import json
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from sparsesweep.pipeline import plot, read_failures, read_sources, summarize, survey
from sparsesweep.pipeline.analysis.observations import describe
from sparsesweep.pipeline.analysis.plots.style import png
from sparsesweep.pipeline.analysis.results import in_spec_order, notes
from sparsesweep.pipeline.model.status import Status

_MAIN_METRICS = ("success", "recovered", "s_hat", "prediction_error", "seconds")
_MOST_FAILURES = 50


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes
    width: int  #: in CSS pixels

    @classmethod
    def of(cls, figure: Figure, caption: str) -> Picture:
        return cls(caption, png(figure), round(140 * figure.get_figwidth()))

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
    sources: dict[str, str]  #: the plug-ins' text, by file name

    @property
    def totals(self) -> dict[str, int]:
        names = [status.name.lower() for status in Status]
        return {name: sum(row.get(name, 0) for row in self.trials.values()) for name in names}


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
    settings["solver"] = ", ".join(in_spec_order(ds[["solver"]])["solver"].values)
    for key in sorted(map(str, ds.coords), key=lambda key: key in ("seed", "s")):
        if "solver" not in ds[key].dims:
            settings[key] = _some(sorted(set(ds[key].values.ravel().tolist())))
    provenance = {"root seed": ds.attrs["root_seed"], **json.loads(ds.attrs["versions"])}
    provenance |= {f"hash of {key}": value for key, value in json.loads(ds.attrs["hashes"]).items()}
    trials, left_out = survey(store).counts, len(failures) - len(listed)
    sources: dict[str, str] = {}
    for owner, texts in read_sources(store).items():
        for file, text in texts.items():  # two labels may hold different versions of one file
            sources[file if sources.get(file, text) == text else f"{file}, for the {owner}"] = text
    return Record(name, settings, trials, listed, left_out, provenance, ds.attrs["spec"], sources)


def _main_metrics(ds: xr.Dataset) -> list[str]:
    """The usual metrics of a sweep, or whatever it does hold. The most telling comes first."""
    # At a single level, s_hat says no more than `recovered` does.
    idle = ["s_hat"] if "s" not in ds.dims and "recovered" in ds else []
    names = [name for name in _MAIN_METRICS if name in ds and name not in idle]
    noiseless = "sigma2" in ds.coords and not ds["sigma2"].any()
    if names[:1] == ["success"] and not noiseless:  # noise keeps errors above the tolerance
        names.insert(2, names.pop(0))
    variables = [describe(ds, str(name)) for name in ds.data_vars]
    # The user's own metrics have no label.
    names += [v.name for v in variables if v.kind != "code" and not (names and v.label)]
    return list(dict.fromkeys(names))


def main_pictures(ds: xr.Dataset) -> list[Picture]:
    meanings = {name: describe(ds, name).meaning for name in _main_metrics(ds)}
    if "success" in meanings:
        meanings["success"] = f"the relative error is under {ds.attrs['success_tol']:g}"
    return [
        Picture.of(plot(ds, name, max_panels=9), f"{name}: {meaning}".removesuffix(": "))
        for name, meaning in meanings.items()
    ]


def overview(ds: xr.Dataset) -> list[str]:
    """A few sentences on what was compared, and how the main metric came out."""
    name = _main_metrics(ds)[0]
    result = in_spec_order(summarize(ds, name))
    axes = [f"{key} ({size:,})" for key, size in ds.sizes.items() if size > 1 and key != "solver"]
    said = [f"Swept, with the number of values: {', '.join(axes)}."] * bool(axes)
    # Solvers are compared only where all of them have a value.
    means = result["mean"].where(result["mean"].notnull().all("solver"))
    if means.notnull().any():
        overall = means.mean([dim for dim in means.dims if dim != "solver"]).to_series()
        listed = ", ".join(f"{label} {value:.3g}" for label, value in overall.items())
        said.append(f"The mean of {name} over the whole grid: {listed}.")
    return said + notes(result, intervals=False)


def _some(values: list[Any]) -> str:
    shown = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]
    if len(values) <= 8:
        return ", ".join(shown)
    return f"{', '.join(shown[:3])}, …, {shown[-1]} ({len(values):,} values)"
