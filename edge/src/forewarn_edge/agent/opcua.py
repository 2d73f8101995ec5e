"""Taking readings from an OPC UA server. The device only reads and subscribes: it never writes, or calls a method."""

import asyncio
import hashlib
import logging
import os
import socket
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from asyncua import Client, Node, ua
from asyncua.crypto import cert_gen, security_policies
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from forewarn_edge.agent.inbox import Changes, Connected, Inbox, Overflow
from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.worker import Worker
from forewarn_edge.cleaning.quality import BAD
from forewarn_edge.files import write_atomically
from forewarn_edge.live import ARRIVAL, Live
from forewarn_edge.metadata import InputSchema

PASSWORD = "FOREWARN_OPCUA_PASSWORD"
APPLICATION = "urn:forewarn:edge"
_TIMEOUT = 10
"""Seconds that a server may take to answer. By default, asyncua gives up on one that is busy for a second."""
_PUBLISH_MS = 100
_QUEUE = 10_000
"""The changes of one node that the server is asked to keep between two deliveries. It may grant fewer."""
_OVERFLOW_BITS = 0x480
_RECORD_BYTES = 500
_LOGIN_REFUSED = (
    ua.StatusCodes.BadUserAccessDenied,
    ua.StatusCodes.BadIdentityTokenRejected,
    ua.StatusCodes.BadIdentityTokenInvalid,
)


