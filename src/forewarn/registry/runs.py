"""The MLflow run behind a version: its parameters, metrics, loss history and data set."""

import json
import time
from collections.abc import Mapping
from typing import Any

from forewarn.config import machine_of
from forewarn.registry.draft import ModelVersionDraft

_LOSS = "loss/"
"""The start of a loss curve's name. MLflow's UI puts the charts of such metrics in a section of their own."""
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


def run_name(tags: Mapping[str, str], number: int) -> str:
    """Such as `2026-03-14 trees v2`: the last day of the data, the candidate, and the version."""
    return f"{tags.get('newest_row', '')[:10]} {tags.get('candidate', '')} v{number}".strip()


def log_training(client: Any, run_id: str, model: str, draft: ModelVersionDraft, tags: Mapping[str, str]) -> None:
    """Log a draft's figures, and the snapshot that the tags name as its data set."""
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(name, float(value), now, 0) for name, value in draft.metrics.items()]
    for name, curve in draft.losses.items():
        metrics += [Metric(_LOSS + name, float(loss), now, step) for step, loss in enumerate(curve)]
    client.log_batch(run_id, metrics, [Param(name, str(value)[:6000]) for name, value in draft.parameters.items()])
    if snapshot := tags.get("snapshot"):
        source = json.dumps({"rev": f"snapshot-{snapshot}", "path": f"machines/{machine_of(model)}"})
        dataset = Dataset(machine_of(model), snapshot, "dvc", source)
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])


def final_metrics(run: Any) -> dict[str, float]:
    """A run's metrics, without its loss curves."""
    return {name: value for name, value in run.data.metrics.items() if not name.startswith(_LOSS)}


def loss_curves(client: Any, run: Any) -> dict[str, list[float]]:
    """A run's loss curves, by name."""
    curves = {}
    for name in run.data.metrics.keys() - final_metrics(run).keys():
        points = sorted(client.get_metric_history(run.info.run_id, name), key=lambda point: point.step)
        curves[name.removeprefix(_LOSS)] = [point.value for point in points]
    return curves


def tag_run(client: Any, run: Any, tags: Mapping[str, str]) -> None:
    """Set tags on a run, unless a person has deleted it. MLflow then refuses any change."""
    from mlflow.entities import RunTag

    if run and run.info.lifecycle_stage == "active":
        client.log_batch(run.info.run_id, tags=[RunTag(key, value) for key, value in tags.items()])
