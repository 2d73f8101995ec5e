"""A real broker and the real agent, as fixtures."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from threading import Thread
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from forewarn.commands.enrol import enrolment
from forewarn.pipeline.steps.release import release
from forewarn_edge.agent.device import Device
from forewarn_edge.broker import READINGS, WARNINGS, connect
from plants import free_port, make_plant, simulated, wait_for


class Broker:
    """A real Mosquitto on loopback, at its default limits. It keeps its sessions across a restart."""

    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.folder, self.port, self.process, self.clients = folder, free_port(), None, []
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, *settings):
        lines = [f"listener {self.port} 127.0.0.1", "persistence true", f"persistence_location {self.folder}/"]
        lines += ["user root"] * (os.geteuid() == 0) + list(settings or ["allow_anonymous true"])
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self.process = subprocess.Popen([self.program, "-c", self.folder / "mosquitto.conf"], stderr=subprocess.DEVNULL)
        wait_for(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def reload(self):
        """Have it read its access rules again."""
        self.process.send_signal(signal.SIGHUP)

    def client(self, session=""):
        self.clients.append(client := connect(self.url, session))
        client.loop_start()
        return client

    def send(self, machine, records, each=500):
        client = self.client()
        for start in range(0, len(records), each):
            client.publish(
                READINGS.format(machine), json.dumps(records[start : start + each]), qos=1
            ).wait_for_publish()

    def burst(self, messages, qos=1):
        """Publish topics and payloads as fast as the broker reads them, which no client library in Python does."""
        packets = [packet(0x10, b"\0\4MQTT\4\2\0\0\0\0")]
        for count, (topic, payload) in enumerate(messages):
            number = (count % 65_535 + 1).to_bytes(2) if qos else b""
            packets.append(packet(0x30 | qos << 1, len(topic).to_bytes(2) + topic.encode() + number + payload.encode()))
        with socket.create_connection(("127.0.0.1", self.port)) as line, line.makefile("rb") as answers:
            Thread(target=line.sendall, args=(b"".join([*packets, packet(0xC0, b"")]),)).start()
            assert answers.read(4 + 4 * qos * (len(packets) - 1) + 2).endswith(b"\xd0\0")  # the answer to the ping

    def listen(self, machine):
        client, heard, subscribed = self.client("listener"), [], []
        client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.subscribe(WARNINGS.format(machine), qos=1)
        wait_for(lambda: subscribed)
        return heard


def packet(kind, body):
    """An MQTT packet."""
    size, length = len(body), []
    while size > 127:
        size, length = size >> 7, [*length, size & 127 | 128]
    return bytes([kind, *length, size]) + body


@pytest.fixture
def broker(tmp_path_factory):
    """Not yet started."""
    broker = Broker(tmp_path_factory.mktemp("broker"))
    if broker.program is None:
        pytest.skip("Mosquitto is not installed")
    yield broker
    for client in broker.clients:
        client.disconnect()
    broker.stop()


class Agent:
    """The real agent, in its own process."""

    def __init__(self, home):
        self.home, self.process = home, None

    def enrol(self, plant, machine, broker, **settings):
        from forewarn.stores import channel_of

        self.listen, keys = f"127.0.0.1:{free_port()}", channel_of(plant).latest().keys
        settings = {"name": "line-1", "listen": self.listen, "poll": 0.2, "broker": broker and broker.url, **settings}
        Device(machines=[machine], releases=str(plant.releases), keys=keys, **settings).save(self.home)
        return self

    def enrol_by_command(self, plant, machine, *options, **environment):
        """As a user does, and then with a free port and a short poll."""
        self.command(*shlex.split(enrolment(plant, [machine]))[1:], *options, **environment)
        self.listen = f"127.0.0.1:{free_port()}"
        return self.configure(listen=self.listen, poll=0.2)

    def configure(self, **settings):
        path = self.home / "device.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))
        return self

    def start(self, until="connected", **environment):
        command = [sys.executable, "-m", "forewarn_edge", "run", "--scores", "--home", self.home]
        with (self.home.parent / f"{self.home.name}.log").open("a") as log:
            self.process = subprocess.Popen(command, env=os.environ | environment, stderr=log)
        wait_for(lambda: self.status()[until])
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(60) == 0

    @property
    def log(self):
        return (self.home.parent / f"{self.home.name}.log").read_text()

    def command(self, *arguments, status=0, **environment):
        """What `forewarn-edge` prints."""
        command = [sys.executable, "-m", "forewarn_edge", *map(str, arguments), "--home", self.home]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def get(self, path):
        try:
            return urlopen(f"http://{self.listen}{path}").read().decode()
        except HTTPError as answer:
            return answer.read().decode()

    def status(self):
        return json.loads(self.get("/healthz"))

    def wait_for_readings(self, count):
        wait_for(lambda: self.status()["counts"].get("received", 0) >= count)

    def events(self, *types):
        logs = sorted(self.home.glob("warnings.jsonl*"), reverse=True)
        lines = [line for log in logs for line in log.read_text().splitlines(True) if line.endswith("\n")]
        return [event for event in map(json.loads, lines) if event["type"] in types]


@pytest.fixture
def agent(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("device"))
    yield agent
    agent.stop()
    if agent.process:
        print(agent.log, file=sys.stderr)  # pytest shows it after a failure


def reconfigured(plant, live=None, **keys):
    """The plant with more keys in its config, and a release that has the compressor's `live` block."""
    config = json.loads((plant.root / "forewarn.yaml").read_text())
    config["machines"]["c1"]["live"] = live
    plant = make_plant(plant.root, **config | keys)
    release(plant, set_aliases=False)
    return plant


