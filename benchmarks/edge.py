"""The agent on the simulated compressor. A reading is timed from parsed message to events, features included.

The peers' times are of the model alone. Most of the million readings are one quiet row over and over.
"""

import json
import subprocess
import sys
import timeit
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks import plain
from benchmarks.measure import Cost, as_long, at_most, faster, timed
from benchmarks.real import compressor_trainer, scratch
from forewarn.release.channel import Channel
from forewarn.release.keys import Keys
from forewarn.release.publisher import Publisher
from forewarn.simulate.compressor import compressor
from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.updates import Model, Release
from forewarn_edge.manifest import ReleasedModel

READINGS = 1_000_000
START = 1_600_000_020


def run():
    folder, table = scratch(), compressor(14, seed=101)
    python = install(folder / "venv")
    yield at_most(
        "installed size in MB", sum(path.lstat().st_size for path in (folder / "venv").rglob("*")) / 1e6, 200, digits=0
    )

    trainer = compressor_trainer(table, candidates=["aldnet", "trees", "lstm"])
    bundles = {each.name: each.bundle for each in trainer.train_all()}
    records = table.drop(columns="timestamp").to_dict("records")
    early, late = memory(python, folder, list(bundles.values()), records)
    yield at_most("MB of memory with ten models", late, 150, digits=0)
    yield at_most(f"memory after {READINGS:,} readings, over that after a tenth", late / early, 1.05)

    X, y = trainer.labelled.rows.matrix(trainer.selection.kept)[:3000], trainer.labelled.y[:3000]
    aldnet, lstm = plain.ALDNet().fit(X, y, epochs=1), plain.WindowLSTM(X.shape[1], 5)
    window = torch.tensor(X[None, : bundles["lstm"].metadata.inputs.window])
    with torch.no_grad():
        theirs = {
            "aldnet": timed(lambda: aldnet.predict_mean_variance(X[:1]), 100)[0],
            "lstm": timed(lambda: torch.stack([lstm(window) for _ in range(16)]).var(0), 10)[0],
        }
    for name, what in [("aldnet", "52 dropout passes"), ("lstm", "16 dropout passes")]:
        yield faster(f"one reading, `{name}`, {what}", latency(bundles[name], records), theirs[name], floor=20)
    features = plain.rolling_features(table[trainer.selection.kept][:3000])
    trees = plain.xgboost().fit(features, y)
    alone = timed(lambda: trees.predict_proba(features[:1]), 200)[0]
    yield as_long("one reading, `trees`", latency(bundles["trees"], records), alone, "XGBoost", ceiling=1)


def install(venv):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], venv / "bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run(
        [
            *uv,
            "pip",
            "install",
            "--reinstall-package",
            "forewarn-edge",
            "--python",
            python,
            Path(__file__).parents[1] / "edge",
        ],
        check=True,
    )
    return python


def memory(python, folder, bundles, records):
    publisher = Publisher(Channel("releases", folder), Keys(folder / "keys"), folder / "releases.json")
    # A trailing field that ONNX ignores makes each file its own, so that none is shared in memory.
    files = [bundles[number % len(bundles)].onnx + bytes([0x32, 1, 48 + number]) for number in range(10)]
    manifest = publisher.publish(
        {
            f"compressor.model-{number}": publisher.add_bundle(onnx, number, "compressor")
            for number, onnx in enumerate(files)
        }
    )
    Device(name="d", machines=["compressor"], releases=str(folder / "releases"), keys=manifest.keys).save(folder)
    lines, sizes = [json.dumps(record)[1:] for record in records], []
    quiet = int(np.argmax([record["IGV"] for record in records]))
    with subprocess.Popen(
        [python, "-m", "forewarn_edge", "run", "--replay", "-"],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as agent:
        for number in range(1, READINGS + 1):
            # Two real weeks, and then one quiet row over and over: explaining a warning takes longest by far.
            agent.stdin.write(
                f'{{"timestamp": {START + 60 * number}, {lines[number if number < len(lines) else quiet]}\n'
            )
            if number % (READINGS // 10) == 0:
                sizes.append(psutil.Process(agent.pid).memory_info().rss / 1e6)
    return sizes[0], sizes[-1]


def latency(bundle, records):
    """From a parsed message to its events, one at a time, with a full past behind it."""
    engine, numbers = ScoringEngine(allowance=0, live=False), count()
    engine.switch(Release(1, [Model("m", ReleasedModel.of(bundle.onnx, 1, "compressor"), bundle)]))

    def one():
        number = next(numbers)
        engine.offer("compressor", {"timestamp": START + 60 * number, **records[number]})
        return list(engine.events())

    return Cost(np.median(timeit.repeat(one, number=1, repeat=2000)[1000:]), 0)
