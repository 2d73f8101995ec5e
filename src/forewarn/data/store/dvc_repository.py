"""Versioning the clean data with DVC, in a git repository of Forewarn's own."""

import logging
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from forewarn.errors import ForewarnError
from forewarn_edge.files import UNFINISHED, write_atomically

DATA = "machines"
_NEWEST = "snapshot"
_TRACKED = ("*", ".dvc/config", ".dvc/.gitignore", "drift/*", "history/*", "ledgers/*")
_OWN_REMOTE = "../../remote"
"""Relative to the DVC config, so that the plant can be moved."""
_AUTHOR = b"Forewarn <forewarn@localhost>"
_DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
    remote = store
[cache]
    type = "reflink,hardlink,copy"
['remote "store"']
    url = "{remote}"
"""


def take_snapshot(project: Path, config: bytes, current: str | None = None) -> str:
    """Add, push, commit and tag the clean data. Returns DVC's hash of it, which is the snapshot's id.

    If the remote is known to hold this very data as the snapshot `current`, DVC has nothing to do.
    """
    pointer = project / f"{DATA}.dvc"
    snapshot = current if current and pointer.exists() and current in pointer.read_text() else _add_and_push(project)
    write_atomically(project / "forewarn.yaml", config)
    write_atomically(project / _NEWEST, snapshot.encode())
    commit(project, f"Snapshot {snapshot}", tag=f"snapshot-{snapshot}")
    return snapshot


def commit(project: Path, message: str, tag: str | None = None) -> None:
    """Commit Forewarn's own files, if any has changed. The caller must be the only writer."""
    from dulwich import porcelain
    from dulwich.refs import Ref

    _prepare(project)
    found = [path for pattern in _TRACKED for path in project.glob(pattern) if path.is_file()]
    paths = {path.relative_to(project).as_posix() for path in found if path.suffix != UNFINISHED}
    with porcelain.open_repo_closing(str(project)) as git:
        paths.update(name.decode() for name in git.open_index())  # so that a deleted file is staged too
        git.get_worktree().stage(sorted(paths))
        if any(porcelain.get_tree_changes(git).values()):
            porcelain.commit(git, message.encode(), author=_AUTHOR, committer=_AUTHOR, no_verify=True, sign=False)
        if tag:
            git.refs.add_if_new(Ref(f"refs/tags/{tag}".encode()), git.head())


def newest_snapshot(project: Path) -> str | None:
    """The id of the last snapshot that was pushed."""
    path = project / _NEWEST
    return path.read_text().strip() if path.exists() else None


def configured_remote(project: Path) -> str | None:
    """The remote that the project last used, as a path or an fsspec URL. None for a new project."""
    path = project / ".dvc" / "config"
    url = re.search(r'url = "(.*)"', path.read_text()) if path.exists() else None
    if url is None:
        return None
    return str(project.parent / "remote") if url[1] == _OWN_REMOTE else re.sub("^azure://", "az://", url[1])


def configure_remote(project: Path, remote: str) -> None:
    """Make the project, if it is new, and point it at a remote."""
    _prepare(project)
    url = _OWN_REMOTE if remote == str(project.parent / "remote") else re.sub("^az://", "azure://", remote)
    write_atomically(project / ".dvc" / "config", _DVC_CONFIG.format(remote=url).encode())


def cache_folder(project: Path) -> Path:
    """DVC's cache, which has the same layout as a remote."""
    return project / ".dvc" / "cache"


def _add_and_push(project: Path) -> str:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    _prepare(project)
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        # DVC would keep its index under /var/tmp, outside the plant.
        with Repo(str(project), config={"core": {"site_cache_dir": str(project / ".dvc" / "tmp" / "site")}}) as repo:
            (stage,) = repo.add(str(project / DATA))
            repo.push()
    except DvcException as error:
        raise ForewarnError(f"DVC could not take the snapshot: {error}") from error
    return stage.outs[0].hash_info.value.removesuffix(".dir")


def _prepare(project: Path) -> None:
    from dulwich.index import Index
    from dulwich.repo import Repo

    (project / DATA).mkdir(parents=True, exist_ok=True)
    if not (project / ".git").exists():
        with TemporaryDirectory(dir=project.parent) as draft:  # so that a crash leaves no half repository
            Repo.init(draft, default_branch=b"main").close()
            Path(draft, ".git").rename(project / ".git")
    if not (project / ".dvc" / "config").exists():
        write_atomically(project / ".dvcignore", f"*{UNFINISHED}\n".encode())
        write_atomically(project / ".gitignore", f"/{DATA}\n*{UNFINISHED}\n".encode())
        write_atomically(project / ".dvc" / ".gitignore", b"/config.local\n/tmp\n/cache\n")
    # The caller is the only writer, so any lock of git's was left by a crash.
    for lock in [*project.glob(".git/*.lock"), *project.glob(".git/refs/*/*.lock")]:
        lock.unlink()
    try:
        Index(project / ".git" / "index")
    except Exception:  # a power cut can leave it empty or cut short, and the next commit makes it again
        (project / ".git" / "index").unlink()
