"""An answer that says how well it is known."""

from dataclasses import dataclass

#: Ends this close, relative to their size, differ by rounding alone.
ROUNDING = 1e-8


@dataclass(frozen=True)
class Bracket:
    """The true value lies from `lower` to `upper`. They are equal only if it is known exactly."""

    lower: float
    upper: float
    method: str
    columns: tuple[int, ...] = ()  #: the columns that reach the worst value found, if any do

    @property
    def exact(self) -> bool:
        return self.lower == self.upper


def between(reached: float, bound: float, method: str, columns: tuple[int, ...] = ()) -> Bracket:
    """The bracket from a value that some vector reaches to a `bound` that none can pass."""
    if abs(bound - reached) <= ROUNDING * abs(reached):
        bound = reached
    return Bracket(float(min(reached, bound)), float(max(reached, bound)), method, columns)
