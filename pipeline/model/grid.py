"""The plain description of a sweep, which a spec asks for and a store records."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.focus import Focus
from sparsesweep.pipeline.model.parameters import PARAMETERS, Point
from sparsesweep.pipeline.model.variable import Variable

Value = int | float | str
#: The roles whose components decide the matrix.
MATRIX_ROLES = ("problem", "design", "covariance")


class Sizes(NamedTuple):
    n: int
    d: int
    s_star: int


class MatrixFile(BaseModel):
    """The user's matrix. Its content identifies it."""

    model_config = ConfigDict(frozen=True)
    given: dict[str, Any]  #: its path and the reader's options; they are only shown
    sha256: str
    shape: tuple[int, int]
    sparse: bool = False


def matrix_hash(A: Any) -> str:
    """The hash of a C-contiguous or CSC matrix's shape and values, whatever their file."""
    digest = hashlib.sha256(str(A.shape).encode())
    for part in (A.indptr, A.indices, A.data) if hasattr(A, "indptr") else [A]:
        digest.update(part.data)
    return digest.hexdigest()


#: The axes that give a size as a share of another, to which it is rounded.
RATIOS = {"delta": ("n", "d"), "rho": ("s_star", "n")}


class Family(BaseModel):
    """All that defines a problem but its grid point and its seed.

    Every field but `parts` and `matrix` is a key of the spec, and is fixed for a store's life.
    """

    model_config = ConfigDict(frozen=True)
    #: For each role that applies (design, signal, noise and so on), its components by label.
    #: A role that the spec gave as a list is an axis of those labels.
    parts: dict[str, dict[str, Component]]
    matrix: MatrixFile | None = None
    field: Literal["real", "complex"] = "real"
    fixed_matrix: bool = False
    support: tuple[int, ...] | Literal["first", "equispaced"] | None = None
    validation: int = 0  #: further rows
    root_seed: int = 0

    def part(self, role: str, point: Point) -> Component | None:
        """The component that plays `role` at a point."""
        kinds = self.parts.get(role, {})
        return kinds[point[role]] if role in point else next(iter(kinds.values()), None)

    def sizes(self, point: Point) -> Sizes:
        """n, d and s* at a point, where they may be given as ratios or by the matrix."""
        d = self.matrix.shape[1] if self.matrix else point["d"]
        n = point["n"] if "n" in point else round(point["delta"] * d)
        if "s_star" in point:
            return Sizes(n, d, point["s_star"])
        block = point.get("block", 1)
        return Sizes(n, d, block * round(point["rho"] * n / block))

    def shapes_matrix(self, axis: str) -> bool:
        """Whether an axis changes the matrix. Points that agree on all such share theirs."""
        if axis in PARAMETERS:
            return PARAMETERS[axis].shapes_matrix
        parts = (part for role in MATRIX_ROLES for part in self.parts.get(role, {}).values())
        return axis in MATRIX_ROLES or any(axis in part.swept for part in parts)


class Box(BaseModel):
    """A box of trials: every solver, at every point of the axes, for seeds 0 to `seeds` − 1."""

    model_config = ConfigDict(frozen=True)
    solvers: list[str]
    axes: dict[str, list[Value]]  #: those that shape the matrix come first
    seeds: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the solver axis and of each of the others."""
        return len(self.solvers), *map(len, self.axes.values())

    @property
    def trials(self) -> int:
        return math.prod(self.shape) * self.seeds

    def covers(self, other: Box) -> bool:
        return (
            self.seeds >= other.seeds
            and {*self.solvers} >= {*other.solvers}
            and all({*self.axes[name]} >= {*values} for name, values in other.axes.items())
        )

    def joined(self, other: Box) -> Box:
        """The smallest box around both. What is new goes last, so that no index changes."""
        return Box(
            solvers=list(dict.fromkeys(self.solvers + other.solvers)),
            axes={
                k: list(dict.fromkeys(values + other.axes[k])) for k, values in self.axes.items()
            },
            seeds=max(self.seeds, other.seeds),
        )

    def in_order(self) -> Box:
        """The same box, with every axis sorted. Numbers within labels sort as numbers."""
        axes = {name: sorted(values) for name, values in self.axes.items()}
        return Box(solvers=sorted(self.solvers, key=_natural), axes=axes, seeds=self.seeds)


def _natural(label: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", label)
    return [float(part) if k % 2 else part for k, part in enumerate(parts)], label


class Grid(BaseModel):
    """A sweep, as data."""

    model_config = ConfigDict(frozen=True)
    family: Family
    box: Box
    solvers: dict[str, Component]  #: by label, in the spec's order
    listed: list[str]  #: the axes given as a list or range, which stay dimensions
    levels: list[int] | str  #: a word or a formula gives one level, and no dimension
    variables: dict[str, Variable]  #: what is stored, with `status` last
    implied: tuple[str, ...] = ()  #: the variables that are there only to serve another
    metrics: dict[str, Component] = {}  #: the plug-ins that give some of `variables`
    focus: Focus | None = None  #: with it, the box's `seeds` is only the most at any point

    @property
    def level_count(self) -> int:
        return len(self.levels) if isinstance(self.levels, list) else 1

    @property
    def trial_bytes(self) -> int:
        """The size of one trial's results."""
        counts = {"trial": 1, "level": self.level_count}
        return sum(counts[v.per] * np.dtype(v.dtype).itemsize for v in self.variables.values())

    def components(self) -> Iterator[tuple[str, str, Component]]:
        """The role, label and meaning of every component."""
        roles = self.family.parts | {"solver": self.solvers, "metric": self.metrics}
        return ((role, *item) for role, kinds in roles.items() for item in kinds.items())
