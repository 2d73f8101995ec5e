"""JSON documents that Forewarn stores, each with a format version."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from forewarn.errors import ForewarnError
from forewarn_edge.files import write_atomically
from forewarn_edge.stored import StoredRecord


class VersionedDocument(StoredRecord):
    """A JSON document that outlives the release that wrote it. Subclasses declare their `format`."""

    @classmethod
    def parse(cls, content: str | bytes, origin: object) -> Self:
        """The document in some JSON. `origin` names it in the error if it is damaged or too new."""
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
        """Write the document, whole or not at all."""
        write_atomically(path, self.model_dump_json(indent=1).encode())
