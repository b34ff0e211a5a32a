"""The schema of a variable. A store records it, and a Dataset carries it as attributes."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sparsesweep.pipeline.model.status import Status


class Variable(BaseModel):
    """What is measured once for each trial, or at each of its levels."""

    model_config = ConfigDict(frozen=True)
    name: str
    per: Literal["trial", "level"]
    kind: Literal["real", "count", "probability", "code"] = "real"
    meaning: str = ""
    label: str = ""  #: for an axis, in Matplotlib's mathtext; empty if the name is to be shown
    log: bool = False  #: its values span decades
    power: Literal[1, 2] | None = None  #: 1 for a norm, 2 for a squared one
    low: float | None = None  #: no value is lower
    high: float | None = None
    #: Its value for the estimate 0, which stands for a failure: a number, or another variable.
    worst: float | str | None = None
    codes: tuple[str, ...] = ()  #: for a code, the meanings of 0, 1, 2, ...
    solved: bool = True  #: false if it describes the problem alone, and so needs no solver
    repeatable: bool = True  #: false if computing a trial again may give another value

    @property
    def dtype(self) -> str:
        return {"count": "<i4", "code": "i1"}.get(self.kind, "<f8")

    @property
    def fill(self) -> float:
        """The value that stands for none."""
        if self.name == "status":
            return int(Status.PENDING)
        return -1 if self.kind in ("count", "code") else math.nan

    @property
    def if_diverged(self) -> float:
        """A real value where there is no estimate: ∞ for an error, else its worst if known."""
        if self.low is not None and self.high is None and self.worst != 0:
            return math.inf
        return self.worst if isinstance(self.worst, float) else math.nan

    def attributes(self) -> dict[str, Any]:
        """The schema as attributes that netCDF can hold, after the CF conventions."""
        attrs: dict[str, Any] = {"long_name": self.meaning, "schema": self.model_dump_json()}
        if self.codes:
            attrs["flag_values"] = list(range(len(self.codes)))
            attrs["flag_meanings"] = " ".join(self.codes)
        return attrs

    @classmethod
    def described(cls, name: str, attrs: Mapping[Any, Any]) -> Variable | None:
        """The schema in `attrs`, unless arithmetic has only passed it on from another variable."""
        found = cls.model_validate_json(attrs["schema"]) if "schema" in attrs else None
        return found if found and found.name == name else None
