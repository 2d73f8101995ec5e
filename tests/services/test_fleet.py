"""The services of docker-compose.yml behind a TLS proxy, through a scheduled night in which a trainer dies.

With ENGINE set, Forewarn's services run in containers.
"""

import json
import os
import re
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil
import pytest
import requests
import s3fs
from playwright.sync_api import sync_playwright

from forewarn.simulate.exports import write_daily
from forewarn_edge.broker import PASSWORD, READINGS, connect
from plants import free_port, simulated, wait_for
from services.containers import ContainerStack
from services.proxy import nginx
from services.stack import ROOT, Stack

MODEL, DAYS = "compressor-1.leak", 11
ADDRESS = "127.0.0.2"  # MLflow trusts 127.0.0.1 without being told
HOST = f"{ADDRESS}:{free_port()}"


@pytest.fixture(scope="module")
def stack():
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL does not run as root
        stack = (ContainerStack if os.environ.get("ENGINE") else Stack)(
            Path(folder),
            public_host=HOST,
            AIRFLOW__CORE__HOSTNAME_CALLABLE="socket.gethostname",
            AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL="10",
            AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT="40",
            AWS_EC2_METADATA_DISABLED="true",
            FOREWARN_RETRY_SECONDS="1",
            OMP_NUM_THREADS="1",
        )
        configure(stack, schedule="0 2 29 2 *", unknown="shedule: nightly")
        with stack.running():
            yield stack


def configure(stack, schedule, unknown=""):
    """The plant that `deploy/prepare` made. Its name would break a task if Airflow took it for a template."""
    text = (ROOT / "deploy/forewarn.yaml").read_text().replace("0 2 * * *", schedule)
    text = text.replace("plant: Riverside works", f'plant: Works\ncurrency: "{{{{ 1 / 0 }}}}"\n{unknown}')
    (stack.folder / "plant/forewarn.yaml").write_text(stack.resolved(text))


def storage(stack, key, secret):
    return s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=stack.resolved("http://s3:8333"))


@pytest.fixture(scope="module")
def airflow(stack):
    """A function that gets a page through the proxy, as the admin."""
    url, login = f"https://{HOST}/airflow", {"username": "admin", "password": stack.secrets["AIRFLOW_PASSWORD"]}
    with nginx(stack, HOST) as trusted:
        token = wait_for(lambda: requests.post(f"{url}/auth/token", json=login, verify=trusted)).json()["access_token"]
        yield lambda path: requests.get(f"{url}/{path}", headers={"Authorization": f"Bearer {token}"}, verify=trusted)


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
    mailpit, login = stack.resolved("http://mailpit:8025/api/v1"), ("admin", stack.secrets["MAIL_PASSWORD"])
    (summary,) = requests.get(f"{mailpit}/messages", auth=login).json()["messages"]
    mail = requests.get(f"{mailpit}/message/{summary['ID']}", auth=login).json()
    return SimpleNamespace(due=due, run=run, tasks={task["task_id"]: task for task in tasks}, mail=mail, killed=killed)


def test_a_broken_config_shows_its_error_in_airflow(import_error):
    assert "unknown key `shedule`. Did you mean `schedule`?" in import_error


def test_a_scheduled_run_ends_in_a_release_and_an_email_though_a_trainer_is_killed(stack, night):
    assert (night.run["run_type"], night.run["state"]) == ("scheduled", "success")
    assert datetime.fromisoformat(night.run["run_after"]) == night.due
    assert (night.tasks["retrain"]["queue"], night.tasks["retrain"]["try_number"]) == ("training", 2)
    envelope = json.loads(storage(stack, "edge", stack.secrets["S3_EDGE_SECRET"]).cat("releases/latest.json"))
    assert list(json.loads(envelope["manifest"])["models"]) == [MODEL]
    assert "1 model promoted" in night.mail["Subject"]


def test_the_log_of_a_task_outlives_its_trainer(airflow, night):
    run = f"api/v2/dags/forewarn_nightly/dagRuns/{night.run['dag_run_id']}"
    log = airflow(f"{run}/taskInstances/retrain/logs/1?map_index=0").json()["content"]
    assert "forewarn_nightly.py" in json.dumps(log)


