"""Phase diagrams beside the Donoho–Tanner curve."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from sparsesweep.pipeline import plot, threshold
from sparsesweep.pipeline.analysis.theory import donoho_tanner
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import interval, near

DELTAS = [0.3, 0.5, 0.7]
TOLERANCE = 0.05  #: one step of the grid in ρ


def draw(sweeps: Sweeps) -> Figure:
    parts = [sweeps[name].ds.drop_vars("s") for name in ("phase_lasso", "phase")]
    both = xr.concat(parts, "solver", coords="minimal", compat="equals", join="exact")
    return plot(both, "success")


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    ds = sweeps["phase_lasso"].ds.squeeze("solver").sel(delta=DELTAS)
    half, expected = threshold(ds, "success", "rho"), donoho_tanner(DELTAS)
    yield Finding(
        "Basis pursuit stops working at the Donoho–Tanner curve. (This is a check from outside the "
        "two sources.)",
        f"The 50% points in ρ, with ±{TOLERANCE} allowed: "
        + "; ".join(
            f"{interval(half.sel(delta=delta), 'threshold')} against {rho:.3f} at δ = {delta}"
            for delta, rho in zip(DELTAS, expected, strict=True)
        ),
        near(half, expected, TOLERANCE),
    )


PHASE = Study(
    "Phase diagrams",
    {"phase": 3, "phase_lasso": 3},
    {
        "phase": Drawing(
            draw,
            "Noiseless recovery of Gaussian non-zeros from a Gaussian matrix with d = 200. The "
            "lasso runs to the end of its path; the other solvers are told s*.",
        )
    },
    claims,
)
