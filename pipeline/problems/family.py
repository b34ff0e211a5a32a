"""The kind of problem that a store holds: all that defines a trial but its numbers."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.problems.parameters import Point


class Sizes(NamedTuple):
    n: int
    d: int
    s_star: int


class Source(BaseModel):
    """A matrix file or a plug-in. Its content identifies it; its name is only shown."""

    model_config = ConfigDict(frozen=True)
    given: dict[str, Any]  #: how the spec named it
    sha256: str
    options: dict[str, Any] = {}  #: those of a plug-in, unless swept
    shape: tuple[int, int] | None = None  #: that of a matrix

    @property
    def pinned(self) -> dict[str, Any]:
        """Its keys in a spec that accepts no other content under its name."""
        return self.given | {"sha256": self.sha256}

    def matching(self, sha256: Any) -> "Source":
        """Itself, unless a spec has pinned it to another hash."""
        if sha256 is not None and str(sha256).lower() != self.sha256:
            raise InputError(
                f"{self.given.get('call') or self.given['path']} does not have the sha256 that the "
                "spec gives it; undo any change, or delete that key to use it as it is now"
            )
        return self


class Family(BaseModel):
    """None of this may change in a store's life. A field is None where it does not apply."""

    model_config = ConfigDict(frozen=True)
    design: str
    source: Source | None = None
    covariance: str | None = None
    fixed_matrix: bool | None = None
    signal: str | None = None
    support: tuple[int, ...] | None = None
    noise: str
    root_seed: int

    @property
    def shape(self) -> tuple[int, int] | None:
        """The shape of the user's matrix, if there is one."""
        return self.source.shape if self.source else None

    def sizes(self, point: Point) -> Sizes:
        """n, d and s* at a point, where they may be given as ratios or by the matrix."""
        d = self.shape[1] if self.shape else int(point["d"])
        n = int(point["n"]) if "n" in point else round(point["delta"] * d)
        return Sizes(n, d, int(point["s_star"]) if "s_star" in point else round(point["rho"] * n))
