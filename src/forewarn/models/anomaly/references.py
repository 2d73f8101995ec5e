"""Fitting the relations between sensors, and the departures from them of rows that they did not learn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forewarn.models.anomaly.limits import quantiles, resolution
from forewarn.models.anomaly.sample import Sample
from forewarn.models.relations import FOLLOWS, Relations
from forewarn_edge.anomaly.normal import Normal, Reference
from forewarn_edge.grid import Floats, Mask

_FITTED_ROWS = 20_000


@dataclass(frozen=True)
class CrossFit:
    """References fitted on a whole sample, and each row's departures from those fitted without its fold."""

    normal: Normal
    """Without limits. Its anchor is its slow reference."""
    departures: Floats
    doubts: Floats

    @classmethod
    def of(cls, sample: Sample) -> Self:
        step, settled, blocks = resolution(sample.readings), ~sample.is_starting, sample.windows.slow
        low, high = quantiles(sample.readings[:: 1 + len(sample) // _FITTED_ROWS], [0.001, 0.999])
        scale = np.maximum(np.nanstd(sample.readings.clip(low, high), axis=0), step / 4)
        usual_change = np.ma.masked_invalid(np.abs(sample.changes)).mean(axis=0).filled(0)
        least_roughness = usual_change / 4 + step / (2 * sample.spans.short)

        def blocks_of(rows: Mask | slice) -> Floats:
            return blocks.means[np.unique(blocks.of_row[rows])]

        def normal(present: Reference, slow: Reference) -> Normal:
            references = {"present": present, "slow": slow, "anchor": slow}
            return Normal(sensors=sample.sensors, spans=sample.spans, least_roughness=least_roughness, **references)

        fitted = [*(sample.away_from(fold) for fold in sample.folds), np.ones(len(sample), bool)]
        fitted = [rows & settled if np.count_nonzero(rows & settled) > 1 else rows for rows in fitted]
        by_scale = []
        for values_of in sample.windows.now.__getitem__, blocks_of:
            references = [_reference(values_of(rows), scale, low, high) for rows in fitted]
            held_out = [values_of(settled & _mask(fold, len(sample))) for fold in sample.folds]
            by_scale.append(_only_those_that_hold(references, held_out))
        *by_fold, whole = (normal(*references) for references in zip(*by_scale, strict=True))
        parts = [(each, sample.windows[fold]) for each, fold in zip(by_fold, sample.folds, strict=True)]
        departures = np.concatenate([each.departures(windows) for each, windows in parts])
        return cls(whole, departures, np.concatenate([each.doubts(windows) for each, windows in parts]))


def _mask(part: slice, length: int) -> Mask:
    mask = np.zeros(length, bool)
    mask[part] = True
    return mask


def _reference(values: Floats, scale: Floats, low: Floats, high: Floats) -> Reference:
    """Every sensor as a function of the others. A reading outside `low` and `high` counts as on them."""
    values = values[:: 1 + len(values) // _FITTED_ROWS].clip(low, high)
    known = np.ma.masked_invalid(values.astype(np.float64))
    mean = np.where(known.count(axis=0), known.mean(axis=0).filled(0), (low + high) / 2)
    rows = ((known - mean) / scale).filled(0)
    weights = Relations.fit(rows.T @ rows / len(rows), list(range(len(scale)))).weights
    low, high = np.where(known.count(axis=0), quantiles(values, [0.001, 0.999]), [low, high])
    return Reference(mean=mean, scale=scale, low=low, high=high, weights=weights)


def _only_those_that_hold(references: list[Reference], held_out: list[Floats]) -> list[Reference]:
    """The references without the relations that fail on held-out rows. The last one has no such rows."""
    whole, pairs = references[-1], zip(references, held_out, strict=False)
    errors = np.concatenate([each.departures(values.clip(whole.low, whole.high)) for each, values in pairs])
    spread = np.concatenate(held_out).clip(whole.low, whole.high) - whole.mean
    follows = np.nansum(errors**2, axis=0) < (1 - FOLLOWS) * np.nansum(spread**2, axis=0)
    alone = np.eye(len(follows), dtype=np.float32)
    return [each.model_copy(update={"weights": np.where(follows, each.weights, alone)}) for each in references]
