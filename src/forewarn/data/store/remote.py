"""Keeping the remote whole: mending the newest snapshot, and copying everything when the remote moves."""

import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import fsspec

from forewarn.data.store.archive import LEDGER_COPY
from forewarn.data.store.dvc_repository import DATA, cache_folder
from forewarn.data.store.snapshot import Snapshot, object_path
from forewarn.errors import ForewarnError
from forewarn.storage import md5_of, put_file
from forewarn_edge.files import UNFINISHED


def mend_snapshot_listing(project: Path, remote: str, snapshot_id: str) -> None:
    """If a snapshot's list of files is lost or damaged in the remote, push it again, or else clear the way for DVC."""
    with suppress(ForewarnError):
        _ = Snapshot(remote, snapshot_id).files
        return
    storage, root = fsspec.url_to_fs(remote, use_listings_cache=False)
    listing = object_path(f"{snapshot_id}.dir")
    if md5_of(cached := cache_folder(project) / listing) == snapshot_id:
        put_file(storage, f"{root}/{listing}", cached)
    elif storage.exists(f"{root}/{listing}"):
        storage.rm_file(f"{root}/{listing}")


def push_missing(project: Path, remote: str, snapshot_id: str) -> list[str]:
    """Push each file of the newest snapshot that the remote lacks, or has cut short. Returns their names.

    DVC does not: it takes a snapshot whose list of files is in the remote to be complete.
    """
    storage, root = fsspec.url_to_fs(remote, use_listings_cache=False)
    sizes = _sizes(storage, root, "files")
    pushed = []
    for name, md5 in Snapshot(remote, snapshot_id).files.items():
        local = project / DATA / name
        if sizes.get(object_path(md5)) == local.stat().st_size:
            continue
        if md5_of(local) != md5:
            local.unlink()
            shutil.rmtree(cache_folder(project), ignore_errors=True)  # its files are links to the same bytes
            raise ForewarnError(f"{local} was damaged, and has been deleted. The next run builds it again.")
        put_file(storage, f"{root}/{object_path(md5)}", local)
        pushed.append(name)
    return pushed


def copy_missing(source: str, target: str, scratch: Path) -> None:
    """Copy each file under one folder or bucket to another, unless it is there already."""
    (old, old_root), (new, new_root) = (fsspec.url_to_fs(url, use_listings_cache=False) for url in (source, target))
    present = _sizes(new, new_root, "")
    with TemporaryDirectory(dir=scratch) as folder:
        local = Path(folder, "file")
        for name, size in _sizes(old, old_root, "").items():
            if name in present and PurePosixPath(name).name == LEDGER_COPY:
                continue  # it may be the newer list of versions, so the archive merges the two
            if present.get(name) != size and not name.endswith(UNFINISHED):
                old.get_file(f"{old_root}/{name}", str(local))
                put_file(new, f"{new_root}/{name}", local)


def _sizes(storage: Any, root: str, folder: str) -> dict[str, int]:
    """The size of each file in a folder, by its path from the root."""
    found = storage.find(str(PurePosixPath(root, folder)), detail=True)
    return {path.removeprefix(f"{root}/"): info["size"] for path, info in found.items()}
