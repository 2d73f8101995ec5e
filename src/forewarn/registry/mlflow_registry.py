"""Model versions in MLflow: a run and a version for every candidate of every night."""

import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forewarn.errors import ForewarnError, UsageError
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.embedded import Database, artifact_repository
from forewarn.registry.model_folder import BUNDLE, save_model
from forewarn_edge.files import write_atomically
from forewarn_edge.manifest import sha256_of

_CLIENT_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # A pooled connection would keep reading a database file that has since been restored from a backup.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    # With MLflow's own settings, each call to a server that is down waits for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


class RegistryUnavailable(ForewarnError):
    """The registry cannot be reached, or refuses the login."""


class MissingVersion(UsageError):
    """The registry has no such version, or has lost its bundle."""


class Registry:
    """An MLflow server, or else SQLite and a folder."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        self._database = None if url else Database(folder)
        self.url = self._database.url if self._database else url or ""

    def add(self, model: str, draft: ModelVersionDraft, lineage: Mapping[str, str], after: int = 0) -> int:
        """Register a version, with a number above `after`.

        If a night that crashed has registered the very same bundle from the same inputs, its number is returned.
        """
        tags = {**lineage, "candidate": draft.candidate, "sha256": sha256_of(draft.onnx)}
        identity = {key: tags[key] for key in ("fingerprint", "sha256") if key in tags}
        for same in self.versions(model, **identity):
            if int(same.version) > after and self.holds(model, int(same.version), tags["sha256"]):
                return int(same.version)

        def write_artifacts(folder: Path) -> None:
            save_model(draft.onnx, folder)
            for name, content in draft.files.items():
                write_atomically(folder / name, content)

        return self._create(model, tags, draft.metrics, draft.parameters, draft.description, write_artifacts, after)

    def copy_from(self, other: "Registry", version: Any) -> int:
        """Register a version of another registry, under its own number if that is still free."""
        run = other.client.get_run(version.run_id).data

        def write_artifacts(folder: Path) -> None:
            other._artifacts_of(version).download_artifacts("", str(folder))

        after = int(version.version) - 1
        return self._create(
            version.name, version.tags, run.metrics, run.params, version.description, write_artifacts, after
        )

    def version(self, model: str, number: int) -> Any:
        """MLflow's record of a version. Raises MissingVersion."""
        if version := _unless_missing(lambda: self.client.get_model_version(model, str(number))):
            return version
        raise MissingVersion(f"The registry has no version {number} of {model}.")

    def versions(self, model: str, **tags: str) -> list[Any]:
        """MLflow's records of a model's versions with these tags, in no order."""
        # The config allows no quote in a name, and the tags are Forewarn's own.
        conditions = [f"name = '{model}'", *(f"tags.{key} = '{value}'" for key, value in tags.items())]
        return list(self.client.search_model_versions(" AND ".join(conditions)))

    def numbers(self, model: str) -> set[int]:
        """The numbers of a model's versions."""
        return self._database.numbers(model) if self._database else {int(each.version) for each in self.versions(model)}

    def describe(self, model: str) -> list[dict[str, Any]]:
        """Each version's number, lineage and metrics, oldest first."""
        from mlflow.entities import ViewType

        experiment = self.client.get_experiment_by_name(model)
        runs = self.client.search_runs([experiment.experiment_id], "", ViewType.ALL, 50_000) if experiment else []
        metrics = {run.info.run_id: run.data.metrics for run in runs}
        versions = sorted(self.versions(model), key=lambda version: int(version.version))
        return [
            {"version": int(each.version), **each.tags, "metrics": metrics.get(each.run_id, {})} for each in versions
        ]

    def metrics(self, model: str, number: int) -> dict[str, float]:
        """The metrics of a version."""
        return self.client.get_run(self.version(model, number).run_id).data.metrics

    def bundle(self, model: str, number: int) -> bytes:
        """The ONNX file of a version. Raises MissingVersion."""
        if self._database:
            path = self._database.model_folder(model, number)
            if path is None:
                raise MissingVersion(f"The registry has no version {number} of {model}.")
            onnx = (path / BUNDLE).read_bytes() if (path / BUNDLE).exists() else None
        else:
            onnx = self.files(model, number, "model").get(BUNDLE)
        if not onnx:
            raise MissingVersion(
                f"Version {number} of {model} has lost its {BUNDLE}. Restore the registry's artifacts."
            )
        return onnx

    def holds(self, model: str, number: int, sha256: str | None) -> bool:
        """Whether a version is there with its bundle and, if a hash is given, whether it is that bundle."""
        try:
            onnx = self.bundle(model, number)
        except MissingVersion:
            return False
        return sha256 in (None, sha256_of(onnx))

    def files(self, model: str, number: int, folder: str) -> dict[str, bytes]:
        """The files in one folder of a version's artifacts."""
        artifacts = self._artifacts_of(self.version(model, number))
        with TemporaryDirectory() as scratch:
            names = [file.path for file in artifacts.list_artifacts(folder) if not file.is_dir]
            return {Path(name).name: Path(artifacts.download_artifacts(name, scratch)).read_bytes() for name in names}

    def delete(self, version: Any) -> None:
        """Delete a version, with its run and its artifacts."""
        self.client.delete_model_version(version.name, version.version)
        self._artifacts_of(version).delete_artifacts()
        _unless_missing(lambda: self.client.delete_run(version.run_id))

    def has_model(self, model: str) -> bool:
        """Whether a model is registered, or has an experiment."""
        return bool(
            _unless_missing(lambda: self.client.get_registered_model(model))
            or self.client.get_experiment_by_name(model)
        )

    def rename(self, old: str, new: str) -> None:
        """Give a model, with its versions and its experiment, a new name. Nothing happens if there is no such model."""
        _unless_missing(lambda: self.client.rename_registered_model(old, new))
        if self.client.get_experiment_by_name(old):
            self.client.rename_experiment(self._experiment(old), new)

    def aliases(self, model: str) -> dict[str, int]:
        """The version that each alias of a model points at."""
        if self._database:
            return self._database.aliases(model)
        registered = _unless_missing(lambda: self.client.get_registered_model(model))
        return {alias: int(number) for alias, number in registered.aliases.items()} if registered else {}

    def set_alias(self, model: str, alias: str, number: int | None) -> None:
        """Point an alias at a version, or delete it."""
        if number is None:
            self.client.delete_registered_model_alias(model, alias)
        else:
            self.client.set_registered_model_alias(model, alias, str(number))

    def check_available(self) -> None:
        """Raise RegistryUnavailable unless the server answers. The embedded registry is always there."""
        if not self._database:
            self.client  # noqa: B018

    @cached_property
    def client(self) -> Any:
        """MLflow's client, once the registry has answered it."""
        import mlflow
        from mlflow.exceptions import MlflowException

        client = mlflow.MlflowClient(self.url, self.url)
        try:
            if not self._database:
                client.search_registered_models(max_results=1)
        except MlflowException as error:
            cause = "does not answer" if error.__context__ else f"refuses the request ({error.error_code})"
            raise RegistryUnavailable(
                f"MLflow at {self.url} {cause}, so nothing can be trained. Check the server, its login, and "
                "`registry` in the config. Devices keep their models."
            ) from error
        return client

    def _create(
        self,
        model: str,
        tags: Mapping[str, str],
        metrics: Mapping[str, float],
        parameters: Mapping[str, object],
        description: str,
        write_artifacts: Callable[[Path], None],
        after: int,
    ) -> int:
        from mlflow.entities import Metric, Param

        client, now = self.client, int(time.time() * 1000)
        if not _unless_missing(lambda: client.get_registered_model(model)):
            client.create_registered_model(model)
        run = client.create_run(self._experiment(model), tags=dict(tags), run_name=tags.get("candidate")).info
        client.log_batch(
            run.run_id,
            [Metric(name, float(value), now, 0) for name, value in metrics.items()],
            [Param(name, str(value)[:6000]) for name, value in parameters.items()],
        )
        with TemporaryDirectory() as folder:
            write_artifacts(Path(folder))
            client.log_artifacts(run.run_id, folder)
        client.set_terminated(run.run_id)
        source = f"{run.artifact_uri}/model"
        # MLflow chooses the numbers, and never gives one out twice. So the only way to skip one is to use it up.
        while True:
            number = client.create_model_version(model, source, run.run_id, dict(tags), description=description).version
            if int(number) > after:
                return int(number)
            client.delete_model_version(model, number)

    def _artifacts_of(self, version: Any) -> Any:
        return artifact_repository(version.source.removesuffix("/model"), self.url)

    def _experiment(self, model: str) -> str:
        """The id of a model's experiment. One that was deleted in MLflow's UI keeps its name, so it is restored."""
        experiment = self.client.get_experiment_by_name(model)
        if experiment is None:
            location = (self._database.artifacts / model).as_uri() if self._database else None
            return self.client.create_experiment(model, location)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def _unless_missing(call: Callable[[], Any]) -> Any:
    """The result of a call to MLflow, or None if what it asks for does not exist."""
    from mlflow.exceptions import MlflowException

    try:
        return call()
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
