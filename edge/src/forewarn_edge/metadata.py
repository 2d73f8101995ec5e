"""What every bundle says about itself, and about how its machine's readings are to be understood."""

from typing import Literal

from pydantic import BaseModel, Field, field_serializer

from forewarn_edge.running import RunningRule
from forewarn_edge.stored import StoredRecord


class InputSchema(BaseModel):
    """The part of a machine's config that a device needs, to read as the plant did."""

    every: int
    """Nanoseconds per step."""
    stale_after: int
    holds: bool = False
    """Whether a value stands until the next one."""
    timezone: str = "UTC"
    time: str = "timestamp"
    name: str = "name"
    value: str = "value"
    missing: list[str] = []
    ranges: dict[str, tuple[float | None, float | None]] = {}
    aliases: dict[str, str] = {}
    decimal: str | None = None
    where: dict[str, str] = {}
    quality: dict[str, list[str]] | None = None
    """The values that mean a good reading, by flag. With None, the usual flags are read by the usual rules."""
    sensor_missing: dict[str, list[str]] = {}

    @property
    def format(self) -> int:
        """The oldest format of metadata that can hold it. An agent refuses a newer one than it knows."""
        return 2 if self.where or self.quality or self.sensor_missing else 1


class SelfTestVectors(BaseModel):
    """Some inputs, and what the model made of them at the plant. A device must get the same."""

    steps: list[int] = []
    inputs: dict[str, list[float | None]] = {}
    outputs: list[float | None] = []


class BundleMetadata(StoredRecord):
    """The JSON inside a bundle's ONNX file. Each kind has a subclass."""

    format: Literal[1, 2] = 1
    kind: str
    model: str
    candidate: str
    input_schema: InputSchema = Field(alias="wiring")
    running_when: RunningRule | None = None
    self_test: SelfTestVectors = Field(default=SelfTestVectors(), alias="reference")
    training_ranges: dict[str, tuple[float, float]] = {}
    """Each sensor's lowest and highest reading in training."""

    @field_serializer("format")
    def _oldest_format(self, _: int) -> int:
        return self.input_schema.format
