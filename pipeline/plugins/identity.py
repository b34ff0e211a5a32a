"""The identity of a plug-in: a hash that changes when its code does, and not with its comments.

It cannot see data files or installed packages. A run checks behaviour too, which catches those.
"""

import ast
import contextlib
import copy
import dis
import hashlib
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sparsesweep.pipeline.plugins.modules import Source, is_users_module

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
#: With one of these, code can reach a function without naming it.
_DYNAMIC = {"globals", "eval", "exec", "vars", "modules"}


def source_hash(name: str, file: Source | None, modules: Mapping[str, Source]) -> str:
    """The hash of what the function `name` reaches in its `file`, and of whole `modules`."""
    trees = {key: ast.parse(modules[key].text).body for key in sorted(modules)}
    own = _reached(ast.parse(file.text).body, name) if file else []
    return hashlib.sha256(repr(_outline([name, own, *trees.items()])).encode()).hexdigest()


def _reached(body: list[ast.stmt], name: str) -> list[Any]:
    """A file's statements, less the definitions and imports that `name` cannot reach."""
    items: list[Any] = []
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                items.append(copy.copy(node))
                items[-1].names = [alias]
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
            items.append(node)
    imported = {_bound(item) for item in items if not isinstance(item, _DEFINITIONS)}
    reached, names = set[int](), {name, None, "*"}
    while True:
        found = [
            item
            for item in items
            if id(item) not in reached
            and (_bound(item) in names or names & _DYNAMIC or _is_registered(item, imported))
        ]
        if not found:
            return [item for item in items if id(item) in reached]
        reached.update(map(id, found))
        for part in (part for item in found for part in ast.walk(item)):
            names.update(getattr(part, key) for key in ("id", "attr") if hasattr(part, key))


def _bound(node: Any) -> str | None:
    """The name that a definition or an import binds."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return node.names[0].asname or node.names[0].name.partition(".")[0]
    return node.name if isinstance(node, _DEFINITIONS) else None


def _is_registered(node: Any, imported: set[str | None]) -> bool:
    """Whether a decorator from this very file, which may keep it in a table, is applied to it."""
    parts = (part for each in getattr(node, "decorator_list", ()) for part in ast.walk(each))
    return any(isinstance(part, ast.Name) and part.id not in imported for part in parts)


def _outline(node: Any) -> Any:
    """A syntax tree without its docstrings, and the same in every version of Python."""
    if isinstance(node, list | tuple):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = (field for field in ast.iter_fields(node) if field[1] not in (None, []))
    return type(node).__name__, [(key, _outline(value)) for key, value in fields]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class ObjectHash:
    """The hash of a callable, which may have no source: its code, and the values it reaches."""

    def __init__(self, function: Any) -> None:
        self.modules: set[str] = set()  #: the user's modules that were met
        self._digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._add(function)
        self.sha256 = self._digest.hexdigest()

    def _add(self, value: Any) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            if value is None or isinstance(value, str | bytes | int | float | complex):
                self._digest.update(repr(value).encode() + b",")
            elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
                self._digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
            elif id(value) in self._seen:
                pending.append(f"again {self._seen[id(value)][0]}")
            else:
                if not isinstance(value, tuple | frozenset):  # these are shared by accident
                    self._seen[id(value)] = len(self._seen), value
                parts = self._parts(value)
                pending += [*parts, len(parts)]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, CodeType):
            steps = [(step.opname, step.argval) for step in dis.get_instructions(value)]
            return [value.co_varnames, steps]
        if isinstance(value, ModuleType):
            return _members(vars(value)) if self._note(value.__name__) else [value.__name__]
        if isinstance(value, type):
            if self._note(value.__module__):
                return [value.__bases__, *_members(vars(value))]
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        return _state(value)

    def _note(self, module: str | None) -> bool:
        """Whether code from `module` is the user's, as is any that no file holds."""
        if module is None or module == "__main__" or module not in sys.modules:
            return True
        if users := is_users_module(module, sys.modules[module]):
            self.modules.add(module)
        return users

    def _function_parts(self, function: FunctionType) -> list[Any]:
        module = function.__globals__.get("__name__")
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        if not self._note(module):  # a library's decorator may hold the user's function
            return [module, function.__qualname__, *filter(callable, cells)]
        steps = list(_instructions(function.__code__))
        names = sorted({i.argval for i in steps if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        defaults = function.__defaults__, function.__kwdefaults__, vars(function)
        return [function.__code__, *defaults, *cells, *used]


def _is_filled(cell: Any) -> bool:
    with contextlib.suppress(ValueError):
        return cell.cell_contents is not cell
    return False


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members(namespace: Mapping[str, Any]) -> list[Any]:
    """A module's or class's contents, without the notes that Python itself keeps there."""
    return [item for item in namespace.items() if item[0][:2] != "__" or callable(item[1])]


def _state(value: Any) -> list[Any]:
    """Any other object, as pickle sees it. One that pickle refuses (a lock) counts by its type."""
    for attribute in ("__wrapped__", "fget", "func"):  # compiled functions and descriptors
        if hasattr(type(value), "__get__") and hasattr(value, attribute):
            return [type(value), getattr(value, attribute), getattr(value, "keywords", None)]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return [type(value), getattr(value, "__name__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
