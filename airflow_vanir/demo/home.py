"""A real Airflow in a folder of its own, which shares nothing with the user's."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from airflow_vanir.core.errors import PlatformError

START_SECONDS = 240
STOP_SECONDS = 15
LOG_TAIL = 3000
COMPONENTS = ("api-server", "scheduler", "dag-processor")


def is_setting(name: str) -> bool:
    """Whether an environment variable would tie this Airflow to another, or to another store."""
    return name.startswith(("AIRFLOW", "_AIRFLOW", "VANIR_STORE"))


class AirflowHome:
    """:param settings: environment variables for every process, such as ``AIRFLOW__CORE__PARALLELISM``."""

    def __init__(self, path: Path, settings: Mapping[str, str] | None = None) -> None:
        self.path = path.absolute()
        self.dags = self.path / "dags"
        self.store_url = f"sqlite:///{self.path / 'vanir.db'}"
        self.settings = {
            "AIRFLOW_HOME": str(self.path),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__FERNET_KEY": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__WORKERS": "1",
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            **(settings or {}),
        }

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not is_setting(name)}
        programs = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        return inherited | {"PATH": programs} | self.settings

    @property
    def admin_password(self) -> str:
        """The API server makes one when it first starts."""
        passwords = (self.path / "simple_auth_manager_passwords.json.generated").read_text()
        return str(json.loads(passwords)["admin"])

    def create(self) -> None:
        self.dags.mkdir(parents=True, exist_ok=True)
        self.airflow("db", "migrate")

    def airflow(self, *arguments: str) -> str:
        """Runs an ``airflow`` command to its end, and returns what it printed."""
        command = [sys.executable, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=self.environment, cwd=self.path, capture_output=True, text=True)
        if done.returncode:
            raise PlatformError(f"airflow {arguments[0]} failed:\n{(done.stdout + done.stderr)[-LOG_TAIL:]}")
        return done.stdout

    @contextmanager
    def process(self, name: str, module: str, *arguments: str) -> Iterator["subprocess.Popen[bytes]"]:
        """Runs a Python module here, logging to ``NAME.log``. It and its children end with the block."""
        with (self.path / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                env=self.environment,
                cwd=self.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield process
        finally:
            for stop in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, stop)
                    process.wait(STOP_SECONDS)

    def failure(self, name: str) -> PlatformError:
        log = (self.path / f"{name}.log").read_text(errors="replace")
        return PlatformError(f"Airflow's {name} process failed. Its log ends:\n{log[-LOG_TAIL:]}")

    @contextmanager
    def serve(self, components: Sequence[str] = COMPONENTS, base_path: str = "") -> Iterator[str]:
        """Runs Airflow's servers on a free loopback port, and gives their URL once the API answers."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        url = f"http://127.0.0.1:{port}{base_path}"
        self.settings |= {"AIRFLOW__API__PORT": str(port), "AIRFLOW__API__BASE_URL": url}
        with ExitStack() as stack:
            running = {}
            for name in components:
                # The log servers would listen on every interface.
                flags = ["--skip-serve-logs"] if name in ("scheduler", "triggerer") else []
                running[name] = stack.enter_context(self.process(name, "airflow", name, *flags))
            give_up = time.monotonic() + START_SECONDS
            while not _answers(port, f"{base_path}/api/v2/version"):
                ended = [name for name, process in running.items() if process.poll() is not None]
                if ended or time.monotonic() > give_up:
                    raise self.failure(ended[0] if ended else "api-server")
                time.sleep(0.3)
            yield url


def _answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
