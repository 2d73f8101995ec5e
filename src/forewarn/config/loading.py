"""Reading `forewarn.yaml`, with errors that point at its lines."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from forewarn.config.root import Config
from forewarn.errors import UsageError


def load_config(path: Path) -> Config:
    """Read and check a config. Raises UsageError, with the line of each mistake."""
    try:
        document = YAML().load(path)
    except FileNotFoundError:
        raise UsageError(f"There is no {path}. Name the plant's folder with --plant, or try `forewarn demo`.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise UsageError(f"{place}: {getattr(error, 'problem', error)}") from None
    try:
        return Config.model_validate({} if document is None else document)
    except ValidationError as error:
        faults = dict.fromkeys(_explain(fault, document, path) for fault in error.errors())
        raise UsageError("\n".join(faults)) from None


def cause_of(fault: ErrorDetails) -> str:
    """One of pydantic's complaints about a config, in plain words."""
    match fault["type"]:
        case "missing":
            return f"`{fault['loc'][-1]}` is missing"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "must be a block of `key: value` pairs"
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _explain(fault: ErrorDetails, document: Any, path: Path) -> str:
    context = fault.get("ctx", {})
    location = [*fault["loc"], *([context["key"]] if "key" in context else [])]
    line, keys = _find(document, location)
    if location[:1] == ["machines"] and len((shared := _find(document, ["defaults", *location[2:]]))[1]) >= max(
        2, len(keys)
    ):
        line, keys = shared  # the machine has it from there
    return f"{path}, line {line}: {'.'.join(keys)}{': ' if keys else ''}{cause_of(fault)}"


def _find(node: Any, location: list[str | int]) -> tuple[int, list[str]]:
    """The line and the keys of a location, less the levels that only the schema has."""
    line, keys = 0, []
    for part in location:
        if isinstance(node, dict) and part in node:
            line = (node.lc.data or {}).get(part, [line])[0]  # type: ignore[attr-defined]
            keys.append(str(part))
            node = node[part]
        elif isinstance(node, list) and isinstance(part, int) and part < len(node):
            line = node.lc.item(part)[0]  # type: ignore[attr-defined]
            node = node[part]
    return line + 1, keys