def test_a_browser_gets_through_the_proxy_from_the_email_and_the_menu_to_mlflow(stack, night):
    flags = ["--disable-background-networking", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {ADDRESS}"]
    mlflow_login = {"username": "admin", "password": stack.secrets["MLFLOW_PASSWORD"]}
    report = re.search(r"Full report: (\S+)", night.mail["Text"])[1]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(ignore_https_errors=True, http_credentials=mlflow_login)
        page.set_default_timeout(120_000)
        page.goto(report)
        page.fill("#username", "admin")
        page.fill("#password", stack.secrets["AIRFLOW_PASSWORD"])
        page.keyboard.press("Enter")
        page.wait_for_url(report)
        assert report.startswith(f"https://{HOST}/airflow/") and MODEL in page.content()
        assert all(cookie["secure"] for cookie in page.context.cookies())
        page.goto(f"https://{HOST}/")
        page.goto(page.get_by_role("link", name="Forewarn", exact=True).evaluate("link => link.href"))
        page.locator(f'a[href$="models/{MODEL}"]').first.click()
        page.goto(page.get_by_role("link", name="in MLflow").first.get_attribute("href"))
        page.get_by_text("Source Run").first.wait_for()
        assert page.url.startswith(f"https://{HOST}/mlflow/")
        # MLflow checks the origin of a POST, and its UI lists runs with one.
        search = "{method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{\"max_results\": 1}'}"
        assert page.evaluate(f"fetch('ajax-api/2.0/mlflow/experiments/search', {search}).then(r => r.status)") == 200


def test_the_trainers_shared_no_disk_and_no_password_with_the_plant(stack, night):
    for trainer in stack.services["trainer"]:
        if trainer is not night.killed:
            trainer.run("test", "!", "-e", trainer.environment["FOREWARN_PLANT"])
        assert not {stack.secrets["S3_SECRET"], stack.secrets["MLFLOW_PASSWORD"]} & set(trainer.environment.values())
    assert not {"remote", "registry"} & {path.name for path in (stack.folder / "plant/store").iterdir()}


def test_the_champion_is_on_the_mlflow_server_and_the_plant_page_and_can_be_reproduced(stack, airflow, night):
    model = json.loads(stack["worker"].run("forewarn", "models", "--json"))[MODEL]
    assert [version["candidate"] for version in model["versions"]] == ["aldnet", "trees", "threshold"]
    assert f"Version {model['champion']} is the champion." in airflow(f"forewarn/models/{MODEL}").text
    assert "The metrics match." in stack["worker"].run("forewarn", "reproduce", MODEL)
    again = json.loads(stack["worker"].run("forewarn", "run", "--json"))
    assert (again["models"][MODEL]["decision"], again["mail"]) == ("unchanged", []), again["open"]


def test_the_edge_agent_is_enrolled_warns_and_reports_back(stack, night, monkeypatch):
    stack["edge"].run(*shlex.split(stack["worker"].run("forewarn", "enrol", "compressor-1")), "--name", "edge")
    wait_for(lambda: requests.get("http://127.0.0.1:9464/healthz").json()["connected"])
    monkeypatch.setenv(PASSWORD, stack.secrets["MQTT_PASSWORD"])
    (client := connect(stack.resolved("mqtt://forewarn@mosquitto:1883"))).loop_start()
    wait_for(client.is_connected)
    day = simulated(DAYS + 1)[-1440:].to_json(orient="records", date_format="iso")
    for start in (0, 720):
        client.publish(READINGS.format("compressor-1"), json.dumps(json.loads(day)[start:][:720]), qos=1)
    wait_for(lambda: '"type": "warning"' in stack["edge"].run("sh", "-c", "cat warnings.jsonl || true"), pause=1)
    client.disconnect()
    model = json.loads(stack["worker"].run("forewarn", "models", "--json"))[MODEL]
    assert model["devices"] == {"edge": model["champion"]} and stack["edge"].is_ready()


def test_nothing_answers_without_a_login_and_a_device_cannot_write(stack, night):
    for url in [
        "airflow:8080/airflow/forewarn/",
        "mlflow:5000/api/2.0/mlflow/registered-models/search",
        "mailpit:8025/",
        "s3:8333/releases/latest.json",
    ]:
        assert requests.get(stack.resolved(f"http://{url}")).status_code in (401, 403), url
    device = storage(stack, "edge", stack.secrets["S3_EDGE_SECRET"])
    for trespass in (lambda: device.pipe("releases/latest.json", b""), lambda: device.ls("snapshots")):
        with pytest.raises(PermissionError):
            trespass()


def test_check_writes_an_artifact_to_s3_and_leaves_none(stack, night):
    assert re.search(r"registry +ok", stack["worker"].run("forewarn", "check"))
    s3 = storage(stack, "forewarn", stack.secrets["S3_SECRET"])
    assert not s3.glob("artifacts/**/check.txt")


def test_the_file_has_no_default_password_no_root_and_no_open_port(stack, tmp_path):
    assert "required variable" in stack.configure(tmp_path).stderr
    assert (stack.folder / ".env").stat().st_mode & 0o077 == 0
    for kind, spec in stack.compose["services"].items():
        assert spec["user"] not in ("0", "root") and ("healthcheck" in spec or kind == "setup")
        assert {port["host_ip"] for port in spec.get("ports", [])} <= {"127.0.0.1"}


def test_without_a_proxy_every_link_is_to_localhost(stack):
    environment = json.loads(stack.configure(stack.folder).stdout)["services"]["airflow"]["environment"]
    assert [environment[name] for name in ("AIRFLOW__API__BASE_URL", "FOREWARN_MLFLOW_UI", "FOREWARN_PUBLIC_URL")] == [
        "http://localhost:8080",
        "http://localhost:5000",
        "http://localhost:8080/forewarn/reports",
    ]
    assert environment["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] == "http://airflow:8080/execution/"
