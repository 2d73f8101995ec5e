"""What a device's report says is wrong, in the words of the email."""

import time
from collections.abc import Iterator, Mapping
from shlex import quote

from forewarn.results import Problem
from forewarn.times import SECOND, to_datetime
from forewarn.wording import counted
from forewarn_edge.status import Status
from forewarn_edge.stream.times import offset_in_words

DEVICES = "devices"
"""The `step` of the problems found here."""
MAX_SILENCE = 3600
"""Seconds without a report, after which a device counts as gone. It reports twice a minute."""
_LOSSES = {
    "missing": ("row", "{} never arrived", "Check whether the device, the broker or the publisher was away then."),
    "overflows": (
        "time",
        "The broker or server dropped messages {}",
        "Have the broker keep more for a device that is away: in Mosquitto, raise `max_queued_messages`.",
    ),
    "interruptions": ("time", "Its OPC UA connection broke {}", "Check the server, and the network to it."),
    "late": ("reading", "{} came too late", "Set that publisher's clock, or raise the device's `allowance`."),
    "absurd": ("reading", "{} had a time far ahead", "Set the clock of the publisher that is ahead."),
    "malformed": ("message", "{} could not be read", "Compare the messages with the machine's `live` block."),
    "dropped": ("event", "{} did not fit in the spool", "Check that the device can reach its broker and webhooks."),
    "unrecorded": ("reading", "{} could not be recorded", "Check the device's disk, and the place that it records to."),
}
"""By cause: what is counted, the sentence for the count, and the advice."""


def device_problems(status: Status, lost: Mapping[str, int], machine: str | None) -> Iterator[Problem]:
    """What is wrong with a device. `lost` is what it has lost since the last report, by cause.

    `machine` is the one that it watches, if it watches only one. That machine's people are then told too.
    """

    def problem(kind: str, what: str, advice: str, since: int | None = None) -> Problem:
        name, message = status.device, f"Device {status.device} {what.rstrip('.')}."
        return Problem(
            step=DEVICES, machine=machine, kind=kind, subject=name, message=message, advice=advice, since=since
        )

    if causes := [cause for cause in _LOSSES if cause in lost]:
        what = " ".join(_loss(status, cause, lost[cause]) for cause in causes)
        advice = " ".join(_LOSSES[cause][2] for cause in causes)
        yield problem("readings_lost", f"has lost data since the last report. {what}", advice)
    last_report = status.time - status.clock_error
    if time.time() - last_report > MAX_SILENCE:
        what = f"has not reported since {to_datetime(int(last_report * SECOND)):%Y-%m-%d %H:%M} UTC"
        advice = f"Check its power, network and agent. If it is gone, run `forewarn retire {quote(status.device)}`."
        yield problem("device_silent", what, advice, since=int(last_report * SECOND))
        return
    if status.refusal:
        is_too_old = _is_too_old(status, status.refusal)
        cause = "its agent is too old for the new release" if is_too_old else status.refusal
        advice = "Upgrade `forewarn-edge` on it." if is_too_old else "Look at its log."
        what = f"still runs release {status.release}: {cause}"
        yield problem("release_refused", what, f"{advice} It keeps warning with the release that it has.")
    if blind := [model for model, state in status.states.items() if state == "cannot_judge"]:
        what = f"cannot judge {', '.join(blind)}, and so gives no warnings"
        yield problem("device_cannot_judge", what, "`forewarn-edge check` on the device shows which readings it lacks.")
    if status.problems:
        yield problem("device_fault", f"reports a fault. {' '.join(dict.fromkeys(status.problems.values()))}", "")
    if status.clock_error:
        what = f"has a clock that is {offset_in_words(-status.clock_error)} the plant's"
        yield problem("device_clock", what, "Set it. Readings without a time of their own get theirs from it.")


def _is_too_old(status: Status, refusal: str) -> bool:
    """The first agent does not say so. It lists the fields that it does not understand in a bundle."""
    return "newer format" in refusal or (not status.agent and "validation error" in refusal)


def _loss(status: Status, cause: str, count: int) -> str:
    noun, sentence, _ = _LOSSES[cause]
    last = f" (the last: {status.last_losses[cause]})" if cause in status.last_losses else ""
    return f"{sentence.format(counted(count, noun))}{last}."