def last_days(days=1):
    """The last rows of the compressor's ten days, as records."""
    return json.loads(simulated(10)[-1440 * days :].to_json(orient="records", date_format="iso"))


class Controller:
    """A real OPC UA server on loopback, with a node `ns=2;s=NAME` for each sensor."""

    def __init__(self):
        self.url, self._server = f"opc.tcp://127.0.0.1:{free_port()}", None

    def start(self, values, prepare=None):
        """`prepare` may set up the server before it starts."""
        self._loop = asyncio.new_event_loop()
        Thread(target=self._loop.run_forever, daemon=True).start()
        self._await(self._start(values, prepare))
        self.nodes = {name: f"ns=2;s={name}" for name in values}
        return self

    def write(self, records):
        """A value of None is written with a bad status."""
        self._await(self._write(records))

    def stall(self, seconds):
        """Answer nothing for a while, as a busy server does."""
        self._loop.call_soon_threadsafe(time.sleep, seconds)

    def stop(self):
        if self._server:
            self._await(self._server.stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._server = None

    def _await(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, values, prepare):
        from asyncua import Server, ua

        self._server = server = Server()
        await server.init()
        server.set_endpoint(self.url)
        if prepare:
            await prepare(server)
        await server.register_namespace("urn:plc")
        for name, value in values.items():
            await server.nodes.objects.add_variable(ua.NodeId(name, 2), name, float(value))
        await server.start()

    async def _write(self, records):
        from asyncua import ua

        for record in records:
            at = datetime.fromisoformat(record["timestamp"]).replace(tzinfo=UTC)
            for name in record.keys() - {"timestamp"}:
                status = ua.StatusCode(ua.StatusCodes.BadSensorFailure if record[name] is None else ua.StatusCodes.Good)
                value = ua.DataValue(ua.Variant(float(record[name] or 0)), status, SourceTimestamp=at)
                await self._server.write_attribute_value(ua.NodeId(name, 2), value)
            await asyncio.sleep(0)


@pytest.fixture
def controller():
    """Not yet started."""
    controller = Controller()
    yield controller
    controller.stop()
