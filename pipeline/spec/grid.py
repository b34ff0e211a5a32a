"""The plain description of a sweep, which a spec asks for and a store records."""

import math
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sparsesweep.pipeline.problems.family import Family, Sizes, Source

Number = int | float


class Method(BaseModel):
    """What a solver's label means: a built-in solver or a plug-in, with its options."""

    model_config = ConfigDict(frozen=True)
    name: str | None = None
    source: Source | None = None
    options: dict[str, Any] = {}  #: with a built-in solver's defaults filled in
    swept: tuple[str, ...] = ()  #: the options that were given as a list


class Extent(BaseModel):
    """A box of trials: every solver, at every point of the axes, for seeds 0 to `seeds` − 1."""

    model_config = ConfigDict(frozen=True)
    solvers: list[str]
    axes: dict[str, list[Number]]
    seeds: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the solver axis and of each parameter's."""
        return len(self.solvers), *map(len, self.axes.values())

    @property
    def trials(self) -> int:
        return math.prod(self.shape) * self.seeds

    def covers(self, other: "Extent") -> bool:
        return (
            self.seeds >= other.seeds
            and {*self.solvers} >= {*other.solvers}
            and all({*self.axes[name]} >= {*values} for name, values in other.axes.items())
        )

    def joined(self, other: "Extent") -> "Extent":
        """The smallest box around both. What is new goes last, so that no index changes."""
        return Extent(
            solvers=list(dict.fromkeys(self.solvers + other.solvers)),
            axes={
                k: list(dict.fromkeys(values + other.axes[k])) for k, values in self.axes.items()
            },
            seeds=max(self.seeds, other.seeds),
        )

    def in_order(self) -> "Extent":
        """The same box, with every axis sorted. Numbers within labels sort as numbers."""
        axes = {name: sorted(values) for name, values in self.axes.items()}
        return Extent(solvers=sorted(self.solvers, key=_natural), axes=axes, seeds=self.seeds)


def _natural(label: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", label)
    return [float(part) if k % 2 else part for k, part in enumerate(parts)], label


class Grid(BaseModel):
    """A sweep, as data. It names code, but holds none."""

    model_config = ConfigDict(frozen=True)
    family: Family
    extent: Extent
    methods: dict[str, Method]
    listed: list[str]  #: the parameters given as a list or range, which stay dimensions
    levels: list[int] | Literal["s_star", "max"]
    variables: list[str]  #: the stored metrics

    @property
    def level_count(self) -> int:
        return len(self.levels) if isinstance(self.levels, list) else 1

    def levels_at(self, sizes: Sizes) -> list[int]:
        """The levels that exist at a point: those up to d."""
        if isinstance(self.levels, list):
            return [s for s in self.levels if s <= sizes.d]
        return [sizes.s_star if self.levels == "s_star" else min(sizes.n, sizes.d)]
