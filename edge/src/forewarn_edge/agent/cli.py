"""The `forewarn-edge` command."""

import argparse
import gc
import gzip
import json
import logging
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from pydantic import ValidationError

from forewarn_edge.agent.device import Device, DeviceError, explain, new_id
from forewarn_edge.agent.engine import ScoringEngine
from forewarn_edge.agent.recorder import store
from forewarn_edge.agent.replay import replay
from forewarn_edge.agent.updates import Release, Updater
from forewarn_edge.broker import address_of
from forewarn_edge.manifest import ReleaseRejected
from forewarn_edge.webhooks import variable_of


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
    device = Device(
        name=arguments.name,
        id=new_id(),
        machines=arguments.machine,
        releases=_absolute(arguments.releases),
        keys=[arguments.key],
        broker=arguments.broker,
        webhooks=arguments.webhook,
        record=arguments.record and _absolute(arguments.record),
    )
    if device.broker:
        address_of(device.broker)
    with suppress(DeviceError):
        if (earlier := Device.load(arguments.home)).id and earlier.name == device.name:
            device.id, device.has_namesake = earlier.id, earlier.has_namesake  # so it keeps its session
    updater = Updater(arguments.home, device)
    release = updater.pull() or updater.current()
    for machine in device.machines if device.record else []:
        store(f"{device.record}/{machine}/.recorded", b"")  # to fail now, and not after an hour
    device.save(arguments.home)
    models = ", ".join(model.name for model in release.models) if release else ""
    print(f"{device.full_name} is enrolled in {arguments.home}, with {models or 'no model for its machines yet'}.")
    for name in device.webhooks:
        print(f"Give the agent the URL of `{name}` in the variable {variable_of(name)}.")


def run(arguments: argparse.Namespace) -> None:
    """Score live readings, or those in a file."""
    device = Device.load(arguments.home)
    if arguments.replay:
        _replay(arguments, device)
        return
    from forewarn_edge.agent.service import Agent

    if not device.broker and not any(live.opcua for live in _newest_release(arguments.home, device).live.values()):
        raise DeviceError("There is nothing to read. Enrol with --broker, or give --replay FILE.")
    agent = Agent(arguments.home, device, arguments.scores)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: agent.stopping.set())
    sys.setswitchinterval(0.0005)  # so that scoring does not keep the receiving thread waiting
    gc.set_threshold(700, 10, 1000)  # nor a full collection, which a burst's messages would set off many times
    agent.run()


def check(arguments: argparse.Namespace) -> None:
    """Listen, and show what was heard. It exits with 1 unless that is all that the models need."""
    from forewarn_edge.agent.check import Check

    device = Device.load(arguments.home)
    listener = Check(arguments.home, device, _newest_release(arguments.home, device))
    logging.info("Listening for up to %g s.", arguments.seconds)
    with suppress(KeyboardInterrupt):
        listener.listen(arguments.seconds)
    print(*listener.report(), sep="\n")
    sys.exit(0 if listener.is_well else 1)


def _newest_release(home: Path, device: Device) -> Release:
    """The newest that can be used. It is empty if there is none."""
    updater = Updater(home, device)
    try:
        updater.pull()
    except ReleaseRejected as error:
        logging.warning("Release refused: %s", error)
    except OSError as error:
        logging.warning("The newest release cannot be fetched or stored: %s", error)
    return updater.current() or Release(0, [])


def _absolute(url: str) -> str:
    return url.rstrip("/") if "://" in url else str(Path(url).resolve())


def _replay(arguments: argparse.Namespace, device: Device) -> None:
    machine = arguments.machine or (device.machines[0] if len(device.machines) == 1 else None)
    if machine not in device.machines:
        raise DeviceError(f"Say whose readings these are with --machine: {', '.join(device.machines)}.")
    release = _newest_release(arguments.home, device)
    engine = ScoringEngine(device.allowance, live=False, scores=arguments.scores)
    if not (models := [model for model in release.models if model.released.machine == machine]):
        raise DeviceError(f"No model of {machine} has been released.")
    engine.switch(Release(release.number, models))
    with _lines(arguments.replay) as lines:
        for event in replay(engine, machine, lines):
            print(json.dumps(event))
    logging.info(", ".join(f"{count:,} {kind}" for kind, count in engine.counts.items() if count))
    if engine.counts["other_machine"] and not engine.counts["accepted"]:
        raise DeviceError(f"No reading is of {machine}: its source's `where` leaves them all out.")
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
    enrolling.add_argument("--webhook", action="append", default=[], metavar="NAME", help="post warnings there too")
    enrolling.add_argument("--record", metavar="URL", help="a folder or bucket, to record what it hears")
    checking = commands.add_parser("check", help="listen for a while, and show what the models would get")
    checking.add_argument("--seconds", type=float, default=90, help="the longest to listen; default: 90")
    running = commands.add_parser("run", help="score live readings, or those in a file")
    running.add_argument("--replay", metavar="FILE", help="CSV or JSON Lines, or - for standard input")
    running.add_argument("--machine", help="whose readings are replayed")
    running.add_argument("--scores", action="store_true", help="log every row's score too")
    for subparser, command in [(enrolling, enrol), (checking, check), (running, run)]:
        subparser.add_argument("--home", type=Path, default=Path(), metavar="DIR", help="the device's folder")
        subparser.set_defaults(command=command)
    return parser


def _fail(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)
