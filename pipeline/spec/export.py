"""A grid, written out again as a spec that reruns it."""

import io
from typing import Any

from ruamel.yaml import YAML

from sparsesweep.pipeline.model.parameters import PARAMETERS
from sparsesweep.pipeline.model.grid import Grid, Method


def spec_text(grid: Grid) -> str:
    """YAML with every default and every grid value spelled out."""
    family, extent = grid.family, grid.extent.in_order()
    spec = family.model_dump(mode="json", exclude={"source"}, exclude_none=True)
    axes = {k: v if k in grid.listed or len(v) > 1 else v[0] for k, v in extent.axes.items()}
    if family.source and family.shape:
        spec["matrix"] = family.source.pinned
    elif family.source:
        own = {name: axes.pop(name) for name in extent.axes if name not in PARAMETERS}
        spec["design"] = family.source.pinned | family.source.options | own
    spec |= axes | {"seeds": extent.seeds, "s": _levels(grid.levels)}
    spec["solvers"] = [_entry(label, grid.methods[label]) for label in extent.solvers]
    spec["metrics"] = grid.variables
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.width = 100
    writer.dump(spec, text)
    return text.getvalue()


def _levels(levels: list[int] | str) -> Any:
    if isinstance(levels, list) and 3 < len(levels) == levels[-1] - levels[0] + 1:
        return {"start": levels[0], "stop": levels[-1]}
    return levels


def _entry(label: str, method: Method) -> dict[str, Any]:
    # A swept option stays a list of one, and adds itself to the label again.
    options = {k: [v] if k in method.swept else v for k, v in method.options.items()}
    base = label[: label.rindex(f"({min(method.swept)}=")] if method.swept else label
    return (
        {"label": base}
        | (method.source.pinned if method.source else {"name": method.name})
        | {
            key: value
            for key, value in options.items()
            # A list that was not swept is a default: written out, it would be swept.
            if key in method.swept or not isinstance(value, list)
        }
    )
