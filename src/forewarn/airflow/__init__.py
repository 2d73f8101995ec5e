"""Forewarn in Airflow 3. A DAG file needs only `nightly_dag(folder)`."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk import DAG

DAG_ID = "forewarn_nightly"


def nightly_dag(plant: Path | str, dag_id: str = DAG_ID) -> "DAG":
    """The DAG of the plant in a folder. It follows the config each time Airflow parses it."""
    from forewarn.airflow.dag import build  # importing Airflow writes to its home, so it waits until here

    return build(Path(plant), dag_id)
