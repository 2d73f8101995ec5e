"""Short hashes, used as names for content."""

import hashlib
import json

SHORT_LENGTH = 24


def short_hash(*parts: object) -> str:
    """A short hash of bytes, or of anything that can be written as JSON."""
    content = hashlib.sha256()
    for part in parts:
        content.update(part if isinstance(part, bytes) else json.dumps(part, default=str).encode())
    return content.hexdigest()[:SHORT_LENGTH]
