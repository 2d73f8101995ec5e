"""The names that machines had before, so that older snapshots can be read under today's names."""

from typing import Literal

from forewarn.documents import VersionedDocument


class Renames(VersionedDocument):
    """Pairs of a machine's name today and a former one, the latest first."""

    format: Literal[1] = 1
    former_names: list[tuple[str, str]] = []

    def add(self, old: str, new: str) -> None:
        """Record that a machine was renamed."""
        earlier = [(new if today == old else today, former) for today, former in self.former_names]
        self.former_names = list(dict.fromkeys([(new, old), *earlier]))
