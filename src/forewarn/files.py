"""Stored documents, and names for files."""

import hashlib
import json
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from forewarn.errors import ForewarnError
from forewarn_edge.files import write_atomically


def put(storage: Any, path: str, content: bytes) -> None:
    """Write to any fsspec storage, so that the file appears whole or not at all. Buckets do that themselves."""
    if "file" in storage.protocol:
        write_atomically(Path(path), content)
    else:
        storage.pipe_file(path, content)


def digest(*parts: object) -> str:
    """A short name for bytes, or for anything that JSON can spell."""
    content = hashlib.sha256()
    for part in parts:
        content.update(part if isinstance(part, bytes) else json.dumps(part, default=str).encode())
    return content.hexdigest()[:24]


def file_name(name: str) -> str:
    """A user's name as one harmless path segment."""
    return quote(name, safe="")


class Stored(BaseModel):
    """A JSON document that outlives the release that wrote it. Subclasses declare their `format`."""

    @classmethod
    def parse(cls, content: str | bytes, origin: object) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            newer = any(fault["loc"] == ("format",) for fault in error.errors())
            cause = "was written by a newer Forewarn. Upgrade" if newer else "is damaged. Restore it"
            raise ForewarnError(f"{origin} {cause}, and run again.") from error

    @classmethod
    def load(cls, path: Path) -> Self:
        """The document at a path, or an empty one."""
        return cls.parse(path.read_bytes(), path) if path.exists() else cls()

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode())
