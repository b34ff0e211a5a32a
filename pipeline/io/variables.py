"""Choose one array from a file that holds several."""

from collections.abc import Mapping
from math import prod

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.named import AmbiguousError

#: Each variable's shape, or None if it does not hold numbers.
Shapes = Mapping[str, tuple[int, ...] | None]


def choose_variable(shapes: Shapes, variable: str | None, length: int | None) -> str:
    """The `variable` asked for, else the only matrix or, given a `length`, the only such vector."""
    if variable is not None:
        if variable not in shapes:
            raise InputError(unknown("variable", variable, map(str, shapes)))
        if shapes[variable] is None:
            raise InputError(f"variable {variable!r} is not an array of numbers")
        return variable
    numeric = {name: shape for name, shape in shapes.items() if shape is not None}
    if not numeric:
        raise InputError("it holds no array of numbers (objects and pickles are never loaded)")
    fitting = [name for name, shape in numeric.items() if _fits(shape, length)]
    if len(fitting) == 1:
        return fitting[0]
    if len(shapes) == 1:
        return next(iter(numeric))
    listed = [f"{name!r} ({'×'.join(map(str, shape)) or 1})" for name, shape in numeric.items()]
    raise AmbiguousError("it holds several variables", "variable", " or ".join(listed[:20]))


def choice_note(shapes: Shapes, name: str) -> tuple[str, ...]:
    """Which variable was read, if there was a choice."""
    return (f"variable {name!r}, of {len(shapes)}",) if len(shapes) > 1 else ()


def _fits(shape: tuple[int, ...], length: int | None) -> bool:
    longest = max(shape, default=1)
    return prod(shape) > longest if length is None else prod(shape) == longest == length
