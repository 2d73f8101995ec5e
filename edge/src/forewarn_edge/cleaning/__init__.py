"""The rules for names and values. The plant applies them to columns, and a device to one record at a time."""

from forewarn_edge.cleaning.names import code_key, name_key

__all__ = ["code_key", "name_key"]
