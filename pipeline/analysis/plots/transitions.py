"""The theoretical ℓ₁ curves that fit a sweep's problem, on a panel's axes."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.analysis.results import entries
from sparsesweep.pipeline.analysis.theory import traced_transition


def transition_curves(
    spec: Mapping[str, Any], part: xr.Dataset, x: str, y: str
) -> dict[str, tuple[Floats, Floats]]:
    """By label, a curve for each thing that the solvers of `part` are told about the signal."""

    def shown(key: str, default: Any) -> list[Any]:
        """The values of a key in this panel."""
        return list(np.ravel(part.coords.get(key, spec.get(key, default))).tolist())

    if (
        sorted([x, y]) not in map(sorted, product(("delta", "n"), ("rho", "s_star")))
        or "problem" in spec
        or "linear" not in shown("response", "linear")
        or shown("design", "") == ["lower_bound"]
        or 1 not in shown("snapshots", 1)
    ):
        return {}
    d = shown("d", np.nan)[0] if len(shown("d", np.nan)) == 1 else np.nan
    signed = all(signal in ("rademacher", "gaussian") for signal in shown("signal", ""))
    listed = [entry for entry in spec.get("solvers", ()) if isinstance(entry, dict)]
    given = {entry.get("label", entry.get("name")): entry for entry in listed}
    field, curves = spec.get("field", "real"), {}
    solvers = zip(shown("solver", ""), entries(part), strict=True)
    for (label, entry), block in product(solvers, shown("block", 1)):
        # A swept option is in the label.
        options = given.get(entry, {})
        positive = (
            options.get("nonnegative") is True or "nonnegative=true" in f"{label}{entry}".lower()
        )
        size = 1 if options.get("block") == 1 or re.search(r"\bblock=1\b", label) else block
        name = r"$\ell_1$ theory" + ", non-negative" * positive + ", complex" * (field != "real")
        name += f", blocks of {size}" * (size > 1)
        if name not in curves and not (positive and (signed or size > 1 or field != "real")):
            delta, rho = traced_transition(positive, field, size)
            along = {"delta": delta, "n": delta * d, "rho": rho, "s_star": rho * delta * d}
            curves[name] = along[x], along[y]
    return {name: curve for name, curve in curves.items() if np.isfinite(curve).all()}
