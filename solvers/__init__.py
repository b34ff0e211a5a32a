"""Sparse solvers: arrays in, estimates out.

A function decorated with ``@solver``, ``@general_solver`` or ``@plain_solver``, in any folder here,
can be imported from this package and named in a spec.
Its module is loaded only then.
"""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_DEFINITION = re.compile(r"^@(?:plain_|general_)?solver\(.*?^def (\w+)", re.MULTILINE | re.DOTALL)
_OTHER_NAMES = {
    "Fit": "sparsesweep.solvers.results",
    "InputError": "sparsesweep.common.errors",
    "Loss": "sparsesweep.solvers.losses",
    "PartialDCT": "sparsesweep.solvers.operators",
    "PartialFourier": "sparsesweep.solvers.operators",
}


@cache
def solver_modules() -> dict[str, str]:
    """Each solver's module, found by reading the source, which is far faster than importing."""
    return {
        name: f"{__name__}.{file.parent.name}.{file.stem}"
        for file in Path(__file__).parent.glob("*/[a-z]*.py")
        for name in _DEFINITION.findall(file.read_text("utf-8"))
    }


def __dir__() -> list[str]:
    return sorted(_OTHER_NAMES | solver_modules())


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if module := _OTHER_NAMES.get(name) or solver_modules().get(name):
        return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
