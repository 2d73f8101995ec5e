"""What a person can do to a model: promote a version, or roll back."""

from forewarn.errors import UsageError
from forewarn.evaluation.decision import GateResult
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.registry.decision_log import LogEntry
from forewarn.stores import commit, history_of, registry_of


def version_of(plant: Plant, model: str, version: str) -> int:
    """A number, `champion` or `challenger` as the history has them, or any other alias in MLflow."""
    plant.config.model(model)
    if version.isdecimal():
        return int(version)
    history = history_of(plant, model)
    own = {"champion": history.champion, "challenger": history.challenger}
    number = (
        own.get(version) if version in own or not history.challenger else registry_of(plant).aliases(model).get(version)
    )
    if number is None:
        hint = " Its challenger can be named with `--version challenger`." if history.challenger else ""
        raise UsageError(f"{model} has no {version if version in own else f'alias `{version}`'}.{hint}")
    return number


def promote(plant: Plant, model: str, version: str, actor: str, reason: str) -> LogEntry:
    with plant.lock("history"):
        number = version_of(plant, model, version)
        registry_of(plant).bundle(model, number)  # nothing is recorded for a version that cannot be released
        gate_result = GateResult(
            decision="promoted", reason=reason, challenger=number, against=history_of(plant, model).champion
        )
        return _record(
            plant, LogEntry(model=model, actor=actor, action="promote", champion=number, gate_result=gate_result)
        )


def rollback(plant: Plant, model: str, version: str | None, actor: str, reason: str) -> LogEntry:
    """Go back to the champion before this one, or to a named one."""
    plant.config.model(model)
    with plant.lock("history"):
        history = history_of(plant, model)
        if history.champion is None:
            raise UsageError(f"{model} has no champion to roll back.")
        earlier = history.champions[:-1]
        number = version_of(plant, model, version) if version else earlier[-1] if earlier else None
        if number is None:
            raise UsageError(
                f"Version {history.champion} is the first champion of {model}; there is none to go back to."
            )
        if number not in {entry.champion for entry in history.entries}:
            raise UsageError(f"Version {number} of {model} was never the champion. Use `forewarn promote`.")
        gate_result = GateResult(decision="promoted", reason=reason, challenger=number, against=history.champion)
        return _record(
            plant, LogEntry(model=model, actor=actor, action="rollback", champion=number, gate_result=gate_result)
        )


def _record(plant: Plant, entry: LogEntry) -> LogEntry:
    history_of(plant, entry.model).append(entry)
    release(plant)
    commit(plant, f"{entry.action.capitalize()} {entry.model} to version {entry.champion}")
    return entry
