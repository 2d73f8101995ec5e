"""Scores of how well rows are ranked. Positives are few, so only they need sorting."""

import numpy as np

from forewarn_edge.grid import Floats, Ints, Mask


def average_precision(y: Mask, scores: Floats) -> float:
    """As scikit-learn's, but 0 when there is no positive row."""
    return float(average_precision_of(*counts_by_level(y, scores, np.zeros(len(y), np.int64), 1))[0])


def precision_recall(y: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """Recall and precision at each positive row's score."""
    positives, rows = (counts[0, :-1].cumsum() for counts in counts_by_level(y, scores, np.zeros(len(y), np.int64), 1))
    return positives / max(1, y.sum()), positives / rows


def auroc(y: Mask, scores: Floats) -> float:
    """The area under the ROC curve, or one half if there is only one class."""
    positives = np.sort(scores[y])
    if not 0 < len(positives) < len(y):
        return 0.5
    outranked = sum(np.searchsorted(positives, scores[~y], side).mean() for side in ("left", "right")) / 2
    return 1 - float(outranked) / len(positives)


def counts_by_level(y: Mask, scores: Floats, groups: Ints, group_count: int) -> tuple[Floats, Floats]:
    """Per group, its positive rows and all its rows at each positive's score and up to the next, highest first."""
    levels = np.unique(scores[y])
    cells = groups * (len(levels) + 1) + len(levels) - np.searchsorted(levels, scores, side="right")
    positives, rows = (
        np.bincount(some, minlength=group_count * (len(levels) + 1)).reshape(group_count, -1).astype(float)
        for some in (cells[y], cells)
    )
    return positives, rows


def average_precision_of(positives: Floats, rows: Floats) -> Floats:
    """The average precision of each line of counts. Lines may be weighted sums of groups."""
    precision = positives.cumsum(axis=1) / np.maximum(rows.cumsum(axis=1), 1)
    return (precision * positives).sum(axis=1) / np.maximum(positives.sum(axis=1), 1)
