import json
import os
import shutil
import socket
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from forewarn_edge.agent.device import Device
from forewarn_edge.broker import READINGS, WARNINGS, connect
from plants import free_port, wait_for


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

    def listen(self, machine):
        client, heard, subscribed = self.client("listener"), [], []
        client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.subscribe(WARNINGS.format(machine), qos=1)
        wait_for(lambda: subscribed)
        return heard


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

    def start(self, until="connected", **environment):
        command = [sys.executable, "-m", "forewarn_edge", "run", "--scores", "--home", self.home]
        self.process = subprocess.Popen(command, env=os.environ | environment)
        wait_for(lambda: self.status()[until])
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(30) == 0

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
        events = map(json.loads, (self.home / "warnings.jsonl").read_text().splitlines())
        return [event for event in events if event["type"] in types]


@pytest.fixture
def agent(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("device"))
    yield agent
    agent.stop()
