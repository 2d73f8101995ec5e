"""Running an ONNX graph."""

import os
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from forewarn_edge.grid import Floats

METADATA_KEY = "forewarn.card"
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


@cache
def _onnxruntime() -> ModuleType:
    """ONNX Runtime, with its telemetry off. It reads the switch when it is imported, so it is set only until then."""
    before = os.environ.get(_NO_TELEMETRY)
    os.environ[_NO_TELEMETRY] = "1"
    try:
        import onnxruntime
    finally:
        if before is None:
            del os.environ[_NO_TELEMETRY]
        else:
            os.environ[_NO_TELEMETRY] = before
    onnxruntime.disable_telemetry_events()
    return onnxruntime


@cache
def _shared_arena() -> str:
    """One pool of scratch memory for all models, which take turns. Returns the option that joins it."""
    onnxruntime = _onnxruntime()
    allocator, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    place = onnxruntime.OrtMemoryInfo("Cpu", allocator, 0, memory)
    onnxruntime.create_and_register_allocator(place, onnxruntime.OrtArenaCfg(0, -1, -1, -1))
    return "session.use_env_allocators"


class Runtime:
    """An ONNX Runtime session on one thread."""

    def __init__(self, onnx: bytes) -> None:
        onnxruntime = _onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the graphs are small, and a device has other work
        options.log_severity_level = 3
        options.add_session_config_entry(_shared_arena(), "1")
        self._session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    @property
    def metadata(self) -> str:
        """The JSON that says how to feed and read a bundle."""
        return self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """Every output by name, for inputs by name."""
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))

    def __call__(self, inputs: Floats, batch: int = 256) -> dict[str, Any]:
        """Every output by name. Small batches keep the fifty dropout passes within the processor's cache."""
        if len(inputs) <= batch:
            return self.run({"inputs": inputs})
        parts = [self(inputs[start : start + batch], batch) for start in range(0, len(inputs), batch)]
        return {name: np.concatenate([part[name] for part in parts]) for name in self._outputs}
