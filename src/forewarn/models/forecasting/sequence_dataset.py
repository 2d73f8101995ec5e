"""A lesson's rows, ranked once and laid out so that any block of steps is one lookup."""

import numpy as np
import torch
from torch import Tensor

from forewarn.models.forecasting.protocol import TrainingData
from forewarn_edge.features import SequenceFeatures, WindowFeatures, chunks, lay_out
from forewarn_edge.grid import Ints, SensorFrame

MAX_LEADS = 60
PAPER_CHUNK = 300
"""The steps before each event that the embosser paper trains on."""
MAX_CELLS = 200_000_000
"""With more rows than this allows, ordinary running is sampled. The rows around events are all kept."""
_QUANTILES = 65
_ROWS_AT_ONCE = 50_000


def ranked(features: WindowFeatures, training: TrainingData, window: int) -> SequenceFeatures:
    """The quantile transform, fitted on the training rows."""
    sample = features.matrix(training.labelled.rows, training.examples[:: 1 + len(training.examples) // 30_000])
    quantiles = []
    for place, column in enumerate(sample.T):
        known = column[~np.isnan(column)]
        if features.terms[place // len(features.sensors)][0] == "change":
            # Most changes are zero. Counted in full, they would leave no quantile for the real ones.
            known = known[np.diff(known, prepend=np.nan) != 0]
        quantiles.append(np.quantile(known if len(known) else [0.0], np.linspace(0, 1, _QUANTILES)).tolist())
    return SequenceFeatures(features=features, quantiles=quantiles, window=window)


def leads(horizon: int) -> list[int]:
    """Every step ahead or, for a long horizon, evenly spaced ones. The last is the horizon."""
    return np.linspace(horizon, 1, min(horizon, MAX_LEADS)).round().astype(int)[::-1].tolist()


class SequenceDataset:
    """A block is named by its start: the place on the line of the first step that it scores."""

    def __init__(self, training: TrainingData, part: slice, inputs: SequenceFeatures, device: torch.device) -> None:
        labelled, window = training.labelled[: part.stop], inputs.window
        source, places = lay_out(labelled.rows, max(2 * window, PAPER_CHUNK), align=window)
        source = np.pad(source, (0, 2 * window), constant_values=-1)
        at = part.start + np.flatnonzero(labelled.scored_mask[part])
        positive = at[labelled.y[at] == 1]
        self._window, self._device = window, device
        self._positives, self._recency = places[positive], training.recency(positive)
        self._ordinary = np.unique(places[at] // window) * window
        if len(at) * len(inputs.quantiles) > MAX_CELLS:
            room = MAX_CELLS // (len(inputs.quantiles) * 4 * window)
            self._ordinary = np.random.default_rng(training.seed).permutation(self._ordinary)[:room]
        run_up = np.arange(0, PAPER_CHUNK, window)
        self.chunks: Ints = np.intersect1d((self._positives[:, None] - run_up) // window, places[at] // window) * window
        """The blocks that lead up to an event."""

        used = np.zeros(len(labelled.rows) + 1, bool)  # the last stands for -1, the padding
        used[source[np.union1d(self._ordinary, self.chunks)[:, None] + np.arange(-2 * window, 2 * window)]] = True
        used[-1] = True
        rows = np.flatnonzero(used[:-1])
        targets = np.column_stack([labelled.label(lead)[rows] == 1 for lead in leads(labelled.horizon)])
        counted = np.zeros(len(source), np.float32)
        counted[places[at]] = 1
        self._ranks = _ranks(inputs, labelled.rows, rows).to(device)
        self._targets, self._counted, self._entries = (
            torch.from_numpy(array).to(device)
            for array in (np.pad(targets, ((0, 1), (0, 0))), counted, np.cumsum(used)[source] - 1)
        )

    def draw(self, near_events: int, ordinary: int, random: np.random.Generator) -> Ints:
        """Blocks at random offsets, so that a network cannot learn where in a block events fall."""
        near = random.choice(self._positives, near_events, p=self._recency / self._recency.sum())
        far = random.choice(self._ordinary, ordinary) + self._window // 2
        return np.append(near, far) - random.integers(self._window, size=near_events + ordinary)

    def batch(self, starts: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """Inputs, targets, and which of the scored steps have a label."""
        places = torch.from_numpy(starts[:, None] + np.arange(1 - self._window, self._window)).to(self._device)
        entries, scored = self._entries[places], slice(-self._window, None)
        return (
            self._ranks[entries].float(),
            self._targets[entries[:, scored]].float(),
            self._counted[places[:, scored]],
        )


def _ranks(inputs: SequenceFeatures, rows: SensorFrame, at: Ints) -> Tensor:
    """In half precision, which is finer than the quantiles, with a last row of zeros for the padding."""
    ranks = torch.zeros((len(at) + 1, len(inputs.quantiles)), dtype=torch.float16)
    for run, recent, places in chunks(rows, at, inputs.features.context, _ROWS_AT_ONCE):
        ranks[run] = torch.from_numpy(inputs.ranks(recent, places))
    return ranks
