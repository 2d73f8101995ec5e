"""A three-stage centrifugal compressor that feeds a factory, one row a minute.

A PI controller holds the header pressure with the inlet guide vanes (IGV). They cannot close past the
surge limit, so when demand falls further the pressure climbs, and a second controller vents the surplus
through the blow-off valve (BOV). Nothing schedules a blow-off: it follows from demand.

Two faults can be planted in the physics: a `FouledCooler` and a `WornBearing`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from forewarn.simulate.signals import lag, wander
from forewarn_edge.grid import Floats, Mask

MINUTES_A_DAY = 1440
SET_POINT = 7.0
"""bar. The blow-off controller works a little above it."""
VENT_POINT = 7.25
_SUBSTEPS = 4


@dataclass(frozen=True)
class Loop:
    """The true state of the control loop, a value a minute."""

    igv: Floats
    bov: Floats
    pressure: Floats
    flow: Floats
    """As a share of the design flow, like demand."""


@dataclass(frozen=True)
class Fault:
    """A fault that begins `start_day` days into the run, and grows evenly to its `severity` over `creep_days`."""

    start_day: float
    creep_days: float = 0
    severity: float = 0

    sensors: ClassVar[tuple[str, ...]]
    """The sensors in which it shows clearly, with the clearest first."""

    def __post_init__(self) -> None:
        if self.creep_days < 0 or self.severity < 0:
            raise ValueError("A fault's `creep_days` and `severity` cannot be negative.")

    def size(self, minutes: int) -> Floats:
        """Its severity in each minute of a run."""
        age = np.arange(minutes) - self.start_day * MINUTES_A_DAY
        return self.severity * np.clip((age + 1) / max(self.creep_days * MINUTES_A_DAY, 1), 0, 1)


@dataclass(frozen=True)
class FouledCooler(Fault):
    """Scale in the first intercooler. `severity` is the share of its heat transfer coefficient that is lost.

    At the default, air leaves the cooler about 2.5 degrees warmer at the usual load, for the same water and flow.
    That shows in `stage2_inlet_temperature` and `stage2_outlet_temperature`. It shows faintly in
    `stage3_inlet_temperature`, and in `motor_power` and `motor_current`, since warm air takes more work to compress.
    """

    severity: float = 0.10
    sensors = ("stage2_inlet_temperature", "stage2_outlet_temperature")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.severity >= 1:
            raise ValueError("A cooler cannot lose all of its heat transfer: `severity` must be below 1.")


@dataclass(frozen=True)
class WornBearing(Fault):
    """Wear in the drive-end bearing. `severity` is the share by which its friction has grown.

    At the default, `bearing_temperature_drive` stands about 3 degrees further above the oil at the usual load, and the
    wider clearance adds a tenth to `stage1_vibration`. The heat warms `oil_temperature` by under a degree, which
    `bearing_temperature_free` and `oil_pressure` follow. It shows faintly in `motor_power` and `motor_current`.
    """

    severity: float = 0.25
    sensors = ("bearing_temperature_drive", "stage1_vibration")


def compressor(
    days: int,
    seed: int = 0,
    start: str = "2026-03-02",
    surge_limit: float | Floats = 26.0,
    faults: Sequence[Fault] = (),
) -> pd.DataFrame:
    """29 signals and a `timestamp`. `surge_limit` is the least IGV at 20 degrees, as one value or one a minute.

    A longer run with the same seed begins with the same rows. Faults change neither the weather, the demand nor
    the noise, so a run differs from its healthy twin only by what they cause:

        compressor(90, faults=[FouledCooler(start_day=30, creep_days=60)])
    """
    times = pd.date_range(start, periods=days * MINUTES_A_DAY, freq="min")
    weather, factory, instruments = np.random.default_rng(seed).spawn(3)
    hour = (times.hour + times.minute / 60).to_numpy()
    ambient = 19 + 4 * np.sin((hour - 9) * np.pi / 12) + wander(weather, len(times), 900, 1.5)
    running = ~((times.dayofweek == 6) & (hour >= 6) & (hour < 18))  # Sunday's maintenance stop
    demand = _demand(hour, factory)
    loop = _control(demand, surge_limit + 0.5 * (ambient - 20), running)
    signals = _instruments(loop, demand, ambient, running, faults, instruments)
    return pd.DataFrame({"timestamp": times, **signals})


def _demand(hour: Floats, random: np.random.Generator) -> Floats:
    """Shifts set the level, with a lull before dawn. Production lines also wind down for a while."""
    ripple, pauses = random.spawn(2)
    level = lag(np.select([(hour >= 1) & (hour < 5), (hour >= 6) & (hour < 22)], [0.30, 0.79], 0.72), 12)
    idle = np.zeros(len(hour) + 200)
    minute = 0
    while (minute := minute + 20 + int(pauses.exponential(75))) < len(hour):
        down, stay, up = pauses.integers([8, 4, 4], [20, 35, 10])
        depth = pauses.choice([0.10, 0.27, 0.50], p=[0.35, 0.45, 0.20]) * pauses.uniform(0.8, 1.2)
        dip = depth * np.concatenate([np.linspace(0, 1, down), np.ones(stay), np.linspace(1, 0, up)])
        idle[minute : minute + len(dip)] = dip
        minute += len(dip)
    return np.clip(level - idle[: len(hour)] + wander(ripple, len(hour), 40, 0.025), 0.05, 1)


def _control(demand: Floats, surge_limit: Floats, running: Mask) -> Loop:
    igv, bov, pressure, dt = 55.0, 0.0, SET_POINT, 1 / _SUBSTEPS
    igv_integral, bov_integral = igv, 0.0
    states = []
    for wanted, least, on in zip(demand.tolist(), surge_limit.tolist(), running.tolist(), strict=True):
        for _ in range(_SUBSTEPS * on):
            low, high = SET_POINT - pressure, pressure - VENT_POINT
            igv_integral = min(max(igv_integral + 25 * low * dt, least), 100)
            bov_integral = min(max(bov_integral + 30 * high * dt, 0), 100)
            igv += (min(max(igv_integral + 120 * low, least), 100) - igv) * 0.6
            bov += (min(max(bov_integral + 90 * high, 0), 100) - bov) * 0.6
            pressure += (_flow(igv) - 0.0055 * bov - wanted) * 1.2 * dt
        # A stopped compressor is unloaded, and another holds the header.
        states.append((igv, bov, pressure, _flow(igv)) if on else (0, 100, SET_POINT, 0))
    return Loop(*np.array(states).T)


def _flow(igv: float) -> float:
    return 0.40 + 0.0066 * igv


def _size_of(kind: type[Fault], faults: Sequence[Fault], minutes: int) -> Floats:
    """The severity of one kind of fault in each minute. Where two overlap, the greater counts."""
    return np.max([np.zeros(minutes), *(fault.size(minutes) for fault in faults if isinstance(fault, kind))], axis=0)


def _warming_by_fouling(fouling: Floats, hot: Floats, approach: Floats) -> Floats:
    """How much warmer air leaves a fouled cooler. It enters `hot` degrees above the water, and would leave `approach`.

    The share of that difference which is left is exp(-NTU), and fouling lowers the number of transfer units.
    """
    left = approach / hot
    return hot * (left ** (1 - fouling) - left)


def _instruments(
    loop: Loop, demand: Floats, ambient: Floats, running: Mask, faults: Sequence[Fault], random: np.random.Generator
) -> dict[str, Floats]:
    on, flow, count = running.astype(float), loop.flow, len(running)
    slow = iter(random.spawn(8))
    head = on * (loop.pressure + 0.35 * flow**2)
    ratio = (1 + head) ** (1 / 3)
    water = 22 + 0.3 * (ambient - 19) + wander(next(slow), count, 200, 0.8)
    fouling, wear = _size_of(FouledCooler, faults, count), _size_of(WornBearing, faults, count)
    warmer = _warming_by_fouling(fouling, ambient + 105 - 14 * flow - water, 13 * flow)
    # A stage's work and its outlet temperature grow with its absolute inlet temperature, which is about 305 K.
    # The drive-end bearing's friction takes 3 kW, and gives a seventh of the oil's heat.
    power = on * (90 + 520 * flow * np.log(ratio) * (1 + warmer / 305 / 3) + 3 * wear)
    heat = lag(power / 400, 25)
    friction_heat = lag(wear * power / 400, 25)
    voltage = 3300 + wander(next(slow), count, 90, 18)
    oil = water + 22 * (heat + friction_heat / 7)
    exact = {  # each with its sensor's noise and decimals
        "IGV": (loop.igv, 0, 1),
        "BOV": (loop.bov, 0, 1),
        "system_pressure": (loop.pressure, 0.004, 3),
        "discharge_pressure": (head, 0.01, 2),
        "air_demand": (100 * demand, 0.5, 1),
        "inlet_flow": (100 * flow, 0.6, 1),
        "motor_current": (power * 1000 / (1.55 * voltage), 0.4, 1),
        "motor_power": (power, 2, 1),
        "supply_voltage": (voltage, 3, 0),
        "ambient_temperature": (ambient, 0.1, 1),
        "ambient_humidity": (55 - 2 * (ambient - 19) + wander(next(slow), count, 500, 6), 0.5, 1),
        "inlet_filter_drop": (14 * flow**2, 0.2, 1),
        "stage1_pressure": (ratio * (0.9 + 0.12 * flow) - 1 + 0.1 * (1 - on), 0.01, 2),
        "stage2_pressure": (ratio**2 * (0.95 + 0.06 * flow) - 1 + 0.05 * (1 - on), 0.015, 2),
        "stage1_outlet_temperature": (lag(ambient + on * (105 - 14 * flow), 3), 0.4, 1),
        "stage2_inlet_temperature": (lag(water + 13 * flow + warmer, 5), 0.2, 1),
        "stage2_outlet_temperature": (lag(water + on * (98 + 5 * flow) + 1.3 * warmer, 3), 0.4, 1),
        "stage3_inlet_temperature": (lag(water + 15 * flow + 0.15 * warmer, 5), 0.2, 1),
        "discharge_temperature": (lag(water + on * (80 + 12 * flow), 4), 0.4, 1),
        "cooling_water_in": (water, 0.1, 1),
        "cooling_water_out": (water + 9 * heat, 0.15, 1),
        "oil_temperature": (oil, 0.2, 1),
        "oil_pressure": (2.6 - 0.012 * oil + wander(next(slow), count, 60, 0.02), 0.01, 2),
        "motor_winding_temperature": (ambient + 62 * lag(power / 400, 50), 0.3, 1),
        "bearing_temperature_drive": (oil + 14 * (heat + friction_heat), 0.3, 1),
        "bearing_temperature_free": (oil + 10 * heat + wander(next(slow), count, 150, 0.7), 0.3, 1),
        "stage1_vibration": (on * (1 + 0.4 * wear) * (9 - 3 * flow + wander(next(slow), count, 30, 0.3)), 0.25, 2),
        "stage2_vibration": (on * (11 - 2 * flow + wander(next(slow), count, 30, 0.4)), 0.25, 2),
        "run_hours": (18_250 + np.cumsum(on) / 60, 0, 1),
    }
    return {
        name: np.round(values + noise * sensor.normal(size=count), decimals) + 0.0  # no negative zero
        for (name, (values, noise, decimals)), sensor in zip(exact.items(), random.spawn(len(exact)), strict=True)
    }
