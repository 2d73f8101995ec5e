"""`forewarn check` finds a registry that answers, but cannot store a model."""

import pytest

from forewarn.registry.mlflow_registry import Registry, RegistryUnavailable


def test_the_trial_leaves_nothing_behind_and_fails_if_no_artifact_can_be_written(tmp_path):
    registry = Registry(tmp_path)
    registry.try_artifacts()
    assert not list(tmp_path.rglob("check.txt"))
    (tmp_path / "artifacts").rename(tmp_path / "moved")
    (tmp_path / "artifacts").touch()
    with pytest.raises(RegistryUnavailable, match="cannot keep an artifact"):
        registry.try_artifacts()
    assert [each.name for each in registry.client.search_experiments()] == ["Default"]
