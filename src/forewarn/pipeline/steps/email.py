"""The last step: the open items, the pages and the email. It runs whatever else has failed."""

import logging
import time
from functools import partial
from pkgutil import resolve_name

from forewarn.config.models import machine_of
from forewarn.errors import ForewarnError
from forewarn.pipeline.graph import STEPS
from forewarn.plant import Plant
from forewarn.registry.mlflow_registry import Registry
from forewarn.reporting.attachments import add_finding_charts, add_model_details
from forewarn.reporting.builder import ReportBuilder
from forewarn.reporting.delivery import DELIVERY, Delivery
from forewarn.reporting.devices import DEVICES, Fleet, fleet_of
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.open_items import OpenItem
from forewarn.reporting.pages import write_pages, write_report_page
from forewarn.reporting.state import ReportState
from forewarn.results import Failure, Problem, RunState
from forewarn.stores import commit
from forewarn.summary import Summary

logger = logging.getLogger(__name__)


def run(plant: Plant, night: RunState, _: str) -> RunState:
    """Write the report and send the email. If the report cannot be stored, the email still goes out."""
    delivery = Delivery(plant)
    try:
        with plant.lock("history"):
            nightly = _report(plant, night, delivery)
    except Exception as error:
        if not isinstance(error, OSError | ForewarnError):
            logger.exception("The report could not be made.")
        nightly = _report_from_memory(plant, night, delivery, error)
    return RunState(summary=_summary(nightly, delivery))


def _report(plant: Plant, night: RunState, delivery: Delivery) -> NightlyReport:
    stored = reported = ReportState.of(plant)
    known_ids = {item.id for item in stored.items}
    if any(item.step == DELIVERY for item in reported.items):
        delivery.send()  # first, so that tonight's mail can say whether mail is still down
        reported = delivery.update_items(reported, time.time_ns())
    fleet, device_problems = _devices(plant)
    night = night.model_copy(update={"problems": night.problems + device_problems})
    nightly, state = ReportBuilder(plant, night, reported, fleet, partial(_step_ran, night)).build()
    is_new = state.report != reported.report
    if is_new:
        add_finding_charts(nightly)
        add_model_details(plant, nightly, partial(_sensors_of, plant))
        write_pages(plant.reports, nightly)
        delivery.enqueue(nightly)
        state.save(ReportState.path(plant))
        stored = state
    delivery.send()
    state = delivery.update_items(state, time.time_ns())
    nightly.items = state.items
    if late := [item for item in state.items if item.step == DELIVERY and item.id not in known_ids]:
        delivery.announce_own_items(nightly, late)
    if state != stored:
        state.save(ReportState.path(plant))
        if is_new:
            write_report_page(plant.reports, nightly)
    commit(plant, f"Night of {state.date}")
    return nightly


def _report_from_memory(plant: Plant, night: RunState, delivery: Delivery, error: Exception) -> NightlyReport:
    """Send the mail without a lock and without a write. The next night that can be stored reports it all again."""
    cause = str(error) if isinstance(error, OSError | ForewarnError) else f"{type(error).__name__}: {error}"
    message = f"Tonight's report could not be stored, so the plant page and `forewarn status` may be behind: {cause}"
    if isinstance(error, OSError):
        message += ". Check that the plant's disk has room, and that Forewarn may write to it."
    failure = Failure(step="email", subject="", message=message)
    night = night.model_copy(update={"failures": [*night.failures, failure]})
    try:
        reported = ReportState.of(plant)
    except (OSError, ForewarnError):
        reported = ReportState()
    nightly, _ = ReportBuilder(plant, night, reported, None, partial(_step_ran, night)).build()
    nightly.folder = None
    add_finding_charts(nightly)
    delivery.send_from_memory(nightly)
    return nightly


def _summary(nightly: NightlyReport, delivery: Delivery) -> Summary:
    return nightly.summary().model_copy(update={"mail": delivery.reached, "mail_error": delivery.error})


def _devices(plant: Plant) -> tuple[Fleet | None, list[Problem]]:
    try:
        return fleet_of(plant)
    except ForewarnError as error:
        return None, [Problem(step=DEVICES, kind="devices_unknown", message=str(error))]


def _step_ran(night: RunState, item: OpenItem) -> bool:
    """Whether the step that found an item ran to its end tonight, for the item's machine or model."""
    needs_snapshot = {step.name for step in STEPS[:-1] if "snapshot" in step.needs}
    if item.step in needs_snapshot and night.snapshot is None:
        return False
    for failure in night.failures:
        if failure.step != item.step:
            continue
        if not failure.subject or item.machine is None:
            return False
        is_of_another_model = "." in failure.subject and "." in item.model and failure.subject != item.model
        if machine_of(failure.subject) == item.machine and not is_of_another_model:
            return False
    return True


def _sensors_of(plant: Plant, model: str, version: int, registry: Registry) -> list[str]:
    kind = resolve_name(plant.config.model(model).detector.implementation)
    return kind.bundle_type(registry.bundle(model, version)).sensors
