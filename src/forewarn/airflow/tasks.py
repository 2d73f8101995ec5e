"""A step as an Airflow task: it pulls the results of earlier tasks, runs, logs what it found, and pushes its own."""

import json
import re
from pathlib import Path
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from forewarn.airflow import ASSETS
from forewarn.airflow.connections import export_credentials, export_webhook_urls
from forewarn.airflow.task_log import log_result, quiet_libraries
from forewarn.config import Config
from forewarn.errors import ForewarnError, UsageError
from forewarn.gc_tuning import tune_gc
from forewarn.pipeline.graph import EMAIL, STEPS, TRAINING, Step
from forewarn.pipeline.runner import failure, run_step, subjects
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.times import parse_time

RESULT_KEY = "news"
"""The key of the XCom that each task leaves, whether it succeeds or fails."""
_STARTED_KEY = "started"
_STOPPED = "It was stopped before it finished: at its `time_limit`, or perhaps for lack of memory."
_NEVER_STARTED = (
    "Airflow never started it. Check that the workers are running, and that no pool has more slots than they have."
)


def run_task(
    step: Step, folder: Path, subject: str, ti: Any, until: str | None, asset_event: dict[str, Any]
) -> list[str] | None:
    """Run a step for one machine or model, as the task instance `ti`. The snapshot returns the models to train.

    If the step has an asset, its `asset_event` is given the snapshot's id or the release's number.
    """
    tune_gc()
    quiet_libraries()
    print(f"Forewarn starts {step.name}{subject and f' for {subject}'}.")  # `forewarn run --airflow` reads this line
    ti.xcom_push(_STARTED_KEY, {"subject": subject})
    ended = RunState(ended=[(step.name, subject)])
    try:
        plant, night = _pull_training_spec(folder, subject, ti) if step is TRAINING else _pull_results(step, folder, ti)
        night.until = parse_time(until, plant.config.zone) if until else None
        export_credentials(plant.config)
        if step is EMAIL:
            export_webhook_urls(plant.config)
        result = run_step(step, plant, night, subject)
    except Exception as error:
        _push_result(ended.add(failure(step, subject, error)), ti)
        if isinstance(error, UsageError):
            raise AirflowFailException(error) from error
        raise
    log_result(result)
    asset_event.update(result.model_dump(include={step.name} & set(ASSETS)))
    _push_result(ended.add(result), ti)
    # The last task gives the run its state.
    if result.summary and result.summary.mail_error:
        raise ForewarnError(result.summary.mail_error)
    if result.summary and result.summary.failed:
        raise AirflowFailException("The email is out, but part of the night failed.")
    return _push_training_specs(plant.config, result, ti) if result.snapshot else None


def _push_result(result: RunState, ti: Any) -> None:
    """Leave a result for the next tasks. A sentence may quote a damaged file, and PostgreSQL stores no NUL."""
    text = result.model_dump_json(exclude={"training_contexts"})
    without_nul = re.sub(r"(\\\\)|\\u0000", lambda escape: escape[1] or " ", text)
    ti.xcom_push(RESULT_KEY, json.loads(without_nul))


def _pull_results(step: Step, folder: Path, ti: Any) -> tuple[Plant, RunState]:
    """Load the results of the upstream tasks.

    A mapped task skips other mapped tasks, so that the cost stays linear in the number of machines.
    """
    plant, night = Plant.open(folder), RunState()
    for source in (each for each in STEPS if each.name in step.needs and not (step.each and each.each)):
        for result in _pull_all(ti, source, RESULT_KEY):
            night.add(RunState.model_validate(result))
        _add_lost_tasks(night, source, plant.config, ti)
    return plant, night


def _add_lost_tasks(night: RunState, step: Step, config: Config, ti: Any) -> None:
    """Add a failure for each task of the step that left no result. It was either killed or never started."""
    ended = set(night.ended)
    if lost := [subject for subject in subjects(step, config, night) if (step.name, subject) not in ended]:
        started = {mark["subject"] for mark in _pull_all(ti, step, _STARTED_KEY)}
        for subject in lost:
            night.add(failure(step, subject, ForewarnError(_STOPPED if subject in started else _NEVER_STARTED)))


def _pull_all(ti: Any, step: Step, key: str) -> list[dict[str, Any]]:
    """What the step's task, or each of its mapped tasks, left under a key."""
    pulled = ti.xcom_pull(step.name, key=key)
    return [pulled] if isinstance(pulled, dict) else list(filter(None, pulled or []))


def _push_training_specs(config: Config, result: RunState, ti: Any) -> list[str]:
    """Leave, for each model, all that a worker must know of the plant, so that it needs no copy of the folder."""
    for name, context in result.training_contexts.items():
        night = RunState(snapshot=result.snapshot, training_contexts={name: context}).model_dump(mode="json")
        ti.xcom_push(f"order {name}", {"config": config.excerpt(config.model(name).machine_name), "night": night})
    return result.models_to_train


def _pull_training_spec(folder: Path, model: str, ti: Any) -> tuple[Plant, RunState]:
    spec = ti.xcom_pull("snapshot", key=f"order {model}")
    return Plant(folder.resolve(), Config.model_validate(spec["config"])), RunState.model_validate(spec["night"])
