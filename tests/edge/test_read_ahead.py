"""Whatever pieces the bytes come in, each message is taken once and acknowledged, and other packets go to Paho."""

import socket
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devices import packet
from forewarn_edge.read_ahead import ReadAheadSocket

PING = packet(0xD0, b"")
MESSAGES = st.tuples(st.text(min_size=1), st.sampled_from([b"", b"41.5", bytes(20_000)]), st.booleans(), st.booleans())


@given(
    st.lists(st.none() | MESSAGES, max_size=6),
    st.sampled_from([b"", b"\0", b"\x82\1" + bytes(130)]),
    st.integers(0, 99),
)
def test_messages_and_other_packets_come_out_whole_and_in_order(sent, properties, seed):
    stream, acknowledgements, random = b"", b"", Random(seed)
    for number, each in enumerate(sent, 300):
        if each is None:
            stream += PING
            continue
        topic, payload, is_retained, is_acknowledged = each
        head = len(topic.encode()).to_bytes(2) + topic.encode() + number.to_bytes(2) * is_acknowledged
        stream += packet(0x30 | is_acknowledged << 1 | is_retained, head + properties + payload)
        acknowledgements += packet(0x40, number.to_bytes(2)) * is_acknowledged
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        line, taken = ReadAheadSocket(near), []
        while stream or line.pending():
            size = random.choice([1, 2, 7, 30_000])
            far.sendall(stream[:size])
            stream = stream[size:]
            taken += line.messages(has_properties=bool(properties))
            with suppress(BlockingIOError):
                if line.pending():
                    assert line.recv(1) + line.recv(99) == PING
                    taken.append(None)
        line.send(b"end")
        assert (taken, far.recv(999)) == ([each and each[:3] for each in sent], acknowledgements + b"end")


def test_what_came_before_the_end_of_a_connection_is_not_lost():
    near, far = socket.socketpair()
    with near, far:
        far.sendall(packet(0x30, b"\0\1a7") + PING)
        far.close()
        line = ReadAheadSocket(near)
        assert (line.messages(has_properties=False), line.recv(9)) == ([("a", b"7", False)], PING)
        with pytest.raises(ConnectionResetError):
            line.recv(1)
