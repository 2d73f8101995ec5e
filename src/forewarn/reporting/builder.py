"""From a night's outcomes and the history to what is news."""

from datetime import UTC, datetime

from forewarn.drift.results import Drift, Finding
from forewarn.evaluation.decision import GateResult
from forewarn.plant import Plant
from forewarn.reporting.nightly_report import MachineReport, ModelReport, NightlyReport
from forewarn.reporting.state import ReportState
from forewarn.results import RunState, ValidationResult
from forewarn.stores import history_of
from forewarn.summary import MachineSummary, ModelSummary, Summary
from forewarn.times import DAY, to_timestamp_ns


def build_report(plant: Plant, night: RunState, reported: ReportState, date: str, report: str) -> NightlyReport:
    config = plant.config
    general = [str(failure) for failure in night.failures if not failure.subject]
    return NightlyReport(
        plant=config.plant,
        date=date,
        zone=config.zone,
        simulated=config.simulated,
        snapshot=night.snapshot,
        release=night.release,
        problems=general + night.problems_of(None),
        broken=bool(general),
        machines=[_machine(plant, name, night, reported, date) for name in config.machines],
        report=report,
        public_url=config.email.public_url and config.email.public_url.rstrip("/"),
    )


def summarise(nightly: NightlyReport) -> Summary:
    return Summary(
        snapshot=nightly.snapshot,
        report=f"reports/{nightly.report}",
        machines={
            machine.name: MachineSummary(
                status=machine.status,
                new_rows=machine.new_rows,
                problems=machine.problems,
                drift={"verdict": machine.drift.verdict, "sensors": [each.sensor for each in machine.drift.findings]},
                bad_readings=machine.bad_readings,
                notes=machine.notes + [finding.sentence for finding in machine.drift.findings],
            )
            for machine in nightly.machines
        },
        models={
            model.name: ModelSummary(
                decision=model.gate_result.decision,
                reason=model.gate_result.reason,
                champion=model.champion,
                challenger=model.challenger,
            )
            for machine in nightly.machines
            for model in machine.models
        },
        release=nightly.release,
        problems=nightly.problems,
        broken=nightly.broken,
    )


def finding_key(finding: Finding) -> str:
    return f"{finding.found} {finding.sensor}"


def _machine(plant: Plant, name: str, night: RunState, reported: ReportState, date: str) -> MachineReport:
    before, models = reported.machine(name), [model.name for model in plant.config.models_of(name)]
    validation = night.validated.get(name, ValidationResult(rows=before.rows, newest=None, serial=before.serial))
    drift = night.drifts.get(name, Drift(verdict="too_little_data"))
    failures = [str(failure) for failure in night.failures if failure.subject in (name, *models)]
    problems = failures + night.problems_of(name)
    if not validation.rows and not problems:
        problems.append("Its files hold no rows for it. Check `where` on its source.")
    status = "failed" if failures or not validation.rows else "ok" if validation.files else "idle"
    return MachineReport(
        name=name,
        status=status,  # type: ignore[arg-type]
        new_rows=max(0, validation.rows - before.rows),
        newest=validation.newest,
        bad_readings=validation.bad_readings,
        problems=problems,
        notes=validation.changes + validation.notes,
        drift=drift,
        new_findings=[finding for finding in drift.findings if finding_key(finding) not in before.findings],
        silent=status == "idle" and reported.date != date and not _stop_is_planned(plant, name),
        models=[_model(plant, model, night, reported) for model in models],
    )


def _model(plant: Plant, name: str, night: RunState, reported: ReportState) -> ModelReport:
    history = history_of(plant, name)
    untold = [
        entry.gate_result for entry in history.entries[reported.entries.get(name, 0) :] if entry.action == "night"
    ]
    promotions = [each for each in untold if each.decision == "promoted" and each.challenger == history.champion]
    tonight, last = night.gate_results.get(name), history.last_night
    if untold:
        gate_result = (promotions or untold)[-1]
    elif tonight and last and tonight.inputs_hash == last.inputs_hash:
        gate_result = tonight if tonight.decision == "unchanged" else last  # the latter when this step is tried again
    else:
        gate_result = GateResult(
            decision="unchanged", reason="No decision could be made tonight; the problems say why."
        )
    return ModelReport(name, gate_result, history.champion, history.challenger, history.last_decision)


def _stop_is_planned(plant: Plant, name: str) -> bool:
    """Tonight's files would have covered the last day."""
    now, zone = to_timestamp_ns(datetime.now(UTC), UTC), plant.config.zone
    stops = [period.bounds(zone) for period in plant.config.machine(name).idle]
    return any(since <= now and now - DAY < until for since, until in stops)
