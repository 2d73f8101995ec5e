"""The release step: make MLflow's aliases and the release channel say what the history says."""

from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.registry.mlflow_registry import Registry
from forewarn.release.channel import versions_in
from forewarn.results import Problem, RunState
from forewarn.stores import channel_of, history_of, keys_of, registry_of


def run(plant: Plant, night: RunState, _: str) -> RunState:
    return release(plant)


def release(plant: Plant) -> RunState:
    with plant.lock("history"):
        channel, problems = channel_of(plant), []
        histories = [history for model in plant.config.models if (history := history_of(plant, model)).challenger]
        if not histories and channel.latest() is None:
            return RunState()
        registry, released = registry_of(plant), versions_in(channel.latest())
        for history in histories:
            problems += _set_aliases(registry, history, released.get(history.model))
        champions = {history.model: history.champion for history in histories if history.champion}
        manifest = channel.publish(champions, registry.bundle, keys_of(plant))
        return RunState(
            release=manifest.number if manifest else None,
            problems=[Problem(step="release", kind="alias_edited", message=each, once=True) for each in problems],
        )


def _set_aliases(registry: Registry, history: DecisionLog, released: int | None) -> list[str]:
    aliases = registry.aliases(history.model)
    for alias, version in [("champion", history.champion), ("challenger", history.challenger)]:
        if aliases.get(alias) != version:
            registry.set_alias(history.model, alias, version)
    # An alias that merely lags the history agrees with the last release.
    if (edited := aliases.get("champion")) in (history.champion, released):
        return []
    change = f"moved to version {edited}" if edited else "removed"
    return [
        f"The alias `champion` of {history.model} was {change} in MLflow. That releases nothing, so it has "
        "been put back. Use `forewarn promote` or `forewarn rollback`."
    ]
