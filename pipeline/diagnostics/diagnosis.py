"""Every measure of a matrix, in one table."""

from collections.abc import Iterable
from dataclasses import fields

import pandas as pd
from numpy.typing import ArrayLike

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.diagnostics.coherence import coherence_of, gamma_of, guarantee_of
from sparsesweep.pipeline.diagnostics.geometry import Bracket, Geometry
from sparsesweep.pipeline.diagnostics.null_space import constant_of, verdict
from sparsesweep.pipeline.diagnostics.restricted import RestrictedSpectrum, spectra_of

_LEVELS = (1, 2, 3, 5, 10, 20)
_VERDICTS = {
    True: Bracket(1, 1, "holds"),
    False: Bracket(0, 0, "fails"),
    None: Bracket(0, 1, "undecided"),
}
_Answer = tuple[str, int | None, Bracket]


def diagnose(
    A: ArrayLike,
    levels: Iterable[int] | None = None,
    *,
    support: Iterable[int] | None = None,
    true_support: Iterable[int] | None = None,
    normalize: bool = True,
    effort: float = 1.0,
) -> pd.DataFrame:
    """A row for each quantity and level, whose `kind` is "exact" or "bracket".

    The true value lies from `lower` to `upper`, and `columns` reach the worst value found. A
    `support` adds γ and the null-space property. Columns have unit norm unless `normalize` is
    false, and `effort` scales the work spent on narrowing brackets.
    """
    geometry = Geometry(A, normalize)
    if support is None and true_support is not None:
        raise InputError("a true support is compared with a support; give that too")
    on_support = [] if support is None else _on_support(geometry, support, true_support, effort)
    if levels is None:
        levels = [s for s in _LEVELS if s <= min(geometry.n, geometry.d)]
    spectra, guarantee = spectra_of(geometry, levels, effort), guarantee_of(geometry)
    reason = "a column is zero" if geometry.zero.any() else "coherence < 1/(2s - 1)"
    answers: list[_Answer] = [
        ("coherence", None, coherence_of(geometry)),
        ("omp_guarantee", None, Bracket(guarantee, guarantee, reason)),
    ]
    for field in fields(RestrictedSpectrum):
        answers += [(field.name, s, getattr(found, field.name)) for s, found in spectra.items()]
    return _table(answers + on_support, "unit-norm" if normalize else "as given")


def _on_support(
    geometry: Geometry, support: Iterable[int], true_support: Iterable[int] | None, effort: float
) -> list[_Answer]:
    chosen = list(support)
    gamma, constant = (
        gamma_of(geometry, chosen, true_support),
        constant_of(geometry, chosen, effort),
    )
    return [
        ("gamma", len(chosen), gamma),
        ("null_space_constant", len(chosen), constant),
        ("null_space_property", len(chosen), _VERDICTS[verdict(constant)]),
    ]


def _table(answers: list[_Answer], scale: str) -> pd.DataFrame:
    rows = [
        {
            "quantity": quantity,
            "s": s,
            "kind": "exact" if found.exact else "bracket",
            "lower": found.lower,
            "upper": found.upper,
            "method": found.method,
            "scale": scale,
            "columns": found.columns,
        }
        for quantity, s, found in answers
    ]
    return pd.DataFrame(rows).astype({"s": "Int64"})
