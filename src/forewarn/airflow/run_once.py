"""`python -m forewarn.airflow.run_once PLANT RESULT [UNTIL]`: one run of the DAG in an embedded Airflow."""

import sys
from pathlib import Path

from airflow.models.xcom import XComModel
from airflow.utils import db
from airflow.utils.session import create_session
from sqlalchemy import select

from forewarn.airflow import nightly_dag
from forewarn.airflow.tasks import RESULT_KEY
from forewarn.results import RunState


def run_once(plant: str, result: str, until: str | None = None) -> None:
    """Run the DAG, and write what its tasks found to the file `result`. This is the one use of Airflow's internals."""
    db.upgradedb()
    run = nightly_dag(plant).test(run_conf={"until": until}, logical_date=None)
    night = RunState()
    with create_session() as session:
        for news in session.scalars(select(XComModel).filter_by(run_id=run.run_id, key=RESULT_KEY)):
            night.add(RunState.model_validate(XComModel.deserialize_value(news)))
    Path(result).write_text(night.model_dump_json())


if __name__ == "__main__":
    run_once(*sys.argv[1:])
