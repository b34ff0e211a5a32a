"""The theoretical ℓ₁ curves that fit a sweep's problem, on a panel's axes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.analysis.results import entries
from sparsesweep.pipeline.analysis.theory import donoho_tanner
from sparsesweep.pipeline.io.documents import parse_yaml

_SIGNED = ("rademacher", "gaussian")
_DELTA = np.linspace(0, 1, 201)[1:]


def spec_of(ds: xr.Dataset) -> Mapping[str, Any] | None:
    """The sweep's spec, unless the theory does not cover its kind of problem."""
    spec = parse_yaml(ds.attrs["spec"]) if "spec" in ds.attrs else None
    if not spec or spec.get("problem") or spec.get("design") == "lower_bound":
        return None
    linear = spec.get("response", "linear") == "linear"
    return spec if linear and spec.get("snapshots") in (None, 1) else None


def transition_curves(
    spec: Mapping[str, Any], part: xr.Dataset, x: str, y: str
) -> dict[str, tuple[Floats, Floats]]:
    """By label, a curve for each thing that the solvers of `part` are told about the signal."""
    d = part["d"].item() if "d" in part.coords and part["d"].size == 1 else np.nan
    if len({x, y} & {"delta", "n"}) != 1 or len({x, y} & {"rho", "s_star"}) != 1:
        return {}
    signal = np.ravel(part["signal"])[0] if "signal" in part.coords else spec.get("signal")
    listed = [entry for entry in spec.get("solvers", ()) if isinstance(entry, dict)]
    given = {entry.get("label", entry.get("name")): entry for entry in listed}
    field, curves = spec.get("field", "real"), {}
    for label, entry in zip(np.ravel(part["solver"]), entries(part), strict=True):
        options = given.get(entry, {})
        positive = options.get("nonnegative") is True or "nonnegative=true" in label.lower()
        ungrouped = options.get("block") == 1 or re.search(r"\bblock=1\b", label)
        block = 1 if ungrouped else spec.get("block") or 1
        if positive and (signal in _SIGNED or block > 1 or field != "real"):
            continue
        name = r"$\ell_1$ theory" + ", non-negative" * positive + ", complex" * (field != "real")
        name += f", blocks of {block}" * (block > 1)
        if name not in curves:
            rho = donoho_tanner(_DELTA, nonnegative=positive, field=field, block=block)
            along = {"delta": _DELTA, "n": _DELTA * d, "rho": rho, "s_star": rho * _DELTA * d}
            curves[name] = along[x], along[y]
    return {name: curve for name, curve in curves.items() if np.isfinite(curve).all()}
