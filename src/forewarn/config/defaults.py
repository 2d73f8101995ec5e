"""`defaults`: the keys that a plant's machines share."""

from typing import Any

NAME = "{machine}"
"""Under the keys below, this stands for the machine's name."""
_NAMED = ("url", "moved_from", "query", "topic", "opcua")
_NAMED_BLOCKS = ("where", "topics", "nodes")


def with_defaults(config: Any) -> Any:
    """The config as if each machine had been written out in full. What is malformed is left for the schema."""
    if not isinstance(config, dict) or not isinstance(config.get("machines"), dict):
        return config
    defaults = config.get("defaults") or {}
    machines = {name: _named(_merged(defaults, own or {}), str(name)) for name, own in config["machines"].items()}
    return {**config, "machines": machines}


def _merged(shared: Any, own: Any) -> Any:
    """Blocks merge key by key, `null` drops a shared key, and anything else replaces it."""
    if not (isinstance(shared, dict) and isinstance(own, dict)):
        return own
    merged = {**shared, **{key: _merged(shared.get(key), value) for key, value in own.items()}}
    return {key: value for key, value in merged.items() if value is not None or key not in shared}


def _named(node: Any, name: str, key: object = None) -> Any:
    if isinstance(node, dict):
        return {inner: _named(value, name, key if key in _NAMED_BLOCKS else inner) for inner, value in node.items()}
    if isinstance(node, list):
        return [_named(item, name, key) for item in node]
    return node.replace(NAME, name) if key in (*_NAMED, *_NAMED_BLOCKS) and isinstance(node, str) else node
