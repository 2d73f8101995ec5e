"""An Airflow of the plant's own: SQLite, on loopback, in the plant's store."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.results import RunState
from forewarn.times import to_datetime
from forewarn_edge.files import write_atomically

_DAG_FILE = '''"""The Airflow DAG of the Forewarn plant that this folder is in."""

from pathlib import Path

from forewarn.airflow import nightly_dag

dag = nightly_dag(Path(__file__).parents[3])
'''


def home(plant: Plant) -> Path:
    """The plant's AIRFLOW_HOME."""
    return plant.store / "airflow"


def environment(plant: Plant) -> dict[str, str]:
    """Settings for Airflow's processes. Those of any other installation are left out."""
    plant.prepare()
    folder = home(plant)
    folder.mkdir(mode=0o700, exist_ok=True)  # Airflow keeps its secrets here
    write_atomically(folder / "dags" / "forewarn_nightly.py", _DAG_FILE.encode())
    settings = {
        "CORE__DAGS_FOLDER": folder / "dags",
        "CORE__PLUGINS_FOLDER": folder / "plugins",
        "CORE__LOAD_EXAMPLES": False,
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder / 'airflow.db'}",
        "LOGGING__BASE_LOG_FOLDER": folder / "logs",
        "LOGGING__COLORED_CONSOLE_LOG": False,
    }
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
        **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()},
        "AIRFLOW_HOME": str(folder),
    }


def run_dag(plant: Plant, until: int | None, on_start: Callable[[str, str], None]) -> RunState:
    """Run the DAG once, without a scheduler. Airflow reads its settings on import, so it gets its own process."""
    settings = {"FOREWARN_RETRY_SECONDS": "1", **environment(plant), "PYTHONUNBUFFERED": "1"}
    log, result = home(plant) / "last-run.log", home(plant) / "last-run.json"
    command = [sys.executable, "-m", "forewarn.airflow.run_once", str(plant.root), str(result)]
    command += [] if until is None else [to_datetime(until).isoformat()]
    with plant.lock("night"), log.open("w") as file:
        result.unlink(missing_ok=True)
        on_start("start", "Airflow")
        with subprocess.Popen(
            command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            for line in process.stdout or []:
                file.write(line)
                if started := re.search(r"Forewarn starts (\w+)(?: for (.*))?\.$", line):
                    on_start(*started.groups(""))
        if not result.exists():
            raise ForewarnError(f"Airflow could not run the DAG. See {log}.")
        return RunState.model_validate_json(result.read_bytes())
