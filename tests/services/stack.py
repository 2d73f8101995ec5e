"""docker-compose.yml without Docker: each service as a process, with the file's own command, settings and check.

In place of a container, a service gets a folder and a loopback address of its own. Other makers' programs come
from conda-forge, at the versions of their images. Forewarn's own run from a new environment with `.[fleet]` alone.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from plants import wait_for

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "postgres": "postgresql",
    "redis": "redis-server",
    "s3": "seaweedfs",
    "mailpit": "mailpit",
    "mosquitto": "mosquitto",
}
CONTAINER_PATHS = r"(?<![\w/])/(?=(?:tmp|data|logs|device|plant|mosquitto|etc/forewarn|opt/forewarn)\b)"
NO_ROOT = {"user": "nobody"} if os.geteuid() == 0 else {}


class Service:
    def __init__(self, stack, kind, replica):
        self.stack, self.kind, self.name = stack, kind, f"{kind}-{replica}"
        self.spec, self.root, self.process = stack.compose["services"][kind], stack.folder / self.name, None
        self.log = stack.folder / f"{self.name}.log"
        self.environment = {
            "PATH": stack.path,
            "HOSTNAME": self.name,
            **{name: self._local(value) for name, value in self.spec.get("environment", {}).items()},
            **stack.overrides,
        }
        self._mount()

    def start(self):
        command = self._command
        if self.kind == "postgres":
            command += ["-k", "", "-D", self._new_cluster()]
        with self.log.open("a") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=log, **self._options)

    def run(self, *command, **options):
        """As `docker compose exec`."""
        done = self._execute(command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def is_ready(self):
        status = self.process.poll()
        assert status is None or (status == 0 and "healthcheck" not in self.spec), self.log.read_text()[-4000:]
        if "healthcheck" not in self.spec:
            return status == 0
        check = self._local(self.spec["healthcheck"]["test"][1])
        return self._execute(["sh", "-c", check]).returncode == 0

    @property
    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)] if self.process else []
        return []

    def kill(self):
        for process in (family := self.family):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family[:1])

    @property
    def _command(self):
        command = [*(self.spec.get("entrypoint") or ["mailpit"] * (self.kind == "mailpit")), *self.spec["command"]]
        if "celery" in command:  # here they share a host, and their log servers would listen on all its addresses
            command += ["--celery-hostname", self.name, "--skip-serve-logs"]
        return list(map(self._local, command))

    def _execute(self, command, **options):
        return subprocess.run(command, capture_output=True, text=True, **self._options, **options)

    @property
    def _options(self):
        folder = self.root / self.spec.get("working_dir", "/tmp").lstrip("/")
        return {"cwd": folder, "env": self.environment, **(NO_ROOT if self.kind in PACKAGES else {})}

    def _local(self, text):
        return re.sub(CONTAINER_PATHS, f"{self.root}/", self._with_addresses(text))

    def _with_addresses(self, text):
        own = re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1)\b", self.stack.addresses[self.kind], text.replace("$$", "$"))
        return self.stack.resolved(own)

    def _config(self, name):
        return self._local(self.stack.compose["configs"][name]["content"])

    def _mount(self):
        def place(target):
            (path := self.root / target.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            return path

        place("/tmp").mkdir()
        for volume in self.spec.get("volumes", []):
            path = place(volume["target"])
            if volume["type"] == "bind":
                path.symlink_to(volume["source"])
            elif self.kind in PACKAGES:
                path.mkdir()
            else:  # Forewarn's services share theirs
                (shared := self.stack.folder / f"{volume['source']}.volume").mkdir(exist_ok=True)
                path.symlink_to(shared)
        for config in self.spec.get("configs", []):
            place(config["target"]).write_text(self._config(config["source"]))
        if self.kind not in PACKAGES:
            place("/opt/forewarn").symlink_to(ROOT)
        elif NO_ROOT:
            for path in [self.root, *self.root.rglob("*")]:
                shutil.chown(path, **NO_ROOT)

    def _new_cluster(self):
        """What the image's entry point does on its first start."""
        data, user = self.root / "var/lib/postgresql", self.environment["POSTGRES_USER"]
        (password := self.root / "password").write_text(self.environment["POSTGRES_PASSWORD"])
        self.run("initdb", data, "--no-sync", "-E", "UTF8", "-A", "scram-sha-256", "-U", user, "--pwfile", password)
        for script in self.root.glob("docker-entrypoint-initdb.d/*.sql"):
            self.run("postgres", "--single", "-D", data, "postgres", input=script.read_text())
        return data


