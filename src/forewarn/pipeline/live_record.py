"""What a forecaster's machine did lately, and how its champion fared."""

import numpy as np

from forewarn.clock import DAY
from forewarn.config import BlowOff, Forecaster, ModelSpec
from forewarn.evaluation.events import tally
from forewarn.outcomes import Live, Ruling, Warned
from forewarn.pipeline.label import History
from forewarn.truth import Truth
from forewarn_edge.bundle import Bundle
from forewarn_edge.drivers import drivers
from forewarn_edge.grid import Rows

WARNINGS = 15
"""The last so many, from the last three days, are offered for a verdict."""


def add_live_record(ruling: Ruling, truth: Truth, champion: Bundle) -> None:
    """On rows that the champion never learned from."""
    rows = truth.rows
    start = max(_days_back(rows, 3), rows.position(champion.card.learned_until // rows.every + 1))
    scores, day = champion.score(rows, slice(start, None)), max(start, _days_back(rows, 1))
    edges = np.flatnonzero(np.diff(scores.warning, prepend=False, append=False)).reshape(-1, 2)[-WARNINGS:]
    ruling.warnings = [
        Warned(
            start=int(rows.steps[start + first]) * rows.every,
            end=int(rows.steps[start + after - 1]) * rows.every,
            probability=float(scores.probability[first]),
            uncertainty=float(scores.uncertainty[first]),
            sensors=drivers(champion, rows, start + first),
        )
        for first, after in edges.tolist()
    ]
    today, scores = truth[day:], scores[day - start :]
    if today.running.any():
        counts = tally(today, scores.warning)
        ruling.live = Live(
            events=len(today.events),
            missed=(today.events[~counts.caught] * rows.every).tolist(),
            false_warnings=len(counts.false),
            probability=float(np.nanmean(scores.probability)),
            uncertainty=float(np.nanmean(scores.uncertainty)),
        )
        ruling.notes.append(f"In the last day the champion {ruling.live}.")


def air_blown_off(model: ModelSpec[Forecaster], history: History) -> list[str]:
    """From the valve itself, since the label leaves out the worst of it."""
    detector, config, day = model.detector, model.config, slice(_days_back(history.rows, 1), None)
    if not isinstance(detector, BlowOff):
        return []
    opening = np.nan_to_num(history.sensor(detector.bov)[day][history.running[day]]).clip(0) / 100
    hours = history.rows.every / DAY * 24
    remark = f"The valve was open for {np.count_nonzero(opening) * hours:.1f} h of the last day"
    if detector.power:
        energy = opening.sum() * hours * detector.power
        remark += f", and blew off about {energy:,.0f} kWh"
        remark += f", or {energy * config.price_per_kwh:,.0f} {config.currency}" if config.price_per_kwh else ""
    return [f"{remark}."]


def _days_back(rows: Rows, days: int) -> int:
    return rows.position(rows.steps[-1] - days * DAY // rows.every + 1)
