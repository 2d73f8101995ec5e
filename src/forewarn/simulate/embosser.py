"""A tissue embosser that sends each value when it changes, and all of them every 360 seconds.

Four of its five jam codes build up for some seconds in their own way. The same signs also come and
go without a jam. The fifth, a bad splice in the paper, comes without any sign, and cannot be foreseen.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from forewarn.simulate.signals import lag, wander
from forewarn_edge.grid import Floats, Ints

PAPER_COUNTS = {2509: 56, 2556: 14, 2557: 41, 2558: 12, 2559: 37}
"""The embosser paper's codes, and how often each occurred."""
UNFORESEEABLE = 2558
REEL_CHANGE = 2629
HEARTBEAT = 360
_SLOT = 300


def embosser(
    hours: int, seed: int = 0, start: str = "2026-04-01", counts: Mapping[int, int] = PAPER_COUNTS
) -> pd.DataFrame:
    """`timestamp, name, value` records of 34 sensors and `alarm`."""
    random = np.random.default_rng(seed)
    alarm, signs = _incidents(hours * 3600, counts, random)
    signals = pd.DataFrame({**_signals(alarm, signs, random), "alarm": alarm})
    values = signals.to_numpy()
    sent = np.diff(values, axis=0, prepend=np.nan) != 0
    sent[::HEARTBEAT] = True
    seconds, sensors = np.nonzero(sent)
    return pd.DataFrame(
        {
            "timestamp": pd.Timestamp(start) + pd.to_timedelta(seconds, "s"),
            "name": pd.Categorical.from_codes(sensors, signals.columns),
            "value": values[sent],
        }
    )


def _incidents(seconds: int, counts: Mapping[int, int], random: np.random.Generator) -> tuple[Ints, dict[int, Floats]]:
    """The alarm at each second, and how far each code's cause has built up; at about 1 it jams."""
    jams = [(code, True) for code, count in counts.items() for _ in range(count)]
    scares = [(code, False) for code, count in counts.items() for _ in range(count // 2)]
    plan = [*jams, *scares, *[(REEL_CHANGE, True)] * (seconds // 7200)]
    slots = random.choice(np.arange(1, seconds // _SLOT - 1), len(plan), replace=False)
    alarm = np.zeros(seconds, np.int64)
    signs: dict[int, Floats] = {code: np.zeros(seconds) for code in PAPER_COUNTS}
    for (code, jammed), slot in zip(plan, slots, strict=True):
        onset, build_up = slot * _SLOT + random.integers(100), random.integers(12, 40)
        if code in signs and code != UNFORESEEABLE:
            rise = np.linspace(0, 1, build_up) ** 2 * (
                random.uniform(0.85, 1.15) if jammed else random.uniform(0.3, 0.7)
            )
            shape = rise if jammed else np.append(rise, rise[::-2])
            signs[code][onset - build_up :][: len(shape)] = shape
        if jammed:
            alarm[onset : onset + random.integers(30, 110)] = code
    return alarm, signs


def _signals(alarm: Ints, signs: Mapping[int, Floats], random: np.random.Generator) -> dict[str, Floats]:
    count = len(alarm)

    def sensor(exact: Floats, deviation: float, resolution: float, memory: float = 60) -> Floats:
        return np.round(np.round((exact + wander(random, count, memory, deviation)) / resolution) * resolution, 3) + 0.0

    set_speed = np.repeat(random.choice([380.0, 420.0, 460.0], count // 10_800 + 1), 10_800)[:count]
    pace = lag(np.where(alarm == 0, 1.0, 0.0), 8) * (alarm == 0)
    speed, warmth = set_speed * pace, lag(pace, 1500)
    tension = pace * (120 + 45 * signs[2509] - 50 * signs[2556])
    roll_speed = sensor(speed * (1 - 0.06 * signs[2557]), 1.5, 2)
    nip = sensor(4.2 + 0.9 * signs[2559], 0.08, 0.05)
    signals = {
        "line_speed": sensor(speed, 0.6, 2),
        "set_speed": set_speed,
        "web_tension": sensor(tension, 4, 2, memory=15),
        "dancer_position": sensor(50 - 14 * signs[2509] + 18 * signs[2556], 2.5, 1),
        "unwinder_torque": sensor(0.4 * tension + 0.02 * speed, 2, 1),
        "roll_speed": roll_speed,
        "roll_current": sensor(pace * (31 + 7 * signs[2557] + 3 * signs[2559]), 0.8, 0.5),
        "nip_pressure": nip,
        "roll_vibration": sensor(pace * (2.1 + 1.6 * signs[2559]), 0.2, 0.1, memory=20),
        "roll_temperature": sensor(28 + 24 * warmth, 0.8, 0.5, memory=900),
        "bearing_temperature": sensor(25 + 30 * warmth, 2, 0.5, memory=1200),
        "glue_flow": sensor(0.01 * speed, 0.3, 0.1, memory=300),
        "glue_temperature": sensor(np.full(count, 41.0), 0.7, 0.5, memory=600),
        "air_pressure": sensor(np.full(count, 6.1), 0.1, 0.1, memory=200),
        "hall_temperature": sensor(np.full(count, 23.0), 1, 0.5, memory=9000),
        "hall_humidity": sensor(np.full(count, 48.0), 4, 1, memory=9000),
        "paper_moisture": sensor(np.full(count, 6.0), 0.4, 0.2, memory=1800),
        "edge_position": sensor(np.zeros(count), 1, 0.5, memory=150),
        "metres_made": np.floor(np.cumsum(speed) / 6000) * 100,
        "run_minutes": np.floor(np.cumsum(alarm == 0) / 60),
    }
    twins = {f"roll_speed_{place}": roll_speed for place in range(2, 5)} | {
        f"nip_pressure_{place}": nip for place in range(2, 5)
    }
    twins |= {f"roll_temperature_{place}": signals["roll_temperature"] + place for place in range(2, 5)}
    settings = {"roll_diameter": 409, "web_width": 2800, "plies": 2, "pattern": 7, "glue_recipe": 3}
    return signals | twins | {name: np.full(count, float(value)) for name, value in settings.items()}
