"""The plant's signing keys: one PEM file each, which only their owner can read."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from forewarn.errors import ForewarnError
from forewarn_edge.files import write_atomically
from forewarn_edge.manifest import public_hex


class Keys:
    """The folder of signing keys."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def held(self) -> list[Ed25519PrivateKey]:
        """The private keys, oldest first. All sign, so a device that knows only an old one can learn the newest."""
        return [_load(path) for path in self._paths()]

    def public(self) -> list[str]:
        """The public keys, oldest first."""
        return [public_hex(key) for key in self.held()]

    def add(self) -> None:
        """Make a new key."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        number = 1 + max((int(path.stem) for path in self._paths()), default=0)
        pem = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        write_atomically(self.folder / f"{number:04}.pem", pem, mode=0o600)

    def retire(self) -> int:
        """Delete all but the newest. Returns how many."""
        old = self._paths()[:-1]
        for path in old:
            path.unlink()
        return len(old)

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9][0-9][0-9][0-9].pem"))


def _load(path: Path) -> Ed25519PrivateKey:
    try:
        key = load_pem_private_key(path.read_bytes(), password=None)
    except ValueError:
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ForewarnError(f"{path} is not an Ed25519 key. Restore it from its backup.")
    return key
