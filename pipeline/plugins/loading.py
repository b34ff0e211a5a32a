"""A plug-in: the function that ``file.py:function``, ``module:function`` or a callable gives."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import pickle
import socket
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.paths import user_path
from sparsesweep.pipeline.plugins.identity import ObjectHash, source_hash
from sparsesweep.pipeline.plugins.modules import (
    Source,
    imported_by,
    importing,
    is_users_file,
    run_file,
)

#: A callable may change its own state as it runs (a cache, a counter), which is no edit.
#: This maps each hash reached in that way to the hash from before the run.
_same_as: dict[str, str] = {}


@dataclass
class Plugin:
    """It travels as text, which is run again wherever the function is first needed."""

    call: str
    folder: str = ""  #: where its neighbours are looked for
    file: Source | None = None  #: None for a function of an installed package, or of no file
    package: str = ""  #: the one that `file` lies in
    modules: dict[str, Source] = field(default_factory=dict)  #: the user's, which it imports
    sha256: str = ""
    #: If it was given as a callable, that object; on its way to a worker, its pickle.
    live: Any = None

    @property
    def name(self) -> str:
        return self.call.rpartition(":")[2]

    @property
    def sources(self) -> dict[str, str]:
        """Its text and that of its modules, by file name, for the record."""
        if callable(self.live):
            with contextlib.suppress(OSError, TypeError):
                return {self.call: inspect.getsource(getattr(self.live, "func", self.live))}
        own = {Path(self.file.path).name: self.file.text} if self.file else {}
        return own | {f"{name}.py": source.text for name, source in self.modules.items()}

    @cached_property
    def function(self) -> Callable[..., Any]:
        where = self.call.rpartition(":")[0]
        try:
            function: Callable[..., Any] = self.live if callable(self.live) else self._load(where)
        except (Exception, SystemExit) as error:
            host = f" on {socket.gethostname()}" if self.sha256 else ""
            raise InputError(f"call: {where} failed to load{host}: {describe(error)}") from None
        if not callable(function):
            raise InputError(f"call: {where} has no function {self.name!r}")
        return function

    def _load(self, where: str) -> Any:
        with importing(self.modules, self.folder):
            if not self.file and not self.live:
                spec = importlib.util.find_spec(where)
                if not spec or where not in self.modules:
                    return getattr(importlib.import_module(where), self.name, None)
                self.file, self.package = self.modules.pop(where), spec.parent or ""
            if self.file:
                name = "plugin_" + hashlib.sha256(self.file.text.encode()).hexdigest()[:12]
                module = run_file(self.file, name, self.package)
                # Modules that are imported only inside a function count too.
                for late in self.file.imports(self.package) - sys.modules.keys():
                    if "." not in late:
                        importlib.util.find_spec(late)
        if self.live:
            return pickle.loads(self.live)
        sys.modules[name] = module  # for libraries that look a function's module up
        return getattr(module, self.name, None)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "function"}
        return state | {"live": _by_value(self.live)} if callable(self.live) else state

    def _signature(self) -> inspect.Signature:
        # Its annotations may name what is imported only for a type checker.
        return inspect.signature(self.function, annotation_format=Format.FORWARDREF)

    @cached_property
    def parameters(self) -> set[str]:
        """The names in its signature, which a compiled function lacks."""
        with contextlib.suppress(ValueError):
            return set(self._signature().parameters)
        return set()

    def check_call(
        self, positional: int, options: Mapping[str, Any], structure: Iterable[str] = ()
    ) -> None:
        """Refuse options that the function does not take, before every trial fails on them."""
        told = dict.fromkeys(self.parameters.intersection(structure))
        try:
            self._signature().bind(*[None] * positional, **told | dict(options))
        except TypeError as error:
            takes = f"{positional} arguments and the options {list(options)}"
            raise InputError(f"call: {self.call} cannot take {takes}: {error}") from None
        except ValueError:  # compiled functions have no signature
            return

    def note_state(self) -> None:
        """Record that the state which a run left behind is still this same plug-in."""
        if callable(self.live) and (now := ObjectHash(self.live).sha256) != self.sha256:
            _same_as[now] = self.sha256


def load_plugin(call: Any, folder: Path) -> Plugin:
    """The function that `call` names, read afresh. Files are looked for in `folder`."""
    if callable(call):
        return _from_callable(call)
    where, _, name = str(call).rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f'call must be "file.py:function" or "module:function", not {call!r}')
    plugin = Plugin(str(call), str(folder))
    if where.endswith(".py"):
        if not (file := user_path(where, folder)).is_file():
            raise InputError(f"call: there is no file {file}")
        try:
            plugin.folder, plugin.file = str(file.parent), Source.read(file)
        except (SyntaxError, UnicodeError) as error:
            raise InputError(f"call: {where} failed to load: {error}") from None
    _ = plugin.function
    plugin.sha256 = source_hash(name if plugin.file else plugin.call, plugin.file, plugin.modules)
    return plugin


def _from_callable(function: Callable[..., Any]) -> Plugin:
    named, sha256 = getattr(function, "func", function), ObjectHash(function).sha256
    home = str(getattr(named, "__module__", ""))
    call = f"{home}:{getattr(named, '__name__', type(named).__name__)}"
    plugin = Plugin(call, sha256=_same_as.get(sha256, sha256), live=function)
    # Workers run its file too, for what that sets up; but a script would start its sweep again.
    spec = getattr(sys.modules.get(home), "__spec__", None)
    running = home == "__main__" or getattr(spec, "_initializing", False)
    if spec and not running and is_users_file(spec.origin) and Path(spec.origin).is_file():
        plugin.file, plugin.package = Source.read(spec.origin), spec.parent
        plugin.folder = str(Path(spec.origin).parents[spec.parent.count(".") + bool(spec.parent)])
        plugin.modules = imported_by(plugin.file, plugin.package)
    return plugin


def _by_value(function: Callable[..., Any]) -> bytes:
    """A pickle with the user's code inside it, for workers that lack the files."""
    names = ObjectHash(function).modules - cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for module in [sys.modules[name] for name in names]:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(function))
        except Exception as error:
            raise InputError(f"a plug-in cannot be sent to the workers: {error}") from None


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    if isinstance(error, InputError):
        return str(error)
    frames, ours = traceback.extract_tb(error.__traceback__)[1:], str(Path(__file__).parents[1])
    users = [f for f in frames if is_users_file(f.filename) and not f.filename.startswith(ours)]
    frames = users or frames
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return " ".join(f"{type(error).__name__}: {error}".split())[:1000] + place
