"""The registry step: make sure that the registry answers, and holds every champion, before anything is trained."""

import logging

from forewarn.pipeline.recovery import catch_up_history, move_to_server, recover_champion
from forewarn.plant import Plant
from forewarn.registry.decision_log import logged_models
from forewarn.registry.mlflow_registry import Registry
from forewarn.results import Problem, RunState
from forewarn.stores import history_of, publisher_of, registry_of
from forewarn.wording import counted
from forewarn_edge.files import write_atomically

logger = logging.getLogger(__name__)


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Check the registry. If this step fails, no model is trained tonight."""
    if not plant.config.models:
        logger.info("The config has no detector, so the registry is not needed.")
        return RunState()
    with plant.lock("history"):
        return RunState(problems=check_registry(plant, list(plant.config.models)))


def check_registry(plant: Plant, models: list[str]) -> list[Problem]:
    """Mend what the history and the registry lack of some models. Returns what people should be told of that."""
    if plant.config.registry:
        _follow_move(plant)
    try:
        publisher = publisher_of(plant)
    except Exception as error:  # each storage raises its own. The release step reports it, and training can go on.
        logger.warning("The releases cannot be read, so the champions are not checked: %s", error)
        return []
    problems = list(catch_up_history(plant, publisher))
    histories = [history for model in models if (history := history_of(plant, model)).champion]
    if histories:
        registry = registry_of(plant)
        problems += filter(None, [recover_champion(history, registry, publisher) for history in histories])
    logger.info("Checked the registry, and the bundles of %s in it.", counted(len(histories), "champion"))
    return problems


def _follow_move(plant: Plant) -> None:
    """Check that the server answers. The first time, copy the embedded registry to it, if there is one."""
    server, folder = registry_of(plant), plant.store / "registry"
    server.check_available()
    database, marker = folder / "mlflow.db", folder / "copied-to"
    if not database.exists():
        return
    state = f"{server.url} {database.stat().st_mtime_ns}"  # it changes if the embedded registry is used again
    if not marker.exists() or marker.read_text() != state:
        copied = move_to_server(logged_models(plant.repository / "history"), Registry(folder), server)
        logger.warning("%s versions were copied from %s to %s.", copied, folder, server.url)
        write_atomically(marker, f"{server.url} {database.stat().st_mtime_ns}".encode())
