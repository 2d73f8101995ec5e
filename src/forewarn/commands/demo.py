"""The simulated plant."""

import json
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

from forewarn import CONFIG
from forewarn.commands.enrol import enrolment
from forewarn.config import load_config
from forewarn.errors import UsageError
from forewarn.plant import Plant
from forewarn.simulate.compressor import MINUTES_A_DAY, WornBearing, compressor
from forewarn.simulate.cylinders import cylinders
from forewarn.simulate.embosser import embosser
from forewarn.simulate.exports import DEMO_DAYS, write_daily
from forewarn_edge.files import write_atomically


def make_demo(folder: Path) -> None:
    """Write its config and its machines' files, into a new folder or over an earlier demo."""
    config = folder / CONFIG
    if config.exists():
        if not (load_config(config).simulated and (folder / "exports").is_dir()):
            raise UsageError(f"{folder} is already a plant. Name another folder for the demo.")
    elif folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name another folder for the demo.")
    else:
        write_atomically(config, files("forewarn.simulate").joinpath("demo.yaml").read_bytes())
    write_daily(compressor(DEMO_DAYS), folder / "exports" / "compressor-1")
    write_daily(compressor(DEMO_DAYS + 1)[-MINUTES_A_DAY:], folder / "unseen")
    worn = compressor(14, seed=1, start="2026-03-23", faults=[WornBearing(start_day=12.8, creep_days=0.25)])
    write_daily(worn, folder / "exports" / "compressor-2")
    write_daily(cylinders(1, 60).drop(columns="cycle"), folder / "exports" / "press", ".parquet")
    shift = cylinders(1, 40, seed=1, start="2026-04-02 08:00", states={"": (0, 0), "leaking": (0, 15)})
    write_daily(shift.drop(columns=["cycle", "leak"]), folder / "exports" / "press", ".parquet")
    write_daily(embosser(hours=120), folder / "exports" / "embosser", ".csv.gz")


def replay_unseen_day(plant: Plant) -> list[dict[str, Any]]:
    """Enrol a device, and have the real agent score a day that the plant never saw. Returns its warnings."""
    agent, home = [sys.executable, "-m", "forewarn_edge"], ["--home", str(plant.root / "device")]
    enrol = shlex.split(enrolment(plant, ["compressor-1"]))[1:]
    subprocess.run([*agent, *enrol, *home, "--name", "demo"], check=True, capture_output=True)
    day = next(plant.root.glob("unseen/*.csv"))
    lines = subprocess.run([*agent, "run", "--replay", day, *home], check=True, capture_output=True).stdout
    return [event for event in map(json.loads, lines.splitlines()) if event["type"] == "warning"]
