"""Which sensors drove a warning."""

from dataclasses import replace

import numpy as np

from forewarn_edge.features import Tensors
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import SensorFrame, SensorMatrix


def top_sensors(bundle: ForecastBundle, rows: SensorFrame, at: int, most: int = 3) -> list[str]:
    """The sensors without which the warning would be weakest: each in turn is held at its typical value."""
    inputs, sensors = bundle.metadata.inputs, bundle.metadata.inputs.sensors
    recent = rows[rows.position(rows.steps[at] - bundle.context) : at + 1]
    medians = np.array([bundle.metadata.typical[name] for name in sensors], np.float32)
    still = SensorMatrix(
        {name: line for line, name in enumerate(sensors)}, medians[:, None].repeat(len(recent), axis=1)
    )
    real, typical = (
        inputs.tensors(each, np.array([len(recent) - 1])) for each in (recent, replace(recent, sensors=still))
    )
    probability = bundle.outputs(_trials(real, typical, len(sensors)))["probability"]
    drops = probability[0] - probability[1:]
    ranked = np.argsort(-drops, kind="stable")[:most]
    return [sensors[place] for place in ranked if drops[place] >= min(drops.max(), drops.max() / 4)]


def _trials(real: Tensors, typical: Tensors, sensors: int) -> Tensors:
    """The row as it was, and then once for each sensor, with its features typical. A feature is of one sensor."""
    trials, turns = {}, np.arange(-1, sensors)
    for name, values in real.items():
        if name.endswith("places"):
            window = (real[name.replace("places", "inputs")].shape[1] + 1) // 2
            trials[name] = values + (turns + 1) * window
        else:
            is_held = np.arange(values.shape[-1]) % sensors == turns.reshape(-1, *[1] * (values.ndim - 1))
            trials[name] = np.where(is_held, typical[name], values)
    return trials
