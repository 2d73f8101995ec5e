"""Scoring one model on live readings, and turning its scores into events."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from forewarn_edge.bundle import Bundle
from forewarn_edge.stream.buffer import StreamBuffer
from forewarn_edge.stream.times import EPOCH

Event = dict[str, Any]
WARNING, CLEAR, STOPPED, CANNOT_JUDGE = "warning", "clear", "stopped", "cannot_judge"
BundleT = TypeVar("BundleT", bound=Bundle)


class StreamScorer(ABC, Generic[BundleT]):
    """The device's side of a kind of detector. It keeps one model's state, which outlasts a change of release."""

    bundle_type: type[BundleT]

    def __init__(self) -> None:
        self.state = CANNOT_JUDGE
        self._announced: tuple[str, str] | None = None

    @abstractmethod
    def prepare(self, bundle: BundleT, buffer: StreamBuffer) -> None:
        """Tell the buffer what a new bundle needs, above all how many past rows to `keep`."""

    @abstractmethod
    def score(self, bundle: BundleT, buffer: StreamBuffer, final: bool, with_scores: bool) -> Iterator[Event]:
        """The events for the buffer's `fresh` rows.

        With `final`, no more rows will come. `with_scores` asks for a `score` event for every row.
        """

    def change_state(self, state: str, detail: str = "") -> bool:
        """Enter a state. Returns whether that is news: the state or its `detail` differs from the last one."""
        is_news = self._announced != (state, detail)
        self.state, self._announced = state, (state, detail)
        return is_news

    def cannot_judge(self, reason: str) -> Iterator[Event]:
        """The event that says so, unless that is already the state."""
        if self.change_state(CANNOT_JUDGE):
            yield cannot_judge_event(reason)


def cannot_judge_event(reason: str) -> Event:
    """The event that a model gives no warnings from now on."""
    return {"type": CANNOT_JUDGE, "time": datetime.now(UTC).isoformat(), "reason": reason}


def iso_time(step: int, every: int) -> str:
    """The time of a step in ISO 8601, for a grid of `every` nanoseconds."""
    return (EPOCH + timedelta(microseconds=int(step) * every // 1000)).isoformat()
