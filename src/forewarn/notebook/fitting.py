"""Fitting and judging a detector on a DataFrame, as a plant's first night would."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from forewarn.commands.score import score_bundle
from forewarn.config import Config, Detector, ModelSpec
from forewarn.detectors.protocol import kind_of
from forewarn.errors import ForewarnError, UsageError, suggest
from forewarn.evaluation.decision import Decision
from forewarn.notebook.scratch_plant import config_for, snapshot_of
from forewarn.registry.draft import ModelVersionDraft
from forewarn.reporting.rendering import markdown_text
from forewarn_edge.kinds import load_bundle

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FittedModel:
    """The best candidate of a detector, and what the gate made of it."""

    decision: Decision
    """`promoted` if a plant without a champion would release it."""
    reason: str
    candidate: str
    """The name of the candidate that validation chose."""
    _drafts: Mapping[str, ModelVersionDraft] = field(repr=False)
    _model: ModelSpec[Detector] = field(repr=False)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each candidate, with the metrics that the registry would keep."""
        rows = {name: draft.metrics for name, draft in self._drafts.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("candidate")

    @property
    def charts(self) -> dict[str, bytes]:
        """The charts of its model card as PNG files, by name."""
        files = self._drafts[self.candidate].files
        return {PurePosixPath(path).stem: content for path, content in files.items() if path.endswith(".png")}

    def score(
        self,
        table: pd.DataFrame,
        *,
        candidate: str | None = None,
        explain: bool = False,
        maintenance: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """What `forewarn score` would write for a table with the same columns as the one that it was fitted on.

        A score depends on the rows before it, so include some past. Scores of the rows that it learned from say
        nothing about its skill.
        """
        name = candidate or self.candidate
        if name not in self._drafts:
            raise UsageError(f"There is no candidate `{name}`. {suggest(name, self._drafts)}")
        with snapshot_of(_given(source=table, maintenance=maintenance), self._model.config) as snapshot:
            bundle = load_bundle(self._drafts[name].onnx)
            return score_bundle(bundle, self._model, snapshot, explain=explain).to_pandas()

    def _repr_markdown_(self) -> str:
        """A notebook shows the decision and the model card."""
        return f"**{self.decision}**. {markdown_text(self.reason)}\n\n{self._drafts[self.candidate].description}"


def fit(
    table: pd.DataFrame,
    detector: Mapping[str, Any],
    *,
    events: pd.DataFrame | None = None,
    maintenance: pd.DataFrame | None = None,
    timezone: str = "UTC",
    **machine: Any,
) -> FittedModel:
    """Clean a table, train each candidate of a detector on it, and judge the best on rows that it did not learn from.

    Nothing is registered or kept on disk.

    Parameters
    ----------
    table : DataFrame
        One machine's readings, with the times in `timestamp` or in the index.
    detector : mapping
        The keys of a detector, as in `forewarn.yaml`. They must make one model, so name one alarm code or one pool.
    events : DataFrame, optional
        An alarm log, with `timestamp` and `code`.
    maintenance : DataFrame, optional
        A maintenance log, with `start`, `end` and `kind`.
    timezone : str
        The zone of the times that have none.
    **machine
        Any other key of a machine, such as `running_when`. `every` is by default the distance between the rows.

    Raises
    ------
    UsageError
        If a key is wrong.
    ForewarnError
        If the table cannot be read, or has too little to learn from.
    """
    tables = _given(source=table, events=events, maintenance=maintenance)
    model = _only_model(config_for(tables, detector, timezone, machine))
    with snapshot_of(tables, model.config) as snapshot:
        trainer = kind_of(model, snapshot).trainer()
        if refusal := trainer.check_trainable():
            raise ForewarnError(f"Nothing can be learned from this table. {refusal.reason}")
        candidates = trainer.train_all()
        best = trainer.best(candidates)
        result = trainer.evaluate_gate(best, None)
        drafts = {each.name: trainer.draft(each, candidates, each is best) for each in candidates}
    for alert in result.alerts:
        logger.warning("%s", alert)
    return FittedModel(result.decision, result.reason, best.name, drafts, model)


def _given(**tables: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    given = {key: table for key, table in tables.items() if table is not None or key == "source"}
    for key, table in given.items():
        if not isinstance(table, pd.DataFrame):
            name = "table" if key == "source" else key
            raise UsageError(f"`{name}` must be a pandas DataFrame, and is a {type(table).__name__}.")
    return given


def _only_model(config: Config) -> ModelSpec[Detector]:
    first, *others = config.models.values()
    if others:
        raise UsageError(f"This detector has {len(others) + 1} models. Fit one at a time: one code, or one pool.")
    return first
