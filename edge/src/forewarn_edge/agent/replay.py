"""The agent on a file: the same scoring as on a broker, as fast as it goes."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.cleaning.nesting import flattened
from forewarn_edge.stream.parser import MALFORMED
from forewarn_edge.stream.scorer import Event

_BATCH = 2000


def replay(engine: ScoringEngine, machine: str, lines: Iterable[str]) -> Iterator[Event]:
    """JSON Lines, or CSV with its header first."""
    for count, record in enumerate(_records(iter(lines)), start=1):
        engine.offer(machine, record)
        if count % _BATCH == 0:
            yield from engine.events()
    yield from engine.events(final=True)


def _records(lines: Iterator[str]) -> Iterator[Any]:
    first = next(filter(str.strip, lines), "")
    if not first.lstrip().startswith("{"):
        yield from csv.DictReader(chain([first], lines), delimiter=max(",;\t", key=first.count), restkey="")
        return
    for line in filter(str.strip, chain([first], lines)):
        try:
            yield from flattened(json.loads(line))
        except MALFORMED:
            yield {}  # counted as malformed
