"""`forewarn rename`: moving a machine's or a detector's data, models and history to a new name."""

import re
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime

from forewarn import CONFIG
from forewarn.config import machine_of
from forewarn.config.editing import with_key_renamed
from forewarn.config.machines import feedback_log
from forewarn.config.values import check_name
from forewarn.data.inputs import input_files, location_of, sources_of
from forewarn.data.store.archive import LEDGER_COPY
from forewarn.data.store.remote import copy_missing
from forewarn.data.store.renames import Renames
from forewarn.errors import UsageError, suggest
from forewarn.pipeline.steps.registry import check_registry
from forewarn.pipeline.steps.release import release
from forewarn.plant import Plant
from forewarn.registry.decision_log import logged_models
from forewarn.reporting.state import ReportState
from forewarn.stores import (
    archive_of,
    commit,
    drift_path,
    follow_remote,
    history_of,
    publisher_of,
    registry_of,
    renames_path,
)
from forewarn_edge.files import write_atomically


@dataclass(frozen=True)
class Renamed:
    """What a rename has moved."""

    plant: Plant
    """The plant, with its config as it is now."""
    models: dict[str, str]
    """The new name of each model, by its old one."""
    set_aside: list[str]
    """The names now given to models that had already been trained under a new name."""
    release: int | None


def rename(plant: Plant, old: str, new: str) -> Renamed:
    """Rename a machine, or a detector given as `MACHINE.DETECTOR`. The config may already have the new name.

    If it is interrupted, the same call finishes the work.
    """
    is_machine = "." not in old
    if old == new or old.rpartition(".")[0] != new.rpartition(".")[0]:
        raise UsageError("Give two names of a machine, or of one machine's detector: `press.seals press.leaks`.")
    with plant.lock("night"), plant.lock("history"):
        follow_remote(plant)
        check_registry(plant, [])
        history = plant.repository / "history"
        models = {name: new + name[len(old) :] for name in logged_models(history) if _is_within(name, old)}
        has_archive = is_machine and _is_name(old) and archive_of(plant, old).ledger_path.exists()
        if not (models or has_archive or _is_in_config(plant, old)):
            known = [
                *plant.config.machines,
                *logged_models(history),
                *(path.stem for path in plant.repository.glob("ledgers/*.json")),
            ]
            raise UsageError(f"Nothing is stored under `{old}`. {suggest(old, known)}")
        plant = _rename_in_config(plant, old, new)
        _rename_verdicts(plant, old, new)
        state = ReportState.of(plant)
        models = {model: name for model, name in models.items() if not _is_superseded(plant, model, name)}
        set_aside = [name for model in models if (name := _move_model(plant, model, models[model]))]
        if has_archive:
            _move_machine(plant, old, new)
        state.rename({old: new} if is_machine else {}, models)
        state.save(ReportState.path(plant))
        number = release(plant).release
        commit(plant, f"Rename {old} to {new}")
    return Renamed(plant, models, set_aside, number)


def _is_within(model: str, name: str) -> bool:
    return f"{model}.".startswith(f"{name}.")


def _is_name(name: str) -> bool:
    try:
        check_name(name)
    except ValueError:
        return False
    return True


def _is_in_config(plant: Plant, name: str) -> bool:
    return name in plant.config.machines or any(_is_within(model, name) for model in plant.config.models)


def _rename_in_config(plant: Plant, old: str, new: str) -> Plant:
    """The plant with the new name in its config."""
    has_old, has_new, path = _is_in_config(plant, old), _is_in_config(plant, new), plant.root / CONFIG
    if has_old and has_new:
        raise UsageError(f"The config has both `{old}` and `{new}`. Take out the one that you no longer need.")
    if has_new:
        return plant
    (*parents, old_key), new_key = old.split("."), new.rpartition(".")[2]
    try:
        check_name(new_key)
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    place = ["machines", *parents, "detectors"] if parents else ["machines"]
    # A detector that comes from `defaults` would come back under its old name.
    is_shared = bool(parents) and old_key in (plant.config.defaults.get("detectors") or {})
    text = with_key_renamed(path, place, old_key, new_key) if has_old and not is_shared else None
    if text is None:
        raise UsageError(f"Give it the name `{new_key}` in {path} first, then run this again.")
    write_atomically(path.resolve(), text.encode(), path.stat().st_mode & 0o777)
    return Plant.open(plant.root)


