"""The append-only history of decisions. It, and no alias in MLflow, says which version is the champion."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import Field

from forewarn.documents import VersionedDocument
from forewarn.evaluation.decision import GateResult
from forewarn.storage import file_name
from forewarn_edge.files import write_atomically

NIGHT = "the nightly gate"
_BY_NIGHT = b'"action":"night"'
"""In the line of every night's entry, so that people's entries are found without parsing all the others."""
Action = Literal["night", "promote", "rollback", "withdraw", "restore"]
_ACCEPTED = ("promoted", "awaiting_approval")


class LogEntry(VersionedDocument):
    """One decision on a model, by the gate or by a person."""

    format: Literal[1, 2] = 2
    """Format 2 adds the actions `withdraw` and `restore`, and bundles' hashes."""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    model: str
    actor: str = NIGHT
    action: Action = "night"
    """`restore` records a champion that was recovered from the releases. Its former number is in `against`."""
    champion: int | None
    """After this entry."""
    gate_result: GateResult = Field(alias="ruling")

    @property
    def outcome(self) -> str:
        """The decision in one word, as `forewarn history` shows it."""
        words = {"rollback": "rolled_back", "withdraw": "withdrawn", "restore": "restored" if self.champion else "lost"}
        return words.get(self.action, self.gate_result.decision)


class LogEntries(Sequence[LogEntry]):
    """A history's entries, each parsed when it is first asked for, since most questions need only the last few."""

    def __init__(self, lines: list[bytes], origin: Path) -> None:
        self.lines, self._parse = lines, cache(partial(LogEntry.parse, origin=origin))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, place: Any) -> Any:
        return list(map(self._parse, self.lines[place])) if isinstance(place, slice) else self._parse(self.lines[place])


@dataclass
class DecisionLog:
    """One model's entries, one JSON object a line."""

    folder: Path
    model: str

    @cached_property
    def entries(self) -> LogEntries:
        return LogEntries(self._whole_lines().splitlines(), self._path)

    @property
    def stamp(self) -> tuple[int, int] | None:
        """Changes whenever the history does, and is had without reading it."""
        return ((stat := self._path.stat()).st_mtime_ns, stat.st_size) if self._path.exists() else None

    @property
    def champion(self) -> int | None:
        """The version that devices should run."""
        return self.entries[-1].champion if self.entries else None

    @property
    def challenger(self) -> int | None:
        """The best candidate of the last night that trained any."""
        renumbered: dict[int | None, int | None] = {}
        for entry in reversed(self.entries):
            if entry.action == "restore":
                renumbered[entry.gate_result.against] = renumbered.get(entry.champion, entry.champion)
            elif entry.action == "night" and (number := entry.gate_result.challenger):
                return renumbered.get(number, number)
        return None

    @property
    def highest_version(self) -> int:
        """The highest version number that the history names, or 0."""
        return max((entry.gate_result.challenger or 0 for entry in self.entries), default=0)

    @property
    def last_night(self) -> GateResult | None:
        """The gate's last result."""
        return next((entry.gate_result for entry in reversed(self.entries) if entry.action == "night"), None)

    @property
    def last_decision(self) -> GateResult | None:
        """The gate's last result other than `unchanged`: on a challenger, or on why there is none."""
        nights = (entry.gate_result for entry in reversed(self.entries) if entry.action == "night")
        return next((result for result in nights if result.decision != "unchanged"), None)

    @property
    def is_rolled_back(self) -> bool:
        """Whether automatic promotion is paused. After a rollback or a withdrawal it is, until a person promotes."""
        places = (place for place, line in enumerate(self.entries.lines) if _BY_NIGHT not in line)
        actions = (self.entries[place].action for place in reversed(list(places)))
        by_hand = (action for action in actions if action not in ("night", "restore"))
        return next(by_hand, None) in ("rollback", "withdraw")

    @property
    def state(self) -> str:
        """Changes with the champion, with the challenger, and with every decision by a person."""
        by_hand = sum(_BY_NIGHT not in line for line in self.entries.lines)
        return f"{self.champion}-{self.challenger}-{by_hand}"

    @property
    def decisive_entry(self) -> LogEntry | None:
        """The entry that made the champion what it is, or that left the model without one."""
        changes = (each for each in reversed(self.entries) if each.action != "night" or each.outcome == "promoted")
        return next(changes, None)

    def objection_to(self, version: int) -> LogEntry | None:
        """The entry in which the gate refused a version, or a person took it off the devices, if that still stands."""
        for entry in reversed(self.entries):
            result = entry.gate_result
            if entry.action in ("rollback", "withdraw") and result.against == version:
                return entry
            if result.challenger == version and result.decision != "unchanged":
                return None if result.decision in _ACCEPTED else entry
        return None

    def refusal_of(self, version: int, inputs_hash: str | None = None) -> LogEntry | None:
        """The entry in which the gate refused a version, if it did.

        The gate judges only a night's best candidate. With a version's `inputs_hash`, that refusal counts for it too.
        """
        for entry in reversed(self.entries):
            result = entry.gate_result
            if (
                entry.action == "night"
                and result.challenger
                and (result.challenger == version or result.inputs_hash == inputs_hash)
            ):
                return None if result.decision in _ACCEPTED else entry
        return None

    @property
    def champions(self) -> list[int]:
        """The champions that led up to this one, which is last. Those that were rolled back are left out."""
        champions: list[int] = []
        for entry in self.entries:
            if entry.champion is None:
                champions.clear()
                continue
            if entry.action == "restore" and entry.gate_result.against in champions:
                champions.remove(entry.gate_result.against)
            while entry.action == "rollback" and entry.champion in champions[:-1]:
                champions.pop()
            if champions[-1:] != [entry.champion]:
                champions.append(entry.champion)
        return champions

    def sha256_of(self, version: int) -> str | None:
        """The hash of the bundle that was judged or promoted under a number, if the history has it."""
        results = (entry.gate_result for entry in reversed(self.entries))
        return next((each.bundle_sha256 for each in results if each.challenger == version and each.bundle_sha256), None)

    def move_to(self, model: str) -> None:
        """Give the history to another model, in place of any that it has."""
        if self.entries:
            lines = [entry.model_copy(update={"model": model}).model_dump_json() + "\n" for entry in self.entries]
            write_atomically(DecisionLog(self.folder, model)._path, "".join(lines).encode())
            self._path.unlink()

    def append(self, entry: LogEntry) -> None:
        """Add an entry, and wait until it is on disk."""
        lines, end, line = self.entries.lines, len(self._whole_lines()), entry.model_dump_json().encode()
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.truncate(end)
            file.write(line + b"\n")
            file.flush()
            os.fsync(file.fileno())
        lines.append(line)

    def _whole_lines(self) -> bytes:
        """A line without its end was cut short by a crash, and never counted."""
        content = self._path.read_bytes() if self._path.exists() else b""
        return content[: content.rfind(b"\n") + 1]

    @property
    def _path(self) -> Path:
        return self.folder / f"{file_name(self.model)}.jsonl"


def logged_models(folder: Path) -> list[str]:
    """Every model that has a history, whether it is still in the config or not."""
    return sorted(unquote(path.stem) for path in folder.glob("*.jsonl"))
