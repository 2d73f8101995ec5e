"""The nightly DAG: one task for each step, mapped over machines or models."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, TriggerRule, get_parsing_context, task, task_group
from pendulum import FixedTimezone

from forewarn import CONFIG
from forewarn.airflow import ASSETS
from forewarn.airflow.dag_settings import DagSettings, load_dag_settings
from forewarn.airflow.docs import DAG_DOC, INTAKE_DOC, TASK_DOCS
from forewarn.errors import UsageError
from forewarn.pipeline.graph import INTAKE, STEPS, TRAINING, Step
from forewarn_edge.zones import parse_zone


def build(folder: Path, dag_id: str, training_queue: str | None, training_pool: str | None) -> DAG:
    """The DAG of the plant in a folder."""
    # A worker parses this file before each task. One that only trains has no plant, and needs only the shape.
    if get_parsing_context().task_id == TRAINING.name and not (folder / CONFIG).exists():
        settings = DagSettings()
    else:
        settings = load_dag_settings(folder, Path(AIRFLOW_HOME, f"{dag_id}.settings.json"))
    if training_queue and not settings.has_services:
        raise UsageError("Workers on a training queue need `remote` and `registry` in forewarn.yaml.")
    assets = {step: Asset(f"{dag_id}.{step}", group="forewarn") for step in ASSETS}
    with DAG(
        dag_id,
        description=settings.description,
        doc_md=DAG_DOC.format(**{step: asset.name for step, asset in assets.items()}),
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

        @task_group(group_id="intake", prefix_group_id=False, doc_md=INTAKE_DOC)
        def intake(machine: str) -> None:
            """In a mapped group, a task waits only for the tasks of its own machine."""
            tasks.update({step.name: _task(step, folder, assets)(subject=machine) for step in INTAKE if step.each})

        intake.expand(machine=settings.machines)
        for step in STEPS:
            if step is TRAINING:
                work = _task(step, folder, assets, queue=training_queue, pool=training_pool)
                tasks[step.name] = work.expand(subject=tasks["snapshot"])
            elif step.name not in tasks:
                work = _task(step, folder, assets)
                tasks[step.name] = work.expand(subject=settings.machines) if step.each else work("")
            for earlier in step.needs:
                tasks[earlier] >> tasks[step.name]
    return dag


def _task(step: Step, folder: Path, assets: dict[str, Asset], **placement: str | None) -> Any:
    asset = assets.get(step.name)
    options: dict[str, Any] = {key: value for key, value in placement.items() if value}

    @task(
        task_id=step.name,
        doc_md=TASK_DOCS[step.name],
        map_index_template="{{ task.op_kwargs.subject }}" if step.each else None,
        outlets=[asset] if asset else [],
        show_return_value_in_logs=False,
        **options,
    )
    def work(subject: str, ti: Any = None, params: Any = None, outlet_events: Any = None) -> list[str] | None:
        from forewarn.airflow.tasks import run_task

        return run_task(step, folder, subject, ti, params["until"], outlet_events[asset].extra if asset else {})

    return work


def _zone(name: str) -> Any:
    offset = parse_zone(name).utcoffset(None)
    return name if offset is None else FixedTimezone(int(offset.total_seconds()))
