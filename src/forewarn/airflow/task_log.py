"""What a task writes to its log: what it did, and what it found. A green task must not be silent about a problem."""

import logging
from collections.abc import Iterator

from forewarn.results import RunState
from forewarn.summary import Summary
from forewarn.times import to_datetime
from forewarn.wording import counted

logger = logging.getLogger(__name__)
_OWN_LOGGERS = ("airflow", "forewarn", "task")


def quiet_libraries() -> None:
    """Keep all but the warnings of other libraries out of this process's log, unless it is set to debug."""
    root = logging.getLogger()
    if not root.isEnabledFor(logging.DEBUG):
        for handler in root.handlers:  # some libraries set their own logger's level
            handler.addFilter(_is_worth_reading)


def _is_worth_reading(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or record.name.partition(".")[0] in _OWN_LOGGERS


def log_result(result: RunState) -> None:
    """Log a step's result. What needs a person is logged as a warning."""
    for line in work_done(result):
        logger.info("%s", line)
    for line in log_lines(result):
        logger.warning("%s", line)


def work_done(result: RunState) -> list[str]:
    """What a step did, as far as its result says."""
    return [_one_line(line) for describe in (_intake, _checks, _outcome) for line in describe(result)]


def log_lines(result: RunState) -> list[str]:
    """What a step found wrong or, for the last step, every open item."""
    lines = [f"Problem: {problem.machine or 'The plant'}: {problem}" for problem in result.problems]
    for machine, drift in result.drifts.items():
        lines += [f"Problem: {machine}: {finding.sentence}" for finding in drift.findings]
    for model, gate_result in result.gate_results.items():
        lines += [f"Problem: {model}: {alert}" for alert in gate_result.alerts]
    if result.summary:
        lines += [f"Open item: {item}" for item in result.summary.open]
    return list(map(_one_line, lines))


def _intake(result: RunState) -> Iterator[str]:
    for machine, ingested in result.ingested.items():
        yield f"{machine}: archived {counted(ingested.files, 'new or changed file')}."
    for machine, table in result.validated.items():
        newest = "" if table.newest is None else f", up to {to_datetime(table.newest):%Y-%m-%d %H:%M} UTC"
        files, bad = counted(table.files, "file"), counted(table.bad_readings, "bad reading")
        yield f"{machine}: read {files} since the last report, with {bad}."
        yield f"{machine}: the clean table has {counted(table.rows, 'row')}{newest}."
        yield from (f"{machine}: {sentence}" for sentence in [*table.changes, *table.notes])
    if result.snapshot:
        models = counted(len(result.models_to_train), "model")
        yield f"The snapshot is {result.snapshot}. Retraining follows for {models}."


def _checks(result: RunState) -> Iterator[str]:
    for machine, drift in result.drifts.items():
        yield f"{machine}: drift is `{drift.verdict}`, with {counted(len(drift.checks), 'sensor')} compared."
    for model, gate_result in result.gate_results.items():
        version = f" for version {gate_result.challenger}" if gate_result.challenger else ""
        yield f"{model}: `{gate_result.decision}`{version}, before the gate's holds and approvals. {gate_result.reason}"
        yield from (f"{model}: {note}" for note in gate_result.notes)


def _outcome(result: RunState) -> Iterator[str]:
    if result.release:
        yield f"Devices are offered release {result.release}."
    if result.summary:
        yield from _report(result.summary)


def _report(summary: Summary) -> Iterator[str]:
    if summary.report:
        yield f"The report is {summary.report}."
    if summary.mail:
        yield f"The email went to {'; '.join(summary.mail)}."
    elif not summary.mail_error:
        yield "No email was sent, as there is nothing new to tell."
    if not summary.open:
        yield "No item is open."


def _one_line(text: str) -> str:
    """A file's text must not start a log line of its own."""
    return " ".join(text.split())
