"""Reading the YAML files that users write, and wording what is wrong with them."""

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.resolver import VersionedResolver

from sparsesweep.common.errors import InputError, unknown
from sparsesweep.pipeline.io.encoding import as_utf8

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_ITEMS = 1_000_000
_SPACES = {"\t": "indent with spaces, not tabs", "\u00a0": "replace its no-break spaces"}


class _Resolver(VersionedResolver):
    """YAML 1.2, with 1.1's words for truth: as text, `debias: no` would count as true.

    1.1's `y` and `n` stay names, and so does every key.
    """

    def descend_resolver(self, current_node: Any, current_index: Any) -> None:
        self._at_key = isinstance(current_node, MappingNode) and current_index is None

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        unquoted = kind is ScalarNode and implicit[0] and not self._at_key
        if unquoted and value.lower() in ("yes", "no", "on", "off"):
            value = "true"  # gives the tag, whose constructor knows the word itself
        return super().resolve(kind, value, implicit)


def parse_yaml(text: str | bytes) -> Any:
    """The value that `text` spells."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    return yaml.load(text)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file."""
    if not path.is_file():
        raise InputError(
            f"{path}: {'a folder, not a YAML file' if path.is_dir() else 'no such file'}"
        )
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        document = parse_yaml(text := as_utf8(path.read_bytes()))
    except RecursionError:
        raise InputError(f"{path} is nested deeper than {MAX_DEPTH} levels") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (YAMLError, ValueError) as error:
        hints = (f"; {hint}" for space, hint in _SPACES.items() if space.encode() in text)
        raise InputError(f"{path}: {_fault(error)}{''.join(hints)}") from None
    if document is None:
        raise InputError(f"{path} is empty; it must hold `key: value` lines")
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, not {reprlib.repr(document)}")
    _check_size(document, path)
    return document


def _fault(error: Exception) -> str:
    mark, start = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    if mark is None:
        return " ".join(str(error).split())
    problem = f"line {mark.line + 1}: {getattr(error, 'problem', '')}"
    if start is not None and start.line != mark.line and "duplicate" not in problem:
        problem += f" ({getattr(error, 'context', '')} from line {start.line + 1})"
    return problem


def _check_size(document: dict[str, Any], path: Path) -> None:
    # Aliases let a small file stand for a huge or endless tree.
    layer: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        groups = [x.values() if isinstance(x, dict) else x for x in layer]
        if sum(map(len, groups)) > MAX_ITEMS:
            raise InputError(f"{path} expands to more than {MAX_ITEMS:,} items")
        layer = [x for group in groups for x in group if isinstance(x, dict | list | tuple)]
    if layer:
        raise InputError(f"{path} is nested deeper than {MAX_DEPTH} levels")


def lower_keys(given: Mapping[Any, Any]) -> dict[str, Any]:
    """`given` with its keys in lower case."""
    lowered: dict[str, Any] = {}
    for key, value in given.items():
        if str(key).lower() in lowered:
            raise InputError(f"the key {str(key).lower()!r} is given twice")
        lowered[str(key).lower()] = value
    return lowered


def validate[Model: BaseModel](
    model: type[Model], given: Mapping[str, Any], context: str = ""
) -> Model:
    """`given` as a `model`, or else an error that names the first key at fault."""
    for key in given.keys() - model.model_fields.keys():
        raise InputError(context + unknown("key", key, model.model_fields))
    try:
        return model(**given)
    except ValidationError as error:
        first = error.errors()[0]
    key = str(first["loc"][0])
    if first["type"] == "missing":
        raise InputError(f"{context}the key {key!r} is missing")
    reason = first["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    raise InputError(f"{context}{key} is {reprlib.repr(given[key])}, but {reason}")
