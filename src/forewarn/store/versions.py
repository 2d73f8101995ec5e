"""Versioning the clean data with DVC, in a git repository of Forewarn's own."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from forewarn.errors import ForewarnError
from forewarn_edge.files import UNFINISHED, write_atomically

DATA = "machines"
_NEWEST = "newest"
_AUTHOR = b"Forewarn <forewarn@localhost>"
_DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
    remote = store
    site_cache_dir = tmp/site
[cache]
    type = "reflink,hardlink,copy"
['remote "store"']
    url = ../../remote
"""


def take_snapshot(project: Path, config: bytes) -> str:
    """Add, push, commit and tag the clean data. Returns DVC's hash of it, which is the snapshot's id."""
    from dulwich import porcelain
    from dulwich.refs import Ref
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    _prepare(project)
    try:
        with Repo(str(project)) as repo:
            (stage,) = repo.add(str(project / DATA))
            repo.push()
    except DvcException as error:
        raise ForewarnError(f"DVC could not take the snapshot: {error}") from error
    snapshot = stage.outs[0].hash_info.value.removesuffix(".dir")
    write_atomically(project / "forewarn.yaml", config)
    with porcelain.open_repo_closing(str(project)) as git:
        tracked = [".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", f"{DATA}.dvc", "forewarn.yaml"]
        git.get_worktree().stage(tracked)
        if any(porcelain.get_tree_changes(git).values()):
            message = f"Snapshot {snapshot}".encode()
            porcelain.commit(git, message, author=_AUTHOR, committer=_AUTHOR, no_verify=True, sign=False)
        git.refs.add_if_new(Ref(f"refs/tags/snapshot-{snapshot}".encode()), git.head())
    write_atomically(project / _NEWEST, snapshot.encode())
    return snapshot


def newest(project: Path) -> str | None:
    """The id of the last snapshot that was pushed."""
    path = project / _NEWEST
    return path.read_text() if path.exists() else None


def _prepare(project: Path) -> None:
    from dulwich.repo import Repo

    (project / DATA).mkdir(parents=True, exist_ok=True)
    if not (project / ".git").exists():
        with TemporaryDirectory(dir=project.parent) as draft:  # so that a crash leaves no half repository
            Repo.init(draft, default_branch=b"main").close()
            Path(draft, ".git").rename(project / ".git")
    if not (project / ".dvc" / "config").exists():
        write_atomically(project / ".dvcignore", f"*{UNFINISHED}\n".encode())
        write_atomically(project / ".gitignore", f"/{DATA}\n/{_NEWEST}\n".encode())
        write_atomically(project / ".dvc" / ".gitignore", b"/config.local\n/tmp\n/cache\n")
        write_atomically(project / ".dvc" / "config", _DVC_CONFIG.encode())
    # The caller is the only writer, so any lock of git's was left by a crash.
    for lock in [*project.glob(".git/*.lock"), *project.glob(".git/refs/*/*.lock")]:
        lock.unlink()
