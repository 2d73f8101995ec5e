"""Model versions in MLflow: a run and a version for every candidate of every night."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forewarn.errors import UsageError
from forewarn.registry import runs
from forewarn.registry.client import RegistryUnavailable, connect, set_client_defaults, unless_missing
from forewarn.registry.description import fitted, has_usage, with_decisions, with_usage
from forewarn.registry.draft import ModelVersionDraft
from forewarn.registry.embedded import Database, artifact_repository
from forewarn.registry.model_folder import BUNDLE, can_score_tables, save_model
from forewarn_edge.files import write_atomically
from forewarn_edge.manifest import sha256_of

__all__ = ["MissingVersion", "Registry", "RegistryUnavailable"]
_CHECK_EXPERIMENT = "forewarn-check"
_MODEL_DESCRIPTION = (
    "Retrained every night by Forewarn. Devices run the version with the alias `champion`. "
    "Moving that alias releases nothing: use the plant page, or `forewarn promote`."
)


class MissingVersion(UsageError):
    """The registry has no such version, or has lost its bundle."""


class Registry:
    """An MLflow server, or else SQLite and a folder."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        set_client_defaults()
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

        return self._create(model, draft, tags, write_artifacts, after)

    def copy_from(self, other: "Registry", version: Any) -> int:
        """Register a version of another registry, under its own number if that is still free."""
        run = other.client.get_run(version.run_id)
        draft = ModelVersionDraft(
            candidate=version.tags.get("candidate", ""),
            onnx=b"",  # it is among the artifacts
            parameters=run.data.params,
            metrics=runs.final_metrics(run),
            description=version.description or "",
            losses=runs.loss_curves(other.client, run),
        )

        def write_artifacts(folder: Path) -> None:
            other._artifacts_of(version).download_artifacts("", str(folder))

        return self._create(version.name, draft, version.tags, write_artifacts, after=int(version.version) - 1)

    def annotate(self, model: str, number: int, tags: Mapping[str, str], decisions: str) -> None:
        """Show decisions on a version, if it is still there: as tags on it and its run, and atop its description."""
        client = self.client
        if version := unless_missing(lambda: client.get_model_version(model, str(number))):
            client.update_model_version(model, version.version, with_decisions(version.description or "", decisions))
            for key, value in tags.items() - version.tags.items():
                client.set_model_version_tag(model, version.version, key, value)
            runs.tag_run(client, unless_missing(lambda: client.get_run(version.run_id)), tags)

    def model_tags(self, model: str) -> dict[str, str] | None:
        """The tags of a registered model, or None if there is no such model."""
        if self._database:
            return self._database.model_tags(model)
        registered = unless_missing(lambda: self.client.get_registered_model(model))
        return dict(registered.tags) if registered else None

    def version(self, model: str, number: int) -> Any:
        """MLflow's record of a version. Raises MissingVersion."""
        if version := unless_missing(lambda: self.client.get_model_version(model, str(number))):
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
        found = self.client.search_runs([experiment.experiment_id], "", ViewType.ALL, 50_000) if experiment else []
        metrics = {run.info.run_id: runs.final_metrics(run) for run in found}
        versions = sorted(self.versions(model), key=lambda version: int(version.version))
        return [
            {"version": int(each.version), **each.tags, "metrics": metrics.get(each.run_id, {})} for each in versions
        ]

    def metrics(self, model: str, number: int) -> dict[str, float]:
        """The metrics of a version."""
        return runs.final_metrics(self.client.get_run(self.version(model, number).run_id))

    def losses(self, model: str, number: int) -> dict[str, list[float]]:
        """The loss curves of a version, by name."""
        return runs.loss_curves(self.client, self.client.get_run(self.version(model, number).run_id))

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
        unless_missing(lambda: self.client.delete_run(version.run_id))

    def has_model(self, model: str) -> bool:
        """Whether a model is registered, or has an experiment."""
        return bool(
            unless_missing(lambda: self.client.get_registered_model(model)) or self.client.get_experiment_by_name(model)
        )

    def rename(self, old: str, new: str) -> None:
        """Give a model, with its versions and its experiment, a new name. Nothing happens if there is no such model."""
        unless_missing(lambda: self.client.rename_registered_model(old, new))
        if self.client.get_experiment_by_name(old):
            self.client.rename_experiment(self._experiment(old), new)
        for version in self.versions(new):
            if has_usage(version.description or ""):
                description = with_usage(version.description, new, int(version.version), version.tags)
                self.client.update_model_version(new, version.version, description)

    def aliases(self, model: str) -> dict[str, int]:
        """The version that each alias of a model points at."""
        if self._database:
            return self._database.aliases(model)
        registered = unless_missing(lambda: self.client.get_registered_model(model))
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

    def try_artifacts(self) -> None:
        """Write an artifact, read it back and delete it. A server may answer although it cannot store a model."""
        client, content = self.client, "written by forewarn check"
        run = client.create_run(self._experiment(_CHECK_EXPERIMENT)).info
        try:
            client.log_text(run.run_id, content, "check.txt")
            artifacts = artifact_repository(run.artifact_uri, self.url)
            with TemporaryDirectory() as scratch:
                if Path(artifacts.download_artifacts("check.txt", scratch)).read_text() != content:
                    raise ValueError("it came back changed")
            artifacts.delete_artifacts()
        except Exception as error:  # each storage raises its own
            raise RegistryUnavailable(
                f"MLflow cannot keep an artifact at {run.artifact_uri}, so no model can be registered. Check its "
                f"artifact store; a server's own log names the cause. ({error})"
            ) from error
        finally:
            client.delete_experiment(run.experiment_id)

    @cached_property
    def client(self) -> Any:
        """MLflow's client, once the registry has answered it."""
        return connect(self.url, is_server=not self._database)

    def _create(
        self,
        model: str,
        draft: ModelVersionDraft,
        tags: Mapping[str, str],
        write_artifacts: Callable[[Path], None],
        after: int,
    ) -> int:
        client = self.client
        if not unless_missing(lambda: client.get_registered_model(model)):
            client.create_registered_model(model, description=_MODEL_DESCRIPTION)
        run = client.create_run(self._experiment(model), tags=dict(tags), run_name=draft.candidate).info
        runs.log_training(client, run.run_id, model, draft, tags)
        with TemporaryDirectory() as folder:
            write_artifacts(Path(folder))
            client.log_artifacts(run.run_id, folder)
            is_loadable = can_score_tables(Path(folder))
        source, description = f"{run.artifact_uri}/model", fitted(draft.description)
        # MLflow chooses the numbers, and never gives one out twice. So the only way to skip one is to use it up.
        while True:
            version = client.create_model_version(model, source, run.run_id, dict(tags), description=description)
            if (number := int(version.version)) > after:
                break
            client.delete_model_version(model, version.version)
        if is_loadable:
            client.update_model_version(model, version.version, with_usage(description, model, number, tags))
        client.update_run(run.run_id, name=runs.run_name(tags, number))
        client.set_terminated(run.run_id)
        return number

    def _artifacts_of(self, version: Any) -> Any:
        return artifact_repository(version.source.removesuffix("/model"), self.url)

    def _experiment(self, model: str) -> str:
        """The id of a model's experiment. One that was deleted in MLflow's UI keeps its name, so it is restored."""
        experiment = self.client.get_experiment_by_name(model)
        if experiment is None:
            location = (self._database.artifacts / model).as_uri() if self._database else None
            return self.client.create_experiment(model, location, runs.EXPERIMENT_TAGS)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
