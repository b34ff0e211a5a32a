"""The table of designs. Generated columns have squared norm n, in expectation if random."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats
from sparsesweep.pipeline.model.parameters import Parameter
from sparsesweep.pipeline.problems.signals import Signal
from sparsesweep.pipeline.problems.streams import signs

if TYPE_CHECKING:
    from sparsesweep.pipeline.problems.setting import Setting


class Factors(NamedTuple):
    """A = QR, given by R. Q, which has n rows, is drawn only if it is needed."""

    R: Floats
    draw_basis: Callable[[], Floats]


@dataclass(frozen=True)
class Design:
    #: (rng, setting, rows) -> that many rows.
    draw: Callable[[np.random.Generator, "Setting", int], Floats | Factors]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    #: The keys of a spec that apply to it.
    keys: tuple[str, ...] = ("fixed_matrix", "signal", "support", "validation")
    #: If its rows are picked from a fixed matrix without replacement: how many that has.
    population: Callable[["Setting"], int] | None = None
    random: Callable[["Setting"], bool] = lambda _: True
    #: Why the design does not exist at a point, if it does not.
    obstacle: Callable[["Setting"], str | None] = lambda _: None
    known_covariance: bool = False
    factored: bool = False  #: `draw` gives `Factors`
    #: The signal that it comes with, on the first s* columns. The matrix then depends on s* too.
    signal: Signal | None = None


def exceeds(small: str, value: int, large: str, limit: int) -> str | None:
    return f"{small} = {value} exceeds {large} = {limit}" if value > limit else None


def _lower_bound(rng: np.random.Generator, at: "Setting", n: int) -> Factors:
    """M(ε): s* orthogonal columns, and decoys that lean on their normalised sum."""
    (_, d, s_star), epsilon = at.sizes, at.point["epsilon"]
    R = np.diag(np.where(np.arange(d) < s_star, 1.0, math.sqrt(epsilon)))
    R[:s_star, s_star:] = math.sqrt((1 - epsilon) / s_star)
    return Factors(math.sqrt(n) * R, lambda: np.linalg.qr(rng.standard_normal((n, d))).Q)


def _gaussian(rng: np.random.Generator, at: "Setting", n: int) -> Floats:
    return at.covariance.colour(at.point, rng.standard_normal((n, at.sizes.d)))


def _indefinite(at: "Setting") -> str | None:
    if at.covariance.definite(at.point, at.sizes.d):
        return None
    given = ", ".join(f"{name} = {at.point[name]}" for name in at.covariance.parameters)
    return f"no such covariance has {given} at d = {at.sizes.d}"


def _dct(rng: np.random.Generator, at: "Setting", n: int) -> Floats:
    """Random rows of the orthonormal DCT-II, times √d."""
    d = at.sizes.d
    frequency = rng.permutation(d)[:n]
    cosines = math.sqrt(2) * np.cos(np.arange(4 * d) * (np.pi / (2 * d)))
    rows: Floats = cosines[np.outer(frequency, 2 * np.arange(d) + 1) % (4 * d)]
    rows[frequency == 0] = 1.0
    return rows


def _file(rng: np.random.Generator, at: "Setting", n: int) -> Floats:
    """The user's matrix, or some of its rows in their order. Any past `at.sizes.n` come last."""
    A: Floats = at.matrix
    used = at.sizes.n
    if used == len(A):
        return A
    picked = rng.permutation(len(A))[:n]
    return A[np.concatenate([np.sort(picked[:used]), picked[used:]])]


def _file_rows(at: "Setting") -> int:
    assert at.family.matrix is not None
    return at.family.matrix.shape[0]


_EPSILON = Parameter("the decoys' share of their own direction", "in [0, 1]", lambda v: 0 <= v <= 1)

DESIGNS = {
    "lower_bound": Design(
        _lower_bound,
        {"epsilon": _EPSILON},
        keys=(),
        random=lambda _: False,
        obstacle=lambda at: exceeds("d", at.sizes.d, "n", at.sizes.n),
        factored=True,
        signal=Signal(lambda _rng, shape, _: np.full(shape, 1 / math.sqrt(shape[0])), {}),
    ),
    "gaussian": Design(
        _gaussian, keys=("covariance", *Design.keys), obstacle=_indefinite, known_covariance=True
    ),
    "rademacher": Design(lambda rng, at, n: signs(rng, (n, at.sizes.d)), known_covariance=True),
    "dct": Design(_dct, population=lambda at: at.sizes.d, known_covariance=True),
    "file": Design(
        _file,
        keys=("matrix", *Design.keys),
        population=_file_rows,
        random=lambda at: at.sizes.n < _file_rows(at),
    ),
}
