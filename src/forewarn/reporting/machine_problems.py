"""The problems that follow from a night's failed steps, from a machine's data, and from its drift check."""

import shlex
from collections.abc import Iterator

from forewarn.config import Config
from forewarn.config.models import machine_of
from forewarn.drift.results import Drift, Finding
from forewarn.reporting.rendering import local
from forewarn.reporting.state import ReportState
from forewarn.results import Failure, Problem, RunState
from forewarn.times import DAY

LONG_STOP_DAYS = 5
"""A machine that sends rows but does not run for so many days is not just resting over a long weekend."""
NO_NEW_DATA = "no_new_data"
SENSOR_KINDS = ("sensor_fault", "sensor_drift")

_WHAT_TO_CHECK = {
    "dead": "Have the sensor, its wiring and its column in the export checked. If it was removed",
    "stuck": "Have the sensor and its link to the logger checked. If the value is right",
    "rescaled": "Check its unit and range in the logger. If the new scale is meant to stay",
    "out_of_step": "Have its calibration checked, and the part that it measures. If it was replaced or recalibrated",
    "shifted": "Ask what changed at the machine. If the change is expected",
    "creeping": "Look for wear or fouling, and check its calibration. If the change is expected",
}


def failure_problem(failure: Failure, config: Config) -> Problem:
    """A failed step, as a problem of its machine or of the whole plant."""
    is_model = failure.subject not in config.machines
    return Problem(
        step=failure.step,
        machine=machine_of(failure.subject) or None,
        kind=f"{failure.step}_failed",
        subject=failure.subject if is_model else "",
        message=str(failure),
        advice="Mend the cause; the next night picks up from there.",
    )


def no_rows_problem(name: str) -> Problem:
    """The problem of a machine whose files were read, but gave no rows."""
    message = "Its files hold no rows for it. Check `where` on its source."
    return Problem(step="validate", machine=name, kind="no_rows", message=message)


def silence_problems(
    config: Config, name: str, night: RunState, reported: ReportState, date: str, now: int
) -> Iterator[Problem]:
    """A problem if no newer rows have come since the report of an earlier day, and no stop was planned."""
    validation, before = night.validated.get(name), reported.machine(name)
    if validation is None or validation.newest is None or _stop_is_planned(config, name, now):
        return
    has_new_rows = validation.files > 0 if before.newest is None else validation.newest != before.newest
    was_silent = any(item.key == (name, NO_NEW_DATA, "") for item in reported.items)
    if not has_new_rows and (was_silent or reported.date != date):
        yield Problem(
            step="validate",
            machine=name,
            kind=NO_NEW_DATA,
            message=f"No new data arrived, so nothing after {local(validation.newest, config.zone)} was checked.",
            advice=f"Check the export of {name}. A planned stop can be listed under `idle`.",
            since=validation.newest,
        )


def drift_problems(config: Config, name: str, drift: Drift, now: int) -> Iterator[Problem]:
    """A problem for each finding, and one if the sensors have gone unchecked for days."""
    for finding in drift.findings:
        yield Problem(
            step="drift",
            machine=name,
            kind=finding_kind(finding),
            subject=finding.sensor,
            message=finding.sentence,
            advice=_advice(config, name, finding, drift),
            since=finding.start,
        )
    if drift.stopped_days >= LONG_STOP_DAYS and not _stop_is_planned(config, name, now):
        yield Problem(
            step="drift",
            machine=name,
            kind="not_running",
            message=f"It has sent rows on {drift.stopped_days} days without running, so its sensors were not checked.",
            advice="If it did run, check `running_when` and its sensor. A planned stop can be listed under `idle`.",
            since=drift.stopped_since,
        )


def finding_kind(finding: Finding) -> str:
    """The kind of the open item that a finding becomes."""
    return "sensor_fault" if finding.is_fault else "sensor_drift"


def _advice(config: Config, name: str, finding: Finding, drift: Drift) -> str:
    arguments = [name, finding.sensor] if len(drift.findings) > 1 else [name]
    advice = f"{_WHAT_TO_CHECK[finding.symptom]}, run `forewarn accept {shlex.join(arguments)}`."
    is_held = any(detector.is_held_by_sensor_faults for detector in config.machine(name).detectors.values())
    if finding.sensor in drift.blocking_sensors and is_held:
        advice += " Meanwhile, promotions of this machine's models are held."
    return advice


def _stop_is_planned(config: Config, name: str, now: int) -> bool:
    """Whether an `idle` period touches the last day, which tonight's files would have covered."""
    stops = [period.bounds(config.zone) for period in config.machine(name).idle]
    return any(since <= now and now - DAY < until for since, until in stops)
