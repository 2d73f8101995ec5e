"""The gate step: holds and approvals, then the history."""

from forewarn.config import Detector, ModelSpec
from forewarn.outcomes import Brief, Drift, Night, Ruling
from forewarn.pipeline.records import history_of, known_drift
from forewarn.plant import Plant
from forewarn.registry.history import Entry, History


def brief(plant: Plant, model: ModelSpec[Detector]) -> Brief:
    """What retraining needs to know of the plant's past."""
    history, drift = history_of(plant, model.name), known_drift(plant, model.machine_name)
    return Brief(
        champion=history.champion,
        fingerprint=history.last_night.fingerprint if history.last_night else "",
        basis=history.last_night.basis if history.last_night else "",
        faulty=[finding.sensor for finding in drift.findings if finding.symptom in ("dead", "stuck")],
    )


def gate(plant: Plant, night: Night) -> None:
    """Record a decision for each model that has news."""
    with plant.lock("history"):
        for name, ruling in night.rulings.items():
            history, model = history_of(plant, name), plant.config.model(name)
            if history.last_night and history.last_night.fingerprint == ruling.fingerprint:
                continue
            if model.machine_name not in night.drifts:
                continue  # nothing is decided until the sensors can be checked; the next run tries again
            ruling = _decide(ruling, model, night.drifts[model.machine_name], history)
            champion = ruling.challenger if ruling.decision == "promoted" else history.champion
            history.append(Entry(model=name, champion=champion, ruling=ruling))


def _decide(ruling: Ruling, model: ModelSpec[Detector], drift: Drift, history: History) -> Ruling:
    def instead(decision: str, reason: str) -> Ruling:
        basis = ruling.basis if decision == "awaiting_approval" else ""  # or it would wait for new labels to try again
        return ruling.model_copy(update={"decision": decision, "reason": f"{reason} {ruling.reason}", "basis": basis})

    if drift.holding and ruling.challenger:
        sensors = ", ".join(f"`{sensor}`" for sensor in drift.holding)
        return instead("held", f"Nothing is promoted while {sensors} looks faulty.")
    if ruling.decision != "promoted":
        return ruling
    if ruling.against != history.champion:
        return instead("kept", "The champion was changed by hand during training.")
    if history.is_rolled_back:
        return instead("awaiting_approval", "After a rollback, only a person promotes.")
    if model.detector.promotion == "manual":
        return instead("awaiting_approval", "Promotion is manual.")
    return ruling
