"""Recording what the device hears, as files that the plant reads as a `long` source."""

import gzip
import json
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

from forewarn_edge.agent.problems import Problems
from forewarn_edge.agent.worker import Worker
from forewarn_edge.files import write_atomically
from forewarn_edge.stream.parser import Reading, RecordParser
from forewarn_edge.stream.scorer import iso_time

FILE_BYTES = 16 * 2**20
"""A file is finished early at this size."""
MOST_BYTES = 2**30
"""While this much waits on the device, nothing more is recorded."""


class Recorder(Worker):
    """Appends readings to a file for each machine on the device's disk. Its thread sends the finished files away."""

    def __init__(self, home: Path, url: str, seconds: float, problems: Problems) -> None:
        """A file is finished after `seconds`, and goes to the machine's folder under `url`."""
        super().__init__("recording", problems)
        self._folder, self._url, self._seconds = home / "recordings", url.rstrip("/"), seconds
        self._lines: dict[str, list[str]] = {}
        self._open: dict[str, tuple[Path, float]] = {}
        self._is_full = False

    def add(self, machine: str, reading: Reading, parser: RecordParser) -> None:
        """Note a reading. Its values stay as they came, so that the plant can clean them by any later config."""
        at = iso_time(reading[0], 1)
        self._lines.setdefault(machine, []).extend(
            json.dumps({"timestamp": at, "name": parser.spellings.get(key, key), "value": value}) + "\n"
            for key, value in reading[1].items()
            if isinstance(value, str | int | float | None)
        )

    def flush(self) -> int:
        """Write what was added. Returns how many readings could not be written."""
        lines, self._lines = self._lines, {}
        unwritten = sum(map(len, lines.values()))
        for machine in [] if self._is_full else lines:
            with self._problems.writing("recording file"):
                self._append(machine, lines[machine])
                unwritten -= len(lines[machine])
        self._open = {machine: file for machine, file in self._open.items() if time.monotonic() < file[1]}
        return unwritten

    def work(self) -> None:
        self._send_finished()
        self._problems.report(self._part, None)
        self._stopping.wait(min(self._seconds, 10))

    def stop(self) -> None:
        """Send the last files too. What cannot be sent waits for the next start."""
        super().stop()
        self._open = {}
        with self._problems.writing(self._part):
            self._send_finished()

    def _append(self, machine: str, lines: list[str]) -> None:
        if machine not in self._open:
            name = f"{datetime.now(UTC):%Y-%m-%dT%H%M%S}-{secrets.token_hex(3)}.jsonl"
            self._open[machine] = self._folder / machine / name, time.monotonic() + self._seconds
        path, is_finished = self._open[machine][0], True  # after a failed write too, as its last line may be cut off
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8", newline="") as file:
                file.writelines(lines)
                size = file.tell()
            is_finished = size > FILE_BYTES
        finally:
            if is_finished:
                del self._open[machine]

    def _send_finished(self) -> None:
        paths = sorted(self._folder.glob("*/*.jsonl"))
        self._is_full = sum(path.stat().st_size for path in paths) > MOST_BYTES
        in_use = {path for path, _ in self._open.copy().values()}
        for path in paths:
            if path not in in_use:
                # A power cut can leave half a line, or a block of zeros.
                lines = [
                    line for line in path.read_bytes().splitlines(True) if line[-2:] == b"}\n" and b"\0" not in line
                ]
                if lines:
                    store(f"{self._url}/{path.parent.name}/{path.name}.gz", gzip.compress(b"".join(lines), 6))
                path.unlink()


def store(url: str, content: bytes) -> None:
    """Write a whole file to a folder or a bucket. Raises OSError."""
    try:
        if "://" in url:
            import fsspec  # the extra `s3`

            storage, path = fsspec.url_to_fs(url)
            storage.pipe_file(path, content)
        else:
            write_atomically(Path(url), content)
    except Exception as error:  # each storage raises its own
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"Recordings cannot be written to {url.rpartition('/')[0]}: {cause}") from error
