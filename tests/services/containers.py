"""The services that docker-compose.yml builds, in containers of their real images. They use the host's network."""

import os
import subprocess
from pathlib import Path

import psutil

from services.stack import ROOT, Service, Stack


class Container(Service):
    def start(self):
        (variables := self.root / "environment").write_text("".join(f"{k}={v}\n" for k, v in self.environment.items()))
        options = ["--name", self._id, "--hostname", self.name, "--user", self.spec["user"], "--env-file", variables]
        options += ["--network", "host", *["--init"] * self.spec["init"]]
        options += [f"--security-opt={each.removesuffix(':true')}" for each in self.spec["security_opt"]]
        options += [f"--volume={each}" for each in self._volumes]
        options += ["--workdir", self.spec["working_dir"]] if "working_dir" in self.spec else []
        program, *arguments = self._command
        image = self.stack.image_of(self.spec["build"])
        command = [self.stack.engine, "run", *options, "--entrypoint", program, image, *arguments]
        with self.log.open("a") as log:
            self.process = psutil.Popen(command, stdout=log, stderr=log)

    @property
    def family(self):
        try:
            first = psutil.Process(int(self.stack.call("inspect", "--format", "{{.State.Pid}}", self._id)) or -1)
            return [first, *first.children(recursive=True)]
        except (psutil.NoSuchProcess, subprocess.CalledProcessError, ValueError):
            return []

    def kill(self):
        for verb in (["kill"], ["rm", "--force"]):
            subprocess.run([self.stack.engine, *verb, self._id], capture_output=True)

    @property
    def _id(self):
        return f"{self.stack.project}-{self.name}"

    def _execute(self, command, **options):
        command = [self.stack.engine, "exec", self._id, *command]
        return subprocess.run(command, capture_output=True, text=True, **options)

    def _local(self, text):
        return self._with_addresses(text)

    def _mount(self):
        del self.environment["PATH"]  # the image has its own
        self.root.mkdir()
        self._volumes = [
            f"{self.stack.project + '-' if each['type'] == 'volume' else ''}{each['source']}:{each['target']}"
            + (":ro" if each.get("read_only") else "")
            for each in self.spec.get("volumes", [])
        ]
        for config in self.spec.get("configs", []):
            (path := self.root / config["source"]).write_text(self._config(config["source"]))
            self._volumes.append(f"{path}:{config['target']}:ro")


class ContainerStack(Stack):
    def __init__(self, folder, **options):
        self.engine, self.project, self._images = os.environ["ENGINE"], f"forewarn-test-{os.getpid()}", {}
        super().__init__(folder, **options)

    def call(self, *arguments):
        return subprocess.run([self.engine, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout

    def _build(self, build):
        """The id of the image for a service's `build` key."""
        arguments = build["args"] | {name: os.environ[name] for name in ("BASE", "TORCH") if name in os.environ}
        given = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        context = ROOT / Path(build["context"]).relative_to(self.folder)
        return self.call("build", "--quiet", "--network", "host", *given, context).split()[-1]

    def image_of(self, build):
        return self._images[build["context"]]

    def down(self):
        super().down()
        for volume in self.compose["volumes"]:
            subprocess.run([self.engine, "volume", "rm", f"{self.project}-{volume}"], capture_output=True)

    def _install_forewarn(self):
        builds = {
            spec["build"]["context"]: spec["build"] for spec in self.compose["services"].values() if "build" in spec
        }
        self._images = {context: self._build(build) for context, build in builds.items()}

    def _service(self, kind, replica):
        return (Container if "build" in self.compose["services"][kind] else Service)(self, kind, replica)
