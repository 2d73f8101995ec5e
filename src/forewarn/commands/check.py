"""`forewarn check`: what was read, how good each sensor is, whether there is enough, and the services."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fsspec
import numpy as np

from forewarn.data.machine_data import load_thinned
from forewarn.data.store.snapshot import Snapshot
from forewarn.detectors.protocol import kind_of
from forewarn.drift.monitor import FEWEST_DAYS
from forewarn.errors import ForewarnError
from forewarn.features.selection import unusable_reason
from forewarn.notifications.smtp import try_server
from forewarn.notifications.webhooks import try_webhook
from forewarn.plant import Plant
from forewarn.reporting.model_card import Table
from forewarn.reporting.rendering import local
from forewarn.stores import channel_of, registry_of
from forewarn.times import DAY
from forewarn_edge.broker import read_statuses
from forewarn_edge.grid import Floats

FIRST_ROWS = 3


def describe(plant: Plant, snapshot: Snapshot, name: str) -> Iterator[Table]:
    """Tables of a machine's sensors, and of what it has enough history for.

    After the last, it raises ForewarnError if one of the user's own candidates cannot be used.
    """
    machine_data = load_thinned(snapshot, name, plant.config.machine(name))
    rows, times = machine_data.rows, machine_data.rows.times[:FIRST_ROWS].astype("datetime64[ms]")
    first, last = (local(time, plant.config.zone) for time in (snapshot.oldest(name), snapshot.newest(name)))
    count = snapshot.contents(name).rows
    thinned = f", going by 1 row in {round(count / len(rows))}" if count > len(rows) else ""
    yield Table(
        title=f"{name}: {count:,} rows, from {first} to {last}. Its first rows (UTC) and its sensors{thinned}:",
        header=["sensor", *(str(time).removesuffix(".000") for time in times), "grade", "why"],
        rows=[
            [
                sensor,
                *("" if np.isnan(value) else f"{value:.6g}" for value in values[:FIRST_ROWS]),
                *grade_sensor(values),
            ]
            for sensor, values in rows.sensors.items()
        ],
    )
    days = len(np.unique(rows.steps[machine_data.running] * rows.every // DAY))
    readiness = [
        ["drift", "yes" if days > FEWEST_DAYS else "no", f"Days with running: {days} of {FEWEST_DAYS + 1} needed."]
    ]
    problems = []
    for model in plant.config.models_of(name):
        trainer = kind_of(model, snapshot).trainer()
        if refusal := trainer.check_trainable():
            readiness.append([model.name, "no", refusal.reason])
        else:
            readiness.append([model.name, "yes", trainer.doubt_about_data() or ""])
        try:
            trainer.check_candidates()
        except ForewarnError as error:
            problems.append(f"{model.name}: {error}")
    yield Table(title="", header=["for", "enough history", ""], rows=readiness)
    if problems:
        raise ForewarnError("\n".join(problems))


def grade_sensor(values: Floats) -> tuple[str, str]:
    """One word for how good a sensor's readings are, and the reason."""
    known = values[~np.isnan(values)]
    if known.min() == known.max():
        if re.fullmatch(r"-?(8{3,}|9{3,}|3276[78]|65535)", f"{known[0]:.6g}".replace(".", "")):
            return "absent", f"is always {known[0]:g}, which looks like a logger's code for no sensor"
        return "unused", f"is always {known[0]:g}"
    if reason := unusable_reason(values):
        return "unused", reason
    missing = 1 - len(known) / len(values)
    return "patchy" if missing > 0.1 else "good", f"{known.min():.4g} to {known.max():.4g}, {missing:.0%} missing"


def try_services(plant: Plant) -> dict[str, str | None]:
    """For each service that the plant uses, what is wrong with it, or None."""
    config = plant.config
    trials: dict[str, Callable[[], Any]] = {
        "registry": lambda: registry_of(plant).try_artifacts(),
        "releases": lambda: _try_writing(channel_of(plant).url),
    }
    if server := config.email.smtp:
        trials["mail"] = lambda: try_server(server)
    if broker := config.broker:
        trials["broker"] = lambda: read_statuses(broker)
    for webhook in config.webhooks:
        trials[f"webhook {webhook.name}"] = partial(try_webhook, webhook)
    return {name: _fault(trial) for name, trial in trials.items()}


def _try_writing(url: str) -> None:
    storage, path = fsspec.url_to_fs(f"{url}/.check")
    with fsspec.open(f"{url}/.check", "wb") as file:
        file.write(b"")
    storage.rm(path)


def _fault(trial: Callable[[], Any]) -> str | None:
    try:
        trial()
    except Exception as error:  # each service raises its own
        return str(error) or type(error).__name__
    return None
