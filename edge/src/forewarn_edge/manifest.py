"""A release: a numbered list of bundles by their hashes, signed with Ed25519.

A channel is static files: `latest.json`, a copy of it under each number, and `bundles/<sha256>.onnx`.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, ValidationError

from forewarn_edge.live import Live

LATEST = "latest.json"
Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
"""A hash or a public key. A manifest holds no paths, so it cannot point anywhere."""


class ReleaseRejected(Exception):
    """A release must not be used."""


class ReleasedModel(BaseModel):
    """One model in a release."""

    version: int
    machine: str
    sha256: Hex
    size: int

    @classmethod
    def of(cls, onnx: bytes, version: int, machine: str) -> Self:
        return cls(version=version, machine=machine, sha256=sha256_of(onnx), size=len(onnx))

    @property
    def path(self) -> str:
        """Where the bundle is, in a channel and on a device."""
        return bundle_path(self.sha256)

    def check(self, onnx: bytes) -> bytes:
        """Return the bundle if it is this one, or else raise ReleaseRejected."""
        if len(onnx) != self.size or sha256_of(onnx) != self.sha256:
            raise ReleaseRejected(f"{self.path} is not the file that was signed: it is cut short or altered")
        return onnx


class Manifest(BaseModel):
    """What a release holds."""

    format: Literal[1, 2] = 1
    """The oldest that can hold it, so that an older agent refuses only a release that it would misread."""
    number: int
    models: dict[str, ReleasedModel]
    keys: list[Hex] = Field(min_length=1)
    """The keys to trust from now on. This is how a new key reaches devices."""
    live: dict[str, Live] = {}
    """By machine, where its readings are. Format 1 has none."""

    def signed(self, keys: Sequence[Ed25519PrivateKey]) -> bytes:
        """The manifest in an envelope, signed by each key."""
        text = self.model_dump_json()
        signatures = {public_hex(key): key.sign(text.encode()).hex() for key in keys}
        return Envelope(manifest=text, signatures=signatures).model_dump_json(indent=1).encode()

    @classmethod
    def verified(cls, content: bytes, trusted: Collection[str] | None) -> Self:
        """The manifest in an envelope. With None for `trusted`, the signature is not checked."""
        try:
            envelope = Envelope.model_validate_json(content)
            if trusted is not None and not any(map(envelope.is_signed_by, trusted)):
                raise ReleaseRejected("the manifest is not signed by a key that this device trusts, or was altered")
            return cls.model_validate_json(envelope.manifest)
        except ValidationError as error:
            newer = error.errors()[0]["loc"] == ("format",)
            raise ReleaseRejected(
                f"the manifest is {'of a newer format' if newer else 'cut short or malformed'}"
            ) from error


class Envelope(BaseModel):
    """A manifest with its signatures, as it is stored."""

    manifest: str
    """As text, so that the very bytes that were signed are checked."""
    signatures: dict[str, str]

    def is_signed_by(self, key: str) -> bool:
        try:
            signature = bytes.fromhex(self.signatures.get(key, ""))
            Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, self.manifest.encode())
        except (InvalidSignature, ValueError):
            return False
        return True


def bundle_path(sha256: str) -> str:
    """The path of the bundle with this hash, from the top of a channel."""
    return f"bundles/{sha256}.onnx"


def sha256_of(onnx: bytes) -> str:
    """The hash that identifies a bundle."""
    return hashlib.sha256(onnx).hexdigest()


def public_hex(key: Ed25519PrivateKey) -> str:
    """The public half of a key, as devices are given it."""
    return key.public_key().public_bytes_raw().hex()
