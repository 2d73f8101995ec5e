"""A leak's place, size and cost, as the plant and the device both state them. Rates are in standard L/min."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from forewarn_edge.grid import Floats

COVERAGE = 0.9
"""The share of true rates that a leak's interval is meant to hold."""


class ClassLeak(BaseModel):
    """The leak that a class was recorded with."""

    cylinder: str | None = None
    leak: float


@dataclass(frozen=True)
class LeakEstimates:
    """The leak in each of some cycles. Its rates are NaN for a cycle that is neither healthy nor a leak with a size."""

    is_leak: NDArray[np.bool_]
    cylinder: NDArray[np.object_]
    """None unless it is a leak whose classes name a cylinder."""
    rate: Floats
    """For a healthy cycle this is too small to tell from none."""
    low: Floats
    high: Floats

    @property
    def columns(self) -> dict[str, Any]:
        """The columns of a table, in which a healthy cycle's leak is 0."""
        leak, low = (each * self.is_leak for each in (self.rate, self.low))
        return {"cylinder": self.cylinder, "leak": leak, "leak_low": low, "leak_high": self.high}


class AirCost(BaseModel):
    """The assumptions by which a leak is priced."""

    kwh_per_m3: float
    hours_per_year: float
    price_per_kwh: float | None
    currency: str

    def kwh(self, litres: float) -> float:
        """The energy that it takes to compress so much air."""
        return litres / 1000 * self.kwh_per_m3

    def kwh_per_year(self, rate: float) -> float:
        """The energy that a leak of this rate wastes in a year."""
        return self.kwh(rate * 60 * self.hours_per_year)

    def in_words(self, kwh: float) -> str:
        """Some energy and its price, for the middle of a sentence."""
        money = f", or {_amount(kwh * self.price_per_kwh)} {self.currency}," if self.price_per_kwh else ""
        return f"{_amount(kwh)} kWh{money}"

    @property
    def assumptions(self) -> str:
        """As a sentence."""
        price = f", at {self.price_per_kwh:g} {self.currency} per kWh" if self.price_per_kwh else ""
        return (
            f"This assumes that it leaks whenever the machine cycles, {self.hours_per_year:,g} hours a year, "
            f"and that air takes {self.kwh_per_m3:g} kWh per cubic metre{price}."
        )


def rounded_rate(rate: float) -> float:
    """A rate as it is stated and priced: in whole L/min from 10, and in tenths below."""
    return round(rate, 0 if rate >= 10 else 1)


def leak_in_words(cylinder: str | None, rate: float) -> str:
    """Where it leaks and how much, without a full stop."""
    return f"{f'Cylinder {cylinder}' if cylinder else 'The circuit'} leaks about {rounded_rate(rate):g} L/min"


def _amount(value: float) -> str:
    if value < 0.01:
        return "under 0.01"
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}"
