"""Making the history and the registry whole again, from the releases, after either has lost something."""

import json
from collections.abc import Iterator
from shlex import quote

from forewarn.evaluation.decision import GateResult
from forewarn.plant import Plant
from forewarn.registry.decision_log import Action, DecisionLog, LogEntry
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.publisher import Publisher
from forewarn.results import Problem
from forewarn.stores import history_of

ACTOR = "recovery"
"""Who the history says made these entries."""


def catch_up_history(plant: Plant, publisher: Publisher) -> Iterator[Problem]:
    """Record what was released after the backup that the history comes from, so that no device is moved back."""
    latest, logged = publisher.log.latest, publisher.logged
    if latest is None or latest == logged:
        return
    for model in sorted({*latest.models, *(logged.models if logged else [])}):
        history, released = history_of(plant, model), latest.models.get(model)
        version = released.version if released else None
        was_champion = version in {entry.champion for entry in history.entries}
        if version == history.champion or (logged is None and was_champion):
            continue  # without a log, a champion that the history knows may simply wait for its successor's release
        action: Action = "withdraw" if version is None else "rollback" if was_champion else "restore"
        state = f"has version {version} of" if version else "no longer has"
        reason = f"Release {latest.number} {state} {model}, and is newer than the history."
        _record(history, action, version, reason, sha256=released.sha256 if released else "")
        yield _notice(model, "history_behind", f"{reason} The history now says the same.")
    publisher.save()


def recover_champion(history: DecisionLog, registry: Registry, publisher: Publisher) -> Problem | None:
    """If the registry has lost the champion, register it again from the releases."""
    model, champion = history.model, history.champion
    if champion is None:
        return None
    sha256 = history.sha256_of(champion) or publisher.sha256_of(model, champion)
    if registry.holds(model, champion, sha256):
        return None
    lost = f"The registry had lost version {champion} of {model}, the champion."
    onnx = publisher.channel.bundle(sha256) if sha256 else None
    if onnx is None:
        _record(history, "restore", None, f"{lost} It is not in the releases either.")
        advice = (
            "Devices stop using it, and the next model with skill takes its place. If you can restore either, "
            f"run `forewarn promote {quote(model)} --version {champion}`."
        )
        return _notice(model, "champion_lost", f"{lost} It is not in the releases either.", advice)
    _recover_earlier_champions(history, registry, publisher)
    number = _register(registry, model, onnx, champion)
    registry.set_alias(model, "champion", number)
    if number != champion:
        reason = f"{lost} It is registered again as version {number}."
        _record(history, "restore", number, reason, against=champion, sha256=sha256 or "")
    message = f"{lost} It was registered again from the releases, as version {number}, without its metrics and charts."
    return _notice(model, "champion_recovered", message, "Find out why, and back up the registry.")


def move_to_server(models: list[str], embedded: Registry, server: Registry) -> int:
    """Copy the embedded registry's versions and aliases to a server, under their own numbers. Returns how many."""
    copied = 0
    for model in models:
        highest = max(server.numbers(model), default=0)
        for version in sorted(embedded.versions(model), key=lambda version: int(version.version)):
            if int(version.version) > highest and embedded.holds(model, int(version.version), None):
                server.copy_from(embedded, version)
                copied += 1
        numbers, aliases = server.numbers(model), server.aliases(model)
        for alias, number in embedded.aliases(model).items():
            if alias not in aliases and number in numbers:
                server.set_alias(model, alias, number)
    return copied


def _recover_earlier_champions(history: DecisionLog, registry: Registry, publisher: Publisher) -> None:
    """A registry that starts empty can still give each earlier champion its own number, oldest first."""
    highest = max(registry.numbers(history.model), default=0)
    for version, sha256 in sorted(publisher.log.bundles.get(history.model, {}).items()):
        if highest < version < (history.champion or 0) and (onnx := publisher.channel.bundle(sha256)):
            highest = _register(registry, history.model, onnx, version)


def _register(registry: Registry, model: str, onnx: bytes, number: int) -> int:
    """Register a released bundle under its old number or, if that is used up, under the next free one."""
    from forewarn_edge.runtime import Runtime

    candidate = json.loads(Runtime(onnx).metadata)["candidate"]
    description = f"Version {number}, recovered from the releases. Its metrics and charts were lost."
    draft = ModelVersionDraft(candidate, onnx, {}, {}, description)
    return registry.add(model, draft, {"recovered_from": str(number)}, after=number - 1)


def _record(
    history: DecisionLog,
    action: Action,
    champion: int | None,
    reason: str,
    against: int | None = None,
    sha256: str = "",
) -> None:
    result = GateResult(
        decision="promoted" if champion else "unchanged",
        reason=reason,
        challenger=champion,
        against=against,
        bundle_sha256=sha256,
    )
    history.append(LogEntry(model=history.model, actor=ACTOR, action=action, champion=champion, gate_result=result))


def _notice(model: str, kind: str, message: str, advice: str = "") -> Problem:
    return Problem(step="registry", kind=kind, subject=model, message=message, advice=advice, once=True)
