"""UEDSM + ALDNet on five weeks of the simulated compressor, as the mean of five seeds.

Stock PyTorch trains for 20 epochs in batches of 32.
"""

import numpy as np
from sklearn.metrics import f1_score

from benchmarks import plain
from benchmarks.measure import at_least, faster, mean, timed
from benchmarks.real import compressor_trainer
from forewarn.models import UEDSM, ALDNet
from forewarn.simulate.compressor import compressor

SEEDS = (201, 202, 203, 204, 205)


def fit(X, y, seed):
    return ALDNet(random_state=seed).fit(*UEDSM(random_state=seed).fit_resample(X, y))


def run():
    costs, f1 = ([], []), np.zeros(2)
    for seed in SEEDS:
        trainer = compressor_trainer(compressor(35, seed))
        X, y = (
            trainer.labelled.rows.matrix(trainer.selection.kept)[trainer.labelled.scored_mask],
            trainer.labelled.y[trainer.labelled.scored_mask],
        )
        train, test = slice(len(y) * 3 // 4), slice(len(y) * 3 // 4 + 10, None)
        nets = []
        for side, way in enumerate([fit, plain.ALDNet().fit]):
            way(X[:3000], y[:3000], seed) if seed == SEEDS[0] else None  # imports are no part of a fit
            took, net = timed(lambda: way(X[train], y[train], seed))  # noqa: B023
            costs[side].append(took)
            f1[side] += f1_score(y[test], net.predict_mean_variance(X[test])[0] > 0.5) / len(SEEDS)
            nets.append(net)
    yield faster("UEDSM + ALDNet: fit", *map(mean, costs), floor=20)
    yield at_least("UEDSM + ALDNet: F1 on later rows", f1[0], f1[1] - 0.01, f"stock PyTorch: {f1[1]:.3f}")
    for what, rows, repeats, floor in [(f"{len(X):,} rows", X, 3, 15), ("one row", X[:1].copy(), 200, 50)]:
        times = [timed(lambda: net.predict_mean_variance(rows), repeats)[0] for net in nets]  # noqa: B023
        yield faster(f"ALDNet: 50 dropout passes, {what}", *times, floor=floor)
