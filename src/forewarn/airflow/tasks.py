"""A step as an Airflow task: what it is told, and what it leaves for the next ones."""

import json
import re
from functools import reduce
from pathlib import Path
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from forewarn.airflow.connections import export_credentials
from forewarn.config import Config
from forewarn.errors import ForewarnError, UsageError
from forewarn.gc_tuning import tune_gc
from forewarn.pipeline.graph import STEPS, TRAINING, Step
from forewarn.pipeline.runner import failure, run_step, with_lost_tasks
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.times import parse_time

NEWS = "news"
"""The XCom that each task leaves, whether it succeeds or fails."""


def perform(step: Step, folder: Path, subject: str, ti: Any, until: str | None) -> list[str] | None:
    """The snapshot's task returns the models to train."""
    tune_gc()
    print(f"Forewarn starts {step.name}<{subject}>")
    ended = RunState(ended=[(step.name, subject)])
    try:
        plant, night = _ordered(folder, subject, ti) if step is TRAINING else _heard(step, folder, ti)
        night.until = parse_time(until, plant.config.zone) if until else None
        export_credentials(plant.config)
        news = run_step(step, plant, night, subject)
    except Exception as error:
        _tell(ended.add(failure(step, subject, error)), ti)
        if isinstance(error, UsageError):
            raise AirflowFailException(error) from error
        raise
    _tell(ended.add(news), ti)
    # The last task gives the run its state.
    if news.summary and news.summary.mail_error:
        raise ForewarnError(news.summary.mail_error)
    if news.summary and news.summary.failed:
        raise AirflowFailException("The email is out, but part of the night failed.")
    return _order_training(plant.config, news, ti) if news.snapshot else None


def _tell(news: RunState, ti: Any) -> None:
    """A sentence may quote a damaged file, and PostgreSQL stores no NUL."""
    text = re.sub(
        r"(\\\\)|\\u0000", lambda escape: escape[1] or " ", news.model_dump_json(exclude={"training_contexts"})
    )
    ti.xcom_push(NEWS, json.loads(text))


def _heard(step: Step, folder: Path, ti: Any) -> tuple[Plant, RunState]:
    """A task for one machine hears nothing of the others, or a night would cost the square of their number."""
    plant, found = Plant.open(folder), []
    sources = [each.name for each in STEPS if each.name in step.needs and not (step.each and each.each)]
    for source in sources:
        pulled = ti.xcom_pull(source, key=NEWS)
        found += [pulled] if isinstance(pulled, dict) else list(pulled or [])
    night = reduce(RunState.add, map(RunState.model_validate, filter(None, found)), RunState())
    return plant, with_lost_tasks(night, sources, plant.config)


def _order_training(config: Config, news: RunState, ti: Any) -> list[str]:
    """An order holds all that a worker must know of the plant, so that it needs no copy of the folder."""
    for name, context in news.training_contexts.items():
        night = RunState(snapshot=news.snapshot, training_contexts={name: context}).model_dump(mode="json")
        ti.xcom_push(f"order {name}", {"config": config.excerpt(config.model(name).machine_name), "night": night})
    return list(news.training_contexts)


def _ordered(folder: Path, model: str, ti: Any) -> tuple[Plant, RunState]:
    order = ti.xcom_pull("snapshot", key=f"order {model}")
    return Plant(folder.resolve(), Config.model_validate(order["config"])), RunState.model_validate(order["night"])
