"""From a night's outcomes and the history to what is news."""

from datetime import UTC, datetime

from forewarn.clock import DAY, instant
from forewarn.outcomes import Drift, Finding, Intake, MachineSummary, ModelSummary, Night, Ruling, Summary
from forewarn.pipeline.records import history_of
from forewarn.pipeline.told import Told
from forewarn.plant import Plant
from forewarn.reports.digest import Digest, MachineNews, ModelNews


def digest_for(plant: Plant, night: Night, told: Told, date: str, report: str) -> Digest:
    config = plant.config
    general = [str(failure) for failure in night.failures if not failure.subject]
    return Digest(
        plant=config.plant,
        date=date,
        zone=config.zone,
        simulated=config.simulated,
        snapshot=night.snapshot,
        release=night.release.number if night.release else None,
        problems=general + (night.release.problems if night.release else []),
        broken=bool(general),
        machines=[_machine(plant, name, night, told, date) for name in config.machines],
        report=report,
        public_url=config.email.public_url and config.email.public_url.rstrip("/"),
    )


def summarise(digest: Digest) -> Summary:
    return Summary(
        snapshot=digest.snapshot,
        report=f"reports/{digest.report}",
        machines={
            machine.name: MachineSummary(
                status=machine.status,
                new_rows=machine.new_rows,
                problems=machine.problems,
                drift={"verdict": machine.drift.verdict, "sensors": [each.sensor for each in machine.drift.findings]},
                bad_readings=machine.bad_readings,
                notes=machine.notes + [finding.sentence for finding in machine.drift.findings],
            )
            for machine in digest.machines
        },
        models={
            model.name: ModelSummary(
                decision=model.ruling.decision,
                reason=model.ruling.reason,
                champion=model.champion,
                challenger=model.challenger,
            )
            for machine in digest.machines
            for model in machine.models
        },
        release=digest.release,
        problems=digest.problems,
        broken=digest.broken,
    )


def finding_key(finding: Finding) -> str:
    return f"{finding.found} {finding.sensor}"


def _machine(plant: Plant, name: str, night: Night, told: Told, date: str) -> MachineNews:
    before, models = told.machine(name), [model.name for model in plant.config.models_of(name)]
    intake = night.intakes.get(name, Intake(rows=before.rows, newest=None, serial=before.serial))
    drift = night.drifts.get(name, Drift(verdict="too_little_data"))
    failures = [str(failure) for failure in night.failures if failure.subject in (name, *models)]
    problems = failures + night.problems_of(name)
    if not intake.rows and not problems:
        problems.append("Its files hold no rows for it. Check `where` on its source.")
    status = "failed" if failures or not intake.rows else "ok" if intake.files else "idle"
    return MachineNews(
        name=name,
        status=status,  # type: ignore[arg-type]
        new_rows=max(0, intake.rows - before.rows),
        newest=intake.newest,
        bad_readings=intake.bad_readings,
        problems=problems,
        notes=intake.notes,
        drift=drift,
        new_findings=[finding for finding in drift.findings if finding_key(finding) not in before.findings],
        silent=status == "idle" and told.date != date and not _stop_is_planned(plant, name),
        models=[_model(plant, model, night, told) for model in models],
    )


def _model(plant: Plant, name: str, night: Night, told: Told) -> ModelNews:
    history = history_of(plant, name)
    untold = [entry.ruling for entry in history.entries[told.entries.get(name, 0) :] if entry.action == "night"]
    promotions = [each for each in untold if each.decision == "promoted" and each.challenger == history.champion]
    tonight, last = night.rulings.get(name), history.last_night
    if untold:
        ruling = (promotions or untold)[-1]
    elif tonight and last and tonight.fingerprint == last.fingerprint:
        ruling = tonight if tonight.decision == "unchanged" else last  # the latter when this step is tried again
    else:
        ruling = Ruling(decision="unchanged", reason="No decision could be made tonight; the problems say why.")
    return ModelNews(name, ruling, history.champion, history.challenger, history.standing)


def _stop_is_planned(plant: Plant, name: str) -> bool:
    """Tonight's files would have covered the last day."""
    now, zone = instant(datetime.now(UTC), UTC), plant.config.zone
    stops = [period.bounds(zone) for period in plant.config.machine(name).idle]
    return any(since <= now and now - DAY < until for since, until in stops)
