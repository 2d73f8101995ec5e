"""From an MQTT message to flat records, like the rows of a file, as a machine's `live` block says."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from forewarn_edge.cleaning import code_key, name_key, quality
from forewarn_edge.cleaning.nesting import flattened
from forewarn_edge.live import ARRIVAL, SENSOR, Live, split_path
from forewarn_edge.metadata import InputSchema

MESSAGE_BYTES = 2**20
Path = tuple[str, ...]
Record = dict[str, Any]
_ABSENT = object()


class Topic:
    """A topic as the config writes it, with wildcards and perhaps `{sensor}`."""

    def __init__(self, pattern: str, sensor: str | None = None) -> None:
        levels = pattern.split("/")
        self.filter = "/".join("+" if SENSOR in level else level for level in levels)
        """What to subscribe to."""
        regex = "/".join({"+": "[^/]*", "#": "#"}.get(level) or re.escape(level) for level in levels)
        regex = re.sub(r"(^|/)#$", lambda end: "(?:/.*)?" if end[1] else ".*", regex)
        self._regex, self._sensor = re.compile(regex.replace(re.escape(SENSOR), "([^/]+)")), sensor

    def match(self, topic: str) -> tuple[bool, str | None]:
        """Whether a message's topic is this one, and the sensor that it is for, if it is for one."""
        found = self._regex.fullmatch(topic)
        return bool(found), found[1] if found and found.lastindex else self._sensor


