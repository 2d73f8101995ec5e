"""A forecaster's labels, from its machine's data."""

from collections import Counter
from dataclasses import replace

from forewarn.config import code_key
from forewarn.data.machine_data import MachineData, load_training_period
from forewarn.data.readings import LOG, verdict_column
from forewarn.data.store.resampling import changes
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.forecasting.config import BlowOff, FaultCodes, ForecastSpec
from forewarn.labels import Intervals, blow_off, fault_codes, intervals_of
from forewarn.labels.dataset import LabelledData
from forewarn.labels.fault_codes import join_intervals, without_late_ends
from forewarn.labels.maintenance import EXCUSED, OUT_OF_SERVICE, apply_maintenance_log
from forewarn_edge.grid import Ints, step_of

_MARGIN = 20
"""So many horizons before an event hold the longest window of every row that could warn of it."""


def load_history(snapshot: Snapshot, model: ForecastSpec) -> MachineData:
    """What a forecaster learns from. A history that is too long to read whole still has the model's old events."""

    def find_events(data: MachineData) -> Ints:
        if isinstance(model.detector, FaultCodes):
            return step_of(alarm_intervals(model, data).starts, data.rows.every)
        return label_rows(model, data).events

    return load_training_period(snapshot, model, find_events, _MARGIN * model.horizon)


def label_rows(model: ForecastSpec, machine_data: MachineData) -> LabelledData:
    """The machine's rows, labelled by the detector's rule and then by the maintenance log."""
    return apply_maintenance_log(
        _by_rule(model, machine_data),
        machine_data.logged(OUT_OF_SERVICE),
        machine_data.logged(EXCUSED, verdict_column(model.name)),
    )


def _by_rule(model: ForecastSpec, machine_data: MachineData) -> LabelledData:
    detector = model.detector
    spans = {"horizon": model.horizon, "merge_within": model.merge_within, "min_lead": model.min_lead}
    if isinstance(detector, BlowOff):
        igv = machine_data.sensor(detector.igv) if detector.rule == "paper" else None
        return blow_off(machine_data.rows, machine_data.sensor(detector.bov), igv, machine_data.running, **spans)
    return fault_codes(machine_data.rows, alarm_intervals(model, machine_data), machine_data.running, **spans)


def alarm_intervals(model: ForecastSpec, machine_data: MachineData) -> Intervals:
    """When the model's codes came and went, from the detector's column or else from the logs."""
    assert isinstance(model.detector, FaultCodes)
    codes, records = set(map(code_key, model.codes)), machine_data.label_records_in(model.detector.column)
    if model.detector.column:
        return intervals_of(records["time"].to_numpy(), records["value"].to_numpy().astype(str), codes)
    # Of the maintenance log's kinds, only `fault` can be a code.
    logs = machine_data if "fault" in codes else replace(machine_data, label_records=records)
    return join_intervals([without_late_ends(logs.logged([code], LOG)) for code in sorted(codes)])


def code_counts(model: ForecastSpec, machine_data: MachineData) -> Counter[str]:
    """How often each code of the detector's column or log has started, listed or not."""
    if not isinstance(model.detector, FaultCodes):
        return Counter()
    label_records = machine_data.label_records_in(model.detector.column)
    codes = (changes(label_records) if model.detector.column else label_records)["value"].to_pylist()
    return Counter(code for code in codes if code not in ("", "0"))
