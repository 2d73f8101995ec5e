"""Making a plant, with a config drafted from samples of its files."""

import os
import re
from glob import has_magic
from pathlib import Path, PurePosixPath

from forewarn import CONFIG
from forewarn.data.ingest.infer_config import InferredConfig, infer_config
from forewarn.data.ingest.listing import Location
from forewarn.data.limits import FILE_BYTES
from forewarn.errors import BadFile, UsageError
from forewarn.reporting.rendering import render
from forewarn_edge.files import write_atomically

SAMPLE_FILES, SAMPLE_BYTES = 100, 200 * 2**20


def init(folder: Path, url: str | None) -> Path:
    """Write a plant's config, drafted from the files at `url` if it is given. Returns the config's path."""
    if (folder / CONFIG).exists():
        raise UsageError(f"{folder / CONFIG} is already there. Edit it, or name another folder.")
    if url is None:
        (folder / "exports").mkdir(parents=True, exist_ok=True)
        url, found = "exports/*.csv", InferredConfig(["timestamp"], None)
    else:
        if re.search(r"://[^/@]*:[^/@]*@", url):
            raise UsageError("The URL holds a password, which would reach logs and the registry. Use the environment.")
        url = url if "://" in url else os.path.abspath(os.path.expanduser(url)).removeprefix(f"{folder.resolve()}/")  # noqa: PTH100, PTH111
        found = _survey(Location(url, folder.resolve()))
    places = [part for part in PurePosixPath(url).parts if not has_magic(part) and part != "exports"]
    machine = re.sub(r"[^\w-]+", "-", places[-1].partition(".")[0] if places else "").strip("-")[:60] or "machine-1"
    text = render("forewarn.yaml", plant=folder.resolve().name, machine=machine, url=url, survey=found)
    write_atomically(folder / CONFIG, text.encode())
    return folder / CONFIG


def _survey(location: Location) -> InferredConfig:
    if not (files := location.files()):
        raise UsageError(f"No file matches {location.url}.")
    stride = 1 + max(len(files) // SAMPLE_FILES, sum(file.size for file in files) // SAMPLE_BYTES)
    try:
        return infer_config((file.name, location.read(file)) for file in files[::-stride] if file.size <= FILE_BYTES)
    except BadFile as error:
        raise UsageError(f"No file could be read. {error}") from None
