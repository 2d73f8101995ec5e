"""A version's model card, and the files of its report."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from forewarn.config import Detector, ModelSpec
from forewarn.reporting.rendering import render

MODEL_CARD_FILE = "dossier.json"


class Table(BaseModel):
    """A table of text. With `on_card`, it is also in the version's description in MLflow."""

    title: str
    header: list[str]
    rows: list[list[str]]
    on_card: bool = False


class Timeline(BaseModel):
    """A model's highest probability in each slice of its test period, and the events in it."""

    times: list[int]
    probability: list[float | None]
    threshold: float
    events: list[int]


class ModelCard(BaseModel):
    """The tables of a version's report. It is stored with the version, beside its charts."""

    format: Literal[1] = 1
    candidate: str
    purpose: str
    result: str
    tables: list[Table] = []
    timeline: Timeline | None = None


def render_model_card(
    model: ModelSpec[Detector], model_card: ModelCard, plots: Mapping[str, tuple[Any, ...]]
) -> tuple[str, dict[str, bytes]]:
    """The version's description in Markdown, and its report's files by path.

    Each plot is a function from `model_charts`, followed by its arguments.
    """
    simulated = model.config.simulated
    files = {f"report/{name}.png": draw(*data, simulated=simulated) for name, (draw, *data) in plots.items()}
    files[f"report/{MODEL_CARD_FILE}"] = model_card.model_dump_json().encode()
    return render("card.md", model_card=model_card, model=model.name, simulated=simulated), files