class MessageDecoder:
    """Decodes one machine's messages. Without a `live` block, they are records with a time, on `default_topic`."""

    def __init__(self, live: Live | None, input_schema: InputSchema, default_topic: str) -> None:
        self._schema, self._needs_time = input_schema, live is None
        self._live = live = live or Live()
        self.topics = [Topic(pattern, sensor) for sensor, pattern in live.topics.items()]
        if live.topic or not (live.topics or live.opcua):
            self.topics.append(Topic(live.topic or default_topic))
        self.uses_arrival = live.time == ARRIVAL
        """Whether any reading has been given the device's time."""
        self._value, self._name = split_path(live.value or ""), split_path(live.name or "")
        self._time = split_path("" if live.time == ARRIVAL else live.time or "")
        self._paths = {sensor: split_path(path) for sensor, path in live.paths.items()}
        self._where = {split_path(path): code_key(code) for path, code in live.where.items()}
        self._good = {split_path(path): set(map(code_key, codes)) for path, codes in live.quality.items()}
        self._time_keys = {name_key(input_schema.time), "timestamp"}
        self._rule_keys = {*self._time_keys, *map(name_key, [*input_schema.where, *(input_schema.quality or {})])}
        self._not_sensors = {_flat_name(path) for path in [self._time, *self._where, *self._good] if path}

    def records(self, sensor: str | None, payload: bytes, arrived: int) -> list[Record | None]:
        """A message's records, with None for each that `where` leaves out. Raises one of MALFORMED.

        `sensor` is the one that its topic names, if any. It `arrived` at a time in nanoseconds since 1970.
        """
        if len(payload) > MESSAGE_BYTES:
            raise ValueError("it is larger than 1 MB")
        try:
            document = json.loads(payload)
        except ValueError:
            if sensor is None:
                raise ValueError("it is not JSON") from None
            document = payload.decode(errors="replace")  # a bare word, or a number with a unit
        records: list[Record | None] = []
        for item in _fanned_out(document, _filled(self._value, sensor)):
            if self._where and any(code_key(str(_at(item, path))) != code for path, code in self._where.items()):
                records.append(None)
            else:
                records += self._records_of(item, sensor, arrived)
        return records

    def _records_of(self, item: Any, sensor: str | None, arrived: int) -> Iterator[Record]:
        if self._name:
            sensor = str(_needed(item, self._name))
        if sensor is not None:
            yield self._long(item, sensor, arrived)
        elif SENSOR in self._value:
            for name in _needed(item, self._value[: self._value.index(SENSOR)]):
                if _at(item, _filled(self._value, name)) is not _ABSENT:
                    yield self._long(item, name, arrived)
        else:
            for row in self._rows(item):
                yield self._timed(row, item, None, arrived)

    def _long(self, item: Any, sensor: str, arrived: int) -> Record:
        """The record of one sensor's reading."""
        path = _filled(self._value, sensor)
        if not path and isinstance(item, dict):
            path = (self._schema.value if self._schema.value in item else "value",)
        value = _needed(item, path) if self._is_good(item, sensor) else quality.BAD
        record = self._fields_for_rules(item) | (self._fields_for_rules(_at(item, path[:-1])) if path[1:] else {})
        return self._timed(record | {self._schema.name: sensor, self._schema.value: value}, item, sensor, arrived)

    def _rows(self, item: Any) -> list[Record]:
        """The rows of a message that is for the whole machine."""
        if self._paths:
            found = {sensor: _at(item, path) for sensor, path in self._paths.items()}
            rows = [{sensor: value for sensor, value in found.items() if value is not _ABSENT}]
            if not rows[0]:
                raise ValueError("it has none of the `paths`")
        elif not isinstance(node := _needed(item, self._value), dict):
            raise ValueError(f"nothing says which sensor it is of. Put {SENSOR} in the `topic`, or set `name`")
        else:
            is_flat = not any(isinstance(value, (dict, list)) for value in node.values())
            rows = [node] if is_flat else flattened(node)
        if self._good:
            rows = [{name: self._rated(item, name, value) for name, value in row.items()} for row in rows]
        if self._paths or self._value:
            return [self._fields_for_rules(item) | row for row in rows]
        if self._not_sensors:
            return [{name: value for name, value in row.items() if name not in self._not_sensors} for row in rows]
        return rows

    def _timed(self, record: Record, item: Any, sensor: str | None, arrived: int) -> Record:
        if self._needs_time:
            return record
        own = [record.pop(name) for name in list(record) if name_key(name) in self._time_keys]
        if self._time:
            own = [_needed(item, _filled(self._time, sensor))]
        if not own or self._live.time == ARRIVAL:
            time: Any = arrived
            self.uses_arrival = True
        else:
            time = datetime.strptime(own[0], self._live.time_format) if self._live.time_format else own[0]
        return {self._schema.time: time, **record}

    def _rated(self, item: Any, name: str, value: Any) -> Any:
        is_reading = name_key(name) not in {*self._rule_keys, name_key(self._schema.name)}
        return quality.BAD if is_reading and not self._is_good(item, name) else value

    def _is_good(self, item: Any, sensor: str) -> bool:
        """As in a file, a reading without a flag is good."""
        flags = ((_at(item, _filled(path, sensor)), good) for path, good in self._good.items())
        return all(flag in (_ABSENT, None, "") or code_key(str(flag)) in good for flag, good in flags)

    def _fields_for_rules(self, node: Any) -> Record:
        """The fields beside a reading that the source's rules look at: its time, its quality and its `where`."""
        return {
            name: value
            for name, value in (node.items() if isinstance(node, dict) else ())
            if name_key(name) in self._rule_keys or (quality.is_flag(name) and not self._good)
        }


def _filled(path: Path, sensor: str | None) -> Path:
    return tuple(sensor if key == SENSOR else key for key in path) if sensor and SENSOR in path else path


def _at(node: Any, path: Path) -> Any:
    for key in path:
        if isinstance(node, dict):
            node = node.get(key, _ABSENT)
        elif isinstance(node, list) and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        else:
            return _ABSENT
    return node


def _needed(node: Any, path: Path) -> Any:
    if (found := _at(node, path)) is _ABSENT:
        raise ValueError(f"it has no `{'.'.join(path)}`")
    return found


def _fanned_out(node: Any, path: Path) -> list[Any]:
    """A copy of the node for each item of the lists along a path, with that item in the place of its list."""
    if isinstance(node, list) and not (path and path[0].isdecimal()):
        return [each for item in node for each in _fanned_out(item, path)]
    if path and isinstance(node, dict) and isinstance(node.get(path[0]), (dict, list)):
        return [{**node, path[0]: inner} for inner in _fanned_out(node[path[0]], path[1:])]
    return [node]


def _flat_name(path: Path) -> str:
    """The name that a path has in a flattened record."""
    node: Any = None
    for key in reversed(path):
        node = {key: node}
    return next(iter(flattened(node)[0]))
