"""`make test-queue`: a night with far more tasks than workers, through the scheduler and Celery of docker-compose.yml.

Airflow's limit on the time in the queue is cut from ten minutes to one, so that a fast computer reaches it too.
"""

import json
import os
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import requests
import s3fs

from forewarn.simulate.exports import write_daily
from plants import simulated, wait_for
from services.airflow_api import NIGHTLY, Airflow
from services.stack import ROOT, Stack

MACHINES = [f"compressor-{number}" for number in range(int(os.environ.get("MACHINES", "200")))]
TRAINED = MACHINES[::50]
"""These have enough days to train. The others have one hour of three sensors, so their tasks are short."""


@pytest.fixture
def stack():
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL does not run as root
        stack = Stack(
            Path(folder),
            AIRFLOW__CORE__HOSTNAME_CALLABLE="socket.gethostname",
            AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT="60",
            AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL="12",
            AWS_EC2_METADATA_DISABLED="true",
            OMP_NUM_THREADS="1",
        )
        config = (ROOT / "deploy/forewarn.yaml").read_text().replace("0 2 * * *", "0 2 29 2 *")
        config = config.replace("igv: IGV", "igv: IGV, candidates: [trees]").partition("machines:\n")[0]
        machines = "".join(f"  {name}:\n" for name in MACHINES)
        (stack.folder / "plant/forewarn.yaml").write_text(stack.resolved(f"{config}machines:\n{machines}"))
        with stack.running():
            yield stack


def upload_exports(stack):
    endpoint = stack.resolved("http://s3:8333")
    storage = s3fs.S3FileSystem(key="forewarn", secret=stack.secrets["S3_SECRET"], endpoint_url=endpoint)
    write_daily(simulated(11), stack.folder / "large")
    write_daily(simulated(1)[["timestamp", "motor_current", "BOV", "IGV"]][600:660], stack.folder / "small")
    for name in MACHINES:
        storage.put(f"{stack.folder}/{'large' if name in TRAINED else 'small'}/*", f"exports/{name}/")


def test_a_long_queue_drains_and_no_task_is_lost(stack):
    upload_exports(stack)
    airflow, start = Airflow(stack.resolved("http://airflow:8080"), stack.secrets["AIRFLOW_PASSWORD"]), time.monotonic()
    airflow.trigger()

    def ended():
        done = airflow.call(f"{NIGHTLY}/dagRuns/~/taskInstances?state=success&limit=1")["total_entries"]
        print(f"{(time.monotonic() - start) / 60:.0f} min: {done} tasks have succeeded", flush=True)
        return airflow.ended_runs()

    (run,) = wait_for(ended, seconds=600 + 120 * len(MACHINES), pause=60)
    tasks = airflow.tasks()
    print(
        "Tasks by step, state and try:", Counter((each["task_id"], each["state"], each["try_number"]) for each in tasks)
    )
    assert (run["state"], [each["state"] for each in tasks]) == ("success", ["success"] * (4 * len(MACHINES) + 6))
    status = json.loads(stack["worker"].run("forewarn", "models", "--json"))
    assert {name for name, model in status.items() if model["champion"]} == {f"{name}.leak" for name in TRAINED}
    login = ("admin", stack.secrets["MAIL_PASSWORD"])
    (mail,) = requests.get(stack.resolved("http://mailpit:8025/api/v1/messages"), auth=login).json()["messages"]
    print("The email:", mail["Subject"])
    assert "failed" not in mail["Subject"]
