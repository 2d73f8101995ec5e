"""The training rows, ranked once and laid out so that any block of steps is one lookup."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from forewarn.evaluation.split import Fold
from forewarn.features.windows import feature_matrix
from forewarn.models.forecasting.protocol import TrainingData
from forewarn.parallel import in_threads
from forewarn_edge.features import SequenceFeatures, WindowFeatures, chunks, lay_out
from forewarn_edge.grid import Ints, Mask, SensorFrame

MAX_LEADS = 60
PAPER_CHUNK = 300
"""The steps before each event that the embosser paper trains on."""
MAX_CELLS = 200_000_000
"""With more rows than this allows, ordinary running is sampled. The rows around events are all kept."""
LOOK_ALIKES = 0.1
"""The share of the ordinary blocks that look most like a run-up. Half of the ordinary draws are from these."""
_RIDGE = 0.1
_QUANTILES, _LEVELS = 65, 127
_ROWS_AT_ONCE = 25_000


def fit_quantile_transform(features: WindowFeatures, training: TrainingData, window: int) -> SequenceFeatures:
    """The inputs of a recurrent network: each feature as its rank among the training rows."""
    at = training.examples[:: 1 + len(training.examples) // 30_000]
    sample = feature_matrix(features, training.labelled.rows, at)
    quantiles = []
    for place, column in enumerate(sample.T):
        known = column[~np.isnan(column)]
        if features.terms[place // len(features.sensors)][0] == "change":
            # Most changes are zero. Counted in full, they would leave no quantile for the real ones.
            known = known[np.diff(known, prepend=np.nan) != 0]
        quantiles.append(np.quantile(known if len(known) else [0.0], np.linspace(0, 1, _QUANTILES)).tolist())
    return SequenceFeatures(features=features, quantiles=quantiles, window=window)


def leads(horizon: int) -> list[int]:
    """The steps ahead that get an output: every one or, for a long horizon, evenly spaced ones up to it."""
    return np.linspace(horizon, 1, min(horizon, MAX_LEADS)).round().astype(int)[::-1].tolist()


class SequenceDataset:
    """Batches of blocks for a recurrent network.

    The rows are laid out on an unbroken line of steps. A block is given by the place on that line of the
    first step that it scores.
    """

    def __init__(self, training: TrainingData, inputs: SequenceFeatures, device: torch.device) -> None:
        labelled, window, examples = training.labelled, inputs.window, training.examples
        source, places = lay_out(labelled.rows, max(2 * window, PAPER_CHUNK), align=window)
        source = np.pad(source, (0, 2 * window), constant_values=-1)
        positive = examples[labelled.y[examples] == 1]
        self._window, self._device, self._places = window, device, places
        self._positives, self._recency = places[positive], training.recency(positive)
        scored_blocks = np.unique(places[examples] // window)
        self._ordinary = scored_blocks * window
        if len(examples) * len(inputs.quantiles) > MAX_CELLS:
            room = MAX_CELLS // (len(inputs.quantiles) * 4 * window)
            self._ordinary = np.random.default_rng(training.seed).permutation(self._ordinary)[:room]
        self._look_alikes = self._ordinary
        run_up = np.arange(0, PAPER_CHUNK, window)
        self.chunks: Ints = np.intersect1d((self._positives[:, None] - run_up) // window, scored_blocks) * window
        """The blocks that lead up to an event."""

        used = np.zeros(len(labelled.rows) + 1, bool)  # the last stands for -1, the padding
        used[source[np.union1d(self._ordinary, self.chunks)[:, None] + np.arange(-2 * window, 2 * window)]] = True
        used[-1] = True
        rows = np.flatnonzero(used[:-1])
        targets = np.column_stack([labelled.label(lead)[rows] == 1 for lead in leads(labelled.horizon)])
        counted = np.zeros(len(source), bool)
        counted[places[examples]] = True
        self._ranks = _ranks(inputs, labelled.rows, rows).to(device)
        self._targets, self._counted, self._entries = (
            torch.from_numpy(array).to(device)
            for array in (np.pad(targets, ((0, 1), (0, 0))), counted, np.cumsum(used)[source] - 1)
        )

    def for_fold(self, fold: Fold) -> Self:
        """The dataset without the labels that a fold excludes, and with its own look-alikes. It shares the ranks."""
        first, stop = np.append(self._places, len(self._counted))[
            np.minimum([fold.excluded.start, fold.excluded.stop], len(self._places))
        ]

        def allowed(starts: Ints, length: int) -> Mask:
            return (starts < first) | (starts + length > stop)

        subset, kept = copy.copy(self), allowed(self._positives, 1)
        subset._positives, subset._recency = self._positives[kept], self._recency[kept]
        subset._ordinary = self._ordinary[allowed(self._ordinary, self._window)]
        subset.chunks = self.chunks[allowed(self.chunks, self._window)]
        subset._counted = self._counted.clone()
        subset._counted[first:stop] = False
        middles = subset._ordinary + self._window // 2
        subset._look_alikes = subset._ordinary[_most_alike(self._rows_at(middles), self._rows_at(subset._positives))]
        return subset

    def draw(self, near_events: int, ordinary: int, random: np.random.Generator) -> Ints:
        """Blocks at random offsets, so that a network cannot learn where in a block events fall."""
        near = random.choice(self._positives, near_events, p=self._recency / self._recency.sum())
        alike = random.choice(self._look_alikes, ordinary // 2)
        far = np.append(alike, random.choice(self._ordinary, ordinary - len(alike))) + self._window // 2
        return np.append(near, far) - random.integers(self._window, size=near_events + ordinary)

    def batch(self, starts: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, targets, and which of the scored steps have a label."""
        places = torch.from_numpy(starts[:, None] + np.arange(1 - self._window, self._window)).to(self._device)
        entries, scored = self._entries[places], slice(-self._window, None)
        return (
            self._inputs(entries),
            self._targets[entries[:, scored]].float(),
            self._counted[places[:, scored]].float(),
        )

    def _rows_at(self, places: Ints) -> Tensor:
        """On the processor, as CUDA's solver may fail if several threads make its first call together."""
        return self._inputs(self._entries[torch.from_numpy(places).to(self._device)]).cpu()

    def _inputs(self, entries: Tensor) -> Tensor:
        return functional.embedding(entries, self._ranks).float().div_(_LEVELS)


def _most_alike(ordinary: Tensor, positive: Tensor) -> Ints:
    """The ordinary rows that a linear discriminant finds most like the positive ones."""
    covariance = torch.atleast_2d(ordinary[:: 1 + len(ordinary) // 20_000].T.cov(correction=0))
    covariance.diagonal().add_(_RIDGE)
    scores = ordinary @ torch.linalg.solve(covariance, positive.mean(0) - ordinary.mean(0))
    return scores.topk(math.ceil(len(ordinary) * LOOK_ALIKES)).indices.numpy()


def _ranks(inputs: SequenceFeatures, rows: SensorFrame, at: Ints) -> Tensor:
    """In a byte each, which is finer than the quantiles, with a last row of zeros for the padding."""
    ranks = torch.zeros((len(at) + 1, len(inputs.quantiles)), dtype=torch.int8)

    def fill(chunk: tuple[slice, SensorFrame, Ints]) -> None:
        run, recent, places = chunk
        ranks[run] = torch.from_numpy(np.rint(inputs.ranks(recent, places) * _LEVELS).astype(np.int8))

    in_threads(fill, chunks(rows, at, inputs.features.context, _ROWS_AT_ONCE))
    return ranks
