"""Replaying past nights in memory, to see what the plant would have seen. The registry is never opened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from forewarn.clock import DAY, moment
from forewarn.config import Forecaster, ModelSpec
from forewarn.errors import ForewarnError
from forewarn.evaluation.events import tally
from forewarn.outcomes import Decision
from forewarn.pipeline.forecast import Forecast
from forewarn.pipeline.label import History, learning_history, load_history, truth_of
from forewarn.plant import Plant
from forewarn.reports import charts
from forewarn.reports.pages import render
from forewarn.store.snapshot import Snapshot
from forewarn_edge.bundle import Bundle
from forewarn_edge.files import write_atomically
from forewarn_edge.grid import Ints, step_of

STRATEGIES = ("nightly", "frozen")
"""The champion of the night before, and the first champion kept for good."""


@dataclass(frozen=True)
class Replayed:
    """One night, and what followed until the next."""

    time: int
    decision: Decision
    reason: str
    events: int
    caught: dict[str, int]
    false_warnings: dict[str, int]


def replay(
    model: ModelSpec[Forecaster],
    whole: History,
    past: Callable[[int], History],
    nights: Sequence[int],
    on_night: Callable[[str], None] = lambda date: None,
) -> list[Replayed]:
    """`past` gives the history before a time; nothing else reaches training."""
    truth = truth_of(model, whole)
    edges = [*(truth.rows.position(step_of(time, truth.rows.every)) for time in nights), len(truth.rows)]
    warnings = {name: np.zeros(len(truth.rows), bool) for name in STRATEGIES}
    champions: list[Bundle] = []
    rulings = []
    for time, start, stop in zip(nights, edges, edges[1:], strict=False):
        on_night(f"{moment(time):%Y-%m-%d}")
        study = Forecast(model, past(time))
        if (ruling := study.obstacle()) is None:
            challenger = study.best(study.train_all())
            ruling = study.rule(challenger, champions[-1].onnx if champions else None)
            champions += [challenger.bundle] * (ruling.decision == "promoted")
        rulings.append(ruling)
        for name, champion in zip(STRATEGIES, champions[-1:] + champions[:1], strict=False):
            warnings[name][start:stop] = champion.score(truth.rows, slice(start, stop)).warning
    counts = {name: tally(truth, warning) for name, warning in warnings.items()}

    def by_night(steps: Ints) -> list[int]:
        return np.bincount(np.searchsorted(nights, steps * truth.rows.every, "right"), minlength=len(nights) + 1)[
            1:
        ].tolist()

    caught = {name: by_night(truth.events[each.caught]) for name, each in counts.items()}
    false = {name: by_night(each.false) for name, each in counts.items()}
    return [
        Replayed(
            nights[night],
            ruling.decision,
            ruling.reason,
            events,
            *({name: each[name][night] for name in each} for each in (caught, false)),
        )
        for night, (ruling, events) in enumerate(zip(rulings, by_night(truth.events), strict=True))
    ]


def backtest(
    plant: Plant, model: ModelSpec[Forecaster], snapshot: Snapshot, nights: int, on_night: Callable[[str], None]
) -> tuple[list[Replayed], Path]:
    """Replay the last nights after which the machine sent data, and write a page about them."""
    whole = load_history(snapshot, model.machine_name, model.machine)
    times = whole.rows.steps * whole.rows.every
    ages = np.unique((times[-1] - times) // DAY)[:-1][:nights]
    if len(ages) == 0:
        raise ForewarnError(f"{model.machine_name} has less than two days of data, so there is no night to replay.")
    cuts = (times[-1] + 1 - (ages[::-1] + 1) * DAY).tolist()
    replayed = replay(model, whole, lambda time: learning_history(replace(snapshot, until=time), model), cuts, on_night)
    folder, simulated = plant.reports / "backtests" / model.name, plant.config.simulated
    write_atomically(folder / "chart.png", charts.backtest(replayed, model.zone, simulated=simulated))
    page = render("backtest.html", model=model.name, nights=replayed, zone=model.zone, simulated=simulated)
    write_atomically(folder / "index.html", page.encode())
    return replayed, folder / "index.html"
