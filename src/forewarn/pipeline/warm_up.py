"""Getting a process ready to train, while another takes in the night's files."""

import logging
from importlib import import_module
from pkgutil import resolve_name

from forewarn.plant import Plant
from forewarn.registry.client import set_client_defaults
from forewarn.stores import registry_of

logger = logging.getLogger(__name__)
_ALWAYS = ("forewarn.pipeline.steps.retrain", "forewarn.reporting.model_charts", "mlflow.pyfunc")


def warm_up(plant: Plant) -> None:
    """Import the libraries that the plant's models need, and open its own registry. That takes several seconds."""
    set_client_defaults()  # MLflow reads some of them on import
    try:
        for model in plant.config.models.values():
            for module in [*_ALWAYS, *resolve_name(model.detector.implementation).training_modules(model)]:
                import_module(module)
        if not plant.config.registry:  # a server that is down would hold up the night
            registry_of(plant).has_model("-")
    except Exception:  # the step that needs it will fail in the same way, and say so
        logger.debug("The warm-up stopped early.", exc_info=True)
