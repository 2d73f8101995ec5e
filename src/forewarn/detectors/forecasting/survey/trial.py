"""Trying one alarm code at one horizon, on a sample of rows that all codes share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xgboost

from forewarn.evaluation.events import count_events
from forewarn.evaluation.skill import p_value
from forewarn.evaluation.split import Fold, folds_of
from forewarn.evaluation.threshold import choose_threshold, threshold_index
from forewarn.evaluation.trade_off import trade_off
from forewarn.features.windows import window_features
from forewarn.labels.dataset import LabelledData
from forewarn.models.forecasting.boosting import BOOSTING, MIN_ROWS, fit_boosters
from forewarn.models.forecasting.protocol import TrainingData
from forewarn.models.forecasting.trees import POOL_CELLS
from forewarn.times import DAY
from forewarn_edge.features import WindowFeatures
from forewarn_edge.forecasting.trade_off import TradeOff, WarningBudget
from forewarn_edge.forecasting.warning_policy import warn
from forewarn_edge.grid import Floats, Ints, Mask, SensorFrame

MAX_BACKGROUND_ROWS = 300_000
RUN_UP_ROWS = 20
"""At most so many rows before each event are scored."""
SCREEN_ROWS, SCREEN_NEGATIVES, SCREEN_POSITIVES, SCREEN_ROUNDS = 15_000, 2000, 600, 10
_SCREEN_BOOSTING = BOOSTING | {"max_depth": 4, "learning_rate": 0.4, "max_bin": 32, "colsample_bynode": 0.5}


@dataclass(frozen=True)
class Background:
    """Stretches of running from all over the history, on which false warnings are counted."""

    inputs: WindowFeatures
    positions: Ints
    X: Floats
    share: float
    """Of all running rows."""

    @classmethod
    def sample(cls, rows: SensorFrame, running: Mask, sensors: list[str], horizon: int) -> "Background":
        """Whole stretches are taken, since a warning is made of neighbouring rows."""
        inputs, positions = window_features(sensors, horizon), np.flatnonzero(running)
        wanted = min(MAX_BACKGROUND_ROWS, POOL_CELLS // len(inputs.names))
        stretches = np.arange(len(positions)) // max(500, 4 * horizon)
        taken = np.random.default_rng(0).permutation(stretches[-1] + 1) < (stretches[-1] + 1) * wanted / len(positions)
        positions = positions[taken[stretches]]
        return cls(inputs, positions, inputs.matrix(rows, positions), len(positions) / len(stretches))


@dataclass(frozen=True)
class TrialResult:
    """What boosted trees did out of fold, at the threshold that a night would choose."""

    events: int
    caught: int
    false_per_day: float
    lead_steps: float
    """The median, over the events that were caught."""
    p_value: float
    """Of doing as well by chance, in this one trial."""


@dataclass(frozen=True)
class Trial:
    """One code's labels at one horizon."""

    labelled: LabelledData
    background: Background
    budget: WarningBudget

    def screen(self) -> float:
        """A quick, generous guess at the share of events that can be caught. Only a full trial is evidence."""
        ordinary = np.arange(0, len(self.background.positions), 1 + len(self.background.positions) // SCREEN_ROWS)
        positions, X = self._rows_with(ordinary)
        labelled = self.labelled.take(positions)
        y, scores = labelled.y == 1, np.full(len(positions), np.nan, np.float32)
        for fold in self._folds(labelled):
            allowed = fold.may_learn(np.arange(len(y)))
            negatives, positives = np.flatnonzero(allowed & ~y), np.flatnonzero(allowed & y)
            train = np.append(_spread(negatives, SCREEN_NEGATIVES), _spread(positives, SCREEN_POSITIVES))
            data = xgboost.QuantileDMatrix(X[train], y[train], max_bin=_SCREEN_BOOSTING["max_bin"])
            scores[fold.block] = xgboost.train(_SCREEN_BOOSTING, data, SCREEN_ROUNDS).inplace_predict(X[fold.block])
        scored = ~np.isnan(scores)
        if not (scored & ~y).any():
            return 0
        # Ten times the time that the budget allows, because this model is so rough.
        time_share = 10 * self.budget.per_day * labelled.horizon * labelled.rows.every / DAY
        threshold = np.quantile(scores[scored & ~y], 1 - np.clip(time_share, 0.002, self.budget.time_share))
        first = int(scored.argmax())
        return float(count_events(labelled[first:], scores[first:] > threshold).caught.mean())

    def run(self) -> TrialResult | None:
        """Train as the candidate `trees` does, on fewer rows. None if no events can be held out."""
        positions, X = self._rows_with(np.arange(len(self.background.positions)))
        labelled, places = self.labelled.take(positions), np.arange(len(positions))
        if not (folds := self._folds(labelled)):
            return None
        allowed = [fold.may_learn(places) for fold in folds]
        weights = TrainingData(labelled, folds, self.background.inputs.sensors).weights(places)
        boosters = fit_boosters(X, labelled.y == 1, weights, allowed, seed=0, most_rows=MIN_ROWS)
        scores = np.concatenate([each.predict(X[fold.block]) for each, fold in zip(boosters, folds, strict=True)])
        first = folds[0].block.start
        labelled = labelled[first:]
        curve = self._trade_off(labelled, scores, np.isin(positions[first:], self.background.positions))
        place = threshold_index(curve, choose_threshold(curve, self.budget))
        counts = count_events(labelled, warn(labelled.rows, scores, curve.thresholds[place], labelled.horizon))
        return TrialResult(
            events=len(counts.caught),
            caught=int(counts.caught.sum()),
            false_per_day=curve.false_warnings[place] / curve.running_days,
            lead_steps=float(np.median(counts.leads[counts.caught])) if counts.caught.any() else 0,
            p_value=p_value(curve, self.budget),
        )

    def _trade_off(self, labelled: LabelledData, scores: Floats, is_background: Mask) -> TradeOff:
        """Events are counted on all rows. The rest comes from the background, scaled up to the whole history."""
        curve = trade_off(labelled, scores)
        ordinary = trade_off(replace(labelled, running=is_background), scores, curve.thresholds)
        scale = 1 / self.background.share
        return TradeOff(
            events=curve.events,
            running_days=scale * ordinary.running_days,
            false_if_always_on=scale * ordinary.false_if_always_on,
            thresholds=curve.thresholds,
            caught=curve.caught,
            false_warnings=[scale * count for count in ordinary.false_warnings],
            time_share=ordinary.time_share,
            chance=ordinary.chance,
        )

    def _folds(self, labelled: LabelledData) -> list[Fold]:
        return folds_of(labelled, labelled, self.background.inputs.context + labelled.horizon)

    def _rows_with(self, ordinary: Ints) -> tuple[Ints, Floats]:
        """The positions and features, in time order, of some background rows and of the rows before events."""
        run_ups, run_up_features = self._run_ups
        positions = self.background.positions[ordinary]
        ordinary = ordinary[self.labelled.scored_mask[positions] & ~np.isin(positions, run_ups)]
        positions = self.background.positions[ordinary]
        # One copy of the large matrix is made, with a placeholder where each run-up row goes.
        places = np.searchsorted(positions, run_ups)
        X = self.background.X[np.insert(ordinary, places, 0)]
        X[places + np.arange(len(places))] = run_up_features
        return np.insert(positions, places, run_ups), X

    @cached_property
    def _run_ups(self) -> tuple[Ints, Floats]:
        labelled = self.labelled
        leads = np.linspace(labelled.min_lead, labelled.horizon, RUN_UP_ROWS).round().astype(np.int64)
        positions = np.unique(np.searchsorted(labelled.rows.steps, labelled.events[:, None] - leads))
        positions = positions[positions < len(labelled.rows)]
        positions = positions[labelled.scored_mask[positions]]
        return positions, self.background.inputs.matrix(labelled.rows, positions)


def _spread(rows: Ints, most: int) -> Ints:
    return rows[:: 1 + len(rows) // most]
