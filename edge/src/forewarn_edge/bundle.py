"""What the plant and the device need from a bundle of any kind."""

from typing import Any, Protocol

from forewarn_edge.grid import Floats, Ints, SensorFrame
from forewarn_edge.metadata import BundleMetadata, SelfTestVectors


class Bundle(Protocol):
    """One ONNX file, loaded: a model, and metadata that says how to feed it and read it."""

    onnx: bytes

    def __init__(self, onnx: bytes) -> None: ...

    @property
    def metadata(self) -> BundleMetadata: ...

    @property
    def sensors(self) -> list[str]:
        """The sensors that it reads."""

    def run_self_test(self, self_test: SelfTestVectors) -> Floats:
        """Its outputs for the test inputs. A device uses a bundle only if they match the plant's."""


class TableBundle(Bundle, Protocol):
    """A bundle that can score a table by itself, as every built-in kind can."""

    @property
    def columns(self) -> list[str]:
        """The columns of a machine's exported table that it reads."""

    def score_table(self, rows: SensorFrame) -> tuple[Ints, dict[str, Any]]:
        """The steps that have a score, and the scores by column."""
