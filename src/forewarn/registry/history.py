"""The append-only history of decisions. It, and no alias in MLflow, says which version is the champion."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from forewarn.files import Stored, file_name
from forewarn.outcomes import Ruling

NIGHT = "the nightly gate"


class Entry(Stored):
    format: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    model: str
    actor: str = NIGHT
    action: Literal["night", "promote", "rollback"] = "night"
    champion: int | None
    """After this entry."""
    ruling: Ruling


class Entries(Sequence[Entry]):
    """Parsed when they are asked for. Most questions are answered by the last few of years of nights."""

    def __init__(self, lines: list[bytes], origin: Path) -> None:
        self.lines, self._parse = lines, cache(partial(Entry.parse, origin=origin))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, place: Any) -> Any:
        return list(map(self._parse, self.lines[place])) if isinstance(place, slice) else self._parse(self.lines[place])


@dataclass
class History:
    """One model's entries, one JSON object a line."""

    folder: Path
    model: str

    @cached_property
    def entries(self) -> Entries:
        return Entries(self._whole_lines().splitlines(), self._path)

    @property
    def champion(self) -> int | None:
        return self.entries[-1].champion if self.entries else None

    @property
    def challenger(self) -> int | None:
        nights = (entry.ruling.challenger for entry in reversed(self.entries) if entry.action == "night")
        return next(filter(None, nights), None)

    @property
    def last_night(self) -> Ruling | None:
        return next((entry.ruling for entry in reversed(self.entries) if entry.action == "night"), None)

    @property
    def standing(self) -> Ruling | None:
        """The last ruling on a challenger, or on why there is none."""
        nights = (entry.ruling for entry in reversed(self.entries) if entry.action == "night")
        return next((ruling for ruling in nights if ruling.decision != "unchanged"), None)

    @property
    def is_rolled_back(self) -> bool:
        """A rollback stands until a person promotes."""
        return [entry.action for entry in self.entries if entry.action != "night"][-1:] == ["rollback"]

    @property
    def reigns(self) -> list[int]:
        """The champions that led up to this one, which is last. Those rolled back from are left out."""
        reigns: list[int] = []
        for entry in self.entries:
            if entry.champion is None:
                reigns.clear()
            elif entry.action == "rollback" and entry.champion in reigns:
                del reigns[len(reigns) - reigns[::-1].index(entry.champion) :]
            elif reigns[-1:] != [entry.champion]:
                reigns.append(entry.champion)
        return reigns

    def append(self, entry: Entry) -> None:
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
