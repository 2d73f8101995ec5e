"""Making the nightly report from a night's results, the history, and what was last reported."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property

from forewarn.config import Detector, ModelSpec
from forewarn.drift.results import Drift
from forewarn.errors import ForewarnError
from forewarn.evaluation.decision import GateResult
from forewarn.hashing import short_hash
from forewarn.plant import Plant
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.reporting import machine_problems
from forewarn.reporting.delivery import DELIVERY
from forewarn.reporting.devices import BROKER_DOWN, DEVICES, Fleet
from forewarn.reporting.model_problems import ModelProblems
from forewarn.reporting.nightly_report import MachineReport, ModelReport, NightlyReport
from forewarn.reporting.open_items import OpenItem, by_urgency, remind, update_items
from forewarn.reporting.rendering import local
from forewarn.reporting.state import MachineReportState, ReportState
from forewarn.results import Problem, RunState, ValidationResult
from forewarn.stores import history_of, known_drift
from forewarn.summary import MachineStatus
from forewarn.times import to_datetime, to_timestamp_ns

_NO_DECISION = "No decision could be made tonight; the open items say why."
_ACTIONS = {
    "promote": "{actor} promoted version {champion} of {model}",
    "rollback": "{actor} rolled {model} back to version {champion}",
    "withdraw": "{actor} withdrew {model} from the devices",
    "restore": "The champion of {model} was looked for in the releases",
}


@dataclass
class ReportBuilder:
    """Works out tonight's report, and the state to store once it is written. It writes nothing itself.

    `fleet` is None if the devices' reports could not be read.
    `step_ran` says whether the step that found an item ran to its end tonight, for the item's machine or model.
    """

    plant: Plant
    night: RunState
    reported: ReportState
    fleet: Fleet | None
    step_ran: Callable[[OpenItem], bool]
    now: int = field(default_factory=time.time_ns)
    _problems: list[Problem] = field(default_factory=list, init=False)
    _entries: dict[str, int] = field(default_factory=dict, init=False)

    def build(self) -> tuple[NightlyReport, ReportState]:
        """If the same inputs were reported earlier today, both keep the name of that report."""
        config, night = self.plant.config, self.night
        self._problems = [machine_problems.failure_problem(each, config) for each in night.failures] + night.problems
        machines = [self._machine(name) for name in config.machines]
        # Whether a message gets through is known only once it is sent, so those items are followed by the delivery.
        undelivered = [item.model_copy() for item in self.reported.items if item.step == DELIVERY]
        earlier = [item for item in self.reported.items if item.step != DELIVERY]
        items = update_items(earlier, self._problems, self._was_checked, self.now, self.reported.report)
        items = replace(items, open=by_urgency(items.open + undelivered))
        reminders = remind(items.open, self.now)
        state = self._next_state(machines, items.open, must_mail=bool(items.new or reminders))
        general = [str(failure) for failure in night.failures if not failure.subject]
        of_the_plant = [each for each in night.problems if each.machine not in config.machines or each.step == DEVICES]
        nightly = NightlyReport(
            plant=config.plant,
            date=self._date,
            zone=config.zone,
            report=state.report,
            folder=self.plant.reports,
            machines=machines,
            items=items.open,
            new_ids={item.id for item in items.new},
            reminder_ids={item.id for item in reminders},
            ended=self.reported.ended + items.ended,
            simulated=config.simulated,
            snapshot=night.snapshot,
            release=night.release,
            problems=general + [str(each) for each in of_the_plant],
            broken=bool(general),
            public_url=config.email.public_url and config.email.public_url.rstrip("/"),
        )
        return nightly, state

    @cached_property
    def _date(self) -> str:
        return f"{to_datetime(self.now).astimezone(self.plant.config.zone):%Y-%m-%d}"

    def _machine(self, name: str) -> MachineReport:
        config, night, before = self.plant.config, self.night, self.reported.machine(name)
        models = list(config.models_of(name))
        validation = night.validated.get(name) or ValidationResult(
            rows=before.rows, newest=before.newest, serial=before.serial
        )
        subjects = {name, *(model.name for model in models)}
        failures = [str(failure) for failure in night.failures if failure.subject in subjects]
        problems = failures + night.problems_of(name)
        if not validation.rows and not problems:
            self._problems.append(machine_problems.no_rows_problem(name))
            problems.append(str(self._problems[-1]))
        drift = night.drifts.get(name) or self._last_drift(name)
        self._problems += machine_problems.silence_problems(config, name, night, self.reported, self._date, self.now)
        self._problems += machine_problems.drift_problems(config, name, drift, self.now)
        status: MachineStatus = "ok" if validation.files else "idle"
        return MachineReport(
            name=name,
            status="failed" if failures or not validation.rows else status,
            drift=drift,
            new_rows=max(0, validation.rows - before.rows),
            newest=validation.newest,
            bad_readings=validation.bad_readings,
            problems=problems,
            changes=validation.changes,
            notes=validation.notes,
            drift_was_checked=name in night.drifts,
            models=[self._model(model, drift, validation.newest) for model in models],
            devices=self.fleet.at(name) if self.fleet else [],
        )

    def _last_drift(self, name: str) -> Drift:
        """A machine that was not checked tonight keeps its findings, but is not called stable."""
        try:
            drift = known_drift(self.plant, name)
        except ForewarnError:  # the drift step has failed for the same reason, and says so
            return Drift(verdict="too_little_data")
        return drift if drift.findings else drift.model_copy(update={"verdict": "too_little_data"})

    def _model(self, model: ModelSpec[Detector], drift: Drift, newest: int | None) -> ModelReport:
        history = history_of(self.plant, model.name)
        try:
            unreported = history.entries[self.reported.entries.get(model.name, 0) :]
            self._problems += list(ModelProblems(model, history, drift, newest))
            self._entries[model.name] = len(history.entries)
            decision, actions = self._decision(history, unreported), list(self._actions(unreported))
            details = history.last_night.alert_details if history.last_night else {}
            return ModelReport(
                model.name, decision, history.champion, history.challenger, history.last_decision, actions, details
            )
        except ForewarnError as error:
            machine, message = model.machine_name, str(error)
            self._problems.append(
                Problem(step="email", machine=machine, kind="history_damaged", subject=model.name, message=message)
            )
            return ModelReport(model.name, GateResult(decision="unchanged", reason=_NO_DECISION))

    def _decision(self, history: DecisionLog, unreported: list[LogEntry]) -> GateResult:
        """The decision to report: a promotion that was not yet reported, or else the latest."""
        results = [entry.gate_result for entry in unreported if entry.action == "night"]
        promotions = [each for each in results if each.decision == "promoted" and each.challenger == history.champion]
        if results:
            return (promotions or results)[-1]
        tonight, last = self.night.gate_results.get(history.model), history.last_night
        if tonight and last and tonight.inputs_hash == last.inputs_hash:
            return tonight if tonight.decision == "unchanged" else last  # the latter when this step is tried again
        return GateResult(decision="unchanged", reason=_NO_DECISION)

    def _actions(self, unreported: list[LogEntry]) -> Iterator[str]:
        for entry in unreported:
            if entry.action != "night":
                what = _ACTIONS[entry.action].format(actor=entry.actor, model=entry.model, champion=entry.champion)
                when = local(to_timestamp_ns(entry.time, UTC), self.plant.config.zone)
                yield f"{what} on {when}. {entry.gate_result.reason}".strip()

    def _was_checked(self, item: OpenItem) -> bool:
        """Whether tonight would have found an item's problem again, had it still been there."""
        config = self.plant.config
        if item.step == DEVICES:
            return self.fleet is not None and not any(problem.kind == BROKER_DOWN for problem in self._problems)
        if item.machine is not None and item.machine not in config.machines:
            return True
        if item.model in config.models and item.model not in self._entries:  # its history could not be read
            return False
        if item.is_failure and item.model and item.model not in config.models:
            return True
        return self.step_ran(item)

    def _next_state(self, machines: list[MachineReport], items: list[OpenItem], must_mail: bool) -> ReportState:
        reported, night = self.reported, self.night
        states = dict(reported.machines)
        for machine in machines:
            state = reported.machine(machine.name)
            if validation := night.validated.get(machine.name):
                state = MachineReportState(rows=validation.rows, serial=validation.serial, newest=validation.newest)
            states[machine.name] = state.model_copy(update={"status": machine.status})
        lasting = [item for item in items if item.step != DELIVERY and not item.once]
        inputs_hash = short_hash(
            night.snapshot,
            night.until,
            [(name, each.rows, each.serial) for name, each in sorted(states.items()) if each.serial],
            self._entries,
            sorted((item.id, item.message, item.acknowledgement is None) for item in lasting),
        )
        if (self._date, inputs_hash) == (reported.date, reported.inputs_hash) and not must_mail:
            return reported.model_copy(update={"items": items})
        return ReportState(
            date=self._date,
            time=self.now,
            inputs_hash=inputs_hash,
            report=f"{self._date}-{short_hash(inputs_hash, reported.report)[:8]}/index.html",
            snapshot=night.snapshot or reported.snapshot,
            machines=states,
            entries=reported.entries | self._entries,
            items=items,
        )
