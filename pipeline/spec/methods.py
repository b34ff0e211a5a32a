"""The ``solvers`` of a spec: one label for each solver and each value of its swept options."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.documents import lower_keys
from sparsesweep.pipeline.plugins.loading import Plugin, load_plugin
from sparsesweep.pipeline.model.grid import Source
from sparsesweep.pipeline.model.parameters import Parameter
from sparsesweep.pipeline.spec.axis import is_list, is_range, read_axis
from sparsesweep.pipeline.model.grid import Method
from sparsesweep.solvers.api import find_solver

MAX_SOLVERS = 1000


@dataclass(frozen=True)
class _Entry:
    base: str
    named: bool  #: whether the user chose `base`
    given: dict[str, Any]
    method: Method
    plugin: Plugin | None

    def label(self, *, in_full: bool = False) -> str:
        shown = sorted(self.given if in_full and not self.named else self.method.swept)
        options = ", ".join(f"{key}={_text(self.method.options[key])}" for key in shown)
        return f"{self.base}({options})" if options else self.base


def _text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def read_methods(given: Any, folder: Path) -> tuple[dict[str, Method], dict[str, Plugin]]:
    """The meaning of each label, and the plug-ins by their hash."""
    items = given if is_list(given) else [given]
    if not 0 < len(items) <= MAX_SOLVERS:
        raise InputError(f"solvers has {len(items)} entries; give 1 to {MAX_SOLVERS}")
    entries = [entry for item in items for entry in _expand(item, folder)]
    # Where two entries would share a label, their options tell them apart.
    uses = Counter(entry.label() for entry in entries)
    methods: dict[str, Method] = {}
    for entry in entries:
        label = entry.label(in_full=uses[entry.label()] > 1)
        if label in methods:
            raise InputError(f"solvers: {label!r} is listed twice; give each a label of its own")
        methods[label] = entry.method
    return methods, {entry.plugin.sha256: entry.plugin for entry in entries if entry.plugin}


def _expand(item: Any, folder: Path) -> list[_Entry]:
    if not isinstance(item, Mapping):
        item = {"name": item} if isinstance(item, str) else {"call": item}
    own = lower_keys({k: v for k, v in item.items() if str(k).lower() in ("name", "label", "call")})
    options = {str(k): v for k, v in item.items() if str(k).lower() not in own}
    if hasattr(own.get("call"), "needs_rows"):  # a built-in solver, passed as a function
        own["name"] = own.pop("call").name
    if ("name" in own) == ("call" in own):
        raise InputError("solvers: each entry needs either a name or a call")
    plugin = load_plugin(own["call"], folder) if "call" in own else None
    base = plugin.name if plugin else find_solver(str(own["name"])).name
    label = str(own.get("label", base))
    if not (label.strip() and label.isprintable() and len(label) <= 200):
        raise InputError(f"solvers: the label {label[:40]!r} must be 1 to 200 printable characters")
    if plugin:
        source = Source(given={"call": plugin.call}, sha256=plugin.sha256)
        source = source.matching(options.pop("sha256", None))
        plugin.check_call(3, options)
    else:
        options = lower_keys(options)
    lists = {k: _values(k, v) for k, v in options.items() if is_list(v) or is_range(v)}
    if not 0 < math.prod(map(len, lists.values())) <= MAX_SOLVERS:
        raise InputError(f"solvers: {' and '.join(lists)} must give 1 to {MAX_SOLVERS} solvers")
    entries = []
    for values in itertools.product(*lists.values()):
        chosen = as_plain(options | dict(zip(lists, values, strict=True)))
        if plugin:
            method = Method(source=source, options=chosen, swept=tuple(lists))
        else:
            full = as_plain(find_solver(base).checked(chosen))
            method = Method(name=base, options=full, swept=tuple(lists))
        entries.append(_Entry(label, "label" in own, chosen, method, plugin))
    return entries


def _values(name: str, given: Any) -> list[Any]:
    if is_list(given):
        return list(given)
    span = lower_keys(given)
    whole = "num" not in span and all(isinstance(value, int) for value in span.values())
    return read_axis(name, span, Parameter(name, whole=whole))


def as_plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` as a store will give them back, so that the two compare equal."""
    plain = {}
    for key, value in options.items():
        try:
            plain[key] = json.loads(
                json.dumps(value, default=lambda x: x.tolist(), allow_nan=False)
            )
        except (AttributeError, TypeError, ValueError):
            kinds = "a finite number, text, true, false, or lists and mappings of those"
            raise InputError(f"the option {key} must be {kinds}") from None
    return plain
