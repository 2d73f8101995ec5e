"""The nightly DAG: one task for each step, mapped over machines or models."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pendulum
from airflow.sdk import DAG, CronTriggerTimetable, Param, TriggerRule, get_parsing_context, task

from forewarn.config import Config
from forewarn.errors import UsageError
from forewarn.pipeline.night import STEPS, TRAINING, Step
from forewarn.plant import Plant


def build(folder: Path, dag_id: str, training_queue: str | None) -> DAG:
    # A worker parses this file before each task. One that only trains has no plant, and needs only the shape.
    config = None if get_parsing_context().task_id == TRAINING.name else Plant.open(folder).config
    if config and training_queue and not (config.remote and config.registry):
        raise UsageError("Workers on a training queue need `remote` and `registry` in forewarn.yaml.")
    with DAG(
        dag_id,
        description=f"Forewarn's night for {config.plant}{' (simulated)' * config.simulated}" if config else None,
        schedule=CronTriggerTimetable(config.schedule, timezone=_zone(config)) if config else None,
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
            if step is TRAINING:
                tasks[step.name] = _task(step, folder, training_queue).expand(subject=tasks["snapshot"])
            elif step.each:
                tasks[step.name] = _task(step, folder).expand(subject=step.subjects(config) if config else [])
            else:
                tasks[step.name] = _task(step, folder)("")
            for earlier in step.needs:
                tasks[earlier] >> tasks[step.name]
    return dag


def _task(step: Step, folder: Path, queue: str | None = None) -> Any:
    options: dict[str, Any] = {"queue": queue} if queue else {}

    @task(task_id=step.name, map_index_template="{{ task.op_kwargs.subject }}" if step.each else None, **options)
    def work(subject: str, ti: Any = None, params: Any = None) -> list[str] | None:
        from forewarn.airflow.tasks import perform

        return perform(step, folder, subject, ti, params["until"])

    return work


def _zone(config: Config) -> Any:
    offset = config.zone.utcoffset(None)
    return config.timezone if offset is None else pendulum.FixedTimezone(int(offset.total_seconds()))
