"""Connecting to MLflow."""

import os
from collections.abc import Callable
from typing import Any

from forewarn.errors import ForewarnError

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


def set_client_defaults() -> None:
    """Set MLflow's environment variables, unless the user has."""
    for name, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def connect(url: str, is_server: bool) -> Any:
    """MLflow's client. Raises RegistryUnavailable unless a server answers it."""
    import mlflow
    from mlflow.exceptions import MlflowException

    client = mlflow.MlflowClient(url, url)
    try:
        if is_server:
            client.search_registered_models(max_results=1)
    except MlflowException as error:
        cause = "does not answer" if error.__context__ else f"refuses the request ({error.error_code})"
        raise RegistryUnavailable(
            f"MLflow at {url} {cause}, so nothing can be trained. Check the server, its login, and "
            "`registry` in the config. Devices keep their models."
        ) from error
    return client


def unless_missing(call: Callable[[], Any]) -> Any:
    """The result of a call to MLflow, or None if what it asks for does not exist."""
    from mlflow.exceptions import MlflowException

    try:
        return call()
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None
