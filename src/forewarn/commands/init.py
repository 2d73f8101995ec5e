"""Making a plant, with a config drafted from samples of its files."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from glob import has_magic
from itertools import islice
from pathlib import Path, PurePosixPath

from forewarn import CONFIG
from forewarn.config.machines import is_database_url
from forewarn.config.values import check_url
from forewarn.data.ingest.database import BEGINNING, DatabaseLocation
from forewarn.data.ingest.infer_config import InferredConfig, infer_config
from forewarn.data.ingest.listing import Location
from forewarn.data.limits import FILE_BYTES
from forewarn.errors import BadFile, UsageError
from forewarn.reporting.rendering import render
from forewarn_edge.files import write_atomically

MOST_MACHINES = 200
SAMPLE_FILES, SAMPLE_BYTES = 100, 200 * 2**20


def init(folder: Path, url: str | None, query: str | None = None) -> Path:
    """Write a plant's config, drafted from the files at `url`, or from a database's `query`. Returns its path."""
    if (folder / CONFIG).exists():
        raise UsageError(f"{folder / CONFIG} is already there. Edit it, or name another folder.")
    if (query is not None) != is_database_url(url or "") or ":since" not in (query or ":since"):
        raise UsageError("A database in --from needs a --query such as 'select * from readings where at >= :since'.")
    if url is None:
        (folder / "exports").mkdir(parents=True, exist_ok=True)
        url, found = "exports/*.csv", InferredConfig({"time": "timestamp"})
    else:
        try:
            check_url(url)
        except ValueError as error:
            raise UsageError(f"The URL {error}.") from None
        url = _from_the_plant(url, folder)
        found = _sample(url, query, folder.resolve())
    text = render(
        "forewarn.yaml", plant=folder.resolve().name, machines=_machines(url, found), url=url, query=query, found=found
    )
    write_atomically(folder / CONFIG, text.encode())
    return folder / CONFIG


def _from_the_plant(url: str, folder: Path) -> str:
    """A path from the current folder as one that also works from the plant's."""
    scheme, path = ("sqlite:///", url.removeprefix("sqlite:///")) if url.startswith("sqlite:///") else ("", url)
    if "://" in path:
        return url
    return scheme + os.path.abspath(os.path.expanduser(path)).removeprefix(f"{folder.resolve()}/")  # noqa: PTH100, PTH111


def _sample(url: str, query: str | None, root: Path) -> InferredConfig:
    samples: Iterable[tuple[str, bytes]]
    if query:
        with closing(DatabaseLocation(url, root, "sample").fetch(query, BEGINNING)) as parts:
            samples = list(islice(parts, 1))
        if not samples:
            raise UsageError("The query gives no rows.")
    else:
        location = Location(url, root)
        if not (files := location.files()):
            raise UsageError(f"No file matches {url}.")
        stride = 1 + max(len(files) // SAMPLE_FILES, sum(file.size for file in files) // SAMPLE_BYTES)
        samples = ((file.name, location.read(file)) for file in files[::-stride] if file.size <= FILE_BYTES)
    try:
        return infer_config(samples, "-" if query else url)
    except BadFile as error:
        raise UsageError(f"No file could be read. {error}") from None


def _machines(url: str, found: InferredConfig) -> dict[str, dict[str, str]]:
    """The `where` of each machine, by a name taken from it or else from the URL."""
    places = [part for part in PurePosixPath(url).parts if not has_magic(part) and part != "exports"]
    machines: dict[str, dict[str, str]] = {}
    for where in found.machines[:MOST_MACHINES] or [{}]:
        words = [f"{column}-{value}" if value[:1].isdigit() else value for column, value in where.items()]
        name = "-".join(words) or (places[-1].partition(".")[0] if places else "")
        name = re.sub(r"[^\w-]+", "-", name)[:60].strip("-") or "machine-1"
        machines[f"{name}-{len(machines) + 1}" if name in machines else name] = where
    return machines
