"""The config of the kind `anomaly`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from forewarn.config.candidates import CustomCandidate, candidate_reader, custom_candidates
from forewarn.config.detectors import Detector
from forewarn.config.values import ListOrOne, Period

RESIDUALS = "residuals"


class Anomaly(Detector):
    """Warns when a machine departs from its normal running. It needs no labels."""

    implementation = "forewarn.detectors.anomaly.kind:AnomalyDetection"
    is_held_by_sensor_faults = False  # it leaves the rows of open findings out, and is most needed at such a time

    kind: Literal["anomaly"]
    healthy: ListOrOne[Period] = []
    column: str | None = None
    """A column that is not 0 while something is known to be wrong."""
    false_warnings_per_week: float = Field(1, gt=0)
    candidates: Annotated[list[str | CustomCandidate], candidate_reader([RESIDUALS]), Field(min_length=1)] = [RESIDUALS]

    @model_validator(mode="after")
    def _no_sampler(self) -> Self:
        if any(candidate.sampler for candidate in self.custom_candidates):
            raise ValueError("has no classes to balance, so its candidates take no `sampler`")
        return self

    @property
    def label_columns(self) -> list[str]:
        return [self.column] if self.column else []

    @property
    def optional_label_columns(self) -> list[str]:
        return self.label_columns

    @property
    def custom_candidates(self) -> list[CustomCandidate]:
        return custom_candidates(self.candidates)
