"""Short hashes, used as names for content."""

import hashlib
import json


def short_hash(*parts: object) -> str:
    """A short name for bytes, or for anything that JSON can spell."""
    content = hashlib.sha256()
    for part in parts:
        content.update(part if isinstance(part, bytes) else json.dumps(part, default=str).encode())
    return content.hexdigest()[:24]
