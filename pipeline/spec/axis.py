"""The values of one axis: a number, a list, or a range."""

import contextlib
import math
import reprlib
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.documents import lower_keys, validate
from sparsesweep.pipeline.model.parameters import Parameter

MAX_VALUES = 100_000


class _Range(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    start: float
    stop: float
    step: float | None = Field(None, gt=0)
    num: int | None = Field(None, ge=1, le=MAX_VALUES)
    scale: Literal["linear", "log"] = "linear"


def is_number(given: Any) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool)


def unquoted(given: Any) -> Any:
    """A number, if `given` is one in quotes; else `given`."""
    with contextlib.suppress(ValueError):
        return float(given) if isinstance(given, str) else given
    return given


def is_list(given: Any) -> bool:
    return isinstance(given, list | tuple | range | np.ndarray)


def is_range(given: Any) -> bool:
    return isinstance(given, Mapping) and {"start", "stop"} <= lower_keys(given).keys()


def read_axis(name: str, given: Any, parameter: Parameter) -> list[float]:
    """The distinct values that `given` stands for, sorted, and rounded to 12 significant digits."""
    if isinstance(given, Mapping):
        values = _expand(name, given, parameter.whole)
    elif is_list(given):
        if not 0 < len(given) <= MAX_VALUES:
            raise InputError(f"{name} has {len(given):,} values; an axis takes 1 to {MAX_VALUES:,}")
        values = list(given)
    else:
        values = [given]
    return sorted({_checked(name, unquoted(value), parameter) for value in values})


def _checked(name: str, value: Any, parameter: Parameter) -> float:
    if not is_number(value) or not abs(value) < 1e300:
        hint = "; write a list as [1, 2.5]" if isinstance(value, str) and "," in value else ""
        shown = "nothing" if value is None else reprlib.repr(value)
        raise InputError(f"{name} must be a finite number, a list or a range, not {shown}{hint}")
    number = float(f"{float(value):.12g}") + 0.0  # adding 0.0 turns -0.0 into 0.0
    if not parameter.allows(number):
        raise InputError(f"{name} must be {parameter.bounds}, not {value}")
    if parameter.whole and not number.is_integer():
        raise InputError(f"{name} must be a whole number, not {value}")
    return int(number) if parameter.whole else number


def _expand(name: str, given: Mapping[str, Any], whole: bool) -> list[float]:
    span = validate(_Range, lower_keys(given), f"{name}: ")
    if span.stop < span.start:
        raise InputError(f"{name} is empty: its stop, {span.stop:g}, is below its start")
    if span.num is None:
        if span.scale == "log" or not (span.step or whole):
            needed = "num" if span.scale == "log" else "step or num"
            raise InputError(f"{name}: this range needs {needed}")
        start, stop, step = (Decimal(repr(v)) for v in (span.start, span.stop, span.step or 1))
        steps = math.floor((stop - start) / step + Decimal("1e-9"))
        if steps >= MAX_VALUES:
            raise InputError(f"{name} has more than {MAX_VALUES:,} values")
        return [float(start + k * step) for k in range(steps + 1)]
    if span.step is not None:
        raise InputError(f"{name}: give step or num, not both")
    if span.scale == "linear":
        start, stop, gaps = (
            Decimal(repr(span.start)),
            Decimal(repr(span.stop)),
            max(span.num - 1, 1),
        )
        values = [float(start + (stop - start) * k / gaps) for k in range(span.num)]
    elif span.start > 0:
        values = list(np.geomspace(span.start, span.stop, span.num))
    else:
        raise InputError(f"{name}: a log range must start above 0")
    return [round(value) for value in values] if whole else values
