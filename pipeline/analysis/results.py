"""What a reduction returns: a small Dataset, which can also be laid out as a table."""

import html
import json
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from sparsesweep.common.errors import InputError

if TYPE_CHECKING:
    from sparsesweep.pipeline.analysis.observations import Observations

#: The trials that an average must not hide. The first four are in its `count`; the rest are not.
TALLIES = ("unrecovered", "diverged", "unconverged", "failed", "unfinished", "skipped")
_COLUMNS = {
    *TALLIES,
    *("mean", "value", "median", "threshold", "ci_low", "ci_high", "count", "std", "sem"),
    *("approximate", "metric", "quantile", "crossing", "crossings", "statistic"),
}
_SOLVER_LISTS = ("solver_order", "solver_history", "solver_entries")


class Result(xr.Dataset):  # type: ignore[no-untyped-call]
    """An ordinary Dataset, which a notebook shows as a table."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        if "count" not in self:
            return super()._repr_html_()
        table = rows(for_the_eye(self)).to_html(index=False, max_rows=60)
        heading, said = html.escape(title(self)), html.escape(" ".join(notes(self)))
        return f"<b>{heading}</b>{table}<p>{said}</p>"


def result_of(observed: Observations, columns: Mapping[str, Any], **attrs: Any) -> Result:
    """`columns`, with the attributes that say what they are and how far they hold."""
    variable, said = observed.variable, json.loads(observed.attrs.get("notes", "[]"))
    if observed.attrs.get("fixed_matrix"):
        said.append("The seeds share one matrix, so the intervals hold for that matrix only.")
    attrs = {"metric": variable.name, "kind": variable.kind, **attrs, "notes": json.dumps(said)}
    attrs |= {"power": variable.power} if variable.power else {}
    attrs |= {key: observed.attrs[key] for key in _SOLVER_LISTS if key in observed.attrs}
    plain = {key: array.drop_attrs(deep=False) for key, array in columns.items()}
    return Result(plain, attrs=attrs).transpose(*columns["count"].dims, ...)


def unreserved(name: str) -> str:
    """What the coordinate `name` is called in results, where a column may have its name."""
    return f"option_{name}" if name in _COLUMNS else name


def centre(result: xr.Dataset) -> xr.DataArray:
    """The means, quantiles or thresholds that `result` is about."""
    return next(result[name] for name in ("mean", "value", "threshold") if name in result)


def has_standard_errors(result: xr.Dataset) -> bool:
    """Whether figures and printed tables show ± `sem`: a mean error's interval is very wide."""
    return "sem" in result and result.attrs.get("kind") not in ("probability", "difference")


def decibels(result: xr.Dataset, power: int | None = None) -> xr.Dataset:
    """A summary or quantiles in decibels: 10·log₁₀ of a square, and 20·log₁₀ of a norm.

    `power` is 2 for a squared quantity and 1 for a norm; the built-in errors state their own.
    """
    power = power or result.attrs.get("power")
    if result.attrs.get("kind") in ("probability", "difference", "threshold"):
        raise InputError(f"a {result.attrs['kind']} has no value in decibels")
    if power not in (1, 2) or "units" in result.attrs:
        raise InputError(
            f"decibels need a norm or a squared norm, such as nmse, and {title(result)} is not "
            "known to be one; if it is, call decibels(result, power) in Python"
        )
    scale, names = 20 / power, [centre(result).name, "ci_low", "ci_high"]
    with np.errstate(all="ignore"):
        columns = {name: scale * np.log10(result[name]) for name in names}
        if "sem" in result:
            columns["sem"] = scale / np.log(10) * result["sem"] / result["mean"]
    return result.drop_vars("std", errors="ignore").assign(columns).assign_attrs(units="dB")


def title(result: xr.Dataset) -> str:
    return str(result.attrs.get("metric", "")) + " (dB)" * ("units" in result.attrs)


