"""What a device's report says is wrong, in the words of the email."""

import time
from collections.abc import Iterator, Mapping
from shlex import quote

from forewarn.results import Problem
from forewarn.times import SECOND, format_duration, to_datetime
from forewarn_edge.status import LOSSES, Status

DEVICES = "devices"
"""The `step` of the problems found here."""
MAX_SILENCE = 3600
"""Seconds without a report, after which a device counts as gone. It reports twice a minute."""
_ADVICE = {
    "missing": "Check whether the device, the broker or the publisher was away then.",
    "overflows": "Have the broker keep more for a device that is away: in Mosquitto, raise `max_queued_messages`.",
    "late": "Set the publishers' clocks, or raise the device's `allowance`.",
    "absurd": "Set the publishers' clocks.",
    "malformed": "Compare the messages with the machine's `live` block.",
    "dropped": "Check that the device can reach its broker and webhooks.",
    "unrecorded": "Check the device's disk, and the place that it records to.",
}


def device_problems(status: Status, lost: Mapping[str, int]) -> Iterator[Problem]:
    """What is wrong with a device. `lost` is what it has lost since the last report, by cause."""

    def problem(kind: str, what: str, advice: str, since: int | None = None) -> Problem:
        message = f"Device {status.device} {what.rstrip('.')}."
        return Problem(step=DEVICES, kind=kind, subject=status.device, message=message, advice=advice, since=since)

    if lost:
        what = "; ".join(_loss(status, cause, count) for cause, count in lost.items())
        advice = " ".join(_ADVICE[cause] for cause in lost if cause in _ADVICE)
        yield problem("readings_lost", f"has lost data since the last report. {what[0].upper()}{what[1:]}", advice)
    last_report = status.time - status.clock_error
    if time.time() - last_report > MAX_SILENCE:
        what = f"has not reported since {to_datetime(int(last_report * SECOND)):%Y-%m-%d %H:%M} UTC"
        advice = f"Check its power, network and agent. If it is gone, run `forewarn retire {quote(status.device)}`."
        yield problem("device_silent", what, advice, since=int(last_report * SECOND))
        return
    if status.refusal:
        # The first agent names the fields that it does not understand in a bundle.
        is_too_old = "newer format" in status.refusal or (not status.agent and "validation error" in status.refusal)
        cause = "its agent is too old for the new release" if is_too_old else status.refusal
        advice = "Upgrade `forewarn-edge` on it." if is_too_old else "Look at its log."
        what = f"still runs release {status.release}: {cause}"
        yield problem("release_refused", what, f"{advice} It keeps warning with the release that it has.")
    if blind := [model for model, state in status.states.items() if state == "cannot_judge"]:
        what = f"cannot judge {', '.join(blind)}, and so gives no warnings"
        yield problem("device_cannot_judge", what, "`forewarn-edge check` on the device shows which readings it lacks.")
    if status.problems:
        yield problem("device_fault", f"reports: {' '.join(status.problems.values())}", "")
    if status.clock_error:
        error = format_duration(round(abs(status.clock_error) / 60) * 60 * SECOND)
        what = f"has a clock that is {error} {'ahead' if status.clock_error > 0 else 'behind'}"
        yield problem("device_clock", what, "Set it. Readings without a time of their own get theirs from it.")


def _loss(status: Status, cause: str, count: int) -> str:
    last = f" (the last: {status.last_losses[cause]})" if cause in status.last_losses else ""
    return f"{LOSSES.get(cause, cause)}: {count:,}{last}"
