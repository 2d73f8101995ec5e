"""Getting a release onto the device: fetch, verify, self-test, switch. Any failure leaves the last good one."""

import logging
import time
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import numpy as np
from pydantic import BaseModel, ValidationError

from forewarn_edge.agent.device import Device, explain
from forewarn_edge.bundle import Bundle
from forewarn_edge.files import write_atomically
from forewarn_edge.kinds import load_bundle
from forewarn_edge.live import Live
from forewarn_edge.manifest import LATEST, Manifest, ReleasedModel, ReleaseRejected

logger = logging.getLogger(__name__)
MANIFEST_BYTES = 2**22
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Model:
    """One model of a release, loaded."""

    name: str
    released: ReleasedModel
    bundle: Bundle


@dataclass(frozen=True)
class Release:
    """The part of a release that is for this device."""

    number: int
    models: list[Model]
    live: dict[str, Live] = field(default_factory=dict)


class Installed(BaseModel):
    """The release that is in use. Replacing this one file switches to another."""

    format: Literal[1] = 1
    manifest: Manifest
    enrolled_with: list[str]
    switches: list[tuple[float, int]] = []
    """When each of the last releases came into use."""


class Updater:
    """Installs releases in the device's folder."""

    def __init__(self, home: Path, device: Device) -> None:
        self._home, self._device, self._record = home, device, home / "installed.json"
        self.installed: Installed | None = None
        try:
            self.installed = Installed.model_validate_json(self._record.read_bytes()) if self._record.exists() else None
        except ValidationError:
            logger.warning("%s is damaged, so the release is fetched again.", self._record)
        if self.installed and self.installed.enrolled_with != device.keys:
            self.installed = None  # enrolled again, perhaps with another plant
        self._loaded: dict[str, Bundle] = {}

    def current(self) -> Release | None:
        """The last good release, from the device's own disk."""
        return self._load(self.installed.manifest) if self.installed else None

    def pull(self) -> Release | None:
        """A newer release, once it is safely installed; None if there is none. Raises ReleaseRejected."""
        known = self.installed.manifest if self.installed else None
        manifest = Manifest.verified(self._fetch(LATEST, MANIFEST_BYTES), known.keys if known else self._device.keys)
        if manifest == known:
            return None
        if known and manifest.number <= known.number:
            raise ReleaseRejected(f"release {manifest.number} is not newer than release {known.number}")
        release = self._load(manifest)
        switches = [*(self.installed.switches[-49:] if self.installed else []), (time.time(), manifest.number)]
        installed = Installed(manifest=manifest, enrolled_with=self._device.keys, switches=switches)
        write_atomically(self._record, installed.model_dump_json().encode())
        self.installed = installed
        self._loaded = {model.released.sha256: model.bundle for model in release.models}
        for path in self._home.glob("bundles/*"):
            if path.stem not in self._loaded:
                path.unlink()
        return release

    def _load(self, manifest: Manifest) -> Release:
        mine = {name: each for name, each in manifest.models.items() if each.machine in self._device.machines}
        live = {machine: each for machine, each in manifest.live.items() if machine in self._device.machines}
        for machine, each in live.items():
            if each.opcua and not find_spec("asyncua"):
                raise ReleaseRejected(f"{machine} is read by OPC UA, so the agent needs its extra `opcua`")
        models = [Model(name, each, self._bundle(name, each)) for name, each in mine.items()]
        return Release(manifest.number, models, live)

    def _bundle(self, name: str, released: ReleasedModel) -> Bundle:
        if released.sha256 not in self._loaded:
            path = self._home / released.path
            try:
                onnx = released.check(path.read_bytes())
            except (FileNotFoundError, ReleaseRejected):
                write_atomically(path, onnx := released.check(self._fetch(released.path, released.size)))
            self._loaded[released.sha256] = load_verified(name, onnx)
        return self._loaded[released.sha256]

    def _fetch(self, name: str, most: int) -> bytes:
        url = f"{self._device.releases.rstrip('/')}/{name}"
        try:
            if url.startswith(("https://", "http://")):
                source = urlopen(url, timeout=30)
            elif "://" in url:
                import fsspec  # the extra `s3`

                source = fsspec.open(url, use_listings_cache=False).open()
            else:
                source = Path(url).open("rb")  # noqa: SIM115
            with source:
                return source.read(most + 1)
        except Exception as error:  # each transport raises its own
            raise ReleaseRejected(f"{url} cannot be reached: {error}") from error


def load_verified(name: str, onnx: bytes) -> Bundle:
    """Load a bundle, if it gives here the scores and uncertainty that it gave at the plant."""
    try:
        bundle = load_bundle(onnx)
        expected, outputs = (
            np.array(bundle.metadata.self_test.outputs, float),
            bundle.run_self_test(bundle.metadata.self_test),
        )
        if not len(expected) or not np.allclose(outputs, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True):
            raise ValueError("it does not reproduce its reference scores")
    except ValidationError as error:
        raise ReleaseRejected(f"{name} is of a newer format, or malformed ({explain(error)[:200]})") from error
    except Exception as error:  # whatever is wrong with it, the agent must go on
        raise ReleaseRejected(f"{name} cannot be used here: {error}") from error
    return bundle
