"""Make a plant and an enrolled device with the first release, and write down what that release sees in them.

`python make_plant.py FOLDER` runs with that release's source on PYTHONPATH, so it uses that release's names.
"""

import contextlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

from forewarn.cli import app
from forewarn.pipeline import feedback
from forewarn.plant import Plant
from forewarn.simulate.compressor import compressor
from forewarn.simulate.cylinders import cylinders
from forewarn.simulate.embosser import embosser
from forewarn.simulate.exports import write_daily

root = Path(sys.argv[1])
seen = root / "seen"
MODELS = ["c1.leak", "embosser.jam.2509", "press.seals"]
CONFIG = {
    "timezone": "+01:00",
    "machines": {
        "c1": {
            "source": {"url": "c1/*.csv"},
            "running_when": {"sensor": "motor_current", "above": 20},
            "detectors": {"leak": {"kind": "blow_off"}},
        },
        "embosser": {
            "source": {"url": "embosser/*.csv.gz", "layout": "long"},
            "every": "1s",
            "detectors": {"jam": {"kind": "fault_codes", "column": "alarm", "codes": [2509], "candidates": ["trees"]}},
        },
        "press": {
            "source": {"url": "press/*.parquet"},
            "every": "10ms",
            "detectors": {
                "seals": {
                    "kind": "cycle_leak",
                    "flow": "flow",
                    "label": "leak",
                    "period": "4s",
                    "candidates": ["pieces_lda"],
                }
            },
        },
    },
}


def forewarn(*arguments, to="output"):
    with (seen / to).open("w") as file, contextlib.redirect_stdout(file):
        assert not app([*map(str, arguments), "--plant", str(root)], standalone_mode=False)
    return (seen / to).read_text()


seen.mkdir(parents=True)
(root / "forewarn.yaml").write_text(json.dumps(CONFIG))
table = compressor(13)
days = [day for _, day in table.groupby(table["timestamp"].dt.date)]
write_daily(embosser(16, counts={2509: 30}), root / "embosser", ".csv.gz")
write_daily(cylinders(1, 15).drop(columns="cycle"), root / "press", ".parquet")
(root / "c1").mkdir()
for month, latest in [(days[:5], days[6:10]), (days[:6], days[8:11])]:  # one file grows, and one rolls
    pd.concat(month).to_csv(root / "c1/month.csv", index=False)
    pd.concat(latest).to_csv(root / "c1/latest.csv", index=False)
    forewarn("run")
for model in MODELS:
    forewarn("promote", model, "--version", 1)
forewarn("promote", MODELS[0], "--version", 2)
forewarn("promote", MODELS[0], "--version", 3)
forewarn("rollback", MODELS[0], "--reason", "Too early.")
plant = Plant.open(root)
feedback.mark(plant, MODELS[0], feedback.recent_warnings(plant, MODELS[0])[0][0].start, "acted", "ada")
forewarn("ingest")
(root / "c1/month.csv").unlink()

days[11].to_csv(seen / "next night.csv", index=False)
days[12].to_csv(seen / "replay.csv", index=False)
agent, home = [sys.executable, "-m", "forewarn_edge"], ["--home", root / "device"]
subprocess.run([*agent, *shlex.split(forewarn("enrol", *CONFIG["machines"]))[1:], *home], check=True)
with (seen / "events.jsonl").open("w") as events:
    replay = ["run", "--machine", "c1", "--replay", seen / "replay.csv"]
    subprocess.run([*agent, *replay, *home], check=True, stdout=events)
for machine in CONFIG["machines"]:
    forewarn("export", machine, seen / f"{machine}.parquet")
for model in MODELS:
    forewarn("score", model, seen / f"{model}.parquet")
forewarn("history", "--json", to="history.json")
forewarn("models", "--json", to="models.json")