def _rename_verdicts(plant: Plant, old: str, new: str) -> None:
    """Verdicts on warnings name their model, and lie in a file that is named after the machine."""
    source, target = (plant.root / feedback_log(machine_of(name)).url for name in (old, new))
    if not source.exists() or not _is_name(machine_of(old)):
        return
    text = re.sub(
        rf'(?m)(^|[,;\t"]){re.escape(old)}(?=[.,;\t"])'.encode(), rb"\g<1>" + new.encode(), source.read_bytes()
    )
    if target != source and target.exists():
        text = text.rstrip(b"\r\n") + b"\r\n" + target.read_bytes().partition(b"\n")[2]
    write_atomically(target, text)
    if target != source:
        source.unlink()


def _is_superseded(plant: Plant, old: str, new: str) -> bool:
    """Whether only the new name has a champion. Moving the old history there would take it off the devices."""
    return history_of(plant, old).champion is None and history_of(plant, new).champion is not None


def _move_model(plant: Plant, old: str, new: str) -> str | None:
    """Move a model's versions and history. Returns the name given to a model that was in the way, if one was."""
    registry, publisher, displaced = registry_of(plant), publisher_of(plant), None
    if registry.has_model(old):
        if registry.has_model(new) or history_of(plant, new).entries:
            displaced = f"{new}.before-{datetime.now(UTC):%Y%m%d-%H%M%S}"
            registry.rename(new, displaced)
            history_of(plant, new).move_to(displaced)
        registry.rename(old, new)
    if old in publisher.log.bundles:
        publisher.log.bundles[new] = publisher.log.bundles.pop(old)
        publisher.log.aliases[new] = publisher.log.aliases.pop(old, None)
        publisher.save()
    for name in (old, new):  # copies of charts, by version number
        shutil.rmtree(plant.reports / "models" / name, ignore_errors=True)
    history_of(plant, old).move_to(new)
    return displaced


def _move_machine(plant: Plant, old: str, new: str) -> None:
    """Put the old machine's files before any that have arrived under the new name."""
    renames = Renames.load(renames_path(plant))
    renames.add(old, new)
    renames.save(renames_path(plant))
    if drift_path(plant, old).exists():
        drift_path(plant, old).replace(drift_path(plant, new))
    with plant.lock(f"machine {old}"), plant.lock(f"machine {new}"):
        source, target = archive_of(plant, old), archive_of(plant, new)
        # The files are copied, not moved, so that a backup from before the rename still finds them.
        copy_missing(source.url, target.url, plant.store)
        moved = source.ledger.model_copy(deep=True, update={"renamed": False})
        matched = {file.version.name for file in input_files(plant, new, moved)}
        for version in moved.versions:
            if version.name not in matched:
                version.name = _with_machine_renamed(plant, version.name, old, new)
        target.ledger.put_after(moved)
        target.ledger = moved.model_copy(update={"versions": target.ledger.versions, "serial": target.ledger.serial})
        source.ledger.renamed = True
        source.save()
        shutil.rmtree(target.scratch, ignore_errors=True)
        if source.scratch.exists():
            source.scratch.rename(target.scratch)
        (target.scratch / LEDGER_COPY).unlink(missing_ok=True)
        target.save()
        source.ledger_path.unlink()


def _with_machine_renamed(plant: Plant, file: str, old: str, new: str) -> str:
    """A file's name with the machine's new name in it, if a `url` matches that, as one with `{machine}` does."""
    locations = [location_of(plant, role, source.url) for role, source in sources_of(plant, new).items()]
    candidates = [file[: match.start()] + new + file[match.end() :] for match in re.finditer(re.escape(old), file)]
    renamed = (name for name in [*candidates, file.replace(old, new)] if any(each.covers(name) for each in locations))
    return next(renamed, file)
