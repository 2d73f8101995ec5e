"""A version's model card, and the files of its report."""

from collections.abc import Mapping
from typing import Any

from forewarn.config import Detector, ModelSpec
from forewarn.reports.digest import DOSSIER, Dossier
from forewarn.reports.pages import render


def exhibit(
    model: ModelSpec[Detector], dossier: Dossier, plots: Mapping[str, tuple[Any, ...]]
) -> tuple[str, dict[str, bytes]]:
    """Each plot is a function from `charts`, followed by its arguments."""
    simulated = model.config.simulated
    files = {f"report/{name}.png": draw(*data, simulated=simulated) for name, (draw, *data) in plots.items()}
    files[f"report/{DOSSIER}"] = dossier.model_dump_json().encode()
    return render("card.md", dossier=dossier, model=model.name, simulated=simulated), files
