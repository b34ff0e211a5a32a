"""Phase diagrams beside the Donoho–Tanner curve."""

from collections.abc import Iterator

from sparsesweep.pipeline import plot, threshold
from sparsesweep.pipeline.analysis.theory import donoho_tanner
from sparsesweep.workflows.report.findings import Finding
from sparsesweep.workflows.studies.study import Drawing, Study, Sweeps
from sparsesweep.workflows.studies.verdicts import interval, near

DELTAS = [0.3, 0.5, 0.7]
TOLERANCE = 0.05  #: one step of the grid in ρ


def claims(sweeps: Sweeps) -> Iterator[Finding]:
    ds = sweeps["phase"].ds.sel(solver="basis_pursuit", delta=DELTAS)
    half, expected = threshold(ds, "success", "rho"), donoho_tanner(DELTAS)
    yield Finding(
        "Basis pursuit stops working at the Donoho–Tanner curve.",
        f"The 50% points in ρ, with ±{TOLERANCE} allowed: "
        + "; ".join(
            f"{interval(half.sel(delta=delta), 'threshold')} against {rho:.3f} at δ = {delta}"
            for delta, rho in zip(DELTAS, expected, strict=True)
        ),
        near(half, expected, TOLERANCE),
    )


PHASE = Study(
    "Phase diagrams",
    {"phase": 3},
    {
        "phase": Drawing(
            lambda sweeps: plot(sweeps["phase"].ds, "success"),
            "Noiseless recovery of Gaussian non-zeros from a Gaussian matrix with d = 200. All "
            "solvers but basis pursuit are told s*.",
        )
    },
    claims,
)
