"""`forewarn up`: Airflow's four processes and MLflow's server, on loopback."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from forewarn.airflow.embedded import environment, home
from forewarn.errors import ForewarnError, UsageError
from forewarn.plant import Plant
from forewarn.stores import registry_of
from forewarn_edge.files import write_atomically

HOST = "127.0.0.1"
_PLUGIN_FILE = '''"""The page of the Forewarn plant that this folder is in."""

from pathlib import Path

from forewarn.airflow import plant_page

Forewarn = plant_page(Path(__file__).parents[3])
'''


class Servers(AbstractContextManager["Servers"]):
    """The processes of `forewarn up`. They are stopped when the `with` block ends."""

    def __init__(self, plant: Plant, port: int, mlflow_port: int) -> None:
        self._plant, self._port, self._mlflow_port = plant, port, mlflow_port
        self.airflow = f"http://{HOST}:{port}"
        self.mlflow = plant.config.registry or f"http://{HOST}:{mlflow_port}"
        self.passwords = home(plant) / "passwords.json"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        """Start them all, and wait until they answer."""
        for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs deaf to SIGINT
            signal.signal(number, signal.default_int_handler)
        _check_free(self._port, "--port")
        if not self._plant.config.registry:
            _check_free(self._mlflow_port, "--mlflow-port")
        settings = self._settings()
        self._spawn("migration", ["airflow", "db", "migrate"], settings)
        if not self._plant.config.registry:
            address = ["--host", HOST, "--port", str(self._mlflow_port), "--workers", "1", "--no-serve-artifacts"]
            self._spawn(
                "mlflow", ["mlflow", "server", "--backend-store-uri", registry_of(self._plant).url, *address], settings
            )
        if self._processes["migration"].wait() == 0:
            del self._processes["migration"]
        self._check_alive()
        self._spawn("api-server", ["airflow", "api-server"], settings)
        self._spawn("dag-processor", ["airflow", "dag-processor"], settings)
        self._await(f"{self.airflow}/api/v2/monitor/health")  # tasks need it from their first moment
        self._spawn("scheduler", ["airflow", "scheduler", "--skip-serve-logs"], settings)
        self._spawn("triggerer", ["airflow", "triggerer", "--skip-serve-logs"], settings)  # or the UI shows it as down
        if not self._plant.config.registry:
            self._await(f"{self.mlflow}/health")

    def wait(self) -> None:
        """Wait for Ctrl-C. Raises if a server stops."""
        with suppress(KeyboardInterrupt):
            while True:
                self._check_alive()
                time.sleep(1)

    def __exit__(self, *_: object) -> None:
        """Each server has workers of its own, so its whole process group is stopped."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in self._processes.values():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
            for process in self._processes.values():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(15)

    def _settings(self) -> dict[str, str]:
        settings = environment(self._plant)
        write_atomically(home(self._plant) / "plugins" / "forewarn_page.py", _PLUGIN_FILE.encode())
        if not self.passwords.exists():  # Airflow would log the ones that it makes, and let anyone read them
            made = {user: secrets.token_urlsafe(12) for user in ("admin", "viewer")}
            write_atomically(self.passwords, json.dumps(made, indent=1).encode(), mode=0o600)
        return settings | {
            "AIRFLOW__API__BASE_URL": self.airflow,
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self._port),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.airflow}/execution/",
            "AIRFLOW__CORE__PARALLELISM": str(max(2, (os.cpu_count() or 2) // 2)),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.passwords),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
            "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": str(home(self._plant) / "logs" / "parsing"),
            "FOREWARN_MLFLOW_UI": self.mlflow,
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), settings.get("PATH", "")]),
        }

    def _spawn(self, name: str, command: list[str], settings: dict[str, str]) -> None:
        with self._log(name).open("w") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", *command],
                env=settings,
                cwd=home(self._plant),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await(self, url: str) -> None:
        while True:
            self._check_alive()
            with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=5):
                return
            time.sleep(0.3)

    def _check_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise ForewarnError(f"The {name} has stopped. See {self._log(name)}.")

    def _log(self, name: str) -> Path:
        return home(self._plant) / f"{name}.log"


def _check_free(port: int, option: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with {option}."
        ) from None