class OpcUaSource(Worker):
    """Stays subscribed to one machine's nodes, and puts their changes in the inbox."""

    def __init__(
        self, machine: str, live: Live, schema: InputSchema, home: Path, inbox: Inbox, problems: Problems
    ) -> None:
        super().__init__(f"OPC UA server of {machine}", problems)
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs every message, and each failure many times
        self.live, self.schema, self.is_connected = live, schema, False
        self._machine, self._folder, self._inbox = machine, home / "opcua", inbox
        self._notified: list[tuple[Node, ua.DataValue]] = []
        self._has_ended = self._was_connected = False

    def work(self) -> None:
        try:
            asyncio.run(self._listen())
        except (OSError, ua.UaError) as error:
            cause = str(error).rstrip(".") or "it does not answer"
            if getattr(error, "code", None) in _LOGIN_REFUSED:
                cause += f". Check {PASSWORD}, and the user in the address"
            elif self.live.security and not isinstance(error, ConnectionRefusedError | _Untrusted):
                cause += f". The server must trust {self._folder / 'certificate.der'}"
            raise ConnectionError(f"{self.live.opcua} cannot be read: {cause}") from error
        finally:
            self.is_connected = False

    def stop(self) -> None:
        super().stop()
        self._problems.forget(self._part)

    def datachange_notification(self, node: Node, _: Any, data: Any) -> None:
        """asyncua calls this by name."""
        self._notified.append((node, data.monitored_item.Value))

    def status_change_notification(self, _: Any) -> None:
        """asyncua calls this by name, when the server has ended the subscription."""
        self._has_ended = True

    async def _listen(self) -> None:
        client = Client(self.live.opcua or "", timeout=_TIMEOUT, watchdog_intervall=_TIMEOUT)
        client.application_uri, client.description, client.session_timeout = APPLICATION, "Forewarn", 60_000
        if self.live.security:
            await self._secure(client)
        self._notified, self._has_ended = [], False
        async with client:
            sensors, unheard = await self._subscribe(client)
            self._inbox.put(Connected(self._machine, has_missed_changes=self._was_connected))
            self._was_connected = True
            self.is_connected, checked, server_time = True, 0.0, 0
            while not (self._stopping.is_set() or self._has_ended):
                is_checked = time.monotonic() - checked > 1
                if is_checked:  # this also shows that the connection stands
                    server_time, checked = await self._server_time(client), time.monotonic()
                if is_checked or self._notified:
                    self._hand_over(sensors, unheard, server_time)
                await asyncio.sleep(_PUBLISH_MS / 2000)
            self._hand_over(sensors, unheard, server_time)
        if self._has_ended and not self._stopping.is_set():
            raise ConnectionError("it has ended the subscription")

    async def _secure(self, client: Client) -> None:
        """Sign and encrypt, with a server whose certificate is the one in the config."""
        policy = getattr(security_policies, f"SecurityPolicy{self.live.security}")
        await client.set_security(policy, *_own_certificate(self._folder))
        fingerprint = hashlib.sha256(client.security_policy.peer_certificate or b"").hexdigest()
        if fingerprint != self.live.server_certificate:
            raise _Untrusted(f"its certificate is {fingerprint}. If that is right, set it as `server_certificate`")
        if password := os.environ.get(PASSWORD):
            client.set_password(password)

    async def _subscribe(self, client: Client) -> tuple[dict[Node, list[str]], set[Node]]:
        """The sensors of each node, and the nodes that the server has accepted."""
        namespaces = await client.get_namespace_array()
        sensors: dict[Node, list[str]] = {}
        for sensor, node_id in self.live.nodes.items():
            sensors.setdefault(client.get_node(_resolved(node_id, namespaces)), []).append(sensor)
        parameters = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=_PUBLISH_MS,
            RequestedLifetimeCount=600,
            RequestedMaxKeepAliveCount=50,
            MaxNotificationsPerPublish=0,  # all at once, since the server sends them node by node
            PublishingEnabled=True,
        )
        subscription = await client.create_subscription(parameters, self)
        sampling_ms = ua.Double(min(250, self.schema.every / 2e6))
        results = await subscription.subscribe_data_change(
            list(sensors), queuesize=_QUEUE, sampling_interval=sampling_ms
        )
        refused = {node: code for node, code in zip(sensors, results, strict=True) if isinstance(code, ua.StatusCode)}
        causes = ", ".join(f"`{sensors[node][0]}` ({code.name})" for node, code in refused.items())
        self._problems.report(self._part, f"{self.live.opcua} refuses the nodes of {causes}." if refused else None)
        return sensors, sensors.keys() - refused.keys()

    async def _server_time(self, client: Client) -> int:
        now = await client.get_node(ua.ObjectIds.Server_ServerStatus_CurrentTime).read_value()
        return time.time_ns() if self.live.time == ARRIVAL else int(now.timestamp() * 1e9)

    def _hand_over(self, sensors: dict[Node, list[str]], unheard: set[Node], server_time: int) -> None:
        """A node's first notification is not a change, but the value that it had."""
        notified, self._notified = self._notified, []
        changes, schema = Changes(self._machine, [], [], server_time), self.schema
        for node, data in notified:
            own = None if self.live.time == ARRIVAL else data.SourceTimestamp or data.ServerTimestamp
            at = own if own and own.year > 1970 else datetime.now(UTC)
            value = data.Value.Value if data.Value and (data.StatusCode or ua.StatusCode()).is_good() else BAD
            records = changes.initial if node in unheard else changes.records
            records += [{schema.time: at, schema.name: name, schema.value: value} for name in sensors[node]]
            unheard.discard(node)
        changes.records.sort(key=lambda record: record[schema.time])
        if any(data.StatusCode and data.StatusCode.value & _OVERFLOW_BITS == _OVERFLOW_BITS for _, data in notified):
            self._inbox.put(Overflow())
        self._inbox.put(changes, _RECORD_BYTES * len(notified))


class _Untrusted(ConnectionError):
    """The server's certificate is not the one in the config."""


def _resolved(node_id: str, namespaces: list[str]) -> str:
    """A node id with its namespace as an index. A server may number its namespaces anew at each start."""
    if not node_id.startswith("nsu="):
        return node_id
    uri, _, rest = node_id.removeprefix("nsu=").partition(";")
    if uri not in namespaces:
        raise ConnectionError(f"it has no namespace {uri}")
    return f"ns={namespaces.index(uri)};{rest}"


def _own_certificate(folder: Path) -> tuple[Path, Path]:
    """The device's certificate and key. They are made once, and last, as a person must have the server trust them."""
    certificate, key_path = folder / "certificate.der", folder / "key.pem"
    if not (certificate.exists() and key_path.exists()):
        key = cert_gen.generate_private_key()
        names = [x509.UniformResourceIdentifier(APPLICATION), x509.DNSName(socket.gethostname())]
        made = cert_gen.generate_self_signed_app_certificate(
            key, "Forewarn", {}, names, [ExtendedKeyUsageOID.CLIENT_AUTH], days=20 * 365
        )
        write_atomically(key_path, cert_gen.dump_private_key_as_pem(key), mode=0o600)
        write_atomically(certificate, made.public_bytes(Encoding.DER))
    return certificate, key_path
