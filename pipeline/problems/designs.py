"""The table of designs. Generated columns have squared norm n, in expectation if random."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsesweep.common.arrays import Floats, Numbers
from sparsesweep.pipeline.model.parameters import Parameter
from sparsesweep.pipeline.problems.signals import Signal
from sparsesweep.pipeline.problems.streams import signs
from sparsesweep.pipeline.problems.ziggurat import normals
from sparsesweep.solvers.operators import PartialDCT, PartialFourier

if TYPE_CHECKING:
    from sparsesweep.pipeline.problems.setting import Setting


class Factors(NamedTuple):
    """A = QR, given by R. Q, which has n rows, is drawn only if it is needed."""

    R: Floats
    draw_basis: Callable[[], Floats]


@dataclass(frozen=True)
class Design:
    #: (rng, setting, rows) -> those rows: an array, a sparse matrix, an operator or `Factors`.
    #: They start at 0, unless they are further ones from a `population`.
    draw: Callable[[np.random.Generator, Setting, range], Any]
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    #: The keys of a spec that apply to it.
    keys: tuple[str, ...] = (
        "fixed_matrix",
        "signal",
        "support",
        "validation",
        "block",
        "snapshots",
        "field",
    )
    #: If its rows are picked from a fixed matrix without replacement: how many that has.
    population: Callable[[Setting], int] | None = None
    random: Callable[[Setting], bool] = lambda _: True
    #: Whether its matrix for fewer rows is the start of its matrix for more, to the bit.
    nested: Callable[[Setting], bool] = lambda _: False
    #: Why the design does not exist at a point, if it does not.
    obstacle: Callable[[Setting], str | None] = lambda _: None
    known_covariance: bool = False
    is_complex: bool = False
    is_transform: bool = (
        False  #: when large it is an operator, formed only for solvers that need it
    )
    factored: bool = False  #: `draw` gives `Factors`
    #: The signal that it comes with, on the first s* columns. The matrix then depends on s* too.
    signal: Signal | None = None


def exceeds(small: str, value: int, large: str, limit: int) -> str | None:
    return f"{small} = {value} exceeds {large} = {limit}" if value > limit else None


def _lower_bound(rng: np.random.Generator, at: Setting, _: range) -> Factors:
    """M(ε): s* orthogonal columns, and decoys that lean on their normalised sum."""
    (n, d, s_star), epsilon = at.sizes, at.point["epsilon"]
    R = np.diag(np.where(np.arange(d) < s_star, 1.0, math.sqrt(epsilon)))
    R[:s_star, s_star:] = math.sqrt((1 - epsilon) / s_star)
    return Factors(math.sqrt(n) * R, lambda: np.linalg.qr(rng.standard_normal((n, d))).Q)


def _too_wide(at: Setting) -> str | None:
    return exceeds("d", at.sizes.d, "n", at.sizes.n)


def _gaussian(rng: np.random.Generator, at: Setting, rows: range) -> Numbers:
    white = at.in_field(partial(normals, rng), len(rows), at.sizes.d)
    return at.covariance.colour(at.point, white)


def _rademacher(rng: np.random.Generator, at: Setting, rows: range) -> Numbers:
    return at.in_field(partial(signs, rng), len(rows), at.sizes.d)


def _coloured_row_by_row(at: Setting) -> bool:
    return at.covariance.row_by_row


def _indefinite(at: Setting) -> str | None:
    if at.covariance.definite(at.point, at.sizes.d):
        return None
    given = ", ".join(f"{name} = {at.point[name]}" for name in at.covariance.parameters)
    return f"no such covariance has {given} at d = {at.sizes.d}"


def _partial(transform: Callable[[int, Any], Any], **traits: Any) -> Design:
    """Random rows of a d×d orthonormal transform, times √d."""

    def draw_rows(rng: np.random.Generator, at: Setting, rows: range) -> Any:
        A = transform(at.sizes.d, rng.permutation(at.sizes.d)[rows.start : rows.stop])
        return A if at.is_matrix_free else A.toarray()

    return Design(
        draw_rows,
        population=lambda at: at.sizes.d,
        known_covariance=True,
        is_transform=True,
        **traits,
    )


def _file(rng: np.random.Generator, at: Setting, rows: range) -> Any:
    """The user's matrix, or some of its rows in their order."""
    if len(rows) == (count := _file_rows(at)):
        return at.matrix
    return at.matrix[np.sort(rng.permutation(count)[rows.start : rows.stop])]


def _file_rows(at: Setting) -> int:
    assert at.family.matrix is not None
    return at.family.matrix.shape[0]


def _leaves_rows_out(at: Setting) -> bool:
    return at.sizes.n < _file_rows(at)


_EPSILON = Parameter("the decoys' share of their own direction", "in [0, 1]", lambda v: 0 <= v <= 1)

DESIGNS = {
    "lower_bound": Design(
        _lower_bound,
        {"epsilon": _EPSILON},
        keys=(),
        random=lambda _: False,
        obstacle=_too_wide,
        factored=True,
        signal=Signal(
            lambda _rng, shape, _: np.full(shape, 1 / math.sqrt(shape[0])), {}, random=False
        ),
    ),
    "gaussian": Design(
        _gaussian,
        keys=("covariance", *Design.keys),
        nested=_coloured_row_by_row,
        obstacle=_indefinite,
        known_covariance=True,
    ),
    "rademacher": Design(
        _rademacher,
        nested=lambda _: True,
        known_covariance=True,
    ),
    "dct": _partial(PartialDCT),
    "fourier": _partial(PartialFourier, is_complex=True),
    "file": Design(
        _file,
        keys=("matrix", *Design.keys),
        population=_file_rows,
        random=_leaves_rows_out,
    ),
}
