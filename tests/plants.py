"""Small plants, and ways to drive them."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from email import message_from_bytes, policy
from functools import cache

import numpy as np
import pandas as pd

from forewarn.commands.export import export
from forewarn.config import Config
from forewarn.data.machine_data import MachineData
from forewarn.data.readings import LABEL_RECORDS
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.pipeline.graph import INTAKE
from forewarn.pipeline.runner import run_night
from forewarn.plant import Plant
from forewarn.simulate.compressor import compressor
from forewarn.simulate.exports import write_daily
from forewarn_edge.grid import SensorFrame

MINUTE = 60 * 10**9
simulated = cache(compressor)


def compressor_machine(url="exports/*.csv", **keys):
    return {
        "source": {"url": url},
        "running_when": {"sensor": "motor_current", "above": 20},
        "sensors": {"BOV": {"min": 0, "max": 100}},
        "detectors": {"leak": {"kind": "blow_off", "candidates": ["trees"], **keys}},
    }


def make_plant(folder, machines, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "forewarn.yaml").write_text(json.dumps({"machines": machines, **keys}))
    return Plant.open(folder)


def compressor_plant(folder, days=14, top=None, **keys):
    write_daily(simulated(days), folder / "exports")
    return make_plant(folder, {"c1": compressor_machine(**keys)}, **(top or {}))


def night(plant, until=None):
    """A night's summary, as a user's program would read it."""
    until = until and pd.Timestamp(until).value
    outcome = run_night(Plant.open(plant.root), until)
    assert outcome.summary, outcome.failures
    return json.loads(outcome.summary.model_dump_json())


def intake(plant):
    return run_night(Plant.open(plant.root), steps=INTAKE)


def exported(plant, machine="m"):
    return export(Plant.open(plant.root), machine).to_pandas().set_index("timestamp")


def outbox(plant):
    paths = sorted(plant.reports.glob("outbox/*.eml"), key=lambda path: path.stat().st_mtime_ns)
    return [message_from_bytes(path.read_bytes(), policy=policy.default) for path in paths]


def text_of(message, kind="plain"):
    return message.get_body((kind,)).get_content()


def forewarn(*arguments, status=0, **options):
    """The real command, in its own process."""
    done = subprocess.run(
        [sys.executable, "-m", "forewarn", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rows_of(table, every=MINUTE):
    steps = table["timestamp"].to_numpy("datetime64[ns]").view("int64") // every
    return SensorFrame(steps, {name: table[name].to_numpy("float32") for name in table.columns[1:]}, every, 10)


def plain_rows(steps, **sensors):
    return SensorFrame(
        np.array(steps, np.int64), {name: np.array(values, np.float32) for name, values in sensors.items()}, MINUTE, 10
    )


def trainer_for(table, **keys):
    """A compressor's night, without any files."""
    model = Config(machines={"c1": compressor_machine(**keys)}).model("c1.leak")
    return ForecastTrainer(model, MachineData("c1", model.machine, rows_of(table), LABEL_RECORDS.empty_table()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=60, pause=0.05):
    """Until it is true, and does not fail for want of a connection."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(condition)


def certificate_in(folder):
    """For 127.0.0.1, signed by itself."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def assert_mlflow_scores_alike(plant, model, version="champion"):
    """The version, loaded through MLflow and given the exported table, returns what `forewarn score` does."""
    import mlflow.pyfunc

    from forewarn.commands.promotion import version_of
    from forewarn.commands.score import score
    from forewarn.stores import registry_of

    loaded = mlflow.pyfunc.load_model(registry_of(plant).version(model, version_of(plant, model, version)).source)
    assert list(loaded.predict(loaded.input_example)) == loaded.metadata.signature.outputs.input_names()
    found = loaded.predict(export(plant, model.partition(".")[0]).to_pandas())
    assert len(found)
    pd.testing.assert_frame_equal(found, score(plant, model, version).to_pandas(), rtol=0, atol=1e-5, check_dtype=False)
