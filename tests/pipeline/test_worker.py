"""`forewarn run` outlives a step that is killed or hangs, and a plant that cannot be written still sends its mail."""

import json
import os
import shutil
import subprocess
import sys

import psutil

from forecasts import filter_machine, filter_plant
from forewarn.detectors.forecasting.config import BUILT_IN
from forewarn.pipeline import worker
from forewarn.pipeline.runner import run_night
from forewarn.pipeline.warm_up import warm_up
from logger import assert_holds, last_mail, logger_plant, readings, reconfigured, save
from plants import forewarn, night, text_of, wait_for

KILLER = """
import os, signal
from forewarn.data.store import archive

def open_or_die(self, version, open_version=archive.Archive.open):
    if "heavy" in version.name:
        os.kill(os.getpid(), signal.SIGKILL)
    return open_version(self, version)

archive.Archive.open = open_or_die
"""


def test_a_file_that_gets_its_reader_killed_is_set_aside_and_mailed_about_the_same_night(tmp_path):
    plant = logger_plant(tmp_path / "plant")
    save(plant, readings(0), "good.csv")
    save(plant, readings(1), "heavy.csv")
    (tmp_path / "sitecustomize.py").write_text(KILLER)  # stands in for the kernel, when memory runs out
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    summary = json.loads(forewarn("run", "--json", cwd=plant.root, env=os.environ | {"PYTHONPATH": path}).stdout)
    assert summary["machines"]["m"]["new_rows"] == 1440
    assert "in/heavy.csv was set aside: reading it takes more memory" in last_mail(plant)
    (plant.root / "in/heavy.csv").unlink()
    assert night(plant)["machines"]["m"]["problems"] == []
    assert_holds(plant, readings(0))


def test_a_step_that_hangs_is_stopped_at_its_time_limit_and_the_night_goes_on(tmp_path):
    plant = logger_plant(tmp_path)
    save(plant, readings(0))
    night(plant)
    os.mkfifo(tmp_path / "in/never.csv")  # opening it blocks, as a dead network share does
    plant = reconfigured(plant, time_limit="6s")
    summary = json.loads(forewarn("run", "--json", cwd=plant.root, status=1).stdout)
    assert "The ingest step of m failed: It was stopped after 6 s" in summary["machines"]["m"]["problems"][0]
    assert "raise `time_limit`" in last_mail(plant)


def test_the_child_ends_with_its_parent(tmp_path):
    logger_plant(tmp_path)
    os.mkfifo(tmp_path / "in/never.csv")
    with subprocess.Popen([sys.executable, "-m", "forewarn", "run"], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: list(tmp_path.glob("store/locks/machine*")))
        children = psutil.Process(run.pid).children()
        run.kill()

    def is_running(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert children and wait_for(lambda: not any(map(is_running, children)))


def test_a_read_only_plant_says_so_by_mail_and_goes_on_once_it_is_writable(tmp_path, mail_server):
    plant = reconfigured(logger_plant(tmp_path), email={"to": "a@example.com", "smtp": mail_server.start().url})
    save(plant, readings(0))
    night(plant)
    save(plant, readings(1))
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    # File modes do not bind root, unless it gives up that right.
    as_user = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*as_user, sys.executable, "-m", "forewarn", "run"], cwd=tmp_path, capture_output=True, text=True
    )
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Permission denied. Give Forewarn's user access" in " ".join(text_of(mail_server.messages[-1]).split())
    night(plant)
    assert_holds(plant, readings(0, 2))


def test_training_is_handed_to_a_second_child_only_when_files_are_new(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "cores", lambda: 2)
    plant = filter_plant(tmp_path, *filter_machine(1000, events=3))

    def children_by_step():
        others, children = set(psutil.Process().children()), {}

        def note(step, _):
            new = set(psutil.Process().children()) - others
            children[step] = {child.pid for child in new if "spawn_main" in " ".join(child.cmdline())}
            if step == "validate":
                children["warm"] = steps._trainer[0].pid

        with worker.StepWorker(trains=True) as steps:
            outcome = run_night(plant, on_start=note, runner=steps)
        assert not outcome.failures and outcome.gate_results["m.a.7"].inputs_hash
        note("end", "")
        return children

    first, second = children_by_step(), children_by_step()
    for children in (first, second):
        assert len(children["validate"]) == 2 and len(children["gate"]) == 1
        assert children["gate"] < children["validate"]
    assert first["gate"] == {first["warm"]} and second["gate"] != {second["warm"]}
    assert first["end"] == second["end"] == set()


def test_the_warm_up_gets_through_every_built_in_candidate_and_makes_the_registry(tmp_path):
    plant = filter_plant(tmp_path, *filter_machine(1000, events=3), candidates=list(BUILT_IN))
    warm_up(plant)
    assert (plant.store / "registry/mlflow.db").exists()  # it is the last thing, and errors are not raised
