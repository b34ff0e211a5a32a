"""Hashes that change when a user's function does."""

import ast
import contextlib
import dis
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


@cache
def is_users_file(file: str | None) -> bool:
    """Whether `file` is Python source outside the standard library and the installed packages."""
    roots = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    if not file or not file.endswith(".py"):
        return False
    return not any(Path(file).resolve().is_relative_to(Path(root).resolve()) for root in roots)


def _is_users_module(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return True
    own = module.__name__.partition(".")[0] == "sparsesweep"
    return not own and is_users_file(getattr(module, "__file__", None))


def relevant_source(text: str, name: str) -> str:
    """A file's text without the other functions in it that `name` cannot reach."""
    body = ast.parse(text).body
    spare = [n for n in body if isinstance(n, ast.FunctionDef) and not n.decorator_list]
    reached, names = [node for node in body if node not in spare], {name}
    while True:
        nodes = [node for statement in reached for node in ast.walk(statement)]
        names |= {node.id for node in nodes if isinstance(node, ast.Name)}
        names |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        dynamic = bool(names & {"globals", "eval", "exec", "vars", "sys", "importlib"})
        reached = [node for node in spare if node.name in names or dynamic]
        if not reached:
            break
        spare = [node for node in spare if node not in reached]
    dropped = {k for node in spare for k in range(node.lineno, (node.end_lineno or 0) + 1)}
    lines = enumerate(text.split("\n"), start=1)
    return "\n".join(line for k, line in lines if k not in dropped and line.strip())


class Fingerprint:
    """Hashes objects by their code and the values that it reaches. Installed code counts by name.

    The data of the module `by_text` is left out, since the caller hashes that module's text.
    """

    def __init__(self, by_text: str | None = None) -> None:
        self.by_text = by_text
        self.modules: set[str] = set()  #: the user's modules that were met
        self._digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}

    def hexdigest(self) -> str:
        return self._digest.hexdigest()

    def add(self, value: Any) -> None:
        """Add `value`, and all that it refers to."""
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
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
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
        if users := _is_users_module(module):
            self.modules.add(module or "")
        return users

    def _function_parts(self, function: FunctionType) -> list[Any]:
        module = function.__globals__.get("__name__")
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        if not self._note(module):  # a library's decorator may hold the user's function
            return [module, function.__qualname__, *filter(callable, cells)]
        steps = list(_instructions(function.__code__))
        names = sorted({i.argval for i in steps if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        imported = [_users_text(i.argval) for i in steps if i.opname == "IMPORT_NAME"]
        if module == self.by_text:
            return [*imported, *(x for x in used + cells if callable(x) or type(x) is ModuleType)]
        defaults = function.__defaults__, function.__kwdefaults__, vars(function)
        return [function.__code__, *defaults, *cells, *used, *imported]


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


def _users_text(module: str) -> bytes | None:
    """The source of a module that a function imports when it is called, if that is the user's."""
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        if spec and is_users_file(spec.origin) and not module.startswith("sparsesweep"):
            return Path(str(spec.origin)).read_bytes()
    return None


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
