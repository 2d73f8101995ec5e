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


def take_snapshot(project: Path, remote: str | None, config: bytes, current: str | None = None) -> str:
    """Add, push, commit and tag the clean data. Returns DVC's hash of it, which is the snapshot's id.

    If the remote is known to hold this very data as the snapshot `current`, DVC has nothing to do.
    """
    _prepare(project)
    url = re.sub("^az://", "azure://", remote or "../../remote")  # DVC and fsspec spell it differently
    write_atomically(project / ".dvc" / "config", _DVC_CONFIG.format(remote=url).encode())
    pointer = project / f"{DATA}.dvc"
    snapshot = current if current and pointer.exists() and current in pointer.read_text() else _add_and_push(project)
    write_atomically(project / "forewarn.yaml", config)
    write_atomically(project / _NEWEST, snapshot.encode())
    commit(project, f"Snapshot {snapshot}", tag=f"snapshot-{snapshot}")
    return snapshot


def commit(project: Path, message: str, tag: str | None = None) -> None:
    from dulwich import porcelain
    from dulwich.refs import Ref

    _prepare(project)
    tracked = [path for pattern in _TRACKED for path in project.glob(pattern) if path.is_file()]
    with porcelain.open_repo_closing(str(project)) as git:
        git.get_worktree().stage([path.relative_to(project) for path in tracked if path.suffix != UNFINISHED])
        if any(porcelain.get_tree_changes(git).values()):
            porcelain.commit(git, message.encode(), author=_AUTHOR, committer=_AUTHOR, no_verify=True, sign=False)
        if tag:
            git.refs.add_if_new(Ref(f"refs/tags/{tag}".encode()), git.head())


def newest(project: Path) -> str | None:
    """The id of the last snapshot that was pushed."""
    path = project / _NEWEST
    return path.read_text() if path.exists() else None


def _add_and_push(project: Path) -> str:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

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
