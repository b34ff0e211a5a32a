"""The one kind of part that a sweep is made of."""

from collections.abc import Mapping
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
