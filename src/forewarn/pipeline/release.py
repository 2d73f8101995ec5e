"""The release step: make MLflow's aliases and the release channel say what the history says."""

from forewarn.outcomes import Published
from forewarn.pipeline.records import history_of, registry_of
from forewarn.plant import Plant
from forewarn.registry.history import History
from forewarn.registry.versions import Registry
from forewarn.release.channel import Channel, versions_in
from forewarn.release.keys import Keys


def release(plant: Plant) -> Published:
    with plant.lock("history"):
        channel, problems = channel_of(plant), []
        histories = [history for model in plant.config.models if (history := history_of(plant, model)).challenger]
        if not histories and channel.latest() is None:
            return Published(number=None)
        registry, released = registry_of(plant), versions_in(channel.latest())
        for history in histories:
            problems += _set_aliases(registry, history, released.get(history.model))
        champions = {history.model: history.champion for history in histories if history.champion}
        manifest = channel.publish(champions, registry.bundle, keys_of(plant))
        return Published(number=manifest.number if manifest else None, problems=problems)


def channel_of(plant: Plant) -> Channel:
    return Channel(plant.config.releases, plant.root)


def keys_of(plant: Plant) -> Keys:
    return Keys(plant.store / "keys")


def _set_aliases(registry: Registry, history: History, released: int | None) -> list[str]:
    aliases = registry.aliases(history.model)
    for alias, version in [("champion", history.champion), ("challenger", history.challenger)]:
        if aliases.get(alias) != version:
            registry.point(history.model, alias, version)
    # An alias that merely lags the history agrees with the last release.
    if (edited := aliases.get("champion")) in (history.champion, released):
        return []
    change = f"moved to version {edited}" if edited else "removed"
    return [
        f"The alias `champion` of {history.model} was {change} in MLflow. That releases nothing, so it has "
        "been put back. Use `forewarn promote` or `forewarn rollback`."
    ]
