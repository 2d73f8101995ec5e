"""Replaying past nights in memory, to see what the plant would have seen. The registry is never opened."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from forewarn.data.machine_data import MachineData
from forewarn.data.pieces import load_period
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.forecasting.config import ForecastSpec
from forewarn.detectors.forecasting.labelling import label_rows, load_history
from forewarn.detectors.forecasting.trainer import ForecastTrainer
from forewarn.errors import ForewarnError
from forewarn.evaluation.decision import STRATEGIES, ReplayedNight
from forewarn.evaluation.events import count_events
from forewarn.models.forecasting.candidates import longest_window
from forewarn.times import DAY, to_datetime
from forewarn_edge.forecasting.bundle import ForecastBundle
from forewarn_edge.grid import Ints, step_of


def replay(
    model: ForecastSpec,
    whole: MachineData,
    past: Callable[[int], MachineData],
    nights: Sequence[int],
    on_night: Callable[[str], None] = lambda date: None,
) -> list[ReplayedNight]:
    """Replay the nights at some times, in nanoseconds. `past` gives the data before one; training sees no other."""
    labelled = label_rows(model, whole)
    edges = [*(labelled.rows.position(step_of(time, labelled.rows.every)) for time in nights), len(labelled.rows)]
    warnings = {name: np.zeros(len(labelled.rows), bool) for name in STRATEGIES}
    champions: list[ForecastBundle] = []
    gate_results = []
    for time, start, stop in zip(nights, edges, edges[1:], strict=False):
        on_night(f"{to_datetime(time):%Y-%m-%d}")
        trainer = ForecastTrainer(model, past(time))
        if (gate_result := trainer.check_trainable()) is None:
            challenger = trainer.best(trainer.train_all())
            gate_result = trainer.evaluate_gate(challenger, champions[-1].onnx if champions else None)
            if gate_result.decision == "promoted":
                champions.append(challenger.bundle)
        gate_results.append(gate_result)
        for name, champion in zip(STRATEGIES, champions[-1:] + champions[:1], strict=False):
            warnings[name][start:stop] = champion.score(labelled.rows, slice(start, stop)).warning
    counts = {name: count_events(labelled, warning) for name, warning in warnings.items()}

    def count_by_night(steps: Ints) -> list[int]:
        nights_before = np.searchsorted(nights, steps * labelled.rows.every, "right")
        return np.bincount(nights_before, minlength=len(nights) + 1)[1:].tolist()

    events = count_by_night(labelled.events)
    caught = {name: count_by_night(labelled.events[each.caught]) for name, each in counts.items()}
    false_warnings = {name: count_by_night(each.false_warnings) for name, each in counts.items()}
    return [
        ReplayedNight(
            time=nights[night],
            decision=gate_result.decision,
            reason=gate_result.reason,
            events=events[night],
            caught={name: caught[name][night] for name in STRATEGIES},
            false_warnings={name: false_warnings[name][night] for name in STRATEGIES},
        )
        for night, gate_result in enumerate(gate_results)
    ]


def backtest(
    model: ForecastSpec, snapshot: Snapshot, nights: int, on_night: Callable[[str], None]
) -> list[ReplayedNight]:
    """Replay the last nights after which the machine sent data."""
    name, cuts = model.machine_name, _last_nights(snapshot, model.machine_name, nights)
    if not cuts:
        raise ForewarnError(f"{name} has less than two days of data, so there is no night to replay.")
    index, window = snapshot.contents(name), longest_window(model.detector.candidates, model.horizon)
    context = window + model.horizon + model.merge_within + 2 * index.stale_after
    replayed = load_period(snapshot, name, model.machine, cuts[0] - context * index.every)
    return replay(model, replayed, lambda time: load_history(replace(snapshot, until=time), model), cuts, on_night)


def _last_nights(snapshot: Snapshot, machine: str, nights: int) -> list[int]:
    """The start of each of the last days that have rows, counted back from the newest row. None is before the first."""
    newest, oldest, days = snapshot.newest(machine), snapshot.oldest(machine), nights + 1
    while True:
        rows = snapshot.rows(machine, since := max(oldest, newest + 1 - days * DAY))
        ages = np.unique((newest - rows.steps * rows.every) // DAY)[:-1][:nights]
        if len(ages) == nights or since == oldest:
            return (newest + 1 - (ages[::-1] + 1) * DAY).tolist()
        days *= 2
