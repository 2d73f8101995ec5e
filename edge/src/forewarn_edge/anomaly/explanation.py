"""Which sensors are behind an anomaly score, what they should have read, and whether a sensor has failed."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from forewarn_edge.anomaly.normal import Check, Normal, Reference
from forewarn_edge.anomaly.warning_policy import RELEASE, THRESHOLD
from forewarn_edge.anomaly.windows import Windows
from forewarn_edge.grid import Floats

MOST_SENSORS = 3
GROSS = 3
"""A level so many limits away is far outside anything that the sensor has read."""
Cause = Literal["sensor", "process", "unknown"]
_OWN_CHECKS = [Check.LEVEL, Check.JUMP, Check.ROUGHNESS]
"""Those that look at no other sensor."""
_CAUSES: dict[Cause, str] = {
    "sensor": "This looks like a failed sensor.",
    "process": "Several sensors have changed, so this looks like a change in the machine or its process.",
    "unknown": "No other sensor has changed, so the cause is this sensor or something close to it.",
}


@dataclass(frozen=True)
class Departure:
    """One sensor against what was expected of it. For ROUGHNESS, the figures are its mean change from row to row."""

    sensor: str
    check: Check
    actual: float
    expected: float

    def __str__(self) -> str:
        actual, expected = _told_apart(self.actual, self.expected)
        if self.check != Check.ROUGHNESS:
            how = "jumped to" if self.check == Check.JUMP else "averaged" if self.check >= Check.SLOW else "read"
            return f"`{self.sensor}` {how} {actual} where {expected} was expected"
        if self.actual == 0:
            return f"`{self.sensor}` stood still"
        return f"`{self.sensor}` changed by {actual} from row to row where {expected} is usual"


@dataclass(frozen=True)
class Explanation:
    """The sensors behind one row's score, strongest first."""

    departures: list[Departure]
    cause: Cause

    @property
    def sensors(self) -> list[str]:
        return [each.sensor for each in self.departures]

    @property
    def fields(self) -> dict[str, Any]:
        """The explanation as the fields of a device's event."""
        departures = [vars(each) | {"check": each.check.name.lower()} for each in self.departures]
        return {"sensors": self.sensors, "departures": departures, "cause": self.cause, "explanation": str(self)}

    def __str__(self) -> str:
        if not self.departures:
            return "No single sensor stands out."
        return f"{'; '.join(map(str, self.departures))}. {_CAUSES[self.cause]}"


def explain(normal: Normal, windows: Windows) -> Explanation:
    """Explain the one row of `windows`."""
    departures, ratios = (normal.departures(windows) - normal.centres)[0], np.abs(normal.ratios(windows))[0]
    if not ratios.any():
        return Explanation([], "unknown")
    least = min(THRESHOLD, RELEASE * ratios.max())  # a user's own detector may warn while no check does
    found = _out_of_relation(normal, windows, departures, ratios, least)
    for sensor in np.argsort(-ratios[_OWN_CHECKS].max(axis=0)).tolist():
        check = _OWN_CHECKS[ratios[_OWN_CHECKS, sensor].argmax()]
        is_still = ratios[Check.ROUGHNESS, sensor] >= least and windows.roughness[0, sensor] == 0
        if is_still or (ratios[check, sensor] >= least and sensor not in found):
            found[sensor] = _on_its_own(normal, windows, Check.ROUGHNESS if is_still else check, sensor)
    ranked = sorted(found, key=lambda sensor: -ratios[:, sensor].max())
    return Explanation([found[sensor] for sensor in ranked[:MOST_SENSORS]], _cause(normal, ratios, found))


def _out_of_relation(
    normal: Normal, windows: Windows, departures: Floats, ratios: Floats, least: float
) -> dict[int, Departure]:
    """The fewest sensors that account for the strongest check of relations. One wrong sensor upsets many."""
    references = {Check.RELATION: normal.present, Check.SLOW: normal.slow, Check.ANCHOR: normal.anchor}
    check = max(references, key=lambda each: ratios[each].max())
    if ratios[check].max() < least:
        return {}
    actual = (windows.now if check == Check.RELATION else windows.slow.median(windows.slow.means))[0]
    bounds = normal.limits[0, :, check].mean(axis=0) + normal.doubts(windows)[0, check]
    errors = _isolate(references[check], departures[check], bounds, ratios[check], least)
    return {
        sensor: Departure(normal.sensors[sensor], check, float(actual[sensor]), float(actual[sensor] - error))
        for sensor, error in errors.items()
    }


def _isolate(
    reference: Reference, departures: Floats, bounds: Floats, ratios: Floats, least: float
) -> dict[int, float]:
    """Correct one sensor after another, each time the one that leaves the least. Returns their errors."""
    is_checked = ~np.isnan(departures)
    standardised, weights = np.nan_to_num(departures / reference.scale), reference.weights

    def corrected(sensors: list[int]) -> tuple[Floats, Floats]:
        errors = np.linalg.lstsq(weights[np.ix_(sensors, sensors)].T, standardised[sensors], rcond=None)[0]
        return errors, np.abs(standardised - errors @ weights[sensors]) * reference.scale / bounds * is_checked

    chosen: list[int] = []
    left = ratios
    while len(chosen) < MOST_SENSORS and left.max() >= least:
        suspects = [each for each in np.argsort(-left)[:10].tolist() if is_checked[each] and each not in chosen]
        if not suspects:
            break
        chosen.append(min(suspects, key=lambda each: np.square(corrected([*chosen, each])[1]).sum()))
        errors, left = corrected(chosen)
    return dict(zip(chosen, (errors * reference.scale[chosen]).tolist(), strict=True))


def _on_its_own(normal: Normal, windows: Windows, check: Check, sensor: int) -> Departure:
    usual_roughness = np.maximum(np.exp(normal.centres[Check.ROUGHNESS]) - normal.least_roughness, 0)
    actual, expected = {
        Check.LEVEL: (windows.now[0], normal.present.mean + normal.centres[check]),
        Check.JUMP: (windows.now[0], windows.recent[0]),
        Check.ROUGHNESS: (windows.roughness[0], usual_roughness),
    }[check]
    return Departure(normal.sensors[sensor], check, float(actual[sensor]), float(expected[sensor]))


def _cause(normal: Normal, ratios: Floats, found: dict[int, Departure]) -> Cause:
    """A sensor has failed if it alone stands still, or reads far out of range while those that it follows do not."""
    if len(found) > 1:
        return "process"
    ((sensor, departure),) = found.items()
    is_still = departure.check == Check.ROUGHNESS and departure.actual == 0
    is_absurd = normal.present.follows[sensor] and ratios[Check.LEVEL, sensor] >= GROSS
    return "sensor" if is_still or is_absurd else "unknown"


def _told_apart(*values: float) -> list[str]:
    """Two numbers with the decimals that show two digits of their difference."""
    decimals = int(np.clip(1 - np.floor(np.log10(abs(values[0] - values[1]) or 1)), 0, 9))
    return [f"{value:,.{decimals}f}" for value in values]
