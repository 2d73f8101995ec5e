"""Asking the registry for things that a report or a page can do without."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Thread
from typing import TypeVar

from forewarn.errors import ForewarnError
from forewarn.plant import Plant
from forewarn.registry.mlflow_registry import Registry, RegistryUnavailable
from forewarn.stores import registry_of

logger = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass
class RegistryReader:
    """Gives None for what the registry lacks. Once the registry has not answered, it is not asked again.

    A server that hangs has `patience` seconds for each answer.
    """

    plant: Plant
    patience: float = 30
    is_down: bool = False

    def read(self, what: str, question: Callable[[Registry], T]) -> T | None:
        """The answer to a question, or None. `what` names the thing that is asked for, in the log."""
        if self.is_down:
            return None
        try:
            return self._ask(question)
        except (RegistryUnavailable, TimeoutError, ConnectionError):
            self.is_down = True
            logger.warning("The registry does not answer, so %s and all that follows is left out.", what)
        except ForewarnError as error:
            logger.warning("The registry lacks %s: %s", what, error)
        except Exception:
            logger.exception("The registry could not give %s.", what)
        return None

    def _ask(self, question: Callable[[Registry], T]) -> T:
        registry = registry_of(self.plant)
        if not self.plant.config.registry:
            return question(registry)
        answer: Future[T] = Future()

        def ask() -> None:
            try:
                answer.set_result(question(registry))
            except Exception as error:
                answer.set_exception(error)

        Thread(target=ask, daemon=True).start()  # an executor would be waited for when the process ends
        return answer.result(self.patience)
