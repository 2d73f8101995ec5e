"""Early warnings for factory machines, retrained every night from the plant's own sensor files."""

import os

__version__ = "0.1.0"
CONFIG = "forewarn.yaml"

# Nothing leaves the plant. The libraries read these when they are first imported.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    EVIDENTLY_DISABLE_TELEMETRY="1",
    GX_ANALYTICS_ENABLED="false",
    ITERATIVE_DO_NOT_TRACK="1",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    ORT_DISABLE_TELEMETRY="1",
)
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