def notes(*results: xr.Dataset, intervals: bool = True) -> list[str]:
    """What a reader of `results` must be told. Leave out `intervals` if they are not shown."""
    said = [note for result in results for note in json.loads(result.attrs.get("notes", "[]"))]
    rough = [title(r) for r in results if intervals and "approximate" in r and r.approximate.any()]
    said += [
        f"The intervals of {', '.join(rough)} are approximate: the worst case is unknown, so they "
        "cannot allow for failures too rare to be seen."
    ] * bool(rough)
    return list(dict.fromkeys(said))


def count_note(*results: xr.Dataset) -> str:
    """How many trials stand behind `results`, and how many of them went wrong."""
    counts = np.concatenate([result["count"].values.ravel() for result in results])
    fewest, most = counts[counts > 0].min(initial=counts.max()), counts.max()
    totals = {
        # A trial is tallied at each level, so its levels must not be added up.
        name: sum(
            int(r[name].max([dim for dim in r[name].dims if dim in ("s", "quantile")]).sum())
            for r in results
            if name in r
        )
        for name in TALLIES[:-1]
    }
    size = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    odd = ", ".join(f"{sum_:,} {name}" for name, sum_ in totals.items() if sum_)
    return f"{size} trial{'s' * (int(most) != 1)} a point." + f" In all: {odd}." * bool(odd)


def entries(ds: xr.Dataset) -> list[str]:
    """For each solver, the label of its entry in the spec: its own, without the swept options."""
    known = json.loads(ds.attrs.get("solver_entries", "{}"))
    return [known.get(label, label) for label in np.ravel(ds["solver"]).tolist()]


def merged_solvers(ds: xr.Dataset, labels: Mapping[str, str]) -> dict[str, str]:
    """The attributes that list solvers, once each has its new label, or else that of its entry."""
    entry = json.loads(ds.attrs.get("solver_entries", "{}"))
    new = entry | labels
    attrs: dict[str, Any] = {"solver_entries": {new[old]: name for old, name in entry.items()}}
    for key in {"solver_order", "solver_history"} & {*ds.attrs}:
        attrs[key] = list(dict.fromkeys(new.get(old, old) for old in json.loads(ds.attrs[key])))
    return {key: json.dumps(value) for key, value in attrs.items()}


def in_spec_order(ds: xr.Dataset) -> xr.Dataset:
    if "solver" not in ds.dims:
        return ds
    place = {label: k for k, label in enumerate(json.loads(ds.attrs.get("solver_order", "[]")))}
    places = [place.get(label, len(place)) for label in ds["solver"].values.tolist()]
    return ds.isel(solver=np.argsort(places, kind="stable"))


def asked(result: xr.Dataset) -> xr.DataArray:
    """Where any trial was asked for."""
    return sum((result[n] for n in ("unfinished", "skipped") if n in result), result["count"]) > 0


def for_the_eye(result: xr.Dataset, keep: Container[object] = ()) -> xr.Dataset:
    """`result` without the fixed parameters, apart from `keep`, or tallies of nothing."""
    fixed = [name for name, coord in result.coords.items() if not coord.ndim and name not in keep]
    empty = [name for name in TALLIES if name in result and not result[name].any()]
    return result.drop_vars([*fixed, *empty, "std", "approximate"], errors="ignore")


def rows(ds: xr.Dataset, kept: xr.DataArray | None = None) -> pd.DataFrame:
    """A row for each place that is `kept`, or was asked for: its coordinates, then its values."""
    if kept is None:
        return rows(ds, asked(ds).broadcast_like(ds))
    ds = in_spec_order(ds.assign({"": kept}))
    dims = sorted(kept.dims, key=lambda dim: dim != "solver")
    kept = ds[""]
    mask = kept.transpose(*dims).values
    order = sorted([*dims, *ds.coords], key=lambda name: name != "solver")
    names = dict.fromkeys([*order, *filter(None, ds.data_vars)])
    columns = {name: ds[name].broadcast_like(kept).transpose(*dims).values[mask] for name in names}
    return pd.DataFrame(columns, copy=False)
