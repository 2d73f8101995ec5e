"""Where a survey finds a machine's alarm codes, and the config that it suggests."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from forewarn.config import Config, ModelSpec, code_key
from forewarn.data.machine_data import MachineData, load_training_period
from forewarn.data.readings import LABEL_RECORDS
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.forecasting.config import FaultCodes, ForecastSpec
from forewarn.detectors.forecasting.survey.ranking import CodeFinding
from forewarn.errors import UsageError
from forewarn.times import format_duration, nanoseconds, parse_duration

_ALARM_COLUMN = re.compile("alarm|fault|error|code", re.IGNORECASE)
_SHARED_KEYS = ("column", "min_lead", "merge_within", "false_warnings_per_day", "false_warning_time", "min_events")


def survey_model(config: Config, name: str, snapshot: Snapshot, column: str | None) -> tuple[ForecastSpec, MachineData]:
    """A model that stands for any code, and its data.

    The codes are in `column`, or else where the machine's first `fault_codes` detector finds them, in its alarm
    log, or in its only column that is named like one of alarms.
    """
    machine = config.machine(name)
    detectors = [each for each in machine.detectors.values() if isinstance(each, FaultCodes)]
    if column:
        detectors = [each for each in detectors if machine.spelled(each.column or "") == machine.spelled(column)]
    detector = detectors[0] if detectors else FaultCodes(kind="fault_codes", column=column, codes={"any": []})
    data = load_training_period(snapshot, ModelSpec(name, name, machine, detector, config))
    if not (detectors or column or machine.events):
        detector = detector.model_copy(update={"column": _guess_column(data)})
    if detector.column and machine.spelled(detector.column) not in map(machine.spelled, machine.label_columns):
        data = _as_label_column(data, machine.spelled(detector.column))
    return ForecastSpec(f"{name}.survey", name, machine, detector, config), data


def suggested_config(model: ForecastSpec, findings: Iterable[CodeFinding]) -> str:
    """YAML to paste under the machine, with a detector for each horizon. Empty if no code can be foreseen."""
    by_horizon: dict[int, list[str]] = {}
    for finding in findings:
        if finding.verdict == "foreseeable" and finding.horizon_steps:
            by_horizon.setdefault(finding.horizon_steps, []).append(finding.code)
    shared = model.detector.model_dump(mode="json", include=set(_SHARED_KEYS), exclude_defaults=True)
    lines = []
    for steps, codes in sorted(by_horizon.items()):
        horizon = _horizon_text(steps, model.machine.step)
        lines += [f"  alarms-{horizon}:", "    kind: fault_codes", f"    codes: [{', '.join(map(_code_text, codes))}]"]
        lines += [f"    horizon: {horizon}", *(f"    {key}: {json.dumps(value)}" for key, value in shared.items())]
    return "\n".join(["detectors:", *lines, ""]) if lines else ""


def _guess_column(data: MachineData) -> str:
    columns = [name for name in data.rows.sensors if _ALARM_COLUMN.search(name)]
    columns = [name for name in columns if _ALARM_COLUMN.fullmatch(name)] or columns
    if len(columns) != 1:
        raise UsageError(
            f"Say where {data.name} has its alarm codes: name the column with --column, or give it an `events` log. "
            "For codes that are text, add a `fault_codes` detector with that `column`."
        )
    return columns[0]


def _as_label_column(data: MachineData, column: str) -> MachineData:
    """The data with a column of numeric codes as its label records, and no longer as a sensor."""
    values = data.sensor(column)
    steps, values = data.rows.steps[~np.isnan(values)], values[~np.isnan(values)]
    changes = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    records = {
        "time": steps[changes] * data.rows.every,
        "column": [column] * len(changes),
        "value": [code_key(f"{value:.10g}") for value in values[changes].tolist()],
        "end": [None] * len(changes),
    }
    sensors = {name: readings for name, readings in data.rows.sensors.items() if name != column}
    label_records = pa.concat_tables([data.label_records, pa.table(records, LABEL_RECORDS)])
    return replace(data, rows=replace(data.rows, sensors=sensors), label_records=label_records)


def _horizon_text(steps: int, every: int) -> str:
    """As a duration, if that is a whole number in its unit. Otherwise as steps."""
    text = format_duration(steps * every).replace(" ", "")
    return text if "." not in text and nanoseconds(parse_duration(text)) == steps * every else str(steps)


def _code_text(code: str) -> str:
    if code.isascii() and code.isdecimal():
        return code
    name = re.sub(r"[^\w-]+", "_", code).strip("_-")[:64] or "code"
    return json.dumps(code) if name == code else json.dumps({name: [code]})
