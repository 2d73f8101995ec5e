"""Changing one key of `forewarn.yaml`, and leaving every other character as it is."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML


def with_key_renamed(path: Path, parents: Sequence[str], old: str, new: str) -> str | None:
    """The file's text with a key renamed, or None if that key is not written out at that place."""
    text = path.read_text("utf-8-sig")
    node = YAML().load(text)
    for parent in parents:
        node = {str(key): value for key, value in node.items()}.get(parent) or {}
    positions = {str(key): place for key, place in (node.lc.data or {}).items()} if hasattr(node, "lc") else {}
    if old not in positions:
        return None
    line, column = positions[old][:2]
    lines = text.split("\n")
    written = re.match(rf"([\"']?){re.escape(old)}\1", lines[line][column:])
    if written is None:
        return None
    # A name such as `true` or `007` must stay text.
    spelled = new if not written[1] and YAML().load(new) == new else json.dumps(new, ensure_ascii=False)
    lines[line] = lines[line][:column] + spelled + lines[line][column + written.end() :]
    return "\n".join(lines)
