"""A leak as a device follows it, from its first cycle until it is mended."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median

from forewarn_edge.cycles.leaks import AirCost, leak_in_words, rounded_rate
from forewarn_edge.stream.scorer import Event

NEWS_SHARE, NEWS_RATE = 0.2, 2.0
"""A leak is announced again once its rate has moved by this share, and by this many L/min."""


@dataclass
class LiveLeak:
    """One cylinder's leak. It is not stored, so after a restart `since` and the totals begin again."""

    cylinder: str | None
    since: str
    litres: float = 0
    announced_rate: float = 0
    _rates: deque[float] = field(default_factory=lambda: deque(maxlen=3))

    def add(self, rate: float, minutes: float) -> None:
        """Count a cycle in which it leaked."""
        self._rates.append(rate)
        self.litres += rate * minutes

    def could_read(self, rate: float) -> bool:
        """Whether a healthy cycle's rate may still be this leak. The smallest one hovers around the limit."""
        return self.announced_rate > 0 and rate > median(self._rates) / 2

    def announce(self) -> str:
        """What a warning says of it. This changes only with news, so scatter does not repeat the warning."""
        rate, before = median(self._rates), self.announced_rate
        if not before or abs(rate - before) > max(NEWS_SHARE * before, NEWS_RATE):
            self.announced_rate = rate
        return leak_in_words(self.cylinder, self.announced_rate)

    def fields(self, cost: AirCost) -> Event:
        """Its start and its cost, for an event."""
        energy = {"so_far": cost.kwh(self.litres), "per_year": cost.kwh_per_year(rounded_rate(median(self._rates)))}
        fields: Event = {"since": self.since} | {f"kwh_{span}": round(kwh, 4) for span, kwh in energy.items()}
        if cost.price_per_kwh:
            fields |= {f"cost_{span}": round(kwh * cost.price_per_kwh, 4) for span, kwh in energy.items()}
        return fields

    def warning_fields(self, cost: AirCost) -> Event:
        """With the assumptions, and a line for people."""
        yearly = cost.in_words(cost.kwh_per_year(rounded_rate(self.announced_rate)))
        reason = f"{leak_in_words(self.cylinder, self.announced_rate)}, which wastes {yearly} a year"
        return self.fields(cost) | {"reason": reason, "assumptions": cost.model_dump()}
