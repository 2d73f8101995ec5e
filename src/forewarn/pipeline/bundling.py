"""What a bundle carries for the device's sake: the machine's wiring, and reference scores."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import onnx

from forewarn.config import Detector, ModelSpec
from forewarn_edge.bundle import Bundle
from forewarn_edge.card import Reference, Wiring
from forewarn_edge.diagnosis import Diagnoser
from forewarn_edge.grid import Floats, Ints
from forewarn_edge.runtime import CARD

Loaded = TypeVar("Loaded", Bundle, Diagnoser)


def wiring_of(model: ModelSpec[Detector]) -> Wiring:
    machine, source = model.machine, model.machine.source[0]
    return Wiring(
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


def with_reference(bundle: Loaded, steps: Ints, inputs: Mapping[str, Floats]) -> Loaded:
    reference = Reference(steps=steps.tolist(), inputs={name: _listed(values) for name, values in inputs.items()})
    reference.outputs = _listed(bundle.rehearse(reference))
    model = onnx.load_model_from_string(bundle.onnx)
    onnx.helper.set_model_props(
        model, {CARD: bundle.card.model_copy(update={"reference": reference}).model_dump_json()}
    )
    return type(bundle)(model.SerializeToString())


def _listed(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.ravel().tolist()]
