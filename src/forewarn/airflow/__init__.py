"""Forewarn in Airflow 3. A DAG file needs only `nightly_dag(folder)`, and a plugin file `plant_page(folder)`."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from forewarn.telemetry import disable_telemetry

if TYPE_CHECKING:
    from airflow.sdk import DAG

DAG_ID = "forewarn_nightly"
ASSETS = ("snapshot", "release")
"""The steps that update an asset, which is named `DAG_ID.STEP`."""


def nightly_dag(
    plant: Path | str, dag_id: str = DAG_ID, training_queue: str | None = None, training_pool: str | None = None
) -> "DAG":
    """The DAG of the plant in a folder. It follows the config each time Airflow parses it.

    Workers on the `training_queue` need neither the folder nor any other disk in common with the rest.
    Give the `training_pool` as many slots as those workers have. Models then wait for their turn in the pool, which
    has no time limit, and not in the queue, where Airflow fails a task after three waits of ten minutes.
    """
    disable_telemetry()
    from forewarn.airflow.dag import build  # importing Airflow writes to its home, so it waits until here

    return build(Path(plant), dag_id, training_queue, training_pool)


def plant_page(plant: Path | str, dag_id: str = DAG_ID) -> type:
    """The Airflow plugin that serves the page of the plant in a folder."""
    disable_telemetry()
    from airflow.configuration import conf
    from airflow.plugins_manager import AirflowPlugin

    prefix = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")

    class Forewarn(AirflowPlugin):
        name = "forewarn"
        fastapi_apps = [{"name": "Forewarn", "url_prefix": "/forewarn", "app": _LazyPage(Path(plant), dag_id)}]
        # In a tab of its own: Airflow's frame would block the links into MLflow.
        external_views = [{"name": "Forewarn", "href": f"{prefix}/forewarn/", "destination": "nav"}]

    return Forewarn


class _LazyPage:
    """Every Airflow process loads plugins, but only the API server should wait for the page's imports."""

    def __init__(self, plant: Path, dag_id: str) -> None:
        self._plant, self._dag_id = plant, dag_id

    async def __call__(self, *request: Any) -> None:
        await self._app(*request)

    @cached_property
    def _app(self) -> Any:
        from forewarn.airflow.plugin import build

        return build(self._plant, self._dag_id)
