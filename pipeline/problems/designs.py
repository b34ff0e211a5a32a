"""The table of designs. Generated columns have squared norm n, in expectation if random."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsesweep.common.arrays import Floats, as_real, require_finite
from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.problems.covariance import COVARIANCES
from sparsesweep.pipeline.model.grid import Family, Sizes
from sparsesweep.pipeline.problems.frame import FactoredFrame, Frame
from sparsesweep.pipeline.model.parameters import PARAMETERS, Point


@dataclass(frozen=True)
class Setting:
    """A family at one grid point."""

    family: Family
    point: Point
    sizes: Sizes
    supplied: Any = None  #: the user's matrix or function


@dataclass(frozen=True)
class Design:
    draw: Callable[[np.random.Generator, Setting], Floats | Frame]
    keys: tuple[str, ...] = ("fixed_matrix", "signal", "support")  #: those that apply to it
    parameters: tuple[str, ...] = ("d",)  #: besides n and s*
    random: Callable[[Setting], bool] = lambda _: True
    #: Why the design does not exist at a point, if it does not.
    obstacle: Callable[[Setting], str | None] = lambda _: None
    known_covariance: bool = False


def _lower_bound(rng: np.random.Generator, at: Setting) -> Frame:
    """M(ε): s* orthogonal columns, and decoys that lean on their normalised sum."""
    (n, d, s_star), epsilon = at.sizes, at.point["epsilon"]
    R = np.diag(np.where(np.arange(d) < s_star, 1.0, math.sqrt(epsilon)))
    R[:s_star, s_star:] = math.sqrt((1 - epsilon) / s_star)
    return FactoredFrame(math.sqrt(n) * R, lambda: np.linalg.qr(rng.standard_normal((n, d))).Q)


def _gaussian(rng: np.random.Generator, at: Setting) -> Floats:
    covariance = COVARIANCES[at.family.covariance or "identity"]
    return covariance.colour(at.point, rng.standard_normal(at.sizes[:2]))


def _indefinite(at: Setting) -> str | None:
    covariance = COVARIANCES[at.family.covariance or "identity"]
    if covariance.definite(at.point, at.sizes.d):
        return None
    name = covariance.parameters[0]
    return f"no {at.family.covariance} covariance has {name} = {at.point[name]} at d = {at.sizes.d}"


def signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Independent ±1."""
    return np.copysign(1.0, rng.random(shape) - 0.5)


def _dct(rng: np.random.Generator, at: Setting) -> Floats:
    """n random rows of the orthonormal DCT-II, times √d."""
    n, d, _ = at.sizes
    frequency = rng.permutation(d)[:n]
    cosines = math.sqrt(2) * np.cos(np.arange(4 * d) * (np.pi / (2 * d)))
    rows: Floats = cosines[np.outer(frequency, 2 * np.arange(d) + 1) % (4 * d)]
    rows[frequency == 0] = 1.0
    return rows


def _file_rows(at: Setting) -> int:
    assert at.family.shape is not None
    return at.family.shape[0]


def _file(rng: np.random.Generator, at: Setting) -> Floats:
    A: Floats = at.supplied
    return A if at.sizes.n == len(A) else A[np.sort(rng.permutation(len(A))[: at.sizes.n])]


def _plugin(rng: np.random.Generator, at: Setting) -> Floats:
    assert at.family.source is not None
    n, d, _ = at.sizes
    swept = {name: value for name, value in at.point.items() if name not in PARAMETERS}
    # A copy, since the function may hand out one buffer again and again.
    A = as_real(at.supplied(rng, n, d, **at.family.source.options, **swept), "the design").copy()
    if A.shape != (n, d):
        raise InputError(f"the design has shape {A.shape}, not (n, d) = {(n, d)}")
    require_finite(A, "the design")
    return A


def _exceeds(small: str, value: int, large: str, limit: int) -> str | None:
    return f"{small} = {value} exceeds {large} = {limit}" if value > limit else None


DESIGNS = {
    "lower_bound": Design(
        _lower_bound,
        keys=(),
        parameters=("d", "epsilon"),
        random=lambda _: False,
        obstacle=lambda at: _exceeds("d", at.sizes.d, "n", at.sizes.n),
    ),
    "gaussian": Design(
        _gaussian,
        keys=("covariance", *Design.keys),
        obstacle=_indefinite,
        known_covariance=True,
    ),
    "rademacher": Design(lambda rng, at: signs(rng, at.sizes[:2]), known_covariance=True),
    "dct": Design(
        _dct,
        obstacle=lambda at: _exceeds("n", at.sizes.n, "d", at.sizes.d),
        known_covariance=True,
    ),
    "file": Design(
        _file,
        keys=("matrix", *Design.keys),
        parameters=(),
        random=lambda at: at.sizes.n < _file_rows(at),
        obstacle=lambda at: _exceeds("n", at.sizes.n, "the matrix's rows", _file_rows(at)),
    ),
    "plugin": Design(_plugin),
}


def obstacle(at: Setting) -> str | None:
    """Why there is no problem at this point, or None if there is one."""
    n, d, s_star = at.sizes
    if min(n, s_star) < 1:
        return "delta gives n = 0" if n < 1 else "rho gives s_star = 0"
    if support := at.family.support:
        if s_star > len(support):
            return f"s_star = {s_star} exceeds the {len(support)} columns of support"
        if max(support[:s_star]) >= d:
            return f"support names column {max(support[:s_star])}, but columns are 0 to {d - 1}"
    return _exceeds("s_star", s_star, "d", d) or DESIGNS[at.family.design].obstacle(at)


def is_fresh(at: Setting) -> bool:
    """Whether each seed has a matrix of its own."""
    return DESIGNS[at.family.design].random(at) and not at.family.fixed_matrix
