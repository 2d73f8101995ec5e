"""The repository is itself a plant."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_dvc_reproduces_the_example_and_git_stays_clean(tmp_path):
    root, clone = Path(__file__).parents[2], tmp_path / "clone"
    for name in ("forewarn.yaml", "data.dvc", "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
        (clone / name).parent.mkdir(exist_ok=True)
        shutil.copy(root / name, clone / name)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DVC_SITE_CACHE_DIR": str(tmp_path / "site"),
    }

    def run(command):
        return subprocess.run(
            command.split(), cwd=clone, env=environment, check=True, capture_output=True, text=True
        ).stdout

    for command in ("git init", "git add .", "python -m forewarn.simulate.exports data", "dvc repro", "dvc plots show"):
        run(command)
    assert json.loads(run("dvc metrics show --json"))[""]["data"]["results/metrics.json"]["data"]["test_f1"] > 0.8
    assert {line[:2] for line in run("git status --porcelain").splitlines()} == {"A "}
