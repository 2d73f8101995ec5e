"""`/metrics` for Prometheus, and `/healthz`."""

import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from forewarn_edge.status import LOSSES, Status


class Metrics:
    """A status, as Prometheus collects it."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield GaugeMetricFamily("forewarn_release", "The release in use.", status.release)
        yield GaugeMetricFamily("forewarn_release_refused", "Whether the last pull failed.", bool(status.refusal))
        yield GaugeMetricFamily("forewarn_connected", "Whether all its sources can be used.", status.connected)
        states = GaugeMetricFamily("forewarn_state", "Each model's state.", labels=["model", "state"])
        for model, state in status.states.items():
            states.add_metric([model, state], 1)
        counts = CounterMetricFamily("forewarn_messages", "Readings by fate, and warnings.", labels=["kind"])
        for kind, count in status.counts.items():
            counts.add_metric([kind], count)
        lost = CounterMetricFamily("forewarn_lost", "Losses since enrolment, by cause.", labels=["cause"])
        for cause in LOSSES:
            lost.add_metric([cause], status.lost.get(cause, 0))
        problems = GaugeMetricFamily("forewarn_problem", "The parts that have a problem now.", labels=["part"])
        for part in status.problems:
            problems.add_metric([part], 1)
        yield from (states, counts, lost, problems)


def serve(listen: str, status: Callable[[], Status]) -> ThreadingHTTPServer:
    """Answer on the address `listen`, in a thread of its own."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            now = status()
            if self.path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(Metrics(now)))
            elif self.path == "/healthz":
                self._answer(200 if now.is_healthy else 503, "application/json", now.model_dump_json().encode())
            else:
                self.send_error(404)

        def _answer(self, code: int, kind: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    host, _, port = listen.rpartition(":")
    try:
        server = ThreadingHTTPServer((host, int(port)), Handler)
    except OSError as error:
        advice = "Is the agent already running? Otherwise set another `listen` in device.json"
        raise OSError(f"{listen} cannot be used for /metrics: {error.strerror}. {advice}.") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
