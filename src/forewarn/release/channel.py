"""The files of the releases, in a folder or a bucket."""

import re
from pathlib import Path, PurePosixPath

import fsspec

from forewarn.storage import put
from forewarn_edge.manifest import LATEST, Manifest, ReleaseRejected, bundle_path, sha256_of


class Channel:
    """Where devices pull releases from. Others may be able to write there, so nothing in it is trusted unchecked."""

    def __init__(self, url: str, root: Path) -> None:
        """A `url` without a scheme is a path from the plant's folder, `root`."""
        self.url = url if "://" in url else str(root / url)
        self._storage, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)

    def latest(self) -> Manifest | None:
        """The manifest that devices see, with its signature unchecked."""
        return self.manifest(LATEST)

    def manifest(self, name: str, trusted: list[str] | None = None) -> Manifest | None:
        """A manifest, or None if it is missing, damaged, or signed by none of the `trusted` keys that are given."""
        try:
            return Manifest.verified(self.read(name) or b"", trusted)
        except ReleaseRejected:
            return None

    def numbers(self) -> list[int]:
        """The numbers of the releases that have a file here, in ascending order."""
        return sorted(int(PurePosixPath(name).stem) for name in self._names() if re.fullmatch(r"\d{6,}\.json", name))

    def bundle(self, sha256: str) -> bytes | None:
        """The bundle with this hash, or None if it is missing or altered."""
        onnx = self.read(bundle_path(sha256))
        return onnx if onnx and sha256_of(onnx) == sha256 else None

    def read(self, name: str) -> bytes | None:
        """A file, or None if it is not there."""
        try:
            return self._storage.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """Write a file, so that a device sees all of it or none."""
        put(self._storage, f"{self._root}/{name}", content)

    def _names(self) -> list[str]:
        try:
            return [PurePosixPath(path).name for path in self._storage.ls(self._root, detail=False)]
        except FileNotFoundError:
            return []


def manifest_name(number: int) -> str:
    """The name of a release's numbered manifest."""
    return f"{number:06}.json"


def versions_in(manifest: Manifest | None) -> dict[str, int]:
    """The version of each model in a release."""
    return {model: released.version for model, released in manifest.models.items()} if manifest else {}
