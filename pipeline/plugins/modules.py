"""The user's own modules: telling them from installed ones, and running them from their text."""

import ast
import contextlib
import importlib.abc
import importlib.metadata
import importlib.util
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_IMPORTING = threading.RLock()


class Source(NamedTuple):
    path: str
    text: str

    @classmethod
    def read(cls, path: str | Path) -> Source:
        return cls(str(path), importlib.util.decode_source(Path(path).read_bytes()))

    def run_in(self, module: ModuleType) -> None:
        exec(compile(self.text, self.path, "exec", dont_inherit=True), vars(module))

    def imports(self, package: str) -> set[str]:
        """The modules that its import statements may load, if it lies in `package`."""
        names = []
        for node in ast.walk(ast.parse(self.text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = package.rsplit(".", node.level - 1)[0] if node.level else ""
                names += [f"{start}.{node.module or ''}.{alias.name}" for alias in node.names]
        paths = [list(filter(None, name.split("."))) for name in names]
        return {".".join(path[: k + 1]) for path in paths for k in range(len(path))}


def is_users_file(file: object) -> bool:
    """Whether `file` is Python source outside the standard library and the installed packages."""
    return isinstance(file, str) and file.endswith(".py") and _is_users(file)


@cache
def _is_users(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file:
        return False
    path = Path(file).resolve()
    if path.is_relative_to(_standard_library()) or "site-packages" in path.parts:
        return False
    return not any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


@cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib")).resolve()


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files and folders that an installer has put in `folder`, by its own records."""
    found = importlib.metadata.distributions(path=[str(folder)])
    lines = (line for each in found for line in (each.read_text("RECORD") or "").splitlines())
    return {line.partition(",")[0].partition("/")[0] for line in lines}


def is_users_module(name: str, module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return name.partition(".")[0] != "sparsesweep" and is_users_file(file)


def imported_by(source: Source, package: str) -> dict[str, Source]:
    """The user's modules, among those now loaded, that a file imports directly or not."""
    found, pending = dict[str, Source](), source.imports(package)
    while pending:
        module: Any = sys.modules.get(name := pending.pop())
        if name not in found and name != "__main__" and is_users_module(name, module):
            found[name] = Source.read(module.__file__)
            pending |= found[name].imports(module.__package__ or "")
    return found


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves modules from `sources`, to which it adds each of the user's that it is asked for.

    So the text that runs is the text that is hashed and shipped, never a stale compiled copy.
    """

    def __init__(self, sources: dict[str, Source]) -> None:
        self.sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.sources:
            others = (finder for finder in sys.meta_path if finder is not self)
            spec = next(filter(None, (other.find_spec(name, path) for other in others)), None)
            if spec is None and any(key.startswith(f"{name}.") for key in self.sources):
                return ModuleSpec(name, None, is_package=True)
            if not spec or name.startswith("sparsesweep") or not is_users_file(spec.origin):
                return spec
            self.sources[name] = Source.read(str(spec.origin))
        file = Path(self.sources[name].path)
        inside = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            name, file, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        self.sources[module.__name__].run_in(module)


@contextlib.contextmanager
def importing(sources: dict[str, Source], folder: str) -> Iterator[None]:
    """Import the user's modules afresh, from `sources` or else from `folder` and the usual path.

    Those met are added to `sources`. Afterwards Python forgets them, so that edits are seen.
    """

    def take_out() -> dict[str, ModuleType]:
        names = [k for k, v in list(sys.modules.items()) if is_users_module(k, v)]
        return {name: sys.modules.pop(name) for name in names if name != "__main__"}

    importer = _Importer(sources)
    with _IMPORTING:
        before = take_out()
        sys.path.insert(0, folder)
        sys.meta_path.insert(0, importer)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.meta_path.remove(importer)
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)
            take_out()
            sys.modules.update(before)


def run_file(source: Source, name: str, package: str) -> ModuleType:
    """Run a file as the module `name`."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = source.path, package
    source.run_in(module)
    return module
