"""A step as an Airflow task: what it is told, and what it leaves for the next ones."""

import json
import re
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from forewarn.airflow.connections import adopt_credentials
from forewarn.clock import parse_time
from forewarn.config import Config
from forewarn.errors import ForewarnError, UsageError
from forewarn.outcomes import Night
from forewarn.pipeline.night import WORK, failure, with_lost_tasks
from forewarn.pipeline.steps import STEPS, TRAINING, Step
from forewarn.plant import Plant
from forewarn.process import spare_the_collector

NEWS = "news"
"""The XCom that each task leaves, whether it succeeds or fails."""


def perform(step: Step, folder: Path, subject: str, ti: Any, until: str | None) -> list[str] | None:
    """The snapshot's task returns the models to train."""
    spare_the_collector()
    print(f"Forewarn starts {step.name}<{subject}>")
    ended = Night(ended=[(step.name, subject)])
    try:
        plant, night = _ordered(folder, subject, ti) if step is TRAINING else _heard(step, folder, ti)
        night.until = parse_time(until, plant.config.zone) if until else None
        adopt_credentials(plant.config)
        news = WORK[step.name](plant, night, subject)
    except Exception as error:
        _tell(ended | failure(step, subject, error), ti)
        if isinstance(error, UsageError):
            raise AirflowFailException(error) from error
        raise
    _tell(ended | news, ti)
    # The last task gives the run its state.
    if news.summary and news.summary.mail_error:
        raise ForewarnError(news.summary.mail_error)
    if news.summary and news.summary.failed:
        raise AirflowFailException("The email is out, but part of the night failed.")
    return _order_training(plant.config, news, ti) if news.snapshot else None


def _tell(news: Night, ti: Any) -> None:
    """A sentence may quote a damaged file, and PostgreSQL stores no NUL."""
    text = re.sub(r"(\\\\)|\\u0000", lambda escape: escape[1] or " ", news.model_dump_json(exclude={"briefs"}))
    ti.xcom_push(NEWS, json.loads(text))


def _heard(step: Step, folder: Path, ti: Any) -> tuple[Plant, Night]:
    """A task for one machine hears nothing of the others, or a night would cost the square of their number."""
    plant, found = Plant.open(folder), []
    sources = [each.name for each in STEPS if each.name in step.needs and not (step.each and each.each)]
    for source in sources:
        pulled = ti.xcom_pull(source, key=NEWS)
        found += [pulled] if isinstance(pulled, dict) else list(pulled or [])
    night = reduce(or_, map(Night.model_validate, filter(None, found)), Night())
    return plant, with_lost_tasks(night, sources, plant.config)


def _order_training(config: Config, news: Night, ti: Any) -> list[str]:
    """An order holds all that a worker must know of the plant, so that it needs no copy of the folder."""
    for name, brief in news.briefs.items():
        night = Night(snapshot=news.snapshot, briefs={name: brief}).model_dump(mode="json")
        ti.xcom_push(f"order {name}", {"config": config.excerpt(config.model(name).machine_name), "night": night})
    return list(news.briefs)


def _ordered(folder: Path, model: str, ti: Any) -> tuple[Plant, Night]:
    order = ti.xcom_pull("snapshot", key=f"order {model}")
    return Plant(folder.resolve(), Config.model_validate(order["config"])), Night.model_validate(order["night"])
