"""The real DAG, under Airflow."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

from forewarn.simulate.exports import write_daily
from plants import compressor_machine, forewarn, make_plant, simulated, text_of


def task_states(plant):
    with sqlite3.connect(plant.store / "airflow/airflow.db") as database:
        rows = database.execute("SELECT task_id, rendered_map_index, state, try_number FROM task_instance").fetchall()
        return {(task, subject): (state, tries) for task, subject, state, tries in rows}


def test_real_data_goes_from_s3_through_the_dag_to_an_smtp_server(tmp_path, real_data, bucket, mail_server):
    bucket.put(str(real_data / "nitrogen"), "plant/nitrogen", recursive=True)
    detector = {"kind": "fault_codes", "column": "fault", "codes": [1], "horizon": 30, "candidates": ["aldnet"]}
    machine = {"source": {"url": "s3://plant/nitrogen/*.csv"}, "detectors": {"alarm": detector}}
    plant = make_plant(tmp_path, {"nitrogen": machine}, email={"to": "a@example.com", "smtp": mail_server.start().url})
    summary = json.loads(forewarn("run", "--airflow", "--json", cwd=plant.root).stdout)
    model = summary["models"]["nitrogen.alarm.1"]
    assert (summary["machines"]["nitrogen"]["new_rows"], model["challenger"]) == (85_830, 1)
    assert model["decision"] in ("promoted", "no_skill") and "On rows it had never seen" in model["reason"]
    assert set(task_states(plant).values()) == {("success", 1)}
    (mail,) = mail_server.messages
    assert model["reason"] in text_of(mail)


def test_a_failing_task_is_retried_and_mailed_about_while_the_others_finish(tmp_path, bucket, mail_server):
    write_daily(simulated(11), tmp_path / "exports", ".parquet")
    bucket.put(str(tmp_path / "exports"), "plant/c1", recursive=True)
    machines = {
        "c1": compressor_machine("s3://plant/c1/*.parquet"),
        "c2": compressor_machine("s3://no-such-bucket/*.csv"),
    }
    email = {"to": "a@example.com", "smtp": mail_server.start().url}
    plant = make_plant(tmp_path, machines, email=email, releases="s3://plant/releases", timezone="Europe/Berlin")
    summary = json.loads(
        forewarn("run", "--airflow", "--json", "--until", "2026-03-12", cwd=plant.root, status=1).stdout
    )
    assert [each["status"] for each in summary["machines"].values()] == ["ok", "failed"]
    assert summary["models"]["c1.leak"]["decision"] == "promoted"
    assert bucket.exists("plant/releases/latest.json")
    assert task_states(plant)["validate", "c2"] == ("failed", 3)
    assert [mail["Subject"].partition(" - ")[0] for mail in mail_server.messages] == [
        "Action needed: c2 failed, 1 model promoted"
    ]
    assert (
        json.loads(forewarn("models", "--json", cwd=plant.root).stdout)["c1.leak"]["versions"][0]["until"]
        == "2026-03-11T23:00:00+00:00"
    )


def test_a_failed_snapshot_is_the_one_problem_in_the_mail(tmp_path):
    write_daily(simulated(1), tmp_path / "exports")
    plant = make_plant(tmp_path, {"c1": compressor_machine()})
    (plant.store / "remote").mkdir(parents=True)
    (plant.store / "remote/files").write_text("in the way")
    summary = json.loads(forewarn("run", "--airflow", "--json", cwd=plant.root, status=1).stdout)
    assert [problem.partition(":")[0] for problem in summary["problems"]] == ["The snapshot step failed"]
    assert (summary["machines"]["c1"]["problems"], len(summary["mail"])) == ([], 1)


def test_the_schedule_fires_once_a_night_when_the_clocks_change_too(tmp_path):
    make_plant(tmp_path, {"m": {"source": {"url": "none"}}}, timezone="Europe/Berlin")
    script = f"""if True:
        import pendulum, runpy
        from airflow.serialization.encoders import coerce_to_core_timetable
        dag = runpy.run_path({str(Path(__file__).parents[2] / "dags/forewarn_nightly.py")!r})["dag"]
        timetable = coerce_to_core_timetable(dag.timetable)
        for time in (pendulum.datetime(2026, 3, 27, 12), pendulum.datetime(2026, 10, 23, 12)):
            for _ in range(3):
                print("fires", (time := timetable._get_next(time)).in_timezone("Europe/Berlin").day)
    """
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path / "airflow"), "FOREWARN_PLANT": str(tmp_path)}
    output = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert re.findall(r"fires (\d+)", output) == ["28", "29", "30", "24", "25", "26"]


def test_a_task_that_no_worker_took_is_not_blamed_on_memory(tmp_path):
    """The last task is given what Airflow would hold: of three `ingest` tasks, one ended and another only started."""
    make_plant(tmp_path, {key: {"source": {"url": "none"}} for key in ["ended", "killed", "waiting"]})
    script = """if True:
        from pathlib import Path
        from unittest.mock import Mock
        from forewarn.airflow import tasks
        from forewarn.pipeline.graph import EMAIL
        held = {
            ("ingest", "started"): [{"subject": "ended"}, {"subject": "killed"}],
            ("ingest", "news"): [{"ended": [["ingest", "ended"]]}],
        }
        _, night = tasks._pull_results(EMAIL, Path(), Mock(xcom_pull=lambda task, key: held.get((task, key))))
        for failure in night.failures:
            print(failure.step, failure.subject, failure.message)
    """
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path / "airflow")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    messages = dict(re.findall(r"ingest (\w+) (.*)", output))
    assert list(messages) == ["killed", "waiting"] and "memory" in messages["killed"]
    assert messages["waiting"].startswith("Airflow never started it.")
