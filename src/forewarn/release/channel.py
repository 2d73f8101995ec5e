"""Writing releases to a folder or a bucket."""

from collections.abc import Callable, Mapping
from pathlib import Path

import fsspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from forewarn.errors import ForewarnError
from forewarn.release.keys import Keys
from forewarn.storage import put
from forewarn_edge.manifest import LATEST, Manifest, Released, ReleaseRejected, public_hex


class Channel:
    def __init__(self, url: str, root: Path) -> None:
        self.url = url if "://" in url else str(root / url)
        self._storage, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)

    def latest(self) -> Manifest | None:
        return self.manifest(LATEST)

    def manifest(self, name: str) -> Manifest | None:
        try:
            return Manifest.verified(self._storage.cat_file(f"{self._root}/{name}"), trusted=None)
        except FileNotFoundError:
            return None
        except ReleaseRejected as error:
            raise ForewarnError(f"{self.url}/{name} cannot be read: {error}. Delete it to release afresh.") from error

    def publish(self, champions: Mapping[str, int], bundle: Callable[[str, int], bytes], keys: Keys) -> Manifest | None:
        """Release these versions, unless they already are.

        `latest.json` is written last, so a device sees the old release or the whole of the new one.
        """
        latest = self.latest()
        if latest is None and not champions:
            return None
        signers = self._signers(keys, latest)
        trusted = [public_hex(signers[-1])]
        if latest and latest.keys == trusted and versions_in(latest) == champions:
            return latest
        models = {}
        for model, version in champions.items():
            onnx = bundle(model, version)
            models[model] = Released.of(onnx, version, machine=model.partition(".")[0])
            self._write(models[model].path, onnx)
        manifest = Manifest(
            number=1 + (latest.number if latest else self._highest_number()), models=models, keys=trusted
        )
        for name in (f"{manifest.number:06}.json", LATEST):
            self._write(name, manifest.signed(signers))
        return manifest

    def _highest_number(self) -> int:
        """Devices refuse a number that they have seen, so losing `latest.json` must not start the count again."""
        return max((int(Path(path).stem) for path in self._storage.glob(f"{self._root}/{'[0-9]' * 6}.json")), default=0)

    def _signers(self, keys: Keys, latest: Manifest | None) -> list[Ed25519PrivateKey]:
        if not keys.held():
            if latest:
                raise ForewarnError(
                    f"The signing key is missing from {keys.folder}. Restore it, or run `forewarn keys rotate` "
                    "and enrol every device again."
                )
            keys.add()
        return keys.held()

    def _write(self, name: str, content: bytes) -> None:
        put(self._storage, f"{self._root}/{name}", content)


def versions_in(manifest: Manifest | None) -> dict[str, int]:
    return {model: released.version for model, released in manifest.models.items()} if manifest else {}
