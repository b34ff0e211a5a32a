"""An entry of a spec that names a component, in any role: a built-in name or a plug-in."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.documents import lower_keys
from sparsesweep.pipeline.model.component import Component
from sparsesweep.pipeline.model.parameters import Parameter
from sparsesweep.pipeline.plugins.loading import Plugin, load_plugin
from sparsesweep.pipeline.spec.axis import is_list, is_range, read_axis

MAX_ENTRIES = 1000


@dataclass(frozen=True)
class Entry:
    label: str
    labelled: bool  #: whether the user chose the label
    options: dict[str, Any]  #: as given
    name: str | None = None
    plugin: Plugin | None = None

    def component(self, options: Mapping[str, Any], swept: Iterable[str]) -> Component:
        call, sha256 = (self.plugin.call, self.plugin.sha256) if self.plugin else (None, None)
        return Component(
            name=self.name, call=call, sha256=sha256, options=as_plain(options), swept=tuple(swept)
        )


@dataclass
class EntryReader:
    """Reads the entries of one spec, and gathers their plug-ins."""

    folder: Path
    plugins: dict[str, Plugin] = field(default_factory=dict)  #: by hash
    _loaded: dict[str, Plugin] = field(default_factory=dict)

    def read(self, key: str, given: Any, built_in: Callable[[str], str]) -> list[Entry]:
        """The entries under `key`. `built_in` gives a name's usual spelling, or refuses it."""
        items = given if is_list(given) else [given]
        if not 0 < len(items) <= MAX_ENTRIES:
            raise InputError(f"{key} has {len(items)} entries; give 1 to {MAX_ENTRIES}")
        return [self._entry(key, item, built_in) for item in items]

    def _entry(self, key: str, item: Any, built_in: Callable[[str], str]) -> Entry:
        if not isinstance(item, Mapping):
            item = {"call": item} if callable(item) else {"name": item}
        own = lower_keys({k: v for k, v in item.items() if str(k).lower() in _OWN_KEYS})
        options = {str(k): v for k, v in item.items() if str(k).lower() not in own}
        if hasattr(own.get("call"), "needs_rows"):  # a built-in solver, passed as a function
            own["name"] = own.pop("call").name
        if ("name" in own) == ("call" in own):
            raise InputError(f"{key}: each entry needs either a name or a call")
        plugin = self._plugin(own["call"]) if "call" in own else None
        name = None if plugin else built_in(str(own["name"]))
        label = str(own.get("label", plugin.name if plugin else name))
        if not (label.strip() and label.isprintable() and len(label) <= 200):
            raise InputError(
                f"{key}: the label {label[:40]!r} must be 1 to 200 printable characters"
            )
        if not plugin:
            return Entry(label, "label" in own, lower_keys(options), name)
        require_pinned(plugin.call, plugin.sha256, options.pop("sha256", None))
        return Entry(label, "label" in own, options, plugin=plugin)

    def _plugin(self, call: Any) -> Plugin:
        plugin = self._loaded.get(call) if isinstance(call, str) else None
        plugin = plugin or load_plugin(call, self.folder)
        self._loaded[str(call)] = self.plugins[plugin.sha256] = plugin
        return plugin


_OWN_KEYS = ("name", "label", "call")


def require_pinned(what: str, sha256: str, pinned: Any) -> None:
    if pinned is not None and str(pinned).lower() != sha256:
        raise InputError(
            f"{what} does not have the sha256 that the spec gives it, but {sha256}; undo any "
            "change, or put that hash in the spec to use it as it is now"
        )


def by_label(
    key: str, entries: list[Entry], resolve: Callable[[Entry, Component], Component]
) -> dict[str, Component]:
    """One component for each entry and each value of its swept options, by its own label.

    `resolve` checks a component's options, and fills in its defaults.
    """
    found = []
    for entry in entries:
        lists = {k: _values(k, v) for k, v in entry.options.items() if is_list(v) or is_range(v)}
        if not 0 < math.prod(map(len, lists.values())) <= MAX_ENTRIES:
            raise InputError(f"{key}: {' and '.join(lists)} must give 1 to {MAX_ENTRIES} {key}")
        for values in itertools.product(*lists.values()):
            options = entry.options | dict(zip(lists, values, strict=True))
            found.append((entry, resolve(entry, entry.component(options, lists))))
    # Where two entries would share a label, their options tell them apart.
    uses = Counter(part.label(entry.label, part.swept) for entry, part in found)
    components: dict[str, Component] = {}
    for entry, part in found:
        shared = uses[part.label(entry.label, part.swept)] > 1 and not entry.labelled
        shown = entry.options if shared else part.swept
        if (label := part.label(entry.label, shown)) in components:
            raise InputError(f"{key}: {label!r} is listed twice; give each a label of its own")
        base = part.label(entry.label, {*shown} - {*part.swept})
        components[label] = part.model_copy(update={"entry": base})
    return components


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
            text = json.dumps(value, default=lambda x: x.tolist(), allow_nan=False)
        except AttributeError, TypeError, ValueError:
            kinds = "a finite number, text, true, false, or lists and mappings of those"
            raise InputError(f"the option {key} must be {kinds}") from None
        plain[key] = json.loads(text)
    return plain
