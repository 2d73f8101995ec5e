"""The base of everything that is stored as JSON."""

from pydantic import BaseModel


class StoredRecord(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """A field's `alias` is its key in the stored JSON, so the code can rename the field and the format stays."""
