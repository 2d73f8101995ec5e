"""The gate step: holds and approvals, then the history."""

import logging

from forewarn.config import Detector, ModelSpec
from forewarn.drift.results import Drift
from forewarn.evaluation.decision import LOST_SKILL, Decision, GateResult, TrainingContext
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.results import RunState
from forewarn.stores import history_of, known_drift

logger = logging.getLogger(__name__)


def training_context(plant: Plant, model: ModelSpec[Detector]) -> TrainingContext:
    """What retraining needs to know of the plant's past."""
    history, drift = history_of(plant, model.name), known_drift(plant, model.machine_name)
    context = TrainingContext(
        champion=history.champion,
        highest_version=history.highest_version,
        faulty=[finding.sensor for finding in drift.findings if finding.is_outage],
        doubtful_since=min((finding.start for finding in drift.findings if not finding.is_outage), default=None),
    )
    if (last_night := history.last_night) is None:
        return context
    if not _hold_has_ended(last_night, drift):
        context.inputs_hash, context.labels_hash = last_night.inputs_hash, last_night.labels_hash
    if history.entries[-1].action == "night":  # once a person has changed the champion, they no longer apply
        context.open_alerts, context.last_alerts = last_night.alerts_by_topic, last_night.alerts
    return context


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Record a decision for each model that has news."""
    with plant.lock("history"):
        for name, gate_result in night.gate_results.items():
            history, model = history_of(plant, name), plant.config.model(name)
            if (drift := night.drifts.get(model.machine_name)) is None:
                logger.warning("%s: nothing is decided until its sensors can be checked for drift.", name)
            elif _is_news(gate_result, history.last_night, drift):
                _record(decided := _decide(gate_result, model, drift, history), history)
                champion = f"Version {history.champion} is the champion" if history.champion else "It has no champion"
                logger.info("%s: `%s`. %s. %s", name, decided.decision, champion, decided.reason)
            else:
                logger.info("%s: there is nothing new to decide.", name)
    return RunState()


def _hold_has_ended(last_night: GateResult, drift: Drift) -> bool:
    """After `forewarn accept`, a held challenger is judged again without waiting for new data."""
    return bool(last_night.held_for) and not drift.blocking_sensors


def _is_news(gate_result: GateResult, last_night: GateResult | None, drift: Drift) -> bool:
    if last_night is None or last_night.inputs_hash != gate_result.inputs_hash:
        return True
    return gate_result.challenger is not None and _hold_has_ended(last_night, drift)


def _decide(gate_result: GateResult, model: ModelSpec[Detector], drift: Drift, history: DecisionLog) -> GateResult:
    def instead(decision: Decision, reason: str) -> GateResult:
        changes = {"decision": decision, "reason": f"{reason} {gate_result.reason}", "if_promoted": None}
        if decision != "awaiting_approval":
            changes["labels_hash"] = ""  # or it would wait for new labels to try again
        return gate_result.model_copy(update=changes)

    if drift.blocking_sensors and gate_result.challenger and model.detector.is_held_by_sensor_faults:
        sensors = ", ".join(f"`{sensor}`" for sensor in drift.blocking_sensors)
        held = instead("held", f"Nothing is promoted while {sensors} looks faulty.")
        held.held_for = drift.blocking_sensors
        return held
    if gate_result.decision != "promoted":
        return gate_result
    if gate_result.against != history.champion:
        return instead("kept", "The champion was changed by hand during training.")
    if history.is_rolled_back:
        return instead("awaiting_approval", "After a rollback, only a person promotes.")
    if model.detector.promotion == "manual":
        return instead("awaiting_approval", "Promotion is manual.")
    return gate_result.if_promoted or gate_result


def _record(gate_result: GateResult, history: DecisionLog) -> None:
    """Append the night's entry. A revision of a champion that stays gets an entry of its own, before that."""
    if gate_result.decision == "promoted":
        gate_result.close_alert(LOST_SKILL)  # not before: a successor may yet be held
        history.append(LogEntry(model=history.model, champion=gate_result.challenger, gate_result=gate_result))
        return
    revision = gate_result.revision if gate_result.against == history.champion else None
    if revision and history.is_rolled_back:
        command = f"forewarn promote {history.model} --version {revision.version}"
        advice = f"After a rollback, only a person promotes: `{command}`."
        gate_result.alerts.append(f"The champion does not have today's settings. {revision.reason} {advice}")
    elif revision:
        promotion = GateResult(
            decision="promoted",
            reason=revision.reason,
            challenger=revision.version,
            bundle_sha256=revision.bundle_sha256,
            against=history.champion,
        )
        history.append(LogEntry(model=history.model, champion=revision.version, gate_result=promotion))
        gate_result.notes.append(f"The champion now has today's settings. {revision.reason}")
    history.append(LogEntry(model=history.model, champion=history.champion, gate_result=gate_result))
