"""`forewarn status` and `forewarn acknowledge`: what needs a person now, and saying that somebody is on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from forewarn.errors import ForewarnError, UsageError, suggest
from forewarn.plant import Plant
from forewarn.reporting.devices import Fleet, fleet_of
from forewarn.reporting.machine_problems import SENSOR_KINDS
from forewarn.reporting.model_problems import SETTLED_BY_HAND
from forewarn.reporting.nightly_report import headline_of
from forewarn.reporting.open_items import Acknowledgement, OpenItem, by_urgency
from forewarn.reporting.state import ReportState
from forewarn.stores import commit, history_of, known_drift
from forewarn.times import to_datetime

GRACE = timedelta(hours=12)
"""How long after its scheduled start a night's report counts as overdue."""


@dataclass(frozen=True)
class PlantStatus:
    """The plant as of its last report, less what people have settled since."""

    reported: ReportState
    items: list[OpenItem]
    plant: Plant
    fleet: Fleet
    is_overdue: bool
    """Whether a scheduled night has gone by without a report."""

    @cached_property
    def champions(self) -> dict[str, int | None]:
        """Each model's champion. It takes reading every history."""
        return {model: _champion(self.plant, model) for model in self.plant.config.models}

    @property
    def headline(self) -> str:
        """One line that says whether anything needs a person."""
        if not self.reported.report:
            return "No night has run yet"
        if self.is_overdue:
            return f"Action needed: no night has run since {self.reported.date}"
        failed = [name for name, machine in self.reported.machines.items() if machine.status == "failed"]
        if self.reported.format == 1:
            return "The open items are listed from the next night on"
        return headline_of(self.items, failed)

    def as_json(self) -> dict[str, Any]:
        """What `forewarn status --json` prints."""
        return {
            "headline": self.headline,
            "report": f"reports/{self.reported.report}" if self.reported.report else None,
            "overdue": self.is_overdue,
            "open": [item.summary().model_dump() for item in self.items],
            "models": {
                model: {"champion": champion, "devices": self.fleet.versions_of(model)}
                for model, champion in self.champions.items()
            },
        }


def status(plant: Plant, ask_broker: bool = True) -> PlantStatus:
    """The open items, and what each model's devices run."""
    reported = ReportState.of(plant)
    try:
        fleet = fleet_of(plant, refresh=ask_broker)[0]
    except OSError:  # the plant is read-only for this user
        fleet = fleet_of(plant, refresh=False)[0]
    return PlantStatus(
        reported=reported,
        items=by_urgency(item for item in reported.items if not _is_settled(plant, reported, item)),
        plant=plant,
        fleet=fleet,
        is_overdue=_is_overdue(plant, reported),
    )


def acknowledge(plant: Plant, ids: Sequence[str], actor: str, note: str = "") -> list[OpenItem]:
    """Say that `actor` is dealing with some items. They stay listed, but no longer head the email."""
    with plant.lock("history"):
        reported = ReportState.of(plant)
        items = {item.id: item for item in reported.items}
        for item_id in ids:
            if item_id not in items:
                raise UsageError(f"There is no open item `{item_id}`. {suggest(item_id, items)}")
            items[item_id].acknowledgement = Acknowledgement(by=actor, time=time.time_ns(), note=note)
        reported.save(ReportState.path(plant))
        commit(plant, f"Acknowledge {', '.join(ids)}")
    return [items[item_id] for item_id in ids]


def _is_settled(plant: Plant, reported: ReportState, item: OpenItem) -> bool:
    """Whether a person has accepted the finding, or decided on the model, since the last report."""
    try:
        if item.kind in SENSOR_KINDS and item.machine:
            return all(finding.sensor != item.subject for finding in known_drift(plant, item.machine).findings)
        if item.kind in SETTLED_BY_HAND:
            unreported = history_of(plant, item.model).entries[reported.entries.get(item.model, 0) :]
            return any(entry.action in ("promote", "rollback", "withdraw") for entry in unreported)
    except ForewarnError:  # a damaged file has an item of its own
        return False
    return False


def _champion(plant: Plant, model: str) -> int | None:
    try:
        return history_of(plant, model).champion
    except ForewarnError:  # as above
        return None


def next_night(plant: Plant, after: datetime) -> datetime:
    """The first time after another at which a night is scheduled to start."""
    from croniter import croniter

    return croniter(plant.config.schedule, after.astimezone(plant.config.zone)).get_next(datetime)


def _is_overdue(plant: Plant, reported: ReportState) -> bool:
    return reported.time is not None and datetime.now(UTC) > next_night(plant, to_datetime(reported.time)) + GRACE
