"""What became of each warning and each missed event, in a sentence. Times are in nanoseconds since 1970."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from forewarn.evaluation.evidence import Event, Evidence
from forewarn.times import format_duration

Outcome = Literal["followed", "during_event", "false", "too_early_to_tell", "no_event"]


@dataclass(frozen=True)
class Episode:
    """One unbroken warning. `rows` are its places in the evidence."""

    start: int
    end: int
    rows: slice


@dataclass(frozen=True)
class Outcomes:
    """Reads a model's evidence. Nothing is known after `known_until`; a silence over `longest_silence` is a gap."""

    evidence: Evidence
    known_until: int
    longest_silence: int

    @cached_property
    def episodes(self) -> list[Episode]:
        """The warnings, in order. For some kinds, a stop or a gap in the readings ends one."""
        evidence, bridges = self.evidence, self.evidence.lasts_through_stops
        rows = np.flatnonzero(~np.isnan(evidence.score)) if bridges else np.arange(len(evidence.times))
        times, warning = evidence.times[rows], evidence.warning[rows]
        joined = warning[1:] & warning[:-1] & (bridges | (np.diff(times) <= self.longest_silence))
        firsts = rows[warning & ~np.append(False, joined)[: len(warning)]].tolist()
        lasts = rows[warning & ~np.append(joined, False)[: len(warning)]].tolist()
        return [self._episode(first, last) for first, last in zip(firsts, lasts, strict=True)]

    def episode_in(self, start: int, end: int) -> Episode | None:
        """The warnings that were on at any time in a span, as one."""
        found = [each for each in self.episodes if each.start <= end and start <= each.end]
        return self._episode(found[0].rows.start, found[-1].rows.stop - 1) if found else None

    def is_unfinished(self, episode: Episode) -> bool:
        """Whether a warning is on in the last row that has a score."""
        later = self.evidence.score[episode.rows.stop :]
        return bool(np.isnan(later).all()) if self.evidence.lasts_through_stops else len(later) == 0

    def of_warning(self, episode: Episode) -> tuple[Outcome, str]:
        """What followed a warning, in a word and in a sentence."""
        evidence, wait = self.evidence, format_duration(self.evidence.follow_up)
        is_false = evidence.false_if_warned is not None and bool(evidence.false_if_warned[episode.rows].any())
        place = bisect_right(evidence.events, episode.start, key=lambda event: event.start)
        if place and self._latest_ends[place - 1] >= episode.start:
            event = next(each for each in reversed(evidence.events[:place]) if each.end >= episode.start)
            return "during_event", f"It began during {event.name}."
        if (following := evidence.events[place : place + 1]) and following[0].start <= episode.end + evidence.follow_up:
            event = following[0]
            sentence = f"{_capitalised(event.name)} followed {format_duration(event.start - episode.start)} later."
            if event.is_missed:
                sentence += " The warning was not on at the right time, so that event counts as missed."
            if is_false:
                sentence += f" Part of the warning had no event within {wait}, so it also counts as false."
            return "followed", sentence
        if episode.end + evidence.follow_up > self.known_until:
            seen = format_duration(self.known_until - episode.start)
            if self.is_unfinished(episode):
                return "too_early_to_tell", f"It was still on after {seen}, and no event had been recorded."
            return "too_early_to_tell", f"No event has followed in the first {seen}. One may still come."
        if is_false:
            return "false", f"No event followed within {wait} of its end, so it counts as a false warning."
        sentence = f"No event was recorded within {wait} of its end."
        if evidence.false_if_warned is not None:
            sentence += " It does not count as false: it came just after an event, before a gap, or has a verdict."
        return "no_event", sentence

    def totals(self, start: int, end: int) -> dict[str, int]:
        """The counts of a period, by the titles of their columns."""
        outcomes = [self.of_warning(each)[0] for each in self.episodes if each.end >= start and each.start < end]
        events = [each for each in self.evidence.events if start <= each.start < end]
        return {
            "Events": len(events),
            "Missed": sum(each.is_missed for each in events),
            "Warnings": len(outcomes),
            "With no event after": sum(each in ("false", "no_event") for each in outcomes),
        }

    def of_event(self, event: Event) -> str:
        """How the model did before an event."""
        evidence, name = self.evidence, _capitalised(event.name)
        peak = self.peak_before(event)
        if peak is None:
            return f"{name} came while the model had nothing to judge: the machine stood, or sent no readings."
        highest = f"The {evidence.score_name} reached {evidence.score[peak]:.3g} before it"
        highest += "." if evidence.threshold is None else f", against a threshold of {evidence.threshold:.3g}."
        if not event.is_missed:
            return f"{name} began, and does not count as missed. {highest}"
        if evidence.warning[self._rows_before(event)].any():
            return f"{name} was missed: a warning was on, but too early or too late to count. {highest}"
        return f"{name} came without a warning. {highest}"

    def peak_before(self, event: Event) -> int | None:
        """The row with the highest score shortly before an event, if any has a score."""
        rows = self._rows_before(event)
        scores = self.evidence.score[rows]
        return None if np.isnan(scores).all() else rows.start + int(np.nanargmax(scores))

    def commonest_class(self, episode: Episode) -> str | None:
        """What a classifier took most of a warning's rows for."""
        classes = self.evidence.classes
        return Counter(classes[episode.rows]).most_common(1)[0][0] if classes else None

    def _episode(self, first: int, last: int) -> Episode:
        return Episode(int(self.evidence.times[first]), int(self.evidence.times[last]), slice(first, last + 1))

    def _rows_before(self, event: Event) -> slice:
        first, after = self.evidence.times.searchsorted([event.start - self.evidence.follow_up, event.start]).tolist()
        return slice(first, after)

    @cached_property
    def _latest_ends(self) -> list[int]:
        return np.maximum.accumulate([event.end for event in self.evidence.events]).tolist()


def _capitalised(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]
