"""The append-only history of decisions. It, and no alias in MLflow, says which version is the champion."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from forewarn.documents import VersionedDocument
from forewarn.evaluation.decision import GateResult
from forewarn.storage import file_name

NIGHT = "the nightly gate"
_RECENT = 50


class LogEntry(VersionedDocument):
    format: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    model: str
    actor: str = NIGHT
    action: Literal["night", "promote", "rollback", "withdraw", "restore"] = "night"
    """`restore` registers a champion again, under a new number, after the registry has lost it."""
    champion: int | None
    """After this entry."""
    gate_result: GateResult = Field(alias="ruling")


class LogEntries(Sequence[LogEntry]):
    """Parsed when they are asked for. Most questions are answered by the last few of years of nights."""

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
    def champion(self) -> int | None:
        return self.entries[-1].champion if self.entries else None

    @property
    def challenger(self) -> int | None:
        nights = (entry.gate_result.challenger for entry in reversed(self.entries) if entry.action == "night")
        return next(filter(None, nights), None)

    @property
    def highest_version(self) -> int:
        """The highest version number that the history names, or 0."""
        named = (entry.gate_result.challenger for entry in self.entries[-_RECENT:] if entry.action != "night")
        return max(filter(None, [self.champion, self.challenger, *named]), default=0)

    @property
    def last_night(self) -> GateResult | None:
        return next((entry.gate_result for entry in reversed(self.entries) if entry.action == "night"), None)

    @property
    def last_decision(self) -> GateResult | None:
        """The last ruling on a challenger, or on why there is none."""
        nights = (entry.gate_result for entry in reversed(self.entries) if entry.action == "night")
        return next((gate_result for gate_result in nights if gate_result.decision != "unchanged"), None)

    @property
    def is_rolled_back(self) -> bool:
        """A rollback stands until a person promotes."""
        return [entry.action for entry in self.entries if entry.action != "night"][-1:] == ["rollback"]

    @property
    def champions(self) -> list[int]:
        """The champions that led up to this one, which is last. Those rolled back from are left out."""
        champions: list[int] = []
        for entry in self.entries:
            if entry.champion is None:
                champions.clear()
            elif entry.action == "rollback" and entry.champion in champions:
                del champions[len(champions) - champions[::-1].index(entry.champion) :]
            elif champions[-1:] != [entry.champion]:
                champions.append(entry.champion)
        return champions

    def append(self, entry: LogEntry) -> None:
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
