"""Loading a user's function from ``file.py:function``, ``module:function`` or a callable."""

import contextlib
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.plugins.fingerprint import Fingerprint, is_users_file, relevant_source

#: A function may change its own state as it runs (a cache, a counter), which is no edit.
#: This maps each hash reached in that way to the hash from before the run.
_same_as: dict[str, str] = {}


@dataclass(frozen=True)
class Plugin:
    call: str
    function: Callable[..., Any]
    sha256: str
    modules: frozenset[str]  #: the user's modules that it needs, which workers may lack
    live: bool = False  #: whether it was passed as a callable, and so keeps its state

    @property
    def name(self) -> str:
        return self.call.rpartition(":")[2]

    def check_call(self, positional: int, options: Mapping[str, Any]) -> None:
        """Refuse options that the function does not take, before every trial fails on them."""
        try:
            inspect.signature(self.function).bind(*[None] * positional, **options)
        except TypeError as error:
            takes = f"{positional} arguments and the options {list(options)}"
            raise InputError(f"call: {self.call} cannot take {takes}: {error}") from None
        except ValueError:  # compiled functions have no signature
            return

    def note_state(self) -> None:
        """Record that the state which a run left behind is still this same plug-in."""
        if self.live and (now := _from_callable(self.function).sha256) != self.sha256:
            _same_as[now] = self.sha256


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[1:]
    frames = [frame for frame in frames if is_users_file(frame.filename)] or frames
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return " ".join(f"{type(error).__name__}: {error}".split())[:1000] + place


def load_plugin(call: Any, folder: Path) -> Plugin:
    """The function that `call` names, read afresh. Files are looked for in `folder`."""
    if callable(call):
        return _from_callable(call)
    where, _, name = str(call).rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f'call must be "file.py:function" or "module:function", not {call!r}')
    is_file = where.endswith(".py")
    file = folder / Path(where).expanduser()
    if is_file and not file.is_file():
        raise InputError(f"call: there is no file {file}")
    with _importing_from(file.parent if is_file else folder):
        try:
            module, text = _execute(file, "") if is_file else _import(where)
        except (Exception, SystemExit) as error:
            raise InputError(f"call: {where} failed to load: {describe(error)}") from None
        if not callable(function := getattr(module, name, None)):
            raise InputError(f"call: {where} has no function {name!r}")
        fingerprint = Fingerprint(by_text=module.__name__)
        fingerprint.add([name, relevant_source(text, name), function])
    return Plugin(str(call), function, fingerprint.hexdigest(), frozenset(fingerprint.modules))


def _from_callable(function: Callable[..., Any]) -> Plugin:
    fingerprint = Fingerprint()
    fingerprint.add(function)
    named = getattr(function, "func", function)
    call = f"{getattr(named, '__module__', '')}:{getattr(named, '__name__', type(named).__name__)}"
    sha256 = _same_as.get(fingerprint.hexdigest(), fingerprint.hexdigest())
    return Plugin(call, function, sha256, frozenset(fingerprint.modules), live=True)


def _import(name: str) -> tuple[ModuleType, str]:
    spec = importlib.util.find_spec(name)
    if spec and is_users_file(spec.origin):
        return _execute(Path(str(spec.origin)), spec.parent or "")
    module = importlib.import_module(name)
    return module, inspect.getsource(module) if str(spec and spec.origin).endswith(".py") else ""


def _execute(file: Path, package: str) -> tuple[ModuleType, str]:
    # Run the very text that is hashed: an imported or byte-compiled copy may be out of date.
    text = importlib.util.decode_source(file.read_bytes())
    module = ModuleType("plugin_" + hashlib.sha256(text.encode()).hexdigest()[:12])
    module.__file__, module.__package__ = str(file), package
    sys.modules[module.__name__] = module
    exec(compile(text, file, "exec"), vars(module))
    return module, text


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a plug-in import its neighbours, then forget them, so that edits to them are seen."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if is_users_file(str(file)) and top in (file.with_suffix(""), *file.parents):
                del sys.modules[name]


def pack(value: Any, plugins: Iterable[Plugin]) -> bytes:
    """Pickle `value`, with the plug-ins' code inside it, for workers that lack their files."""
    names = {name for plugin in plugins for name in plugin.modules} & sys.modules.keys()
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value()]
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(value))
        except Exception as error:
            raise InputError(f"a plug-in cannot be sent to the workers: {error}") from None
