"""Model versions in MLflow: a run and a version for every candidate of every night."""

import os
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forewarn.errors import ForewarnError, UsageError
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.embedded import Database
from forewarn_edge.files import write_atomically

BUNDLE = "model/model.onnx"


class Registry:
    """An MLflow server, or else SQLite and a folder."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        self._database = None if url else Database(folder)
        self.url = self._database.url if self._database else url or ""

    def add(self, model: str, draft: ModelVersionDraft, lineage: Mapping[str, str], after: int = 0) -> int:
        """Register a version. If a night that crashed has registered the same one, that is returned."""
        from mlflow.entities import Metric, Param

        tags = {**lineage, "candidate": draft.candidate}
        if same := self.versions(model, fingerprint=lineage["fingerprint"], candidate=draft.candidate):
            return int(same[0].version)
        client, now = self._client, int(time.time() * 1000)
        run = client.create_run(self._experiment(model), tags=tags, run_name=draft.candidate).info
        client.log_batch(
            run.run_id,
            [Metric(name, float(value), now, 0) for name, value in draft.metrics.items()],
            [Param(name, str(value)[:6000]) for name, value in draft.parameters.items()],
        )
        with TemporaryDirectory() as folder:
            _save_model(draft.onnx, Path(folder))
            for name, content in draft.files.items():
                write_atomically(Path(folder, name), content)
            client.log_artifacts(run.run_id, folder)
        client.set_terminated(run.run_id)
        source = f"{run.artifact_uri}/model"
        return int(client.create_model_version(model, source, run.run_id, tags, description=draft.description).version)

    def version(self, model: str, number: int) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            return self._client.get_model_version(model, str(number))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise UsageError(f"The registry has no version {number} of {model}.") from None

    def describe(self, model: str) -> list[dict[str, Any]]:
        """Each version's number, lineage and metrics, oldest first."""
        runs = self._client.search_runs([self._experiment(model)], max_results=50_000)
        metrics = {run.info.run_id: run.data.metrics for run in runs}
        versions = sorted(self.versions(model), key=lambda version: int(version.version))
        return [
            {"version": int(each.version), **each.tags, "metrics": metrics.get(each.run_id, {})} for each in versions
        ]

    def metrics(self, model: str, number: int) -> dict[str, float]:
        return self._client.get_run(self.version(model, number).run_id).data.metrics

    def bundle(self, model: str, number: int) -> bytes:
        if onnx := self.files(model, number, "model").get("model.onnx"):
            return onnx
        raise ForewarnError(f"Version {number} of {model} has lost its {BUNDLE}. Restore the registry's artifacts.")

    def files(self, model: str, number: int, folder: str) -> dict[str, bytes]:
        """The files in one folder of a version's artifacts."""
        artifacts = self._artifacts_of(self.version(model, number))
        with TemporaryDirectory() as scratch:
            paths = [
                Path(artifacts.download_artifacts(file.path, scratch)) for file in artifacts.list_artifacts(folder)
            ]
            return {path.name: path.read_bytes() for path in paths if path.is_file()}

    def delete(self, version: Any) -> None:
        self._client.delete_model_version(version.name, version.version)
        self._artifacts_of(version).delete_artifacts()
        self._client.delete_run(version.run_id)

    def aliases(self, model: str) -> dict[str, int]:
        if self._database:
            return self._database.aliases(model)
        return {alias: int(number) for alias, number in self._client.get_registered_model(model).aliases.items()}

    def numbers(self, model: str) -> set[int]:
        return self._database.numbers(model) if self._database else {int(each.version) for each in self.versions(model)}

    def set_alias(self, model: str, alias: str, number: int | None) -> None:
        if number is None:
            self._client.delete_registered_model_alias(model, alias)
        else:
            self._client.set_registered_model_alias(model, alias, str(number))

    def versions(self, model: str, **tags: str) -> list[Any]:
        # The config allows no quote in a name, and the tags are Forewarn's own.
        conditions = [f"name = '{model}'", *(f"tags.{key} = '{value}'" for key, value in tags.items())]
        return list(self._client.search_model_versions(" AND ".join(conditions)))

    @cached_property
    def _client(self) -> Any:
        import mlflow

        return mlflow.MlflowClient(self.url, self.url)

    def _artifacts_of(self, version: Any) -> Any:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(version.source.removesuffix("/model"), tracking_uri=self.url)

    def _experiment(self, model: str) -> str:
        if not self._client.search_registered_models(f"name = '{model}'"):
            self._client.create_registered_model(model)
        if experiment := self._client.get_experiment_by_name(model):
            return experiment.experiment_id
        return self._client.create_experiment(
            model, (self._database.artifacts / model).as_uri() if self._database else None
        )


def _save_model(onnx: bytes, folder: Path) -> None:
    import mlflow.onnx
    import numpy as np
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec
    from onnx import helper, load_model_from_string

    def schema(tensors: Any) -> Schema:
        return Schema(
            [
                TensorSpec(
                    np.dtype(helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)),
                    [size.dim_value or -1 for size in tensor.type.tensor_type.shape.dim],
                    tensor.name,
                )
                for tensor in tensors
            ]
        )

    model = load_model_from_string(onnx)
    mlflow.onnx.save_model(
        model,
        str(folder / "model"),
        signature=ModelSignature(schema(model.graph.input), schema(model.graph.output)),
        pip_requirements=["onnxruntime"],
        onnx_execution_providers=["CPUExecutionProvider"],
        save_as_external_data=False,
    )
