"""What a person can do to a model: promote a version, roll back, or withdraw the champion."""

from forewarn.errors import ForewarnError, UsageError
from forewarn.evaluation.decision import GateResult
from forewarn.pipeline.recovery import catch_up_history
from forewarn.pipeline.runner import describe
from forewarn.pipeline.steps.registry import check_registry
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.registry.decision_log import Action, DecisionLog, LogEntry
from forewarn.stores import bundle_of, commit, history_of, publisher_of, registry_of
from forewarn_edge.manifest import sha256_of


def version_of(plant: Plant, model: str, version: str) -> int:
    """The number of a version, given as a number, as `champion` or `challenger`, or as any other alias in MLflow."""
    plant.config.model(model)
    if version.isdecimal():
        return int(version)
    history = history_of(plant, model)
    own = {"champion": history.champion, "challenger": history.challenger}
    if version in own or not history.challenger:
        number = own.get(version)
    else:
        number = registry_of(plant).aliases(model).get(version)
    if number is None:
        hint = " Its challenger can be named with `--version challenger`." if history.challenger else ""
        raise UsageError(f"{model} has no {version if version in own else f'alias `{version}`'}.{hint}")
    return number


def promote(plant: Plant, model: str, version: str, actor: str, reason: str, seen: str | None = None) -> LogEntry:
    """Make a version the champion, and release it.

    Overruling the gate needs a reason. A form gives `seen`, the history's `state` when it was shown, and is refused if
    that has changed since. From a form, overruling a person needs a reason too.
    """
    with plant.lock("history"):
        check_registry(plant, [])
        history, number = _history(plant, model, seen), version_of(plant, model, version)
        if not reason.strip():
            _refuse_to_overrule(plant, history, number, is_form=seen is not None)
        return _decide(plant, history, "promote", number, actor, reason.strip() or "Promoted by hand.")


def rollback(
    plant: Plant, model: str, version: str | None, actor: str, reason: str, seen: str | None = None
) -> LogEntry:
    """Go back to the champion before this one, or to a named one. It works while the registry is down."""
    plant.config.model(model)
    with plant.lock("history"):
        history = _history(plant, model, seen)
        if history.champion is None:
            raise UsageError(f"{model} has no champion to roll back.")
        if version:
            number = version_of(plant, model, version)
        elif len(history.champions) > 1:
            number = history.champions[-2]
        else:
            raise UsageError(
                f"Version {history.champion} is the first champion of {model}; there is none to go back to. "
                "To take it off the devices, use `forewarn withdraw`."
            )
        if number not in {entry.champion for entry in history.entries}:
            raise UsageError(f"Version {number} of {model} was never the champion. Use `forewarn promote`.")
        return _decide(plant, history, "rollback", number, actor, reason)


def withdraw(plant: Plant, model: str, actor: str, reason: str, seen: str | None = None) -> LogEntry:
    """Take a champion off the devices, without a successor. The model need not be in the config any more."""
    with plant.lock("history"):
        history = _history(plant, model, seen)
        if history.champion is None:
            plant.config.model(model)
            raise UsageError(f"{model} has no champion to withdraw.")
        return _decide(plant, history, "withdraw", None, actor, reason)


def _refuse_to_overrule(plant: Plant, history: DecisionLog, number: int, is_form: bool) -> None:
    """Raise UsageError if a version may only be released with a reason."""
    model, objection = history.model, history.objection_to(number)
    how = "Say why it should run all the same." if is_form else "To release it all the same, say why with `--reason`."
    if objection and is_form:
        raise UsageError(f"Version {number} of {model} ended as `{objection.outcome}`. {how}")
    if not objection and any(entry.gate_result.challenger == number for entry in history.entries):
        return
    inputs_hash = None if objection else registry_of(plant).version(model, number).tags.get("fingerprint")
    if refusal := history.refusal_of(number, inputs_hash):
        judged = refusal.gate_result.challenger
        subject = f"version {judged} of {model}" + (
            "" if judged == number else f", the best of version {number}'s night"
        )
        raise UsageError(f"The gate refused {subject} (`{refusal.outcome}`). {refusal.gate_result.reason} {how}")


def _history(plant: Plant, model: str, seen: str | None) -> DecisionLog:
    """A model's history, brought up to date with the releases first."""
    list(catch_up_history(plant, publisher_of(plant)))
    history = history_of(plant, model)
    if seen not in (None, history.state):
        now = f"Version {history.champion} is the champion." if history.champion else "It has no champion."
        raise UsageError(f"Nothing was done, because {model} has changed since that page was shown. {now}")
    return history


def _decide(
    plant: Plant, history: DecisionLog, action: Action, champion: int | None, actor: str, reason: str
) -> LogEntry:
    model = history.model
    result = GateResult(decision="unchanged", reason=reason, challenger=champion, against=history.champion)
    if champion is not None:
        # Nothing is recorded for a version whose bundle cannot be had.
        result.decision, result.bundle_sha256 = "promoted", sha256_of(bundle_of(plant, model, champion))
    entry = LogEntry(model=model, actor=actor, action=action, champion=champion, gate_result=result)
    history.append(entry)
    try:
        release(plant)
    except (ForewarnError, OSError) as error:
        raise ForewarnError(
            f"The decision is recorded, but the release could not be written, so devices have not changed. "
            f"{describe(error)} Each night tries again."
        ) from error
    finally:
        commit(plant, f"{action.capitalize()} {model}" + (f" to version {champion}" if champion else ""))
    return entry
