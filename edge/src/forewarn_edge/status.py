"""What a device says of itself."""

from pydantic import BaseModel

LOSSES = ("missing", "overflows", "interruptions", "late", "absurd", "malformed", "dropped", "unrecorded")
"""The counts that mean a loss."""


class Status(BaseModel):
    """A device's report. The broker retains the last one, for the plant to read. The first agent left out `agent`."""

    device: str
    time: float
    machines: list[str]
    release: int
    switches: list[tuple[float, int]]
    versions: dict[str, int]
    states: dict[str, str]
    connected: bool
    refusal: str | None
    counts: dict[str, int]
    """Since the agent started."""
    warnings: list[tuple[str, str]] = []
    """The model and time of the last few."""
    agent: str | None = None
    """The agent's version."""
    id: str = ""
    run: str = ""
    serial: int = 0
    """With `run`, which is new each time the agent starts, it identifies this report."""
    problems: dict[str, str] = {}
    """What is wrong now, by the part of the device that it concerns."""
    lost: dict[str, int] = {}
    """Since the device was enrolled, by the keys of LOSSES."""
    last_losses: dict[str, str] = {}
    """The last loss of each cause in words, where more is known of it."""
    clock_error: float = 0
    """Seconds by which its clock is ahead. The plant fills this in, from the report's age at the broker."""

    @property
    def is_healthy(self) -> bool:
        """Whether it judges all its models, and nothing is wrong."""
        is_judging = bool(self.states) and "cannot_judge" not in self.states.values()
        return self.connected and is_judging and not self.refusal and not self.problems

    def __str__(self) -> str:
        blind = [model for model, state in self.states.items() if state == "cannot_judge"]
        warned = f", last warned at {self.warnings[-1][1][:16].replace('T', ' ')} UTC" if self.warnings else ""
        return f"{self.device} runs release {self.release}{warned}{f', and cannot judge {blind[0]}' if blind else ''}"
