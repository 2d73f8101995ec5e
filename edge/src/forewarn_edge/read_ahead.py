"""An MQTT client that keeps up with a burst.

Mosquitto drops messages once a client's socket is full and 1,000 more wait, or once 65,535 are unacknowledged. Paho
takes four times as long over a message as Mosquitto does, and so loses most of a large burst. Here the socket is
emptied into memory first, and a backlog of messages is unpacked and acknowledged in bulk. Other packets go to Paho.
"""

import ssl
from collections import deque
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTProtocolVersion

MOST_BYTES = 128 * 2**20
"""With this much in memory, the broker must hold the rest."""
BATCH = 500
_CHUNK = 2**20
_PUBLISH, _AT_LEAST_ONCE, _RETAINED = 0x30, 0x02, 0x01
_PUBLISH_MASK = 0xF4
"""The bits of a first byte that tell a message with QoS 0 or 1."""
_PUBACK = b"\x40\x02"
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
Received = tuple[str, bytes, bool]
"""A message's topic and payload, and whether it was retained."""


class ReadAheadSocket:
    """Wraps a connected socket that does not block. Paho is given whole packets only."""

    def __init__(self, socket: Any) -> None:
        self._socket, self._data, self._acknowledgements = socket, bytearray(), bytearray()
        self._begun = 0
        """The bytes that are left of the packet that Paho is reading."""
        self._end: OSError | None = None
        self._chunks, self._queued = deque[bytes](), 0
        """What follows `_data`, and its size. Copying one growing buffer would let the socket fill."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def pending(self) -> bool:
        """Whether `recv` has something to say. Paho asks before it waits for the socket."""
        return bool(self._begun or self._packet_at(0) or self._chunks or self._end)

    def recv(self, size: int) -> bytes:
        """Up to `size` bytes. The end of the connection is raised only after all that came before it."""
        if not self._begun:
            self._fill()
            if not (packet := self._packet_at(0)):
                raise self._end or BlockingIOError
            self._begun = packet[1]
        data = bytes(self._data[: min(size, self._begun)])
        del self._data[: len(data)]
        self._begun -= len(data)
        return data

    def send(self, data: bytes) -> int:
        """Send Paho's bytes, after any acknowledgements that wait."""
        self._acknowledge()
        if self._acknowledgements:
            raise BlockingIOError
        return self._socket.send(data)

    def messages(self, has_properties: bool) -> list[Received]:
        """Take and acknowledge some messages, up to the next packet of another type."""
        self._fill()
        data, start, messages = self._data, 0, list[Received]()
        while not self._begun and len(messages) < BATCH and (packet := self._packet_at(start)):
            (body, end), first = packet, data[start]
            if first & _PUBLISH_MASK != _PUBLISH:
                break
            place = body + 2 + (data[body] << 8 | data[body + 1])
            topic = data[body + 2 : place].decode(errors="replace")
            if first & _AT_LEAST_ONCE:
                self._acknowledgements += _PUBACK + data[place : place + 2]
                place += 2
            if has_properties:
                place = sum(_length_at(data, place))
            messages.append((topic, bytes(data[place:end]), bool(first & _RETAINED)))
            start = end
        del data[:start]
        with suppress(OSError):  # `recv` will say that the connection has ended
            self._acknowledge()
        return messages

    def _packet_at(self, start: int) -> tuple[int, int] | None:
        """Where the body of a packet starts and ends, if all of it has come."""
        try:
            body, length = _length_at(self._data, start + 1)
        except IndexError:
            return None
        return (body, body + length) if body + length <= len(self._data) else None

    def _fill(self) -> None:
        try:
            while self._end is None and self._queued < MOST_BYTES:
                if not (chunk := self._socket.recv(_CHUNK)):
                    raise ConnectionResetError
                self._chunks.append(chunk)
                self._queued += len(chunk)
        except _NOT_READY:
            pass
        except OSError as error:
            self._end = error
        while self._chunks and (len(self._data) < _CHUNK or not self._packet_at(0)):
            self._queued -= len(self._chunks[0])
            self._data += self._chunks.popleft()

    def _acknowledge(self) -> None:
        with suppress(*_NOT_READY):
            while self._acknowledgements:
                del self._acknowledgements[: self._socket.send(self._acknowledgements)]


class ReadAheadClient(Client):
    """Paho's client on such a socket."""

    def _create_socket(self) -> Any:
        return ReadAheadSocket(super()._create_socket())

    def take_backlog(self) -> list[Received]:
        """Some of the messages that wait, which `on_message` is then not given. Call it between calls of `loop`."""
        socket = self.socket()
        if not isinstance(socket, ReadAheadSocket) or self.want_write():  # or an acknowledgement could split a packet
            return []
        return socket.messages(has_properties=self.protocol == MQTTProtocolVersion.MQTTv5)


def _length_at(data: bytearray, place: int) -> tuple[int, int]:
    """Where one of MQTT's lengths ends, and its value. It has seven bits in each byte, and the last is under 128."""
    length = shift = 0
    while data[place] > 127:
        length, shift, place = length | (data[place] & 127) << shift, shift + 7, place + 1
    return place + 1, length | data[place] << shift
