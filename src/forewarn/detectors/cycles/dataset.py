"""A cycle detector's rows, cycles and classes, from a snapshot."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from forewarn.config import ModelSpec, code_key
from forewarn.data.machine_data import MachineData, label_records_in, load_machine_data
from forewarn.data.store.resampling import changes
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.cycles.config import CycleLeak
from forewarn.evaluation.class_split import split_by_class
from forewarn.labels.cycle_classes import UNLABELLED, ClassTimeline
from forewarn.times import DAY, to_timestamp_ns
from forewarn_edge.cycles.leaks import AirCost, ClassLeak
from forewarn_edge.cycles.segmentation import ATMOSPHERE, Cycles, CycleSegmenter, UnitConversion
from forewarn_edge.grid import FAR_FUTURE, Floats, Ints, SensorFrame, step_of

NORMAL = ("normal", "none", "ok", "healthy", "0")
_CUBIC_METRES_A_SECOND = {"L/min": 1 / 60_000, "L/s": 1e-3, "m3/min": 1 / 60, "m3/h": 1 / 3600, "cfm": 4.719474e-4}
_ROWS_A_DAY = 500_000
_SPLIT_ROWS = 100_000
_PASCALS = {"bar": 1e5, "mbar": 100, "Pa": 1, "kPa": 1e3, "MPa": 1e6, "psi": 6894.757}


def unit_conversion(model: ModelSpec[CycleLeak]) -> UnitConversion:
    """The detector's sensors, and how to bring them to SI units."""
    detector, spelled = model.detector, model.machine.spelled
    return UnitConversion(
        flow=detector.flow and spelled(detector.flow),
        pressure=detector.pressure and spelled(detector.pressure),
        flow_scale=_CUBIC_METRES_A_SECOND[detector.flow_unit],
        pressure_scale=_PASCALS[detector.pressure_unit],
        pressure_offset=ATMOSPHERE if detector.pressure_reference == "gauge" else 0,
    )


def classes_of(model: ModelSpec[CycleLeak], snapshot: Snapshot) -> ClassTimeline:
    """The machine's class over time, from its `label` column and the periods in the config."""
    detector, every = model.detector, model.machine.step
    steps, names = np.empty(0, np.int64), []
    if detector.label:
        records = label_records_in(snapshot.label_records(model.machine_name), model.machine, detector.label)
        steps, names = step_of(records["time"].to_numpy(), every), records["value"].to_pylist()
    labelled = [(period, code_key(period.name)) for period in detector.labels]
    normal = normal_class(model, [*names, *(name for _, name in labelled)]) or NORMAL[0]
    periods = []
    for period, name in [*((each, normal) for each in detector.healthy), *labelled]:
        start, stop = period.bounds(model.zone)
        periods.append((step_of(start, every), step_of(stop, every), name))
    return ClassTimeline.of(steps, names, periods)


def normal_class(model: ModelSpec[CycleLeak], names: Collection[str]) -> str | None:
    """Which of some classes is the healthy one, if any is."""
    listed = [code_key(name) for name, leak in model.detector.classes.items() if leak.leak == 0 and not leak.cylinder]
    return next((name for name in [*listed, *NORMAL] if name in names), None)


def leaks_of(model: ModelSpec[CycleLeak], names: Collection[str]) -> dict[str, ClassLeak]:
    """The leak of each of some classes that has a rate. None has one without a healthy class to measure it from."""
    normal = normal_class(model, names)
    return {
        name: ClassLeak(cylinder=leak.cylinder, leak=leak.leak)
        for key, leak in model.detector.classes.items()
        if normal and leak.leak and (name := code_key(key)) in names and name != normal
    }


def air_cost(model: ModelSpec[CycleLeak]) -> AirCost:
    """The assumptions by which the config prices a leak."""
    detector, config = model.detector, model.config
    return AirCost(
        kwh_per_m3=detector.kwh_per_m3,
        hours_per_year=detector.hours_per_year,
        price_per_kwh=config.price_per_kwh,
        currency=config.currency,
    )


def cycle_rows(model: ModelSpec[CycleLeak], machine_data: MachineData) -> SensorFrame:
    """The detector's sensors while the machine runs and, as one more, a number that changes with each cycle."""
    spelled, rows = model.machine.spelled, machine_data.rows
    sensors = {
        spelled(name): np.where(machine_data.running, machine_data.sensor(name), np.nan)
        for name in model.detector.sensors
    }
    if column := model.detector.cycle:
        sensors[spelled(column)] = cycle_counts(machine_data, column)
    return replace(rows, sensors=sensors)


