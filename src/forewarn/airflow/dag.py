"""The nightly DAG: one task for each step, mapped over machines or models."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import DAG, CronTriggerTimetable, Param, TriggerRule, get_parsing_context, task
from pendulum import FixedTimezone

from forewarn import CONFIG
from forewarn.airflow.dag_settings import DagSettings, load_dag_settings
from forewarn.errors import UsageError
from forewarn.pipeline.graph import STEPS, TRAINING, Step
from forewarn_edge.zones import parse_zone


def build(folder: Path, dag_id: str, training_queue: str | None) -> DAG:
    """The DAG of the plant in a folder."""
    # A worker parses this file before each task. One that only trains has no plant, and needs only the shape.
    if get_parsing_context().task_id == TRAINING.name and not (folder / CONFIG).exists():
        settings = DagSettings()
    else:
        settings = load_dag_settings(folder, Path(AIRFLOW_HOME, f"{dag_id}.settings.json"))
    if training_queue and not settings.has_services:
        raise UsageError("Workers on a training queue need `remote` and `registry` in forewarn.yaml.")
    with DAG(
        dag_id,
        description=settings.description,
        schedule=CronTriggerTimetable(settings.schedule, timezone=_zone(settings.timezone)),
        catchup=False,
        max_active_runs=1,
        tags=["forewarn"],
        params={"until": Param(None, "Use only rows before this time.", type=["null", "string"])},
        default_args={
            "execution_timeout": timedelta(seconds=settings.time_limit),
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
                tasks[step.name] = _task(step, folder).expand(subject=settings.machines)
            else:
                tasks[step.name] = _task(step, folder)("")
            for earlier in step.needs:
                tasks[earlier] >> tasks[step.name]
    return dag


def _task(step: Step, folder: Path, queue: str | None = None) -> Any:
    options: dict[str, Any] = {"queue": queue} if queue else {}

    @task(task_id=step.name, map_index_template="{{ task.op_kwargs.subject }}" if step.each else None, **options)
    def work(subject: str, ti: Any = None, params: Any = None) -> list[str] | None:
        from forewarn.airflow.tasks import run_task

        return run_task(step, folder, subject, ti, params["until"])

    return work


def _zone(name: str) -> Any:
    offset = parse_zone(name).utcoffset(None)
    return name if offset is None else FixedTimezone(int(offset.total_seconds()))
