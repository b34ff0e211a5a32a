"""Restricted eigenvalues, and the constants made from them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sparsesweep.common.arrays import WIDTH, Ints
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.diagnostics.bounds import Bounds
from sparsesweep.pipeline.diagnostics.geometry import Bracket, Geometry, between
from sparsesweep.pipeline.diagnostics.search import improve, search

MAX_LEVEL = 2_000
#: The operations that enumeration may take for one eigenvalue at one level, at an effort of 1.
_ENUMERATION_WORK = 4e9
_SMALLEST, _LARGEST = 1, -1


@dataclass(frozen=True)
class RestrictedSpectrum:
    """What A does to vectors with at most s non-zeros: ρ⁻‖x‖² ≤ ‖Ax‖² ≤ ρ⁺‖x‖²."""

    rho_minus: Bracket
    rho_plus: Bracket
    rip: Bracket  #: δₛ = max(1 − ρ⁻ₛ, ρ⁺ₛ − 1)
    kappa: Bracket  #: κₛ = ρ⁺ₛ/ρ⁻ₛ
    kappa_tilde: Bracket  #: κ̃ₛ = ρ⁺₁/ρ⁻ₛ


def restricted_spectrum(
    A: ArrayLike, s: int, *, normalize: bool = True, effort: float = 1.0
) -> RestrictedSpectrum:
    """ρ⁻ₛ, ρ⁺ₛ, δₛ, κₛ and κ̃ₛ, on unit-norm columns unless `normalize` is false.

    They are exact where every set of s columns can be tested, and proven brackets elsewhere.
    `effort` scales the work allowed.
    """
    return spectra_of(Geometry(A, normalize), [s], effort)[s]


def spectra_of(
    geometry: Geometry, levels: Iterable[int], effort: float
) -> dict[int, RestrictedSpectrum]:
    asked = sorted(geometry.whole_numbers(levels, "s", 1).tolist())
    check_effort(effort)
    if any(MAX_LEVEL < s < geometry.d for s in asked):
        raise InputError(f"s can be at most {MAX_LEVEL:,}, or else all {geometry.d:,} columns")
    found = _extremes(geometry, sorted({*asked, *_stepping_stone(geometry, asked, effort)}), effort)
    top = float(geometry.diagonal.max())
    return {s: _spectrum(low, high, top) for s, low, high in found if s in asked}


def check_effort(effort: float) -> None:
    if not 0 <= effort <= 1e6:
        raise InputError(f"effort is {effort}, but must be from 0 to 1e6")


def _stepping_stone(geometry: Geometry, asked: list[int], effort: float) -> list[int]:
    """The last level that can be enumerated, if a level above it would gain from its bounds."""
    k = 1
    while k < asked[-1] and _can_enumerate(geometry, k + 1, effort):
        k += 1
    return [k] if any(not _can_enumerate(geometry, s, effort) for s in asked) else []


def _can_enumerate(geometry: Geometry, s: int, effort: float) -> bool:
    work = s * (math.comb(geometry.d, s) + 20 * math.comb(geometry.d, s - 1))
    return geometry.holds_gram and work <= effort * _ENUMERATION_WORK


def _extremes(
    geometry: Geometry, levels: list[int], effort: float
) -> Iterator[tuple[int, Bracket, Bracket]]:
    """Each level starts from the columns that were worst at the one before."""
    bounds = Bounds(geometry)
    low = high = Bracket(0, math.inf, "")
    for s in levels:
        floor, ceiling = bounds.at(s)
        if s > geometry.n:
            low = Bracket(0.0, 0.0, "more columns than rows")
        elif low.upper > 0:
            low = _extreme(geometry, s, _SMALLEST, floor, low.columns, effort)
        high = _extreme(geometry, s, _LARGEST, ceiling, high.columns, effort)
        bounds.learn(s, low.lower, high.upper)
        yield s, low, high


def _extreme(
    geometry: Geometry, s: int, sign: int, bound: float, seed: tuple[int, ...], effort: float
) -> Bracket:
    if s in (1, geometry.d):
        columns = np.argsort(sign * geometry.diagonal, kind="stable")[:s]
        value = _eigenvalue(geometry, columns, sign)
        return Bracket(value, value, "closed form", tuple(sorted(columns.tolist())))
    columns = search(geometry, s, sign, np.array(seed, np.int64), effort)
    value = _eigenvalue(geometry, columns, sign)
    found = between(value, bound, "search and bounds", tuple(columns.tolist()))
    if not found.exact and _can_enumerate(geometry, s, effort):
        found = _enumerated(geometry, sign, columns, bound)
    elif found.exact:
        found = replace(found, method="bound reached")
    return replace(found, method="dependent columns") if found.upper == 0 else found


def _enumerated(geometry: Geometry, sign: int, best: Ints, bound: float) -> Bracket:
    """Prove that no set of columns beats `best`, moving on to each one that does."""
    from sparsesweep.pipeline.diagnostics.subsets import next_indefinite

    s, position = len(best), np.arange(len(best))
    gram = geometry.gram if geometry.d >= WIDTH else np.pad(geometry.gram, [(0, 0), (0, WIDTH)])
    room = geometry.rounding(s) * geometry.diagonal.max()
    value = _eigenvalue(geometry, best, sign)
    shift = value - sign * room
    while shift > 0 and (size := next_indefinite(gram, float(sign), shift, position)):
        columns = improve(geometry, s, sign, position[:size].copy())
        other = _eigenvalue(geometry, columns, sign)
        if sign * other < sign * value:
            best, value = columns, other
        shift = sign * (min(sign * value, sign * shift) - room)
        position[size:] = 0
    bound = sign * max(sign * bound, sign * shift - room)
    return between(value, bound, "enumeration", tuple(best.tolist()))


def _eigenvalue(geometry: Geometry, columns: Ints, sign: int) -> float:
    """From singular values, which keep the digits that the Gram matrix loses."""
    if len(columns) == 1:
        return float(geometry.diagonal[columns[0]])
    if sign == _SMALLEST and geometry.dependent(columns):
        return 0.0
    # With the longest columns first, small singular values survive very unequal norms.
    block = geometry.A[:, columns[np.argsort(-geometry.diagonal[columns])]]
    return float(np.linalg.svd(block, compute_uv=False)[-1 if sign == _SMALLEST else 0] ** 2)


def _spectrum(low: Bracket, high: Bracket, top: float) -> RestrictedSpectrum:
    both = "from rho"
    rip = Bracket(max(1 - low.upper, high.lower - 1), max(1 - low.lower, high.upper - 1), both)
    kappa = Bracket(_ratio(high.lower, low.upper), _ratio(high.upper, low.lower), both)
    tilde = Bracket(_ratio(top, low.upper), _ratio(top, low.lower), both)
    return RestrictedSpectrum(low, high, rip, kappa, tilde)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.inf
