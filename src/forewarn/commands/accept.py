"""`forewarn accept`: taking a machine's reported changes as normal."""

from collections.abc import Collection

from forewarn.commands.feedback import mark, recent_warnings
from forewarn.drift.state import DriftState
from forewarn.errors import UsageError, suggest
from forewarn.plant import Plant
from forewarn.stores import commit, drift_path
from forewarn.times import format_time


def accept(plant: Plant, name: str, sensors: Collection[str] = (), actor: str = "") -> list[str]:
    """Take the drift findings and open warnings on some of a machine's sensors, or on all, as normal.

    Returns a sentence on each. An accepted warning is one with the verdict `false`.
    """
    plant.config.machine(name)
    warnings = [
        (model.name, warning)
        for model in plant.config.models_of(name)
        for warning, verdict in recent_warnings(plant, model.name)
        if warning.is_open and verdict is None
    ]
    with plant.lock(f"drift {name}"):
        state = DriftState.load(drift_path(plant, name))
        found = [finding.sensor for finding in state.drift.findings]
        found += [sensor for _, warning in warnings for sensor in warning.sensors]
        for sensor in sensors:
            if sensor not in found:
                raise UsageError(f"{name} has no finding on `{sensor}`. {suggest(sensor, found)}")
        if accepted := [finding.sentence for finding in state.accept(sensors)]:
            state.save(drift_path(plant, name))
            commit(plant, f"Accept the findings of {name}")
    for model, warning in warnings:
        if not sensors or set(sensors) & set(warning.sensors):
            mark(plant, model, warning.start, "false", actor)
            accepted.append(f"{model}'s warning from {format_time(warning.start, plant.config.zone)}.")
    return accepted
