"""The code of the first release, from the git history."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

FIRST_RELEASE = "454ddf7"
"""It wrote version 1 of every stored format."""


@pytest.fixture(scope="session")
def old_code(tmp_path_factory):
    """The environment in which Python imports the first release."""
    source = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "src", "edge/src"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if source.returncode:
        pytest.skip(f"this checkout lacks the commit {FIRST_RELEASE}")
    folder = tmp_path_factory.mktemp("first-release")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": f"{folder / 'src'}{os.pathsep}{folder / 'edge/src'}"}
