"""What a bundle carries for the device's sake: the machine's wiring, and reference scores."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import onnx

from forewarn.config import Detector, ModelSpec
from forewarn_edge.bundle import Bundle
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.metadata import InputSchema, SelfTestVectors
from forewarn_edge.runtime import METADATA_KEY

BundleT = TypeVar("BundleT", bound=Bundle)


def input_schema_of(model: ModelSpec[Detector]) -> InputSchema:
    machine, source = model.machine, model.machine.source[0]
    return InputSchema(
        every=machine.step,
        stale_after=machine.stale_steps,
        holds=source.layout == "long",
        timezone=source.timezone or model.config.timezone,
        time=source.time[0],
        name=source.name,
        value=source.value,
        missing=source.missing,
        ranges={name: (sensor.min, sensor.max) for name, sensor in machine.sensors.items()},
        aliases={old: name for name, sensor in machine.sensors.items() for old in sensor.aliases},
    )


def with_self_test(bundle: BundleT, steps: Ints, inputs: Mapping[str, Floats]) -> BundleT:
    self_test = SelfTestVectors(steps=steps.tolist(), inputs={name: _listed(values) for name, values in inputs.items()})
    self_test.outputs = _listed(bundle.run_self_test(self_test))
    model = onnx.load_model_from_string(bundle.onnx)
    onnx.helper.set_model_props(
        model, {METADATA_KEY: bundle.metadata.model_copy(update={"self_test": self_test}).model_dump_json()}
    )
    return type(bundle)(model.SerializeToString())


def _listed(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.ravel().tolist()]
