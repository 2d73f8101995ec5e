"""The release step: make the release channel and MLflow's aliases say what the history says."""

from collections.abc import Iterator
from datetime import tzinfo
from shlex import quote

from forewarn.config import machine_of
from forewarn.errors import ForewarnError
from forewarn.pipeline.recovery import catch_up_history
from forewarn.pipeline.version_decisions import show_decisions
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog
from forewarn.registry.mlflow_registry import Registry, RegistryUnavailable
from forewarn.release.publisher import Publisher
from forewarn.reporting.devices import fleet_of
from forewarn.results import Problem, RunState
from forewarn.stores import bundle_of, history_of, publisher_of, registry_of
from forewarn_edge.manifest import ReleasedModel


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Release tonight's champions. That needs no registry, if they were released before."""
    return release(plant, set_aliases=not night.has_failed("registry"))


def release(plant: Plant, set_aliases: bool = True, new_key: bool = False) -> RunState:
    """Publish every champion, if the channel does not have them already.

    A released model stays in the release until its history says that it has no champion.
    """
    with plant.lock("history"):
        publisher = publisher_of(plant)
        problems = list(catch_up_history(plant, publisher))
        before = publisher.released
        histories = [history_of(plant, model) for model in dict.fromkeys([*plant.config.models, *before])]
        models = {}
        for history in histories:
            model, champion = history.model, history.champion
            if champion is None:
                continue
            if model not in plant.config.models:
                problems.append(_left_the_config(model))
            if model in before and _is_whole(before[model], history, publisher):
                models[model] = before[model]
                continue
            try:
                onnx = bundle_of(plant, model, champion, publisher)
            except ForewarnError as error:
                problems.append(_not_released(model, champion, error))
                if model in before:
                    models[model] = before[model]
            else:
                models[model] = publisher.add_bundle(onnx, champion, machine_of(model))
        seen = max((status.release for status in fleet_of(plant, refresh=False)[0].devices.values()), default=0)
        # A machine that has left the config is still read as before, for as long as its models are released.
        machines = {released.machine for released in models.values()} - plant.config.machines.keys()
        left = {name: live for name, live in publisher.live.items() if name in machines}
        manifest = publisher.publish(models, seen, new_key, left | plant.config.live)
        if set_aliases and (registered := [history for history in histories if history.highest_version]):
            problems += _update_registry(registry_of(plant), registered, publisher, plant.config.zone)
        return RunState(release=manifest.number if manifest else None, problems=problems)


def _is_whole(released: ReleasedModel, history: DecisionLog, publisher: Publisher) -> bool:
    """Whether a released model is the champion, and the channel still has its bundle."""
    is_champion = released.version == history.champion and history.sha256_of(released.version) in (
        None,
        released.sha256,
    )
    return is_champion and publisher.channel.bundle(released.sha256) is not None


def _update_registry(
    registry: Registry, histories: list[DecisionLog], publisher: Publisher, zone: tzinfo
) -> Iterator[Problem]:
    """Give MLflow the history's aliases and decisions, and report a `champion` that a person has moved."""
    last_set = dict(publisher.log.aliases)
    try:
        for history in histories:
            model, aliases = history.model, registry.aliases(history.model)
            wanted = {"champion": history.champion, "challenger": history.challenger}
            for alias, version in wanted.items():
                if aliases.get(alias) != version and (version is None or version in registry.numbers(model)):
                    registry.set_alias(model, alias, version)
            found, publisher.log.aliases[model] = aliases.get("champion"), registry.aliases(model).get("champion")
            show_decisions(registry, history, zone)
            if found not in (history.champion, last_set.get(model, found)):
                change = f"moved to version {found}" if found else "removed"
                message = f"The alias `champion` of {model} was {change} in MLflow."
                advice = (
                    "That releases nothing, so it has been put back. Use `forewarn promote` or `forewarn rollback`."
                )
                yield Problem(
                    step="release", kind="alias_edited", subject=model, message=message, advice=advice, once=True
                )
    except RegistryUnavailable as error:
        yield Problem(step="release", kind="aliases_not_set", message=f"The aliases could not be set. {error}")
    if publisher.log.aliases != last_set:
        publisher.save()


def _not_released(model: str, version: int, error: ForewarnError) -> Problem:
    message = f"Version {version} of {model} is the champion, but cannot be released. {error}"
    advice = f"Restore it, or run `forewarn rollback {quote(model)}`. Until then, devices keep what they run."
    return Problem(step="release", kind="not_released", subject=model, message=message, advice=advice)


def _left_the_config(model: str) -> Problem:
    message = f"{model} is no longer in the config, so it is not retrained, but devices still run it."
    advice = f"If it has a new name, run `forewarn rename OLD NEW`. Otherwise run `forewarn withdraw {quote(model)}`."
    return Problem(step="release", kind="model_left", subject=model, message=message, advice=advice)
