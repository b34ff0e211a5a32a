"""A grid, written out again as a spec that reruns it."""

import io
from typing import Any

from ruamel.yaml import YAML

from sparsesweep.pipeline.metrics.table import SIZES
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.grid import Grid


def spec_text(grid: Grid) -> str:
    """YAML with every option and every grid value spelled out."""
    family, box = grid.family, grid.box.in_order()
    axes = {k: v if k in grid.listed or len(v) > 1 else v[0] for k, v in box.axes.items()}
    spec: dict[str, Any] = {}
    for role, parts in family.parts.items():
        entries = [_part(label, part, axes) for label, part in parts.items()]
        spec[role] = entries if axes.pop(role, None) else entries[0]
    if family.matrix:
        spec["matrix"] = family.matrix.given | {"sha256": family.matrix.sha256}
    spec |= family.model_dump(mode="json", exclude={"parts", "matrix"}, exclude_defaults=True)
    parts_of_problem = [part for parts in family.parts.values() for part in parts.values()]
    of_plugins = {name for part in parts_of_problem if part.call for name in part.swept}
    of_plugins -= {name for part in parts_of_problem if part.name for name in part.swept}
    spec |= {name: values for name, values in axes.items() if name not in of_plugins}
    spec |= {"seeds": box.seeds, "s": _levels(grid.levels)}
    spec |= {"focus": grid.focus.written()} if grid.focus else {}
    spec["solvers"] = [_entry(k, part) for k, part in grid.solvers.items() if k in box.solvers]
    spec["metrics"] = [
        _entry(name, grid.metrics[name]) if name in grid.metrics else name
        for name in grid.variables
        if name not in (*grid.implied, *SIZES)
    ]
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.add_representer(str, _text)
    writer.width = 100
    writer.dump(spec, text)
    return text.getvalue()


def _text(representer: Any, text: str) -> Any:
    quoted = text.lower() in ("yes", "no", "on", "off")  # or they would be read as true and false
    return representer.represent_scalar(
        "tag:yaml.org,2002:str", text, style="'" if quoted else None
    )


def _levels(levels: list[int] | str) -> Any:
    if isinstance(levels, list) and 3 < len(levels) == levels[-1] - levels[0] + 1:
        return {"start": levels[0], "stop": levels[-1]}
    return levels


def _naming(label: str, part: Component) -> dict[str, Any]:
    pin = {"sha256": part.sha256} if part.sha256 else {}
    return {"label": label} | ({"call": part.call} | pin if part.call else {"name": part.name})


def _part(label: str, part: Component, axes: dict[str, Any]) -> Any:
    if label == part.name and not part.options:
        return label
    own = {name: axes[name] for name in part.swept} if part.call else {}
    return _naming(label, part) | part.options | own


def _entry(label: str, part: Component) -> dict[str, Any]:
    """A solver or a metric. A swept option stays a list of one, and adds itself to the label."""
    options = part.inherited | part.options
    return _naming(part.entry or label, part) | {
        key: [value] if key in part.swept else value
        for key, value in options.items()
        # A list that was not swept is a default: written out, it would be swept.
        if key in part.swept or not isinstance(value, list)
    }
