"""The gate step: holds and approvals, then the history."""

from forewarn.config import Detector, ModelSpec
from forewarn.drift.results import Drift
from forewarn.evaluation.decision import GateResult, TrainingContext
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.results import RunState
from forewarn.stores import history_of, known_drift


def training_context(plant: Plant, model: ModelSpec[Detector]) -> TrainingContext:
    """What retraining needs to know of the plant's past."""
    history, drift = history_of(plant, model.name), known_drift(plant, model.machine_name)
    return TrainingContext(
        champion=history.champion,
        highest_version=history.highest_version,
        inputs_hash=history.last_night.inputs_hash if history.last_night else "",
        labels_hash=history.last_night.labels_hash if history.last_night else "",
        faulty=[finding.sensor for finding in drift.findings if finding.symptom in ("dead", "stuck")],
    )


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Record a decision for each model that has news."""
    with plant.lock("history"):
        for name, gate_result in night.gate_results.items():
            history, model = history_of(plant, name), plant.config.model(name)
            if history.last_night and history.last_night.inputs_hash == gate_result.inputs_hash:
                continue
            if model.machine_name not in night.drifts:
                continue  # nothing is decided until the sensors can be checked; the next run tries again
            gate_result = _decide(gate_result, model, night.drifts[model.machine_name], history)
            champion = gate_result.challenger if gate_result.decision == "promoted" else history.champion
            history.append(LogEntry(model=name, champion=champion, gate_result=gate_result))
    return RunState()


def _decide(gate_result: GateResult, model: ModelSpec[Detector], drift: Drift, history: DecisionLog) -> GateResult:
    def instead(decision: str, reason: str) -> GateResult:
        labels_hash = (
            gate_result.labels_hash if decision == "awaiting_approval" else ""
        )  # or it would wait for new labels to try again
        return gate_result.model_copy(
            update={"decision": decision, "reason": f"{reason} {gate_result.reason}", "labels_hash": labels_hash}
        )

    if drift.blocking_sensors and gate_result.challenger:
        sensors = ", ".join(f"`{sensor}`" for sensor in drift.blocking_sensors)
        return instead("held", f"Nothing is promoted while {sensors} looks faulty.")
    if gate_result.decision != "promoted":
        return gate_result
    if gate_result.against != history.champion:
        return instead("kept", "The champion was changed by hand during training.")
    if history.is_rolled_back:
        return instead("awaiting_approval", "After a rollback, only a person promotes.")
    if model.detector.promotion == "manual":
        return instead("awaiting_approval", "Promotion is manual.")
    return gate_result
