"""What is normal for a machine, and how far some rows depart from it.

Each sensor is put through the same few checks. A check gives a departure, and has a limit on either side of zero.
"""

from enum import IntEnum
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from forewarn_edge.anomaly.windows import Spans, Windows
from forewarn_edge.grid import Floats, Mask

Array = Annotated[
    Any,
    PlainValidator(lambda values: np.asarray(values, np.float32)),
    PlainSerializer(lambda array: array.astype(str).astype(float).tolist()),  # with no more digits than it has
]
"""Single-precision numbers, stored as nested lists."""
EXTRAPOLATION_ERROR = 0.5
"""The share by which a relation may be wrong about how far a sensor is outside the range that it learned."""
MISSING_ERROR = 3.0
"""The deviations by which a sensor without a reading may differ from its mean."""


class Check(IntEnum):
    """What a sensor is compared with."""

    LEVEL = 0
    """Its usual level."""
    RELATION = 1
    """What the other sensors say that it should read, if it follows them."""
    JUMP = 2
    """Its own level of a little while ago. This suits sensors that wander."""
    ROUGHNESS = 3
    """Its usual changes from row to row, as a logarithm."""
    SLOW = 4
    """The same as RELATION, or else LEVEL, over hours. That shows smaller departures."""
    ANCHOR = 5
    """The same as SLOW, but by a reference that later nights do not change."""


class Reference(BaseModel):
    """Each sensor as a linear function of the others or, if it follows none, as a constant."""

    mean: Array
    scale: Array
    low: Array
    high: Array
    """The range that it learned from."""
    weights: Array
    """A standardised row times this is each sensor's standardised departure."""

    @property
    def follows(self) -> Mask:
        """For each sensor, whether it follows others."""
        return np.count_nonzero(self.weights, axis=0) > 1

    def standardised(self, values: Floats) -> Floats:
        """Rows in deviations from the mean. A missing reading is 0."""
        return np.where(np.isnan(values), np.float32(0), (values - self.mean) / self.scale)

    def departures(self, values: Floats) -> Floats:
        """How far each reading is above what is expected of it, in the sensor's units."""
        # In double precision, so that the sum does not depend on how many rows are scored at once.
        departures = (self.standardised(values).astype(np.float64) @ self.weights).astype(np.float32) * self.scale
        return np.where(np.isnan(values), np.nan, departures)

    def doubt(self, values: Floats) -> Floats:
        """How wrong each expectation may be, because other sensors are missing or outside the learned range."""
        outside = np.maximum(np.maximum(values - self.high, self.low - values), 0) / self.scale
        errors = np.where(np.isnan(values), np.float32(MISSING_ERROR), EXTRAPOLATION_ERROR * outside)
        return errors @ np.abs(self.weights - np.eye(len(self.weights), dtype=np.float32)) * self.scale


class Normal(BaseModel):
    """A machine's normal running."""

    sensors: list[str]
    spans: Spans
    present: Reference
    slow: Reference
    anchor: Reference
    least_roughness: Array
    """It is added before the logarithm is taken, so that one flicker of a coarse sensor is no departure."""
    centres: Array = None
    """The usual departure, as checks by sensors."""
    limits: Array = None
    """The distance from the centre that is still normal: (settled, starting up) by (below, above) by the same."""

    def departures(self, windows: Windows) -> Floats:
        """Rows by checks by sensors. NaN where a check cannot be made."""
        present, blocks = self.present, windows.slow
        # A return from a level never seen is no jump, and nor is a return to the level of the last hours.
        home = np.where((windows.recent < present.low) | (windows.recent > present.high), present.mean, windows.recent)
        before = blocks.median(blocks.means)
        low, high = np.minimum(windows.recent, np.fmin(home, before)), np.maximum(windows.recent, np.fmax(home, before))
        by_check = [
            windows.now - present.mean,
            np.where(present.follows, present.departures(windows.now), np.nan),
            windows.now - windows.now.clip(low, high),
            np.log(windows.roughness + self.least_roughness),
            blocks.median(self.slow.departures(blocks.means)),
            blocks.median(self.anchor.departures(blocks.means)),
        ]
        return np.stack(by_check, axis=1)

    def doubts(self, windows: Windows) -> Floats:
        """What is added to the limits, in the shape of `departures`."""
        blocks, doubts = windows.slow, np.zeros((len(windows.now), len(Check), len(self.sensors)), np.float32)
        # A lasting shift and the noise on top of it do not add up, or a shift near the limit would warn on and off.
        before = blocks.median(blocks.means)
        shift, noise = before - self.present.mean, windows.now - before
        doubts[:, Check.LEVEL] = np.where(shift * noise > 0, np.minimum(np.abs(shift), np.abs(noise)), 0)
        doubts[:, Check.RELATION] = self.present.doubt(windows.now)
        for check, reference in (Check.SLOW, self.slow), (Check.ANCHOR, self.anchor):
            doubts[:, check] = blocks.median(reference.doubt(blocks.means))
        return doubts

    def is_starting(self, windows: Windows) -> Mask:
        """For each row, whether the machine has just started."""
        return windows.age < self.spans.start_up

    def ratios(self, windows: Windows) -> Floats:
        """Each departure as a multiple of its limit, with its sign. It is 0 where a check cannot be made."""
        return ratios(
            self.departures(windows) - self.centres, self.limits, self.is_starting(windows), self.doubts(windows)
        )


def ratios(departures: Floats, limits: Floats, is_starting: Mask, doubts: Floats) -> Floats:
    """Departures from the centre, as multiples of their limits."""
    is_below = departures < 0
    bounds = np.where(is_below, *limits[0])
    bounds[is_starting] = np.where(is_below[is_starting], *limits[1])
    found = departures / (bounds + doubts)
    found[np.isnan(found)] = 0
    return found
