"""The one kind of part that a sweep is made of."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from pydantic import BaseModel, ConfigDict


class Component(BaseModel):
    """A design, covariance, signal, noise, problem, solver or metric, with its options.

    It is built in, and has a `name`, or it is the user's plug-in, and has a `call`.
    """

    model_config = ConfigDict(frozen=True)
    name: str | None = None
    call: str | None = None  #: how the spec named the plug-in; it is only shown
    #: The identity of a plug-in's source. None in a store of format 1, until a run adopts it.
    sha256: str | None = None
    revision: int | None = None  #: of a built-in solver; it rises when its estimates change
    #: Every option with one value here, among them a built-in solver's defaults.
    options: dict[str, Any] = {}
    #: The options that are swept. For a solver they are in its label, and else axes of the grid.
    swept: tuple[str, ...] = ()
    entry: str = ""  #: a solver's label without its swept options
    #: Options that a stored label keeps unless its entry in a spec sets them.
    inherited: dict[str, Any] = {}
    repeatable: bool = True  #: false once a solver has given two answers to one problem

    def options_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """All its options at a grid point."""
        on_axes = {key: point[key] for key in self.swept if key not in self.options}
        return self.inherited | self.options | on_axes

    def label(self, base: str, shown: Iterable[str]) -> str:
        """`base`, with the values of the options `shown`."""
        options = ", ".join(f"{key}={option_text(self.options[key])}" for key in sorted(shown))
        return f"{base}({options})" if options else base


def option_text(value: Any) -> str:
    """An option's value, as a label shows it."""
    return f"{value:.12g}" if isinstance(value, float) else str(value).removeprefix("=")


def entry_names(solvers: Mapping[str, Component]) -> dict[str, str]:
    """For each label, a name that only the solvers of its entry have.

    Two entries may have one label, as ``lasso`` and ``{name: lasso, penalty: [1, 2]}`` do. One that
    sweeps is then named by what it sweeps, and by the options in which it differs from the others.
    """
    kinds = defaultdict[str, dict[str, Component]](dict)  # a solver of each entry, by their label
    for label, part in solvers.items():
        kinds[part.entry or label][part.label(str(part.swept), _fixed(part))] = part
    names = {}
    for label, part in solvers.items():
        names[label] = entry = part.entry or label
        if part.swept and len(others := kinds[entry].values()) > 1:
            telling = {
                key
                for key, other in product(_fixed(part), others)
                if key not in other.swept and other.options.get(key) != part.options[key]
            }
            names[label] = f"{part.label(entry, telling)} over {', '.join(sorted(part.swept))}"
    return names


def _fixed(part: Component) -> set[str]:
    return part.options.keys() - {*part.swept}
