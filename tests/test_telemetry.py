"""Importing Forewarn changes no environment variable, and every entry point switches telemetry off."""

import json
import os
import subprocess
import sys

import pytest

from forewarn.telemetry import SWITCHES
from plants import make_plant


def environment_after(code, folder):
    clean = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    script = f"import json, os\n{code}\nprint(json.dumps(dict(os.environ)))"
    clean["AIRFLOW_HOME"] = str(folder / "airflow")
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_importing_and_using_the_estimators_changes_no_variable(tmp_path):
    code = """
import imblearn, numpy, torch  # scikit-learn sets some of its own
before = dict(os.environ)
from forewarn.models import UEDSM, ALDNet
X = numpy.random.default_rng(0).normal(size=(50, 2))
ALDNet(epochs=1).fit(X, X[:, 0] > 0).predict(X)
assert dict(os.environ) == before, os.environ.items() ^ before.items()
"""
    assert not SWITCHES.keys() & environment_after(code, tmp_path).keys()


ENTRY_POINTS = {
    "command": "import sys, forewarn.cli\nsys.argv[1:], sys.exit = ['--help'], print\nforewarn.cli.main()",
    "plant": "from forewarn.plant import Plant\nPlant.open('.')",
    "DAG": "from forewarn.airflow import nightly_dag\nnightly_dag('.')",
    "page": "from forewarn.airflow import plant_page\nplant_page('.')",
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_an_entry_point_switches_telemetry_off(tmp_path, name):
    make_plant(tmp_path, {"m": {"source": {"url": "none"}}})
    assert SWITCHES.items() <= environment_after(ENTRY_POINTS[name], tmp_path).items()


def test_onnx_runtime_is_imported_with_its_switch_set(tmp_path):
    code = """
import sys
seen = []
def note_switch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(note_switch)
import forewarn_edge.agent.cli
from forewarn.export.onnx_builder import Graph
from forewarn_edge.runtime import Runtime
graph = Graph(["rows"])
Runtime(graph.export({"same": (graph.inputs, ["rows"])}))
os.environ["SEEN"] = str(seen)
"""
    assert environment_after(code, tmp_path)["SEEN"] == "['1']"
