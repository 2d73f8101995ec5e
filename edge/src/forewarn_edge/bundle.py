"""What the plant and the device need from a bundle of any kind."""

from typing import Protocol

from forewarn_edge.grid import Floats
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
