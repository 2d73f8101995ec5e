"""Running a command with the code of the first release, from this repository's history."""

import compileall
import io
import os
import subprocess
import tarfile
from functools import cache
from pathlib import Path

from benchmarks.measure import NoData, command
from benchmarks.real import scratch

COMMIT, NAME = "454ddf7", "0.1.0"


def forewarn_then(folder, *arguments):
    return command(folder, "-m", "forewarn", *arguments, env=_environment())


@cache
def _environment():
    source = subprocess.run(
        ["git", "archive", COMMIT, "src", "edge/src"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if source.returncode:
        raise NoData(f"this checkout lacks the commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(folder := scratch(), filter="data")
    compileall.compile_dir(folder, quiet=1)
    return os.environ | {"PYTHONPATH": f"{folder / 'src'}{os.pathsep}{folder / 'edge/src'}"}
