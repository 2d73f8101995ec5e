"""The services of docker-compose.yml, through a night that nobody starts and in which a trainer dies."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil
import pytest
import requests
import s3fs

from forewarn.simulate.exports import write_daily
from forewarn_edge.broker import PASSWORD, READINGS, connect
from plants import simulated, wait_for
from services.stack import Stack

MODEL, DAYS = "compressor-1.leak", 11


@pytest.fixture(scope="module")
def stack():
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL does not run as root
        stack = Stack(
            Path(folder),
            AIRFLOW__CORE__HOSTNAME_CALLABLE="socket.gethostname",
            AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL="10",
            AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT="40",
            AWS_EC2_METADATA_DISABLED="true",
            FOREWARN_RETRY_SECONDS="1",
            OMP_NUM_THREADS="1",
        )
        configure(stack, schedule="0 2 29 2 *", unknown="shedule: nightly")
        try:
            stack.up()
            yield stack
        finally:
            stack.down()
            for log in sorted(stack.folder.glob("*.log")):
                print(f"--- {log.name}\n{log.read_text()[-3000:]}")


def configure(stack, schedule, unknown=""):
    """The plant that `deploy/prepare` made. Its name would break a task if Airflow took it for a template."""
    text = (Path(__file__).parents[2] / "deploy/forewarn.yaml").read_text().replace("0 2 * * *", schedule)
    text = text.replace("plant: Riverside works", f'plant: Works\ncurrency: "{{{{ 1 / 0 }}}}"\n{unknown}')
    (stack.folder / "plant/forewarn.yaml").write_text(stack.resolved(text))


def storage(stack, key, secret):
    return s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=stack.resolved("http://s3:8333"))


@pytest.fixture(scope="module")
def airflow(stack):
    """A function that gets a page, as the admin."""
    url, login = (
        stack.resolved("http://airflow:8080"),
        {"username": "admin", "password": stack.secrets["AIRFLOW_PASSWORD"]},
    )
    token = requests.post(f"{url}/auth/token", json=login).json()["access_token"]
    return lambda path: requests.get(f"{url}/{path}", headers={"Authorization": f"Bearer {token}"})


@pytest.fixture(scope="module")
def import_error(airflow):
    return wait_for(lambda: airflow("api/v2/importErrors").json()["import_errors"], pause=1)[0]["stack_trace"]


def is_training(trainer):
    try:
        return any("libtorch" in each.path for process in trainer.family for each in process.memory_maps())
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def night(stack, airflow, import_error):
    write_daily(simulated(DAYS), stack.folder / "exports")
    damaged = stack.folder / "exports/2026-03-04.csv"  # as after a power cut
    damaged.write_text(damaged.read_text().replace("\n2026-03-04 12:00", "\n\0\0\0002026-03-04 12:00"))
    storage(stack, "forewarn", stack.secrets["S3_SECRET"]).put(f"{stack.folder}/exports/*", "exports/compressor-1/")
    due = (datetime.now(UTC) + timedelta(seconds=70)).replace(second=0, microsecond=0)
    configure(stack, schedule=f"{due.minute} {due.hour} * * *")
    killed = wait_for(lambda: next(filter(is_training, stack.services["trainer"]), None), seconds=400, pause=0.3)
    killed.kill()
    runs = "api/v2/dags/forewarn_nightly/dagRuns"
    (run,) = wait_for(lambda: [each for each in airflow(runs).json()["dag_runs"] if each["end_date"]], 500, pause=2)
    tasks = airflow(f"{runs}/~/taskInstances").json()["task_instances"]
    return SimpleNamespace(due=due, run=run, tasks={task["task_id"]: task for task in tasks})


def test_a_broken_config_shows_its_error_in_airflow(import_error):
    assert "unknown key `shedule`. Did you mean `schedule`?" in import_error


def test_a_scheduled_run_ends_in_a_release_and_an_email_though_a_trainer_is_killed(stack, night):
    assert (night.run["run_type"], night.run["state"]) == ("scheduled", "success")
    assert datetime.fromisoformat(night.run["run_after"]) == night.due
    assert (night.tasks["retrain"]["queue"], night.tasks["retrain"]["try_number"]) == ("training", 2)
    envelope = json.loads(storage(stack, "edge", stack.secrets["S3_EDGE_SECRET"]).cat("releases/latest.json"))
    assert list(json.loads(envelope["manifest"])["models"]) == [MODEL]
    inbox = requests.get(
        stack.resolved("http://mailpit:8025/api/v1/messages"), auth=("admin", stack.secrets["MAIL_PASSWORD"])
    )
    (mail,) = inbox.json()["messages"]
    assert "1 model promoted" in mail["Subject"]


def test_the_trainers_shared_no_disk_and_no_password_with_the_plant(stack, night):
    for trainer in stack.services["trainer"]:
        assert not Path(trainer.environment["FOREWARN_PLANT"]).exists()
        assert not {stack.secrets["S3_SECRET"], stack.secrets["MLFLOW_PASSWORD"]} & set(trainer.environment.values())
    assert not {"remote", "registry"} & {path.name for path in (stack.folder / "plant/store").iterdir()}


def test_the_champion_is_on_the_mlflow_server_and_the_plant_page_and_can_be_reproduced(stack, airflow, night):
    model = json.loads(stack["worker"].run("forewarn", "models", "--json"))[MODEL]
    assert [version["candidate"] for version in model["versions"]] == ["aldnet", "trees", "threshold"]
    assert f"Version {model['champion']} is the champion." in airflow(f"forewarn/models/{MODEL}").text
    assert "The metrics match." in stack["worker"].run("forewarn", "reproduce", MODEL)
    again = json.loads(stack["worker"].run("forewarn", "run", "--json"))
    assert (again["models"][MODEL]["decision"], again["mail"]) == ("unchanged", [])


def test_the_edge_agent_is_enrolled_warns_and_reports_back(stack, night, monkeypatch):
    stack["edge"].run(*shlex.split(stack["worker"].run("forewarn", "enrol", "compressor-1")), "--name", "edge")
    wait_for(lambda: requests.get("http://127.0.0.1:9464/healthz").json()["connected"])
    monkeypatch.setenv(PASSWORD, stack.secrets["MQTT_PASSWORD"])
    (client := connect(stack.resolved("mqtt://forewarn@mosquitto:1883"))).loop_start()
    wait_for(client.is_connected)
    day = simulated(DAYS + 1)[-1440:].to_json(orient="records", date_format="iso")
    for start in (0, 720):
        client.publish(READINGS.format("compressor-1"), json.dumps(json.loads(day)[start:][:720]), qos=1)
    wait_for(lambda: '"type": "warning"' in (stack["edge"].root / "device/warnings.jsonl").read_text())
    client.disconnect()
    model = json.loads(stack["worker"].run("forewarn", "models", "--json"))[MODEL]
    assert model["devices"] == {"edge": model["champion"]} and stack["edge"].is_ready()


def test_nothing_answers_without_a_login_and_a_device_cannot_write(stack, night):
    for url in [
        "airflow:8080/forewarn/",
        "mlflow:5000/api/2.0/mlflow/registered-models/search",
        "mailpit:8025/",
        "s3:8333/releases/latest.json",
    ]:
        assert requests.get(stack.resolved(f"http://{url}")).status_code in (401, 403), url
    device = storage(stack, "edge", stack.secrets["S3_EDGE_SECRET"])
    for trespass in (lambda: device.pipe("releases/latest.json", b""), lambda: device.ls("snapshots")):
        with pytest.raises(PermissionError):
            trespass()


def test_the_file_has_no_default_password_no_root_and_no_open_port(stack, tmp_path):
    assert "required variable" in stack.configure(tmp_path).stderr
    assert (stack.folder / ".env").stat().st_mode & 0o077 == 0
    for kind, spec in stack.compose["services"].items():
        assert spec["user"] not in ("0", "root") and ("healthcheck" in spec or kind == "setup")
        assert {port["host_ip"] for port in spec.get("ports", [])} <= {"127.0.0.1"}
