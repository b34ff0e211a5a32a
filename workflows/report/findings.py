"""A published claim beside what the trials show."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    HOLDS = "holds"
    CONSISTENT = "consistent"  #: all that trials can say for a bound that hides its constant
    UNSUPPORTED = "not supported"  #: such a bound, if its fitted constant drifts
    IN_PART = "holds in part"
    FAILS = "does not hold"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Finding:
    claim: str
    measured: str
    verdict: Verdict
