"""The little of a config that shapes the DAG.

Airflow parses the DAG twice a minute, and again for each task. Reading the config would take five times as long
as all the rest, so that is done once for each edit.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from forewarn import CONFIG, __version__
from forewarn_edge.files import write_atomically


class DagSettings(NamedTuple):
    """What the DAG needs of the config."""

    description: str = ""
    schedule: str = "@daily"
    timezone: str = "UTC"
    machines: list[str] = []
    time_limit: float = 86_400
    """The seconds that a task may take."""
    has_services: bool = True
    """Whether its data and its registry can be reached from other hosts."""


def load_dag_settings(folder: Path, cache: Path) -> DagSettings:
    """The settings, from the file `cache` unless the config has changed.

    Raises what is wrong with the config, which Airflow then shows.
    """
    key = None
    with suppress(OSError, ValueError):
        key = hashlib.sha256((folder / CONFIG).read_bytes() + __version__.encode()).hexdigest()
        known, settings = json.loads(cache.read_bytes())
        if known == key:
            return DagSettings(*settings)
    settings = _read(folder)
    with suppress(OSError):
        write_atomically(cache, json.dumps([key, settings]).encode())
    return settings


def _read(folder: Path) -> DagSettings:
    from forewarn.config import load_config

    config = load_config(folder / CONFIG)
    description = f"Forewarn's night for {config.plant}{' (simulated)' if config.simulated else ''}"
    return DagSettings(
        description,
        config.schedule,
        config.timezone,
        list(config.machines),
        config.time_limit.total_seconds(),
        bool(config.remote and config.registry),
    )
