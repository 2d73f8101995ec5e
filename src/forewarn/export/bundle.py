"""What a bundle carries for the device's sake: how to read the machine's messages, and a self-test."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from forewarn.config import Detector, ModelSpec
from forewarn_edge.bundle import Bundle
from forewarn_edge.grid import Floats, Ints, SensorFrame
from forewarn_edge.metadata import InputSchema, SelfTestVectors
from forewarn_edge.runtime import METADATA_KEY

BundleT = TypeVar("BundleT", bound=Bundle)


def input_schema_of(model: ModelSpec[Detector]) -> InputSchema:
    """The part of today's config that a device needs, to read the machine as the plant does."""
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
        decimal=source.decimal,
        where=source.where,
        quality=source.quality,
        sensor_missing={name: sensor.missing for name, sensor in machine.sensors.items() if sensor.missing},
    )


def training_ranges_of(rows: SensorFrame, sensors: Iterable[str]) -> dict[str, tuple[float, float]]:
    """The lowest and highest reading of each sensor that has any. `forewarn-edge check` shows them."""
    ends = {name: (np.fmin.reduce(rows.sensors[name]), np.fmax.reduce(rows.sensors[name])) for name in sensors}
    return {name: (float(low), float(high)) for name, (low, high) in ends.items() if low <= high}


def with_self_test(bundle: BundleT, steps: Ints, inputs: Mapping[str, Floats]) -> BundleT:
    """A copy of the bundle that holds some inputs and its outputs for them. A device must get the same."""
    self_test = SelfTestVectors(steps=steps.tolist(), inputs={name: _listed(values) for name, values in inputs.items()})
    self_test.outputs = _listed(bundle.run_self_test(self_test))
    return with_metadata(bundle, self_test=self_test)


def with_metadata(bundle: BundleT, **changes: Any) -> BundleT:
    """A copy of the bundle with the same weights, and some fields of its metadata changed."""
    import onnx  # a night with nothing new does not need it

    model, metadata = onnx.load_model_from_string(bundle.onnx), bundle.metadata.model_copy(update=changes)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    return type(bundle)(model.SerializeToString())


def with_input_schema(bundle: BundleT, input_schema: InputSchema) -> BundleT:
    """A copy of the bundle that reads its machine in another way. Its self-test is run again, as it may differ."""
    bundle = with_metadata(bundle, input_schema=input_schema)
    outputs = _listed(bundle.run_self_test(bundle.metadata.self_test))
    return with_metadata(bundle, self_test=bundle.metadata.self_test.model_copy(update={"outputs": outputs}))


def _listed(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.ravel().tolist()]
