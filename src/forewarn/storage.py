"""Writing to a folder or a bucket, and safe names for files."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from forewarn_edge.files import write_atomically


def put(storage: Any, path: str, content: bytes) -> None:
    """Write to any fsspec storage, so that the file appears whole or not at all. Buckets do that themselves."""
    if "file" in storage.protocol:
        write_atomically(Path(path), content)
    else:
        storage.pipe_file(path, content)


def file_name(name: str) -> str:
    """A user's name as one harmless path segment."""
    return quote(name, safe="")
