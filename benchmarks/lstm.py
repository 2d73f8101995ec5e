"""The embosser paper's network at its own size, on random inputs, against one pass for each window.

The records are of the simulated embosser.
"""

from datetime import UTC

import numpy as np
import torch
from torch import nn

from benchmarks import plain
from benchmarks.measure import faster, timed
from benchmarks.real import scratch
from forewarn.config import Machine
from forewarn.data.ingest.reader import read_file
from forewarn.data.store.resampling import expand, merge, tabulate
from forewarn.export.onnx_builder import Graph
from forewarn.models.forecasting.attention_lstm import AttentionLSTM
from forewarn.models.forecasting.lstm import PAPER
from forewarn.models.optimiser import Optimiser
from forewarn.simulate.embosser import embosser
from forewarn_edge.runtime import Runtime

SENSORS, HORIZON = 21, 10


def run():
    ours, theirs = AttentionLSTM(SENSORS, HORIZON, PAPER), plain.WindowLSTM(SENSORS, HORIZON)
    blocks, windows = torch.randn(50, 199, SENSORS), torch.randn(250, 100, SENSORS)
    own, optimiser = Optimiser(ours.parameters(), 0.001, None), torch.optim.Adam(theirs.parameters())

    def plain_step():
        optimiser.zero_grad()
        nn.functional.mse_loss(theirs(windows), torch.zeros(len(windows), HORIZON)).backward()
        optimiser.step()

    step = timed(lambda: own.step(ours(blocks).sigmoid().square().mean()), 5)[0]
    yield faster(
        "LSTM 5 x 100: training, 1,000 labelled rows", step.per(5), timed(plain_step, 5)[0].per(0.25), floor=40
    )

    graph = Graph(["blocks", 199, SENSORS])
    mean, variance = graph.moments(ours.to_onnx(graph, passes=16), axis=1)
    runtime = Runtime(graph.export({"mean": (mean, ["rows", HORIZON]), "variance": (variance, ["rows", HORIZON])}))
    with torch.no_grad():
        theirs.eval()
        times = (
            timed(lambda: runtime(blocks.numpy(), batch=8), 5)[0].per(5),
            timed(lambda: theirs(windows), 5)[0].per(0.25),
        )
    yield faster("LSTM 5 x 100: scoring, 1,000 rows", *times, floor=30)

    path = scratch() / "records.csv"
    records = embosser(hours=240, seed=101)
    records.to_csv(path, index=False)
    machine = Machine(source={"url": str(path), "layout": "long"}, every="1s")

    def to_table():
        with path.open("rb") as file:
            pieces = read_file(path.name, file, machine.source[0], machine, UTC)
            table = merge([rows for piece in pieces for rows in tabulate(piece, machine.step)], machine.step)
        return expand(table.schema, lambda name: [table[name]], machine.step, machine.stale_steps, np.float64)

    (seconds, rows), (plain_seconds, table) = timed(to_table, 3), timed(lambda: plain.long_to_table(path), 3)
    assert all(np.array_equal(rows.sensors[name], table[name]) for name in table)
    yield faster(f"{len(records):,} long records to a table", seconds, plain_seconds, floor=3, name="pandas")
