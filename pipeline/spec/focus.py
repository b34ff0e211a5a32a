"""Reading the key `focus`, against the grid that it is to sample."""

from collections.abc import Mapping
from typing import Any

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.documents import lower_keys, validate
from sparsesweep.pipeline.metrics.table import METRICS, stored_for
from sparsesweep.pipeline.model.focus import Focus
from sparsesweep.pipeline.model.grid import Grid
from sparsesweep.pipeline.spec.axis import is_number


def with_focus(grid: Grid, given: Any) -> Grid:
    if given is None:
        return grid
    try:
        return grid.model_copy(update={"focus": _read(grid, given)})
    except InputError as error:
        raise InputError(f"focus: {error}") from None


def _read(grid: Grid, given: Any) -> Focus:
    if not isinstance(given, Mapping):
        raise InputError(f"write it like {{metric: success, within: 0.02}}, not {given!r:.40}")
    focus = validate(Focus, keys := lower_keys(given))
    metric = focus.metric if focus.metric in grid.metrics else focus.metric.lower()
    if metric not in grid.metrics:
        if metric not in METRICS or METRICS[metric].kind == "code":
            numbers = [name for name, known in METRICS.items() if known.kind != "code"]
            raise InputError(unknown("metric", focus.metric, [*grid.metrics, *numbers]))
        if not grid.variables.keys() >= {*stored_for([metric])}:
            raise InputError(f"the sweep does not store {metric}; add it to `metrics`")
    if focus.along is None:
        if "probability" in keys:
            raise InputError("probability needs `along`, the axis on which it is crossed")
        return focus.model_copy(update={"metric": metric})
    if metric not in (*grid.metrics, "s_hat") and METRICS[metric].kind != "probability":
        raise InputError(f"a crossing needs a probability, such as success, not {metric}")
    axes = [name for name, axis in grid.box.axes.items() if len(axis) > 1 and is_number(axis[0])]
    if (along := focus.along if focus.along in axes else focus.along.lower()) not in axes:
        choice = f"choose from {', '.join(axes)}" if axes else "this spec sweeps none"
        raise InputError(
            f"along is {focus.along!r}, but it must be a parameter of the problem that is swept "
            f"over two numbers or more; {choice}"
        )
    return focus.model_copy(update={"metric": metric, "along": along})
