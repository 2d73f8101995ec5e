"""Switching off the libraries' telemetry, so that nothing leaves the plant."""

import os

SWITCHES = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "ITERATIVE_DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
}


def disable_telemetry() -> None:
    """Set the environment variables that the libraries read when they are first imported.

    The command line and the Airflow entry points call this, and so does opening a plant. Importing Forewarn does not.
    """
    os.environ.update(SWITCHES)