class Stack:
    def __init__(self, folder, public_host="", **overrides):
        """`public_host` goes into .env, and `overrides` are added to every service's environment."""
        self.folder, self.overrides, self.services = folder, overrides, {}
        self.path = os.pathsep.join(
            [f"{folder}/fleet/bin", f"{folder}/programs/bin", f"{folder}/programs/sbin", os.defpath]
        )
        subprocess.run([ROOT / "deploy/prepare"], cwd=folder, check=True, capture_output=True)
        self.secrets = dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())
        self._install()
        self.compose = json.loads(self.configure(folder, PUBLIC_HOST=public_host).stdout)
        self._install_forewarn()
        subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
        self.addresses = {kind: f"{subnet}.{place}" for place, kind in enumerate(self.compose["services"], start=1)}
        for kind, spec in self.compose["services"].items():
            self.services[kind] = [self._service(kind, n) for n in range(spec.get("deploy", {}).get("replicas", 1))]

    def __getitem__(self, kind):
        return self.services[kind][0]

    def configure(self, project, **variables):
        options = ["--file", ROOT / "docker-compose.yml", "--project-directory", project]
        command = [self.folder / "programs/bin/docker-compose", *options, "config", "--format", "json"]
        return subprocess.run(command, capture_output=True, text=True, env=variables)

    def resolved(self, text):
        """With each service's address for its name."""
        return re.sub(r"\b(\w+)(?=:\d{4}\b)", lambda name: self.addresses.get(name[1], name[1]), text)

    @contextmanager
    def running(self):
        """Afterwards the end of each service's log is printed."""
        try:
            self.up()
            yield
        finally:
            self.down()
            for log in sorted(self.folder.glob("*.log")):
                print(f"--- {log.name}\n{log.read_text()[-3000:]}")

    def up(self):
        """Each service starts once those that it depends on are healthy."""
        waiting, starting, ready = dict(self.compose["services"]), set(), set()

        def advance():
            for kind in [kind for kind, spec in waiting.items() if ready >= set(spec.get("depends_on", {}))]:
                del waiting[kind]
                starting.add(kind)
                for service in self.services[kind]:
                    service.start()
            # Some checks take a whole core, so only one is tried: first, those that others wait for.
            awaited = {kind for spec in waiting.values() for kind in spec["depends_on"]}
            kind = min(starting - ready, key=lambda kind: (kind not in PACKAGES, kind not in awaited, kind == "mlflow"))
            ready.update([kind] * all(service.is_ready() for service in self.services[kind]))
            return ready == set(self.services)

        wait_for(advance, seconds=400, pause=0.5)

    def down(self):
        for replicas in reversed(self.services.values()):
            for service in replicas:
                service.kill()

    def _service(self, kind, replica):
        return Service(self, kind, replica)

    def _install_forewarn(self):
        """What the image holds. The tests' own environment has more, which would hide a missing dependency."""
        uv, fleet = [sys.executable, "-m", "uv", "--quiet"], self.folder / "fleet"
        subprocess.run([*uv, "venv", "--python", sys.executable, fleet], check=True)
        links = ["--find-links", os.environ["PIP_FIND_LINKS"]] if os.environ.get("PIP_FIND_LINKS") else []
        options = ["--python", fleet, *links, "--constraint", "constraints.txt"]
        subprocess.run([*uv, "pip", "install", *options, ".[fleet]"], cwd=ROOT, check=True)

    def _install(self):
        text = (ROOT / "docker-compose.yml").read_text()
        versions = dict(re.findall(r"\n  (\w+):\n.*\n +image: \S+:v?([\d.]+)", text))
        packages = [f"{package}={versions[kind]}" for kind, package in PACKAGES.items()]
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", self.folder / "programs", "docker-compose", *packages], check=True)
