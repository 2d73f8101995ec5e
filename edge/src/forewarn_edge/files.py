"""Writing a file so that a crash leaves the old version or the new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

UNFINISHED = ".unfinished"
"""The suffix of a file that is still being written, or that a crash left behind."""


@contextmanager
def atomic_writer(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file to write to. It takes the place of `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:200]}.{secrets.token_hex(4)}{UNFINISHED}")
    try:
        with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft), draft):  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a whole file, or leave it as it was."""
    with atomic_writer(path, mode) as file:
        file.write(content)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network shares cannot, and need not."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
