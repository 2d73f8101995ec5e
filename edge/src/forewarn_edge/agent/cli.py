"""The `forewarn-edge` command."""

import argparse
import gzip
import json
import logging
import signal
import socket
import sys
from pathlib import Path
from typing import TextIO

from pydantic import ValidationError

from forewarn_edge.agent.device import Device, DeviceError, explain
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.replay import replay
from forewarn_edge.agent.updates import Release, Updater
from forewarn_edge.manifest import ReleaseRejected


def main() -> None:
    """Run the command, and print a clear message for an error that a user can mend."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    arguments = _parser().parse_args()
    try:
        arguments.command(arguments)
    except ValidationError as error:
        _fail(explain(error))
    except (DeviceError, ReleaseRejected, OSError, ValueError) as error:
        _fail(str(error))


def enrol(arguments: argparse.Namespace) -> None:
    """Tie the device's folder to a plant, and fetch the current release."""
    releases = arguments.releases if "://" in arguments.releases else str(Path(arguments.releases).resolve())
    device = Device(
        name=arguments.name,
        machines=arguments.machine,
        releases=releases,
        keys=[arguments.key],
        broker=arguments.broker,
    )
    updater = Updater(arguments.home, device)
    release = updater.pull() or updater.current()
    device.save(arguments.home)
    models = ", ".join(model.name for model in release.models) if release else ""
    print(f"{device.name} is enrolled in {arguments.home}, with {models or 'no model for its machines yet'}.")


def run(arguments: argparse.Namespace) -> None:
    """Score readings from the broker, or from a file."""
    device = Device.load(arguments.home)
    if arguments.replay:
        _replay(arguments, device)
    elif device.broker:
        from forewarn_edge.agent.service import Agent

        agent = Agent(arguments.home, device, device.broker, arguments.scores)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: agent.stopping.set())
        agent.run()
    else:
        raise DeviceError("There is nothing to read. Enrol with --broker, or give --replay FILE.")


def _replay(arguments: argparse.Namespace, device: Device) -> None:
    machine = arguments.machine or (device.machines[0] if len(device.machines) == 1 else None)
    if machine not in device.machines:
        raise DeviceError(f"Say whose readings these are with --machine: {', '.join(device.machines)}.")
    updater, engine = (
        Updater(arguments.home, device),
        ScoringEngine(device.allowance, live=False, scores=arguments.scores),
    )
    try:
        updater.pull()
    except ReleaseRejected as error:
        logging.warning("Release refused: %s", error)
    release = updater.current()
    if release is None or not (models := [model for model in release.models if model.released.machine == machine]):
        raise DeviceError(f"No model of {machine} has been released.")
    engine.switch(Release(release.number, models))
    with _lines(arguments.replay) as lines:
        for event in replay(engine, machine, lines):
            print(json.dumps(event))
    logging.info(", ".join(f"{count:,} {kind}" for kind, count in engine.counts.items() if count))
    if not engine.counts["accepted"]:
        raise DeviceError("No reading could be used. Each needs a `timestamp` in ISO 8601, or since 1970.")


def _lines(name: str) -> TextIO:
    if name.endswith(".gz"):
        return gzip.open(name, "rt", encoding="utf-8-sig")
    return open(sys.stdin.fileno() if name == "-" else name, encoding="utf-8-sig")  # noqa: PTH123


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("forewarn-edge", description="Forewarn's agent at the machine.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    enrolling = commands.add_parser("enrol", help="tie this device to a plant, and fetch its release")
    enrolling.add_argument("--releases", required=True, metavar="URL", help="a folder, s3:// or https://")
    enrolling.add_argument("--key", required=True, help="the plant's public key")
    enrolling.add_argument("--machine", required=True, action="append", help="repeat it for several")
    enrolling.add_argument("--broker", metavar="URL", help="mqtt://host or mqtts://user@host")
    enrolling.add_argument("--name", default=socket.gethostname(), help="default: the host's")
    running = commands.add_parser("run", help="score readings from the broker, or from a file")
    running.add_argument("--replay", metavar="FILE", help="CSV or JSON Lines, or - for standard input")
    running.add_argument("--machine", help="whose readings are replayed")
    running.add_argument("--scores", action="store_true", help="log every row's score too")
    for subparser, command in [(enrolling, enrol), (running, run)]:
        subparser.add_argument("--home", type=Path, default=Path(), metavar="DIR", help="the device's folder")
        subparser.set_defaults(command=command)
    return parser


def _fail(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)
