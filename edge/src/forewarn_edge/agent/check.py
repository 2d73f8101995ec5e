"""`forewarn-edge check`: listen for a while, and show whether the models would get what they need."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from forewarn_edge.agent.device import Device
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.inbox import Inbox
from forewarn_edge.agent.intake import Intake
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.subscriber import Subscriber
from forewarn_edge.agent.updates import Release
from forewarn_edge.broker import CLOCK_TOLERANCE
from forewarn_edge.stream.parser import Reading, RecordParser
from forewarn_edge.stream.times import offset_in_words

_SHORTEST = 3
"""The seconds that it listens even if every sensor has been heard."""
_MOST_OTHERS = 20


@dataclass
class Heard:
    """What has come of one sensor."""

    count: int = 0
    last: object = None
    number: float = math.nan
    """The last value, cleaned."""
    lags: list[float] = field(default_factory=list)
    """For each of its last readings, the seconds by which its time was behind the device's clock."""


class Check:
    """Listens as the agent would, beside it. It publishes nothing, and takes nothing from the agent's session."""

    def __init__(self, home: Path, device: Device, release: Release) -> None:
        self._device, self._problems, inbox = device, Problems(is_logged=False), Inbox()
        self._engine = ScoringEngine(device.allowance, live=True, machines=device.machines)
        self._engine.switch(release)
        self._subscriber = Subscriber(device.broker, inbox, self._problems) if device.broker else None
        self._intake = Intake(home, self._engine, inbox, self._problems, self._subscriber, self._note)
        self._heard: dict[str, dict[str, Heard]] = {machine: {} for machine in device.machines}
        self._faults: list[str] = []

    def listen(self, seconds: float) -> None:
        """Listen until each sensor has a usable value, or for `seconds` at the most."""
        self._intake.follow_release()
        if self._subscriber:
            self._subscriber.start()
        began = time.monotonic()
        try:
            while (elapsed := time.monotonic() - began) < seconds:
                self._intake.take()
                for buffer in self._engine.buffers.values():
                    buffer.advance()
                    buffer.fresh = 0
                if elapsed > _SHORTEST and (self.is_well or (self._problems.now and not self._intake.is_connected)):
                    break
        finally:
            self._faults = list(self._problems.now.values())
            self._intake.stop()

    @property
    def is_well(self) -> bool:
        """Whether every machine was heard, with a usable value of each sensor that its models read."""
        values = (self._of(machine, name).number for machine in self._heard for name in self._ranges(machine))
        return all(self._heard.values()) and not any(map(math.isnan, values)) and not self._faults

    def report(self) -> Iterator[str]:
        """The lines to print."""
        for machine in self._heard:
            yield from self._machine_report(machine)
            yield ""
        counts = self._engine.counts
        if counts["other_machine"]:
            yield f"Records that `where` left out: {counts['other_machine']:,}."
        if counts["malformed"]:
            yield f"Messages that could not be read: {counts['malformed']:,}. {self._engine.last_losses['malformed']}."
        yield from self._faults
        if not self.is_well:
            yield "Not all that is needed was heard."
        elif counts["malformed"] or any(self._doubts(machine) for machine in self._heard):
            yield "All that is needed was heard, but see the remarks above."
        else:
            yield "All is well."

    def _doubts(self, machine: str) -> bool:
        """Whether a value is far outside its range in training, or the clocks disagree."""
        heard = [(self._of(machine, name), ends) for name, ends in self._ranges(machine).items()]
        is_outside = any(ends and _is_well_outside(each.number, *ends) for each, ends in heard)
        usual, skews = self._lags(machine)
        return is_outside or bool(skews) or abs(usual) > CLOCK_TOLERANCE

    def _note(self, machine: str, reading: Reading, parser: RecordParser) -> None:
        for key, value in reading[1].items():
            heard = self._heard[machine].setdefault(key, Heard())
            heard.count, heard.last, heard.number = heard.count + 1, value, parser.cleaner(key).clean(value)
            heard.lags = [*heard.lags[-8:], time.time() - reading[0] / 1e9]

    def _ranges(self, machine: str) -> dict[str, tuple[float, float] | None]:
        """The sensors that a machine's models read, with their ranges in training."""
        bundles = [model.bundle for model in self._engine.release.models if model.released.machine == machine]
        known = {name: ends for bundle in bundles for name, ends in bundle.metadata.training_ranges.items()}
        return {name: known.get(name) for bundle in bundles for name in bundle.sensors}

    def _of(self, machine: str, sensor: str) -> Heard:
        return self._heard[machine].get(self._engine.buffers[machine].parser.key(sensor), Heard())

    def _machine_report(self, machine: str) -> Iterator[str]:
        live, parser = self._engine.release.live.get(machine), self._engine.buffers[machine].parser
        topics = ", ".join(topic.filter for topic in self._intake.decoders[machine].topics)
        ranges, heard = self._ranges(machine), self._heard[machine]
        yield f"{machine}, from {live.opcua if live and live.opcua else topics}{'' if ranges else ', has no model yet'}"
        shown = ranges or dict.fromkeys(parser.spellings.get(key, key) for key in heard)
        rows = [_row(name, self._of(machine, name), ends) for name, ends in shown.items()]
        yield from _aligned([("sensor", "heard", "last value", "in training", ""), *rows]) if rows else ()
        if others := [parser.spellings.get(key, key) for key in heard if key not in set(map(parser.key, shown))]:
            yield f"  Also heard: {', '.join(others[:_MOST_OTHERS])}{' and more' if others[_MOST_OTHERS:] else ''}."
        yield from self._clock_report(machine) if heard else ["  Nothing was heard."]

    def _clock_report(self, machine: str) -> Iterator[str]:
        (usual, skews), spellings = self._lags(machine), self._engine.buffers[machine].parser.spellings
        if self._intake.decoders[machine].uses_arrival:
            yield f"  The readings get their times from this device's clock: {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
        else:
            yield f"  The readings' times are {offset_in_words(usual)} this device's clock."
        for key, skew in skews.items():
            yield f"  The times of {spellings.get(key, key)} are {offset_in_words(skew)} the others'."

    def _lags(self, machine: str) -> tuple[float, dict[str, float]]:
        """The usual lag behind the device's clock, and by how much more any sensor lags that differs from it.

        A sensor's first reading may be an old one that the source has kept, so its least lag counts.
        """
        heard, allowance = self._heard[machine], max(self._device.allowance, 1)
        lags = {key: min(each.lags) for key, each in heard.items() if each.count > 1}
        usual = median(lags.values()) if lags else min(min(each.lags) for each in heard.values())
        return usual, {key: lag - usual for key, lag in lags.items() if abs(lag - usual) > allowance}


def _row(name: str, heard: Heard, ends: tuple[float, float] | None) -> tuple[str, ...]:
    value, remark = f"{heard.number:.5g}", ""
    if not heard.count:
        value, remark = "", "not heard"
    elif math.isnan(heard.number):
        value, remark = ascii(heard.last)[:24], "counts as no reading"
    elif ends and _is_well_outside(heard.number, *ends):
        remark = "outside that range: is the unit the same?"
    return name, f"{heard.count:,}", value, f"{ends[0]:.5g} to {ends[1]:.5g}" if ends else "", remark


def _is_well_outside(value: float, low: float, high: float) -> bool:
    margin = (high - low) / 10 + 1e-6 * abs(low)
    return not low - margin <= value <= high + margin


def _aligned(rows: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
