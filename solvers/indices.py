"""The type of an option that lists columns."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, NonNegativeInt
from pydantic_core import PydanticCustomError


def _listed(given: Any) -> Any:
    if isinstance(given, str) or not np.iterable(given):
        raise PydanticCustomError(
            "indices", "it must list columns, as [0, 3] does, or [[0, 3]] among a spec's solvers"
        )
    items = tuple(given)
    # Read as numbers, a mask would name columns 0 and 1.
    if any(isinstance(item, bool | np.bool_) for item in items):
        raise PydanticCustomError("indices", "it must list column numbers, not a mask")
    return items


Indices = Annotated[tuple[NonNegativeInt, ...], BeforeValidator(_listed)]
