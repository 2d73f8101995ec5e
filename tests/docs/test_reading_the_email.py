"""The page for those who read the email explains every title and decision that it can have, and no other."""

import ast
from pathlib import Path
from typing import get_args

from forewarn.evaluation.decision import Decision
from forewarn.reporting.machine_problems import SENSOR_KINDS

ROOT = Path(__file__).parents[2]
TAKE_A_KIND = {"problem": 0, "_problem": 0, "_notice": 1, "DeliveryError": 0, "open_alert": 0, "set_alert": 0}
"""The functions that make an open item, besides `Problem(kind=...)`, with the place of that argument."""


def kinds_in_the_source():
    nodes = [node for path in ROOT.glob("src/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    constants = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            names, values = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
            for name, value in zip(names, values, strict=False):
                if isinstance(name, ast.Name) and name.id.isupper() and isinstance(value, ast.Constant):
                    constants[name.id] = value.value
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        kinds = [each.value for each in call.keywords if each.arg == "kind" and function == "Problem"]
        kinds += call.args[TAKE_A_KIND[function] :][:1] if function in TAKE_A_KIND else []
        for part in (part for kind in kinds for part in ast.walk(kind)):
            if isinstance(part, ast.Constant):
                yield "STEP_failed" if part.value == "_failed" else part.value
            elif isinstance(part, ast.Name) and part.id in constants:
                yield constants[part.id]


def explained(column):
    """The words in the first column of the tables that have this title for it."""
    tables = [each.splitlines() for each in (ROOT / "docs/reading-the-email.md").read_text().split("\n\n")]
    cells = [row.split("|")[1].strip() for rows in tables if rows[0].startswith(f"| {column} |") for row in rows[2:]]
    return {words.replace(" ", "_") for cell in cells for words in cell.split(", ")}


def test_every_kind_of_open_item_is_explained():
    assert explained("title") == {*kinds_in_the_source(), *SENSOR_KINDS}


def test_every_decision_is_explained():
    assert explained("decision") == set(get_args(Decision))