def cycle_counts(machine_data: MachineData, column: str) -> Floats:
    """For each row, how often a column has changed so far. NaN where the column is empty."""
    label_records, rows = changes(machine_data.label_records_in(column)), machine_data.rows
    numbers = np.where(np.array(label_records["value"].to_pylist()) == "", np.nan, np.arange(len(label_records)))
    at = np.searchsorted(step_of(label_records["time"].to_numpy(), rows.every), rows.steps, side="right")
    return np.append(np.nan, numbers)[at]


def labelled_rows(model: ModelSpec[CycleLeak], snapshot: Snapshot, classes: ClassTimeline) -> SensorFrame | None:
    """The rows from the first label to the last, or None. So the cost does not grow while nothing is labelled."""
    if classes.span is None:
        return None
    every, newest = model.machine.step, snapshot.newest(model.machine_name)
    since, until = (max(-FAR_FUTURE, min(step * every, FAR_FUTURE)) for step in classes.span)
    if model.machine.learn_since:
        since = max(since, to_timestamp_ns(model.machine.learn_since, model.zone))
    until = min(until, snapshot.until)
    if since > newest or until <= max(since, snapshot.oldest(model.machine_name)):
        return None
    return cycle_rows(
        model, load_machine_data(replace(snapshot, until=until), model.machine_name, model.machine, since)
    )


def training_rows(rows: SensorFrame, classes: ClassTimeline) -> SensorFrame:
    """The labelled rows that come first in each class. Cycles are cut only after learning from them.

    The rows are split as the cycles will be, and the validation part keeps them well apart from the test cycles.
    """
    stride = 1 + len(rows) // _SPLIT_ROWS
    names = classes.at(rows.steps[::stride])
    labelled = np.flatnonzero(names != UNLABELLED)
    is_train = np.zeros(len(names), bool)
    if len(labelled):
        is_train[labelled[split_by_class(names[labelled])[0]]] = True
    kept = np.repeat(is_train, stride)[: len(rows)]
    return replace(rows, steps=rows.steps[kept], sensors={name: each[kept] for name, each in rows.sensors.items()})


def segmenter_for(model: ModelSpec[CycleLeak], rows: SensorFrame) -> CycleSegmenter:
    """Learn from some rows how to cut the machine's cycles."""
    from forewarn.detectors.cycles.segmentation import learn_segmenter  # SciPy is slow to import

    detector, machine = model.detector, model.machine
    return learn_segmenter(
        rows,
        [machine.spelled(name) for name in detector.sensors],
        detector.cycle and machine.spelled(detector.cycle),
        machine.steps(detector.period) if detector.period else None,
    )


def cycle_features(model: ModelSpec[CycleLeak], snapshot: Snapshot, since: int) -> SensorFrame:
    """A row per cycle, for drift. Days are read one at a time, and only the end of a long one is cut."""
    name, machine, segmenter = model.machine_name, model.machine, None
    days: list[tuple[Ints, dict[str, Floats]]] = []
    for end in range(snapshot.newest(name), max(since, snapshot.oldest(name)) - 1, -DAY):
        machine_data = load_machine_data(replace(snapshot, until=end + 1), name, machine, end + 1 - DAY)
        if all(machine.spelled(sensor) in machine_data.rows.sensors for sensor in model.detector.sensors):
            rows = cycle_rows(model, machine_data)[-_ROWS_A_DAY:]
            segmenter = segmenter or segmenter_for(model, rows)
            cycles = segmenter.cut(rows)
            days.insert(0, (cycles.first, dict(_features(cycles))))
    steps = np.concatenate([np.empty(0, np.int64), *(steps for steps, _ in days)])
    sensors = {key: np.concatenate([features[key] for _, features in days]) for key in (days[0][1] if days else [])}
    return SensorFrame(steps, sensors, machine.step, machine.stale_steps)


def _features(cycles: Cycles) -> Iterator[tuple[str, Floats]]:
    for sensor, curves in cycles.curves.items():
        yield f"mean {sensor}", curves.mean(axis=1)
        yield f"peak {sensor}", curves.max(axis=1)
        yield f"swing of {sensor}", curves.std(axis=1)
