"""The last step: the open items, the pages and the email. It runs whatever else has failed."""

import logging
import time
from collections.abc import Collection
from functools import partial
from pkgutil import resolve_name

from forewarn.errors import ForewarnError
from forewarn.pipeline.graph import EMAIL, STEPS, TRAINING
from forewarn.pipeline.runner import describe
from forewarn.plant import Plant
from forewarn.reporting.attachments import add_finding_charts, add_model_details
from forewarn.reporting.builder import ReportBuilder
from forewarn.reporting.delivery import DELIVERY, Delivery
from forewarn.reporting.devices import DEVICES, Fleet, fleet_of
from forewarn.reporting.nightly_report import NightlyReport
from forewarn.reporting.open_items import OpenItem
from forewarn.reporting.pages import write_pages, write_report_page
from forewarn.reporting.registry_reader import RegistryReader
from forewarn.reporting.state import ReportState
from forewarn.results import Failure, Problem, RunState
from forewarn.stores import bundle_of, commit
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
        registry = RegistryReader(plant, is_down=night.has_failed("registry"))
        add_model_details(plant, nightly, registry, partial(_sensors_of, plant, registry))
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
    message = (
        f"The report could not be stored, so the plant page and `forewarn status` may be behind. {describe(error)}"
    )
    failure = Failure(step=EMAIL.name, subject="", message=message)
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
    step = next((step for step in STEPS if step.name == item.step), EMAIL)
    if step is EMAIL:  # the report finds these itself
        return True
    if step is TRAINING:
        return item.model in night.gate_results
    results: dict[str, Collection[str]] = {"ingest": night.ingested, "validate": night.validated, "drift": night.drifts}
    if item.machine and step.name in results:
        return item.machine in results[step.name]
    failed = {failure.step for failure in night.failures if not failure.subject or failure.step == step.name}
    return night.snapshot is not None and not failed & {step.name, *step.needs}


def _sensors_of(plant: Plant, registry: RegistryReader, model: str, version: int) -> list[str] | None:
    """The sensors that a champion reads. Its bundle comes from the releases, if they have it."""
    onnx = registry.read(f"the champion of {model}", lambda _: bundle_of(plant, model, version))
    kind = resolve_name(plant.config.model(model).detector.implementation)
    return kind.bundle_type(onnx).sensors if onnx else None
