"""A night under the scheduler of `forewarn up`, with a slow machine, and with a DAG that waits for its assets."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from forewarn.simulate.exports import write_daily
from plants import compressor_machine, free_port, make_plant, simulated, wait_for
from services.airflow_api import NIGHTLY, Airflow

WAITING_DAG = """from airflow.sdk import DAG, Asset, task

snapshot, release = Asset("forewarn_nightly.snapshot"), Asset("forewarn_nightly.release")

with DAG("after_the_night", schedule=[snapshot, release]) as dag:

    @task
    def read(triggering_asset_events):
        return triggering_asset_events[snapshot][-1].extra | triggering_asset_events[release][-1].extra

    read()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("plant"), free_port()
    write_daily(simulated(11), folder / "exports")
    write_daily(simulated(1), folder / "slow")
    machines = {"slow": {"source": {"url": "slow/*.csv"}}, "c1": compressor_machine(candidates=["aldnet", "trees"])}
    plant = make_plant(folder, machines, schedule="0 2 29 2 *")
    command = [sys.executable, "-u", "-m", "forewarn", "up", "--port", str(port), "--mlflow-port", str(free_port())]
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    (plant.store / "airflow/dags").mkdir(parents=True)
    (plant.store / "airflow/dags/waiting.py").write_text(WAITING_DAG)
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert any("Ctrl-C" in line for line in up.stdout)
            password = json.loads((plant.store / "airflow/passwords.json").read_text())["admin"]
            yield SimpleNamespace(plant=plant, airflow=Airflow(f"http://127.0.0.1:{port}", password))
        finally:
            up.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def night(site):
    """The run, and its tasks' states at a time when the machine `slow` could not be ingested yet."""
    airflow = site.airflow

    def states():
        found = {(task["task_id"], task["map_index"]): task["state"] for task in airflow.tasks()}
        return found if found.get(("validate", 1)) == "success" else None

    wait_for(lambda: airflow.call("dags/after_the_night"), seconds=200, pause=1)
    with site.plant.lock("machine slow"):
        airflow.trigger()
        meanwhile = wait_for(states, seconds=200, pause=2)
    (run,) = wait_for(airflow.ended_runs, seconds=600, pause=2)
    return SimpleNamespace(run=run, meanwhile=meanwhile)


def test_a_slow_machine_does_not_hold_up_the_validation_of_another(night):
    assert (night.meanwhile["ingest", 0], night.run["state"]) == ("running", "success")


def test_another_dag_starts_after_the_assets_and_is_told_the_snapshot_and_the_release(site, night):
    (run,) = wait_for(lambda: site.airflow.ended_runs("dags/after_the_night"), seconds=200, pause=1)
    result = f"dags/after_the_night/dagRuns/{run['dag_run_id']}/taskInstances/read/xcomEntries/return_value"
    snapshot = (site.plant.repository / "snapshot").read_text().strip()
    assert site.airflow.call(f"{result}?stringify=false")["value"] == {"snapshot": snapshot, "release": 1}


def test_each_log_says_what_the_task_did_with_nothing_from_libraries_and_nothing_red(site, night):
    logs = list(site.plant.store.glob("airflow/logs/dag_id=forewarn_nightly/**/*.log"))
    assert len(logs) == len(site.airflow.tasks())
    for log in logs:
        lines = list(map(json.loads, log.read_text().splitlines()))
        sources = {line.get("logger", "task").partition(".")[0] for line in lines}
        assert {"forewarn"} <= sources <= {"airflow", "forewarn", "task", "supervisor"}, lines
        assert {line["level"] for line in lines} == {"info"} and len(lines) < 25, lines
    assert any("c1.leak: `promoted`. Version" in log.read_text() for log in logs)


def test_every_part_is_healthy_and_every_task_has_docs(site, night):
    airflow = site.airflow
    assert {part["status"] for part in airflow.call("monitor/health").values()} == {"healthy"}
    assert [airflow.call(errors)["total_entries"] for errors in ("importErrors", "dagWarnings")] == [0, 0]
    assert all(
        each["doc_md"] for each in [airflow.call(f"{NIGHTLY}/details"), *airflow.call(f"{NIGHTLY}/tasks")["tasks"]]
    )
