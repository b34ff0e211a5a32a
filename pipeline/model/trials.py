"""Trials as they are asked for, and as they come back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsesweep.pipeline.model.parameters import Point
from sparsesweep.pipeline.model.variable import Variable


class Request(NamedTuple):
    """The trials of one solver at one grid point."""

    point: Point
    seeds: Sequence[int]  #: ascending; a range is fastest
    solver: str  #: its label
    #: The variables wanted, besides `status`; by default all. If none is `solved`, no solver runs.
    variables: tuple[str, ...] | None = None


@dataclass
class Trials:
    """The results of a `Request`. A trial that is not done has the fill value in each variable."""

    arrays: dict[str, NDArray[Any]]  #: (seeds,) or (seeds, levels), for each variable
    errors: dict[int, str] = field(default_factory=dict)  #: by seed, for the trials that failed
    seconds: float = 0.0  #: spent drawing, solving and scoring

    @classmethod
    def blank(cls, variables: Iterable[Variable], seeds: int, levels: int) -> Trials:
        shapes = {"trial": (seeds,), "level": (seeds, levels)}
        return cls({v.name: np.full(shapes[v.per], v.fill, v.dtype) for v in variables})
