"""The nightly DAG: one task for each step, mapped over machines or models."""

import os
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, TriggerRule, task
from airflow.sdk.exceptions import AirflowFailException

from forewarn.clock import parse_time
from forewarn.errors import ForewarnError, UsageError
from forewarn.outcomes import Night
from forewarn.pipeline.night import STEPS, Step, with_lost_tasks
from forewarn.plant import Plant

NEWS = "news"
"""The XCom that each task leaves, whether it succeeds or fails."""


def build(folder: Path, dag_id: str) -> DAG:
    plant = Plant.open(folder)
    config = plant.config
    with DAG(
        dag_id,
        description=f"Forewarn's night for {config.plant}{' (simulated)' * config.simulated}",
        schedule=CronTriggerTimetable(config.schedule, timezone=_zone(plant)),
        start_date=datetime(2020, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        tags=["forewarn"],
        params={"until": Param(None, "Use only rows before this time.", type=["null", "string"])},
        default_args={
            "retries": 2,
            "retry_delay": timedelta(seconds=float(os.environ.get("FOREWARN_RETRY_SECONDS", 120))),
            "trigger_rule": TriggerRule.ALL_DONE,  # one machine's failure stops no other, nor the email
        },
    ) as dag:
        tasks: dict[str, Any] = {}
        for step in STEPS:
            tasks[step.name] = _task(step, plant)
            for earlier in step.needs:
                tasks[earlier] >> tasks[step.name]
    return dag


def _task(step: Step, plant: Plant) -> Any:
    @task(task_id=step.name, map_index_template="{{ task.op_kwargs.subject }}" if step.each else None)
    def work(subject: str, ti: Any = None, params: Any = None) -> None:
        night = with_lost_tasks(_news_of(step.needs, ti), step.needs, plant.config)
        night.until = parse_time(params["until"], plant.config.zone) if params["until"] else None
        print(f"Forewarn starts {step.name}<{subject}>")
        try:
            news = step.work(plant, night, subject)
        except Exception as error:
            ti.xcom_push(NEWS, step.failure(subject, error).model_dump(mode="json"))
            if isinstance(error, UsageError):
                raise AirflowFailException(error) from error
            raise
        ti.xcom_push(NEWS, step.ended(subject, news).model_dump(mode="json"))
        # The last task gives the run its state.
        if news.summary and news.summary.mail_error:
            raise ForewarnError(news.summary.mail_error)
        if news.summary and news.summary.failed:
            raise AirflowFailException("The email is out, but part of the night failed.")

    return work.expand(subject=step.subjects(plant.config)) if step.each else work("")


def _news_of(steps: tuple[str, ...], ti: Any) -> Night:
    found = []
    for step in steps:
        pulled = ti.xcom_pull(step, key=NEWS)
        found += [pulled] if isinstance(pulled, dict) else list(pulled or [])
    return reduce(or_, map(Night.model_validate, filter(None, found)), Night())


def _zone(plant: Plant) -> Any:
    import pendulum

    offset = plant.config.zone.utcoffset(None)
    return plant.config.timezone if offset is None else pendulum.FixedTimezone(int(offset.total_seconds()))
