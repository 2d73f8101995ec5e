"""What the agent writes down for itself and for people: its state between runs, and the log of events."""

import logging
import os
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from forewarn_edge.agent.problems import Problems
from forewarn_edge.files import write_atomically

logger = logging.getLogger(__name__)
STATE = "state.json"


class AgentState(BaseModel):
    """What the agent must know of its earlier runs."""

    format: Literal[1] = 1
    lost: dict[str, int] = {}
    last_losses: dict[str, str] = {}
    topics: list[str] = []
    """Those that its session at the broker is subscribed to."""
    models: dict[str, tuple[str, int]] = {}
    """The machine and version of each model that subscribers have heard from."""
    unsettled: list[str] = []
    """The models whose last post to a webhook awaits its end."""

    @classmethod
    def load(cls, home: Path) -> Self:
        try:
            return cls.model_validate_json((home / STATE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            logger.warning("%s is damaged, so its counts start again.", home / STATE)
            return cls()

    def save(self, home: Path) -> None:
        write_atomically(home / STATE, self.model_dump_json(indent=1).encode())


class EventLog(RotatingFileHandler):
    """`warnings.jsonl`, and its two predecessors."""

    def __init__(self, home: Path, problems: Problems) -> None:
        path = home / "warnings.jsonl"
        super().__init__(path, maxBytes=20 * 2**20, backupCount=2, encoding="utf-8", delay=True)
        self._problems = problems
        with problems.writing("log"), path.open("a+b") as file:
            if file.tell() and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                file.write(b"\n")  # a power cut has left half a line

    def write(self, line: str) -> None:
        """Add a line."""
        with self._problems.writing("log"):
            self.emit(logging.makeLogRecord({"msg": line}))

    def mend(self) -> None:
        """Write what could not be written before."""
        with self._problems.writing("log"):
            self.flush()

    def handleError(self, record: logging.LogRecord) -> None:
        """Pass on the error that `emit` has caught."""
        raise
