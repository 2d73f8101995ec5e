"""Open items: what needs a person, from when it began until it is mended.

Each night's problems are matched against the items of the night before. Times are in nanoseconds since 1970.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from forewarn.hashing import short_hash
from forewarn.results import Problem
from forewarn.summary import ItemSummary
from forewarn.times import DAY, to_datetime

REMIND_AFTER = 7 * DAY - DAY // 2
"""An item that nobody has acknowledged counts as a change again each week, so `when: on_change` cannot bury it."""

ItemKey = tuple[str | None, str, str]


class Acknowledgement(BaseModel):
    """Somebody's word that they are dealing with an item."""

    by: str
    time: int
    note: str = ""


class OpenItem(BaseModel):
    """A problem, followed from night to night."""

    id: str
    step: str
    machine: str | None
    kind: str
    subject: str
    message: str
    advice: str
    once: bool
    since: int
    announced: int
    """When it was new, or when people were last reminded of it."""
    checked: bool = True
    """False if the last night could not tell whether it still holds."""
    acknowledgement: Acknowledgement | None = None

    @property
    def key(self) -> ItemKey:
        """What identifies it from night to night."""
        return self.machine, self.kind, self.subject

    @property
    def model(self) -> str:
        """The model that it is about, if any. Such a subject is the model's name, perhaps with `: detail`."""
        return self.subject.partition(":")[0]

    @property
    def title(self) -> str:
        """Its kind, in words."""
        return self.kind.replace("_", " ")

    @property
    def is_failure(self) -> bool:
        """Whether it is a step that failed."""
        return self.kind == f"{self.step}_failed"

    def summary(self) -> ItemSummary:
        """The item as the JSON shows it."""
        return ItemSummary(
            id=self.id,
            machine=self.machine,
            kind=self.kind,
            since=to_datetime(self.since).isoformat(timespec="seconds"),
            message=self.message,
            advice=self.advice,
            acknowledged_by=self.acknowledgement.by if self.acknowledgement else None,
        )


@dataclass(frozen=True)
class ItemChanges:
    """The items after a night. The `new` ones are among the `open` ones."""

    open: list[OpenItem]
    new: list[OpenItem]
    ended: list[OpenItem]


def update_items(
    items: Sequence[OpenItem], problems: Iterable[Problem], was_checked: Callable[[OpenItem], bool], now: int, salt: str
) -> ItemChanges:
    """Match tonight's problems against the items so far.

    An item without a problem has ended if `was_checked` says so, and otherwise stays. New ids depend on `salt` and
    not on the clock, so a night that is run again after a crash gives out the same ones.
    """
    unmatched = {item.key: item for item in items}
    changes = ItemChanges(open=[], new=[], ended=[])
    for key, problem in _by_key(problems).items():
        if earlier := unmatched.pop(key, None):
            update = {"step": problem.step, "message": problem.message, "advice": problem.advice, "checked": True}
            changes.open.append(earlier.model_copy(update=update))
        else:
            changes.new.append(_new_item(key, problem, now, salt))
    changes.open.extend(changes.new)
    for item in unmatched.values():
        if item.once:
            continue
        if was_checked(item):
            changes.ended.append(item)
        else:
            changes.open.append(item.model_copy(update={"checked": False}))
    return replace(changes, open=by_urgency(changes.open))


def remind(items: Iterable[OpenItem], now: int) -> list[OpenItem]:
    """Mark the items that are due for a reminder as announced, and return them."""
    due = [item for item in items if not item.acknowledgement and now - item.announced >= REMIND_AFTER]
    for item in due:
        item.announced = now
    return due


def by_urgency(items: Iterable[OpenItem]) -> list[OpenItem]:
    """Unacknowledged items first. Among those, the whole plant's, then failed steps, then the newest.

    Of one night's items, a machine's anomaly or leak comes first, as it may be why its sensors look wrong.
    """

    def urgency(item: OpenItem) -> tuple[object, ...]:
        is_symptom = item.kind not in ("anomaly", "leak")
        first = bool(item.acknowledgement), bool(item.machine), not item.is_failure
        return *first, -item.announced, is_symptom, item.machine or ""

    return sorted(items, key=urgency)


def _by_key(problems: Iterable[Problem]) -> dict[ItemKey, Problem]:
    """Single events are told apart by their messages. Lasting problems with one key become one problem."""
    found: dict[ItemKey, Problem] = {}
    for problem in problems:
        subject = f"{problem.subject}: {short_hash(problem.message)[:8]}" if problem.once else problem.subject
        first = found.setdefault((problem.machine, problem.kind, subject), problem.model_copy())
        if problem.message not in first.message:
            first.message += f" {problem.message}"
    return found


def _new_item(key: ItemKey, problem: Problem, now: int, salt: str) -> OpenItem:
    return OpenItem(
        **problem.model_dump(exclude={"subject", "since"}),
        id=short_hash(key, salt)[:8],
        subject=key[2],
        since=now if problem.since is None else problem.since,
        announced=now,
    )
