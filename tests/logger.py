"""A logger's files, with a value that tells each row from every other."""

import json

import numpy as np
import pandas as pd

from forewarn.plant import Plant
from plants import exported, make_plant, night, outbox, text_of

START, DAY = pd.Timestamp("2026-03-01"), 1440


def readings(first_day, days=1, freq="min"):
    times = pd.date_range(
        START + pd.Timedelta(days=first_day), freq=freq, periods=days * (pd.Timedelta("1D") // pd.Timedelta(1, freq))
    )
    minutes = (times - START) // pd.Timedelta("1min")
    return pd.DataFrame(
        {"timestamp": times, "unit": "a", "p": np.round(np.sin(minutes * 1.7) + 5, 6), "q": minutes % 1013}
    )


def restamped(table, rows, start):
    table = table.copy()
    times = table["timestamp"].iloc[rows]
    table.loc[times.index, "timestamp"] = times - times.iloc[0] + pd.Timestamp(start)
    return table


def logger_plant(folder, **source):
    (folder / "in").mkdir(parents=True, exist_ok=True)
    return make_plant(folder, {"m": {"source": {"url": "in/*.csv", **source}}})


def save(plant, table, name="latest.csv"):
    (plant.root / "in" / name).write_text(table.to_csv(index=False))


def daily(plant, days):
    """`latest.csv` is overwritten each day, and a night follows."""
    for day in days:
        save(plant, readings(day))
        summary = night(plant)
    return summary


def reconfigured(plant, **keys):
    config = json.loads((plant.root / "forewarn.yaml").read_text()) | keys
    (plant.root / "forewarn.yaml").write_text(json.dumps(config))
    return Plant.open(plant.root)


def assert_holds(plant, table, machine="m"):
    expected = table.set_index(table["timestamp"].dt.tz_localize("UTC").dt.as_unit("ns"))[["p", "q"]].astype(float)
    pd.testing.assert_frame_equal(exported(plant, machine)[["p", "q"]], expected, check_freq=False)


def last_mail(plant):
    message = outbox(plant)[-1]
    return f"{message['Subject'].strip()}\n{' '.join(text_of(message).split())}"
