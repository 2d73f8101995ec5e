"""The candidate `residuals`: the largest departure of any sensor in any check, as a multiple of its limit."""

import numpy as np

from forewarn.export.onnx_builder import Graph
from forewarn.models.anomaly.limits import Limits, quantiles
from forewarn.models.anomaly.references import CrossFit
from forewarn.models.anomaly.sample import Sample
from forewarn.models.anomaly.threshold import choose_threshold
from forewarn_edge.anomaly.normal import Check, Normal, ratios
from forewarn_edge.anomaly.windows import Windows
from forewarn_edge.grid import Floats

SHARED_WIDENING = 1.25
"""If the budget needs wider limits than this, they are first widened for the sensors that are to blame."""
MOST_WIDENING = 3.0
"""Of all limits, after that. One odd day in the history must not make the model blind."""
ACCEPTED_MARGIN = 1.5


def learn_limits(sample: Sample, fit: CrossFit, allowed: int) -> Normal:
    """What is normal, with limits at which the sample holds at most `allowed` warnings out of fold."""
    limits = Limits.fit(sample, fit.departures, fit.normal.present, fit.normal.slow)
    by_fold = [_largest_ratios(sample, fit, limits, fold) for fold in sample.folds]
    widening: Floats | float = choose_threshold(np.concatenate(by_fold).max(axis=1), sample, allowed, least=1)
    if widening > SHARED_WIDENING:
        peaks = np.array([each.max(axis=0, initial=1) for each in by_fold])
        scaled = [each / np.delete(peaks, fold, axis=0).max(axis=0) for fold, each in enumerate(by_fold)]
        shared = choose_threshold(np.concatenate(scaled).max(axis=1), sample, allowed, least=1)
        widening = peaks.max(axis=0) * min(shared, MOST_WIDENING)
    bounds = (limits.bounds() * widening).astype(np.float32)
    normal = fit.normal.model_copy(update={"centres": limits.centres, "limits": bounds})
    return anchored(normal, normal, Check.SLOW)


def anchored(normal: Normal, donor: Normal, check: Check = Check.ANCHOR) -> Normal:
    """`normal` with the donor's SLOW or ANCHOR check as its anchor. Both must have the same sensors and slow blocks."""
    centres, limits = normal.centres.copy(), normal.limits.copy()
    centres[Check.ANCHOR], limits[:, :, Check.ANCHOR] = donor.centres[check], donor.limits[:, :, check]
    anchor = donor.slow if check == Check.SLOW else donor.anchor
    return normal.model_copy(update={"anchor": anchor, "centres": centres, "limits": limits})


def with_anchor_of_some(normal: Normal, donor: Normal) -> Normal:
    """`normal` with the anchor of a donor that has only some of its sensors. The others keep theirs."""
    shared = np.array([normal.sensors.index(sensor) for sensor in donor.sensors])
    anchor, centres, limits = normal.anchor.model_copy(deep=True), normal.centres.copy(), normal.limits.copy()
    centres[Check.ANCHOR, shared] = donor.centres[Check.ANCHOR]
    limits[:, :, Check.ANCHOR, shared] = donor.limits[:, :, Check.ANCHOR]
    # The others' relations read the shared sensors, which are standardised anew, so they are carried over to that.
    others = np.setdiff1d(np.arange(len(normal.sensors)), shared)
    weights = anchor.weights[np.ix_(shared, others)] / anchor.scale[shared, None]
    centres[Check.ANCHOR, others] += (anchor.mean[shared] - donor.anchor.mean) @ weights * anchor.scale[others]
    anchor.weights[np.ix_(shared, others)] = weights * donor.anchor.scale[:, None]
    anchor.weights[:, shared] = 0
    anchor.weights[np.ix_(shared, shared)] = donor.anchor.weights
    for name in ("mean", "scale", "low", "high"):
        getattr(anchor, name)[shared] = getattr(donor.anchor, name)
    return normal.model_copy(update={"anchor": anchor, "centres": centres, "limits": limits})


def widened(normal: Normal, accepted: Windows) -> Normal:
    """`normal` with limits that take in a stretch which a person has accepted. Other sensors and sides keep theirs."""
    centred = (normal.departures(accepted) - normal.centres)[~normal.is_starting(accepted)]
    if not len(centred):
        return normal
    low, high = quantiles(centred, [0.002, 0.998])
    limits = np.maximum(normal.limits, ACCEPTED_MARGIN * np.array([-low, high]))
    return normal.model_copy(update={"limits": limits})


def largest_ratio(graph: Graph, first: Check = Check.LEVEL) -> str:
    """Add the score to a graph, by the checks from `first` on."""
    checks = graph.Slice(graph.inputs, [1 + first], [1 + len(Check)], [1])
    return graph.ReduceMax(graph.Abs(checks), [1, 2], keepdims=0)


def _largest_ratios(sample: Sample, fit: CrossFit, limits: Limits, fold: slice) -> Floats:
    """A fold's rows by sensors, judged by the peaks of the other folds."""
    others = ~np.isin(np.arange(len(limits.peaks)), sample.segments[fold])
    bounds = limits.bounds(others if others.any() else slice(None))
    found = ratios(fit.departures[fold] - limits.centres, bounds, sample.is_starting[fold], fit.doubts[fold])
    return np.abs(found[:, : Check.ANCHOR]).max(axis=1)
