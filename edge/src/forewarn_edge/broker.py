"""Connecting to an MQTT broker, and Forewarn's topics on it."""

import os
import ssl
import time
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import ValidationError

from forewarn_edge.read_ahead import ReadAheadClient
from forewarn_edge.status import Status

PASSWORD, CERTIFICATE, KEY = "FOREWARN_MQTT_PASSWORD", "FOREWARN_MQTT_CERTIFICATE", "FOREWARN_MQTT_KEY"
READINGS, WARNINGS, STATUS = "forewarn/{}/readings", "forewarn/{}/warnings", "forewarn/devices/{}/status"
TIMEOUT = 5
"""Seconds to wait for the broker's answer."""
STATUS_LIFETIME = 10 * 365 * 86_400
"""An MQTT 5 broker counts this down, which tells a report's age whatever the device's clock says."""
_SESSION_SECONDS = 30 * 86_400
_MOST_IN_FLIGHT = 65_535
"""The protocol's limit. What is in flight does not count against the broker's queue, which is short by default."""
CLOCK_TOLERANCE = 120
"""Seconds by which a clock may be off before anyone is told."""
_LOGIN_REFUSED = ("Not authorized", "Bad user name or password")


def address_of(url: str) -> SplitResult:
    """The parts of a broker's URL. Raises ValueError."""
    address = urlsplit(url)
    if address.scheme not in ("mqtt", "mqtts") or not address.hostname or address.port == 0:
        raise ValueError("a broker must look like mqtt://host:1883 or mqtts://user@host:8883")
    return address


def connect(url: str, session: str = "") -> ReadAheadClient:
    """A connected client, with MQTT 5 if the broker has it. Raises ConnectionError, with the cause.

    With a `session`, the broker keeps messages for it while it is away. `mqtts://` checks the certificate.
    """
    for protocol in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
        try:
            client, answer = _handshake(address_of(url), session, protocol)
        except ssl.SSLCertVerificationError as error:
            advice = "Check this clock and the host's name. A private authority's certificate goes in SSL_CERT_FILE"
            raise ConnectionError(f"{url} is not trusted: {error.verify_message.rstrip('.')}. {advice}") from error
        except OSError as error:
            raise ConnectionError(f"{url} cannot be reached: {error}") from error
        if answer is not None and not answer.is_failure:
            return client
        client.disconnect()
        if answer is not None and answer != "Unsupported protocol version":
            advice = f". Check {PASSWORD}, and the user in the address" if str(answer) in _LOGIN_REFUSED else ""
            raise ConnectionError(f"{url} refuses the connection: {answer}{advice}")
    raise ConnectionError(f"{url} does not answer in MQTT. It may want TLS, which is mqtts://, or a certificate")


def _handshake(
    address: SplitResult, session: str, protocol: MQTTProtocolVersion
) -> tuple[ReadAheadClient, ReasonCode | None]:
    """A client and the broker's answer to it, or None if the broker hung up or said nothing."""
    is_five = protocol == MQTTProtocolVersion.MQTTv5
    client = ReadAheadClient(CallbackAPIVersion.VERSION2, session, None if is_five else not session, protocol=protocol)
    if address.scheme == "mqtts":
        try:
            client.tls_set(certfile=os.environ.get(CERTIFICATE), keyfile=os.environ.get(KEY))
        except OSError as error:
            raise OSError(f"the files in {CERTIFICATE} and {KEY} cannot be used ({error.strerror})") from error
    if address.username:
        client.username_pw_set(unquote(address.username), os.environ.get(PASSWORD))
    answers: list[ReasonCode] = []
    client.on_connect = lambda _, __, ___, reason, ____: answers.append(reason)
    host, port = address.hostname or "", address.port or {"mqtt": 1883, "mqtts": 8883}[address.scheme]
    if is_five:
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = _MOST_IN_FLIGHT
        properties.SessionExpiryInterval = _SESSION_SECONDS if session else 0
        client.connect(host, port, clean_start=not session, properties=properties)
    else:
        client.connect(host, port)
    deadline = time.monotonic() + TIMEOUT
    while not answers and time.monotonic() < deadline and not client.loop(0.1):
        pass
    client.on_connect = None
    return client, answers[0] if answers else None


def read_statuses(url: str) -> list[Status]:
    """Each device's last status. Raises ConnectionError."""
    client, statuses, answers = connect(url), {}, []
    quiet_from = deadline = time.monotonic() + TIMEOUT

    def keep(_: Client, __: object, message: MQTTMessage) -> None:
        nonlocal quiet_from
        quiet_from = time.monotonic() + 0.3
        with suppress(ValidationError):
            statuses[message.topic] = _status_in(message)

    def note(_: Client, __: object, ___: int, reasons: list[ReasonCode], ____: object) -> None:
        nonlocal quiet_from
        quiet_from = time.monotonic() + 0.3
        answers.extend(reasons)

    client.on_message, client.on_subscribe = keep, note
    client.subscribe(STATUS.format("+"))
    while time.monotonic() < min(quiet_from, deadline) and not client.loop(0.05):  # nothing marks the last one
        pass
    client.disconnect()
    if not answers or answers[0].is_failure:
        raise ConnectionError(f"{url} refuses the topic {STATUS.format('+')}")
    return list(statuses.values())


def _status_in(message: MQTTMessage) -> Status:
    status = Status.model_validate_json(message.payload)
    age = STATUS_LIFETIME - getattr(message.properties, "MessageExpiryInterval", 0)
    error = status.time - (time.time() - age)
    is_age_known = age < STATUS_LIFETIME / 2  # some brokers cut the lifetime short
    status.clock_error = round(error) if is_age_known and abs(error) > CLOCK_TOLERANCE else 0
    return status
