"""Addresses in MLflow's UI."""

from urllib.parse import quote

_MODELS_VIEW = "?workflowType=machine_learning"
"""Without this, the UI opens its GenAI view, whose menu has no models."""


def models_link(mlflow: str) -> str:
    """The list of registered models, in the UI at the address `mlflow`."""
    return f"{mlflow.rstrip('/')}/#/models{_MODELS_VIEW}"


def version_link(mlflow: str, model: str, number: int) -> str:
    """The page of one version."""
    return f"{mlflow.rstrip('/')}/#/models/{quote(model)}/versions/{number}{_MODELS_VIEW}"
