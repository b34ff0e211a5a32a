"""The spec's `focus`: the accuracy that decides how many seeds each point gets."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Focus(BaseModel):
    model_config = ConfigDict(frozen=True)
    metric: str
    #: The axis on which to locate the crossing. Without one, every point's mean is wanted.
    along: str | None = None
    probability: Annotated[float, Field(gt=0, lt=1)] = 0.5
    #: How far each end of the 95% interval may lie from the estimate.
    within: Annotated[float, Field(gt=0, allow_inf_nan=False)]

    @field_validator("probability", "within", mode="before")
    @classmethod
    def _not_a_truth_value(cls, given: Any) -> Any:
        if isinstance(given, bool):
            raise ValueError("it must be a number")
        return given

    def written(self) -> dict[str, Any]:
        """As in a spec."""
        return self.model_dump(exclude=set() if self.along else {"along", "probability"})

    def implies(self, other: Focus) -> bool:
        """Whether it asks the same question, at least as accurately."""
        same = self.model_copy(update={"within": other.within}) == other
        return same and self.within <= other.within
