"""Numbering, signing and publishing releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from forewarn.documents import VersionedDocument
from forewarn.errors import ForewarnError
from forewarn.release.channel import Channel, manifest_name
from forewarn.release.keys import Keys
from forewarn_edge.live import Live
from forewarn_edge.manifest import LATEST, Manifest, ReleasedModel


class ReleaseLog(VersionedDocument):
    """The plant's own record of its releases. With it, a channel that is lost can be written again."""

    format: Literal[1] = 1
    latest: Manifest | None = None
    bundles: dict[str, dict[int, str]] = {}
    """The hash of every bundle that was ever released, by model and version."""
    aliases: dict[str, int | None] = {}
    """Where each model's alias `champion` was last put in MLflow. If it is elsewhere, a person has moved it."""

    def add(self, manifest: Manifest) -> None:
        """Record a release as the latest."""
        self.latest = manifest
        for model, released in manifest.models.items():
            self.bundles.setdefault(model, {})[released.version] = released.sha256


class Publisher:
    """Publishes releases to a channel, and keeps the log of them."""

    def __init__(self, channel: Channel, keys: Keys, log_path: Path) -> None:
        self.channel, self._keys, self._log_path = channel, keys, log_path
        self.log = ReleaseLog.load(log_path)
        self.logged = self.log.latest
        """The latest release in the stored log. The channel is ahead of it after a restore from an older backup."""
        self._numbers = channel.numbers()
        for number in self._numbers:
            is_new = self.log.latest is None or number > self.log.latest.number
            if is_new and (manifest := channel.manifest(manifest_name(number), keys.public())):
                self.log.add(manifest)

    @property
    def released(self) -> dict[str, ReleasedModel]:
        """The models in the latest release."""
        return self.log.latest.models if self.log.latest else {}

    @property
    def live(self) -> dict[str, Live]:
        """The `live` blocks in the latest release."""
        return self.log.latest.live if self.log.latest else {}

    def sha256_of(self, model: str, version: int) -> str | None:
        """The hash of a version's bundle, if it was ever released."""
        return self.log.bundles.get(model, {}).get(version)

    def save(self) -> None:
        """Write the log."""
        self.log.save(self._log_path)
        self.logged = self.log.latest

    def add_bundle(self, onnx: bytes, version: int, machine: str) -> ReleasedModel:
        """Put a bundle in the channel, ready to be named by a release."""
        released = ReleasedModel.of(onnx, version, machine)
        if self.channel.bundle(released.sha256) is None:
            self.channel.write(released.path, onnx)
        return released

    def publish(
        self, models: Mapping[str, ReleasedModel], seen: int = 0, new_key: bool = False, live: Mapping[str, Live] = {}
    ) -> Manifest | None:
        """Release these models and `live` blocks, unless the latest release has them and is whole in the channel.

        Devices refuse a number that they have seen, and `seen` is the highest that any has reported.
        With `new_key`, the release goes out even if no key is left that devices trust.
        """
        latest = self.log.latest
        if latest is None and not models and not live and not self._numbers:
            return None
        if not new_key:
            self._check_keys()
        trusted = self._keys.public()[-1:]
        highest = max([seen, latest.number if latest else 0, *self._numbers])
        if latest is None or (latest.number, latest.models, latest.keys, latest.live) != (
            highest,
            models,
            trusted,
            live,
        ):
            latest = Manifest(
                format=2 if live else 1, number=highest + 1, models=dict(models), keys=trusted, live=dict(live)
            )
            self.log.add(latest)
        if self.logged != latest:
            self.save()  # first, so that the channel is ahead of the log only after a restore
        # `latest.json` comes last, so that a device sees the old release or the whole of the new one.
        for name in (manifest_name(latest.number), LATEST):
            if self.channel.manifest(name, trusted) != latest:
                self.channel.write(name, latest.signed(self._keys.held()))
        return latest

    def _check_keys(self) -> None:
        """Make the first key, or raise if devices would refuse the keys that are there."""
        latest = self.log.latest or self.channel.latest()
        if latest is None and not self._keys.held():
            self._keys.add()
        if latest and not set(latest.keys) & set(self._keys.public()):
            raise ForewarnError(
                f"The signing key is missing from {self._keys.folder}. Restore it, or run `forewarn keys rotate` "
                "and enrol every device again."
            )
