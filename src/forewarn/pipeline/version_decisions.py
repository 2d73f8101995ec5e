"""Showing on each version in MLflow what was decided about it. The history is the source, and this is a copy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import takewhile
from textwrap import shorten

from forewarn.hashing import short_hash
from forewarn.registry.decision_log import DecisionLog, LogEntry
from forewarn.registry.description import with_decisions
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.mlflow_registry import Registry
from forewarn.reporting.rendering import markdown_text

DECISION_TAGS = ("decision", "reason", "status")
"""The gate's decision and its reason, and what has become of a version that was once the champion."""
_LAST_SHOWN = "history"
"""The tag of a registered model that holds a hash of the last entry that its versions show."""
_LONGEST_REASON = 700


@dataclass
class _Decisions:
    """What the history says of one version."""

    gate: LogEntry | None = None
    change: LogEntry | None = None
    """The last entry that made it the champion, or ended that."""
    status: str = ""

    @property
    def tags(self) -> dict[str, str]:
        tags = {"status": self.status} if self.status else {}
        if self.gate:
            tags |= {"decision": self.gate.outcome, "reason": _short(self.gate.gate_result.reason)}
        return tags

    def paragraphs(self, zone: tzinfo) -> Iterator[str]:
        """The latest first."""
        if (change := self.change) and change is not self.gate:
            title = {"champion": "Made champion", "replaced": f"Replaced with version {change.champion}"}
            reason = "" if self.status == "replaced" else change.gate_result.reason
            yield _paragraph(title.get(self.status, self.status), change, zone, reason)
        if self.gate:
            yield _paragraph(self.gate.outcome, self.gate, zone, self.gate.gate_result.reason)


def before_the_gate(draft: ModelVersionDraft, challenger: str) -> dict[str, str]:
    """Start a new version's description with its standing, and return that as tags. The gate sees only `challenger`."""
    if draft.candidate == challenger:
        decision, reason = "undecided", "The gate has not recorded a decision on it."
    else:
        decision, reason = "not_chosen", f"The night's challenger was {challenger}, which validation chose."
    draft.description = with_decisions(draft.description, f"**{_title(decision)}.** {markdown_text(reason)}")
    return {"decision": decision, "reason": reason}


def show_decisions(registry: Registry, history: DecisionLog, zone: tzinfo) -> None:
    """Bring a model's versions up to date with its history. If they are, MLflow's client is not needed."""
    if (tags := registry.model_tags(history.model)) is None:
        return
    lines = history.entries.lines
    new = list(takewhile(lambda line: short_hash(line) != tags.get(_LAST_SHOWN), reversed(lines)))
    if not new:
        return
    new_entries = history.entries[-len(new) :]
    for number, decisions in _by_version(history).items():
        if any(entry is decisions.gate or entry is decisions.change for entry in new_entries):
            registry.annotate(history.model, number, decisions.tags, "\n\n".join(decisions.paragraphs(zone)))
    registry.client.set_registered_model_tag(history.model, _LAST_SHOWN, short_hash(lines[-1]))


def _by_version(history: DecisionLog) -> dict[int, _Decisions]:
    """The decisions on each version that the history names."""
    versions: dict[int, _Decisions] = defaultdict(_Decisions)
    before = None
    for entry in history.entries:
        if entry.action == "night" and entry.gate_result.challenger:
            versions[entry.gate_result.challenger].gate = entry
        if before and entry.champion != before:
            is_replaced = entry.champion and entry.action != "rollback"
            versions[before].change, versions[before].status = entry, "replaced" if is_replaced else entry.outcome
        if entry.champion and (entry.champion != before or entry.action == "promote"):
            versions[entry.champion].change, versions[entry.champion].status = entry, "champion"
        before = entry.champion
    return versions


def _paragraph(title: str, entry: LogEntry, zone: tzinfo, reason: str) -> str:
    who, when = markdown_text(entry.actor), f"{entry.time.astimezone(zone):%Y-%m-%d %H:%M %Z}"
    return f"**{_title(title)}** ({who}, {when}). {markdown_text(_short(reason))}".strip()


def _title(word: str) -> str:
    return word.replace("_", " ").capitalize()


def _short(reason: str) -> str:
    return shorten(reason, _LONGEST_REASON)
