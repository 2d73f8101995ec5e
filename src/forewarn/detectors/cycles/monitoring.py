"""What a cycle classifier's champion makes of the machine's last day."""

from collections import Counter

import numpy as np

from forewarn.config import ModelSpec
from forewarn.data.machine_data import MachineData, load_machine_data
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.detectors.cycles.dataset import cycle_rows
from forewarn.detectors.cycles.fault_alert import fault_alert, present_rate
from forewarn.detectors.cycles.fault_history import FaultTracer, JudgedCycles
from forewarn.evaluation.decision import GateResult
from forewarn.labels.cycle_classes import ClassTimeline
from forewarn.labels.maintenance import OUT_OF_SERVICE, within
from forewarn.times import DAY
from forewarn_edge.cycles.bundle import CycleBundle
from forewarn_edge.grid import Mask

LEAK, NOT_JUDGED = "leak", "not_judged"
"""The topics of its alerts. A leak stays open until later cycles are normal."""
LEAK_RATE = "leak in L/min"
"""The figure that the model's page charts night by night."""
MIN_CYCLES_EXPECTED = 5
"""A machine that ran for less than so many cycles need not have finished one."""


def judge_last_day(
    gate_result: GateResult,
    champion: CycleBundle,
    model: ModelSpec[CycleLeak],
    snapshot: Snapshot,
    classes: ClassTimeline,
) -> None:
    """Add a note on the last day's unlabelled cycles, and an alert if they show a leak or cannot be judged."""
    since = snapshot.newest(model.machine_name) - DAY
    data, segmenter = load_machine_data(snapshot, model.machine_name, model.machine, since), champion.metadata.segmenter
    should_run = _should_run(model, data)
    ran_long_enough = np.count_nonzero(should_run) >= MIN_CYCLES_EXPECTED * segmenter.length
    if fault := _sensor_fault(champion, data, should_run):
        if ran_long_enough:
            gate_result.open_alert(NOT_JUDGED, f"The last day's cycles could not be judged: {fault}.")
        return
    cycles = segmenter.cut(cycle_rows(model, data))
    if len(cycles.first) == 0:
        if ran_long_enough or cycles.rejected:
            cause = f"{cycles.rejected:,} were rejected" if cycles.rejected else "none was found while it should run"
            gate_result.open_alert(NOT_JUDGED, f"The last day's cycles could not be judged: {cause}.")
        return
    gate_result.close_alert(NOT_JUDGED)
    judged = JudgedCycles.of(cycles, champion, model, classes)
    unlabelled, normal = judged[~judged.is_labelled], champion.metadata.normal
    if not len(unlabelled):
        if classes.of_cycles(cycles.first, cycles.last)[-1] == normal:
            gate_result.close_alert(LEAK)
        return
    shares = ", ".join(f"{count:,} `{name}`" for name, count in Counter(unlabelled.classes.tolist()).most_common(4))
    gate_result.notes.append(
        f"Of the last day's {len(unlabelled):,} unlabelled cycles: {shares}; {cycles.rejected} more were rejected."
    )
    if (state := unlabelled.present_state) == normal:
        gate_result.close_alert(LEAK)
        rate = 0.0
    else:
        history = FaultTracer(champion, model, snapshot, classes).trace(judged, len(data.rows), state)
        text, gate_result.alert_details[LEAK] = fault_alert(history, model, champion.metadata)
        gate_result.open_alert(LEAK, text)
        rate = present_rate(history)
    if champion.metadata.leaks and not np.isnan(rate):
        gate_result.last_day_figures[LEAK_RATE] = round(rate, 2)


def _should_run(model: ModelSpec[CycleLeak], data: MachineData) -> Mask:
    """The rows in which it runs, or its `running_when` sensor does not say, outside planned stops."""
    rows, rule = data.rows, model.machine.running_when
    should_run = np.ones(len(rows), bool)
    if rule and (sensor := model.machine.spelled(rule.sensor)) in rows.sensors:
        should_run = data.running | np.isnan(rows.held(sensor))
    should_run &= ~within(rows, data.logged(OUT_OF_SERVICE))
    for period in model.machine.idle:
        start, stop = (rows.position(time // rows.every) for time in period.bounds(model.zone))
        should_run[start:stop] = False
    return should_run


def _sensor_fault(champion: CycleBundle, data: MachineData, should_run: Mask) -> str | None:
    for sensor in champion.sensors:
        if sensor not in data.rows.sensors or np.isnan(data.rows.sensors[sensor][should_run]).all():
            return f"`{sensor}` gave no reading"
    for sensor in champion.metadata.units.sensors(champion.metadata.signal):
        values = data.rows.sensors[sensor][should_run]
        if np.nanmin(values) == np.nanmax(values):
            return f"`{sensor}` was stuck at {np.nanmax(values):g}"
    return None
