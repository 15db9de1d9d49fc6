"""compose.yaml's services as processes on the loopback address, from its own commands."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from tests.end_to_end.processes import AS_IN_A_TERMINAL, ROOT

COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

DATABASE_PASSWORD = "db@/passw0rd"
PREFECT_PASSWORD = "prefect-passw0rd"
MLFLOW_PASSWORD = "mlflow-passw0rd"


def eventually(look, seconds=300):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.5)
    return found


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(server.getsockname()[1]) for server in servers]


class Stack:
    """Only host names, ports and folders differ from the file's. Each process has a log."""

    def __init__(self, folder):
        self.folder = folder
        self.studies = folder / "studies"
        self.studies.mkdir()
        self.ports = dict(zip(("5432", "4200", "5000"), free_ports(3), strict=True))
        self.variables = {
            "POSTGRES_PASSWORD": DATABASE_PASSWORD,
            "PREFECT_API_AUTH_STRING": f"team:{PREFECT_PASSWORD}",
        }
        self.prefect = f"http://127.0.0.1:{self.ports['4200']}"
        self.mlflow = f"http://127.0.0.1:{self.ports['5000']}"

    def environment(self, service):
        inherited = {k: v for k, v in os.environ.items() if not re.match("PREFECT|MLFLOW", k)}
        own = COMPOSE["services"][service]["environment"]
        ours = {"PATH": PATH, "PREFECT_HOME": str(self.folder / "prefect-client")}
        return inherited | ours | {key: self._local(value) for key, value in own.items()}

    def command(self, service):
        described = COMPOSE["services"][service]
        words = described["command"]
        words = shlex.split(self._local(words)) if isinstance(words, str) else words
        return [self._local(word) for word in (*described["entrypoint"], *words)]

    @contextmanager
    def process(self, name, command, environment, **options):
        with (self.folder / f"{name}.log").open("ab") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": log} | options
            started = subprocess.Popen(command, env=environment, **AS_IN_A_TERMINAL, **options)
        try:
            yield started
        finally:
            with suppress(ProcessLookupError):
                os.killpg(started.pid, signal.SIGKILL)
            started.communicate()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    @contextmanager
    def servers(self):
        with ExitStack() as running:
            running.enter_context(self.postgres())
            started = {
                name: running.enter_context(
                    self.process(name, self.command(name), self.environment(name))
                )
                for name in ("prefect", "mlflow")
            }
            for name, process in started.items():
                self._await_health(name, process)
            yield

    def postgres_tool(self, tool, *arguments, **options):
        address = ["--host", "127.0.0.1", "--port", self.ports["5432"], "--username", "bandgate"]
        return subprocess.run(
            [POSTGRES.with_name(tool), *address, *arguments],
            env=os.environ | {"PGPASSWORD": DATABASE_PASSWORD},
            capture_output=True,
            text=True,
            check=True,
            **options,
        ).stdout

    @contextmanager
    def postgres(self):
        """What the image's start-up script does. PostgreSQL refuses to run as root."""
        with tempfile.TemporaryDirectory(prefix="bandgate-postgres-") as folder:
            as_user = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
            if as_user["user"]:
                shutil.chown(folder, as_user["user"])
            settings = self.environment("postgres")
            Path(folder, "password").write_text(settings["POSTGRES_PASSWORD"])
            create = [POSTGRES, "data", "--username", settings["POSTGRES_USER"], "--no-sync"]
            create += ["--auth", "scram-sha-256", "--pwfile", "password", "--encoding", "UTF8"]
            subprocess.run([*create, "--no-locale"], check=True, capture_output=True, **as_user)
            serve = [POSTGRES.with_name("postgres"), "-D", "data", "-F", "-k", ""]
            serve += ["-h", "127.0.0.1", "-p", self.ports["5432"]]
            with self.process("postgres", serve, settings, **as_user) as server:
                try:
                    self._await_health("postgres", server)
                    script = COMPOSE["configs"]["databases"]["content"]
                    self.postgres_tool("psql", "postgres", input=script)
                    yield
                finally:
                    server.send_signal(signal.SIGINT)
                    server.wait()

    def _await_health(self, service, process):
        _, *check = map(self._local, COMPOSE["services"][service]["healthcheck"]["test"])
        environment = os.environ | {"PATH": f"{PATH}{os.pathsep}{POSTGRES.parent}"}

        def healthy():
            assert process.poll() is None, self.log(service)
            time.sleep(1)
            return subprocess.run(check, env=environment, capture_output=True).returncode == 0

        eventually(healthy)

    def _local(self, text):
        text = re.sub(
            r"\b(postgres|prefect|mlflow)(?=:\d)|^postgres$|0\.0\.0\.0", "127.0.0.1", text
        )
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda port: self.ports[port[0]], text)
        text = text.replace("/home/bandgate", str(self.folder))
        return re.sub(r"\$\{(\w+)[^}]*\}", lambda name: self.variables[name[1]], text)
