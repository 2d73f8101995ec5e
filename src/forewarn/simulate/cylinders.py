"""Two pneumatic cylinders on one supply line, with a flow and a pressure sensor upstream, at 100 Hz.

Air passes each valve as through a nozzle and fills its chamber isothermally. A piston moves when the
pressure across it beats friction. A leak is a hole in a cylinder's rod side. The two experiments and
the nine states are the cylinder paper's; the physics and the noise are assumptions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from forewarn_edge.grid import Floats

STATES = {"normal": (0, 0)} | {
    f"cylinder{cylinder}-{rate}": (rate, 0) if cylinder == 1 else (0, rate)
    for rate in (5, 15, 25, 35)
    for cylinder in (1, 2)
}
"""Each class, and each cylinder's leak in L/min."""
SAMPLES = 400
_EXPERIMENTS = {  # strokes in metres, seconds from one stroke out to the next, and the second valve's delay
    1: ((0.2, 0.4), 4.0, 0.0),
    2: ((0.2, 0.2), 2.0, 0.25),
}
_SUBSTEPS, _SETTLING = 4, 200
_SUPPLY, _AIR = 4.51, 1.01
"""bar absolute. Volumes are in litres, and flows in standard litres a second."""
_AREAS = np.array([0.804, 0.691])[:, None, None]
"""Litres per metre of the cap side and the rod side, for a bore of 32 mm."""


@dataclass(frozen=True)
class Rig:
    """The rig's condition, apart from leaks in its cylinders. The defaults are those of a sound rig."""

    supply: float = _SUPPLY
    supply_scatter: float = 0.015
    """Its standard deviation from cycle to cycle, in bar. A leak's L/min hold at the default supply."""
    friction: float = 25
    drag: float = 60
    """Of each piston: in newtons, and in newtons per metre a second. Dry seals raise both."""
    inlet: float = 0.55
    exhaust: float = 0.36
    regulator: float = 7
    """Conductances, in litres a second per bar. A kinked hose, a clogged silencer and a dirty filter lower them."""
    line_leak: float = 0
    """A hole in the supply line, between the meter and the valves, in L/min."""


SOUND_RIG = Rig()


def cylinders(
    experiment: Literal[1, 2],
    cycles: int,
    seed: int = 0,
    start: str = "2026-04-01 08:00",
    states: Mapping[str, tuple[float, float]] = STATES,
    rig: Rig = SOUND_RIG,
) -> pd.DataFrame:
    """A recording of so many cycles in each state in turn: `timestamp, flow, pressure, leak, cycle`.

    Cycles follow each other after a wait that jitters and is now and then a pause.
    """
    random = np.random.default_rng(seed)
    leaks = np.repeat(np.array(list(states.values()), float), cycles, axis=0).T
    flow, pressure = _physics(experiment, leaks, rig, random)
    count = leaks.shape[1]
    waits = np.where(random.random(count) < 0.02, random.integers(200, 900, count), random.integers(0, 9, count))
    cycle = np.repeat(np.arange(count), SAMPLES + waits)
    sample = np.minimum(np.arange(len(cycle)) - np.searchsorted(cycle, cycle), SAMPLES - 1)
    ripple = np.sin(np.arange(len(cycle)) * 2 * np.pi * 0.073 + random.uniform(0, 7))
    return pd.DataFrame(
        {
            "timestamp": pd.date_range(start, periods=len(cycle), freq="10ms"),
            "flow": np.round(60 * flow[sample, cycle] + 0.6 * ripple + random.normal(0, 1.0, len(cycle)), 1),
            "pressure": np.round(
                pressure[sample, cycle] - _AIR + 0.01 * ripple + random.normal(0, 0.006, len(cycle)), 3
            ),
            "leak": pd.Categorical.from_codes(cycle // cycles, list(states)),
            "cycle": cycle,
        }
    )


def _physics(experiment: int, leaks: Floats, rig: Rig, random: np.random.Generator) -> tuple[Floats, Floats]:
    """All cycles side by side. Arrays are chambers by cylinders by cycles."""
    strokes, period, delay = _EXPERIMENTS[experiment]
    stroke, count, dt = np.array(strokes)[:, None], leaks.shape[1], 0.01 / _SUBSTEPS
    supply = random.normal(rig.supply + random.normal(0, 0.005), rig.supply_scatter, count)
    friction, drag = (usual * random.normal(1, 0.03, (2, count)) for usual in (rig.friction, rig.drag))
    position, line = np.zeros((2, count)), np.array(supply)
    air = _volumes(position, stroke) * np.array([_AIR, rig.supply])[:, None, None]
    flows, lines = np.empty((2, _SETTLING + SAMPLES, count))
    for step in range((_SETTLING + SAMPLES) * _SUBSTEPS):
        time = step * dt - _SETTLING / 100 - np.array([[0], [delay]])
        out = (time >= 0) & (time % period < period / 2) & (time < 4 - delay)
        fed = np.array([out, ~out])
        pressure = air / _volumes(position, stroke)
        through = np.where(fed, _nozzle(rig.inlet, line, pressure), -_nozzle(rig.exhaust, pressure, _AIR))
        air += through * dt
        air[1] -= _nozzle(leaks / 60 / _SUPPLY, pressure[1], _AIR) * dt
        force = 100 * (_AREAS[0] * (pressure[0] - _AIR) - _AREAS[1] * (pressure[1] - _AIR))
        position = np.clip(position + (force - np.clip(force, -friction, friction)) / drag * dt, 0, stroke)
        delivered = (supply - line) * rig.regulator  # the regulator droops as it delivers
        drawn = (through * fed).sum(axis=(0, 1)) + rig.line_leak / 60 * line / _SUPPLY
        line += (delivered - drawn) / 0.25 * dt
        flows[step // _SUBSTEPS], lines[step // _SUBSTEPS] = delivered, line
    return flows[_SETTLING:], lines[_SETTLING:]


def _volumes(position: Floats, stroke: Floats) -> Floats:
    return 0.03 + _AREAS * np.array([position, stroke - position])


def _nozzle(conductance: float | Floats, upstream: Floats, downstream: float | Floats) -> Floats:
    """Flow is choked below a pressure ratio of about a half, and falls to nothing as the two meet."""
    high, drop = np.maximum(upstream, downstream), upstream - downstream
    opening = np.minimum(2 * np.abs(drop) / high, 1)
    return conductance * high * np.sign(drop) * np.minimum(np.sqrt(opening * (2 - opening)), 8 * opening)
