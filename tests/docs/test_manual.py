"""The manual's commands, typed into a shell in the order that it gives them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"
HEAVY = {"airflow", "dvc", "evidently", "great_expectations", "imblearn", "matplotlib", "mlflow", "onnx", "onnxruntime"}
HEAVY |= {"pandas", "pyarrow", "scipy", "sklearn", "torch", "xgboost"}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder, pages = (
        tmp_path_factory.mktemp("manual"),
        [(DOCS / name).read_text() for name in ("getting-started.md", "operations.md")],
    )
    script = "".join(block for page in pages for block in re.findall("```sh\n(.*?)```", page, re.DOTALL))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DVC_SITE_CACHE_DIR": str(folder / "site"),
    }
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return folder / "works", done.stdout


def test_the_commands_do_what_the_manual_says(session):
    plant, output = session
    assert "promoted" in output and '"type": "warning"' in output and "The metrics match." in output
    assert pd.read_csv(plant / "scores.csv")["sensors"].notna().any()
    assert pd.read_parquet(plant / "then.parquet").equals(pd.read_parquet(plant / "clean.parquet"))
    assert (plant / "machines/compressor-1/contents.json").exists()


def plain(text):
    """Without the figures, which differ a little between computers, and the widths of columns."""
    return " ".join(re.sub(r"\d+([.,]\d+)*", "0", text).split())


def test_the_tutorial_shows_the_real_output_in_its_order(session):
    output = plain(session[1])
    for block in re.findall("```text\n(.*?)```", (DOCS / "getting-started.md").read_text(), re.DOTALL):
        for piece in filter(None, map(plain, re.split(r"\n|\.\.\.", block))):
            _, found, output = output.partition(piece)
            assert found, f"docs/getting-started.md shows `{piece}`, but the output is:\n{session[1]}"


def heavy_imports(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], cwd=folder, capture_output=True, text=True, check=True
    )
    return HEAVY & set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))


def test_light_commands_import_no_heavy_library(session):
    plant = session[0]
    assert heavy_imports(plant, "-m", "forewarn", "--help") == set()
    assert heavy_imports(plant, "-m", "forewarn", "run") <= {"pyarrow"}
    mlflow = heavy_imports(plant, "-c", "import mlflow.store.tracking.sqlalchemy_store")
    assert heavy_imports(plant, "-m", "forewarn", "models") <= mlflow
