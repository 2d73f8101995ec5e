"""A thread that keeps trying."""

import logging
import threading
import time
from abc import ABC, abstractmethod

from forewarn_edge.agent.problems import Problems

logger = logging.getLogger(__name__)
_LONGEST_WAIT = 15


class Worker(ABC):
    """Repeats `work` until it is stopped. A failure is reported as a problem of its `part`, and tried again."""

    def __init__(self, part: str, problems: Problems) -> None:
        self._part, self._problems, self._stopping = part, problems, threading.Event()
        self._thread = threading.Thread(target=self._run, name=part, daemon=True)

    def start(self) -> None:
        """Start its thread."""
        self._thread.start()

    def stop(self) -> None:
        """Ask it to stop, and give it some seconds to."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(20)

    @abstractmethod
    def work(self) -> None:
        """Work for a while, and no longer than until `_stopping` is set. An expected failure is an OSError."""

    def _run(self) -> None:
        wait = 0.5
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                self.work()
            except Exception as error:  # whatever it is, the thread must not end in silence
                if not isinstance(error, OSError):
                    logger.exception("The %s failed.", self._part)
                self._problems.report(self._part, f"{str(error) or repr(error)}.")
                wait = 1 if time.monotonic() - began > _LONGEST_WAIT else min(2 * wait, _LONGEST_WAIT)
                self._stopping.wait(wait)
