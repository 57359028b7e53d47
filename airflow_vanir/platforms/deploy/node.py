"""One node, as the deployer sees it: a line to the agent that runs there."""

import inspect
import ipaddress
import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from airflow_vanir.core.errors import PlatformError
from airflow_vanir.platforms.deploy import agent

T = TypeVar("T")
R = TypeVar("R")

# The agent's source arrives as the first line of its input. The last word names it in a list of processes.
BOOT = ("-I", "-c", "import json,sys;exec(json.loads(sys.stdin.buffer.readline()))", "vanir-agent")
REMOTE_BOOT = shlex.join(["exec", "python3", *BOOT])
PATIENCE_SECONDS = 600.0  # each end gives up on the other after this much silence
POLL_SECONDS = 0.1
CLOSE_SECONDS = 30
CHUNK_BYTES = 1 << 20
WITHHELD = ("AIRFLOW", "_AIRFLOW", "VANIR_STORE")  # these variables hold keys, passwords and connections


class NodeLost(PlatformError):
    """The line to a node is down."""


@dataclass(frozen=True)
class Machine:
    """How to reach a host: ``command`` starts Python there with ``BOOT``.

    :param boot_seconds: how long to keep trying a machine that was only just launched.
    :param firewalled: whether its services may listen on a public address.
    """

    name: str
    command: Sequence[str]
    remote: bool = False
    boot_seconds: float = 0
    firewalled: bool = False


@dataclass(frozen=True)
class Process:
    node: "Node"
    name: str
    log: str

    def status(self) -> int | None:
        """Its exit status, or None while it runs."""
        status: int | None = self.node.call("ended").get(self.log)
        return status

    def wait(self) -> int:
        while (status := self.status()) is None:
            time.sleep(POLL_SECONDS)
        return status

    def signal(self, number: int = signal.SIGTERM) -> None:
        self.node.call("send_signal", self.log, number)

    def tail(self, size: int = 4000) -> str:
        return self.node.read(self.log, -size, size).decode(errors="replace")


class Node:
    """All that is written or started here lives in ``folder``, and ends with the node."""

    address = "127.0.0.1"  # where its services listen, and the other nodes find them

    def __init__(self, machine: Machine, folder: str) -> None:
        self.machine = machine
        self.folder = folder
        self.daemons: list[Process] = []
        self.is_open = False
        self._started = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._line: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

    def __str__(self) -> str:
        return self.machine.name

    def connect(self) -> None:
        give_up = time.monotonic() + self.machine.boot_seconds
        while complaint := self._dial():
            if time.monotonic() >= give_up or self._closed.wait(2):
                raise PlatformError(f"{self} can't be reached: {complaint}")

    def open(self, limits: tuple[int, int] | None = None) -> None:
        """``limits`` are vCPUs and bytes of memory."""
        self.connect()
        facts = self.call("open", self.folder, PATIENCE_SECONDS, limits)
        self.home: str = facts["home"]
        self.python: str = facts["python"]
        self.confined: bool = facts["confined"]
        if self.machine.remote:  # the address that SSH came in by is the machine's own
            self.address = self.getenv("SSH_CONNECTION").split()[2]
            if ipaddress.ip_address(self.address).is_global and not self.machine.firewalled:
                raise PlatformError(
                    f"{self} would serve anyone at its public address {self.address}; "
                    "list it by a private one or, if a firewall shields it, set firewalled=True"
                )
        self.is_open = True

    def hang_up(self) -> None:
        """Makes the agent end the node. It takes no lock, as a signal's handler may call it."""
        self._closed.set()
        if self._line:
            with suppress(OSError):
                self._line[0].shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Hangs up, and waits for the agent to clean up."""
        self.hang_up()
        if held := self._line:
            line, process = held
            if not self.is_open:
                process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(CLOSE_SECONDS)
            process.kill()
            process.wait()
            line.close()

    def call(self, request: str, *arguments: object) -> Any:
        with self._lock:
            try:
                if not self._line or self._closed.is_set():
                    raise NodeLost(f"{self} has been closed")
                self._line[0].sendall(json.dumps([request, arguments]).encode() + b"\n")
                answer = json.loads(self._answers.readline())
            except (OSError, ValueError):
                self.hang_up()
                raise NodeLost(f"{self} stopped answering") from None
        if "error" in answer:
            raise PlatformError(f"{self}: {answer['error']}")
        return answer["value"]

    def getenv(self, name: str) -> str:
        return self.call("getenv", name) or ""

    def port(self) -> int:
        """A free port, which is kept free until a server takes it."""
        return int(self.call("port", self.address))

    def get(self, url: str) -> str | None:
        """The page as this node sees it, or None if it isn't served."""
        page: str | None = self.call("get", url)
        return page

    def listening(self, port: int) -> bool:
        return bool(self.call("listening", self.address, port))

    def write(self, name: str, content: str | bytes) -> str:
        """Writes a file in the node's folder, and returns its path."""
        path = f"{self.folder}/{name}"
        self.call(
            "write", path, (content.encode() if isinstance(content, str) else content).decode("latin-1")
        )
        return path

    def read(self, path: str, start: int = 0, size: int = CHUNK_BYTES) -> bytes:
        return str(self.call("read", path, start, size)).encode("latin-1")

    def spawn(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> Process:
        """No shell is involved, so each argument arrives as it is."""
        with self._lock:
            self._started += 1
            log = f"{self.folder}/{self._started}.log"
        self.call("start", log, [str(word) for word in command], dict(env or {}))
        return Process(self, name, log)

    def start(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        """Starts a daemon, in the foreground. The node is down if it ends."""
        self.daemons.append(self.spawn(name, command, env))

    def run(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> str:
        """Runs a command that must succeed, and returns the end of its output."""
        process = self.spawn(name, command, env)
        if status := process.wait():
            raise failure(process, status)
        return process.tail(CHUNK_BYTES)

    def check(self) -> None:
        """Raises if the node is lost, or one of its daemons has ended."""
        ended = self.call("ended")
        for daemon in self.daemons:
            if daemon.log in ended:
                raise failure(daemon, ended[daemon.log])

    def _dial(self) -> str:
        """Starts the agent, or returns what was said against it."""
        ours, theirs = socket.socketpair()
        ours.settimeout(max(PATIENCE_SECONDS, self.machine.boot_seconds))
        env = {name: value for name, value in os.environ.items() if not name.startswith(WITHHELD)}
        with tempfile.TemporaryFile() as errors:
            with theirs:
                process = subprocess.Popen(
                    self.machine.command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=errors,
                    env=env,
                    start_new_session=True,  # so that it outlives a signal to the task's group, and cleans up
                )
            self._line, self._answers = (ours, process), ours.makefile("rb")
            with suppress(OSError):
                ours.sendall(json.dumps(inspect.getsource(agent)).encode() + b"\n")
                # A login script may print first.
                if not self._closed.is_set() and f"{agent.GREETING}\n".encode() in self._answers:
                    return ""
            self._line = None
            process.kill()
            process.wait()
            ours.close()
            errors.seek(0)
            return " ".join(errors.read().decode(errors="replace").splitlines()[-2:]) or "it said nothing"


def failure(process: Process, status: int) -> PlatformError:
    """The output goes in a note, which is logged but not stored, since it could hold a secret."""
    error = PlatformError(f"{process.name} on {process.node} ended with status {status}")
    error.add_note(process.tail())
    return error


def output(error: Exception) -> str:
    """What ``failure`` noted, if it made this error."""
    return "\n".join(getattr(error, "__notes__", ()))


def until(ready: Callable[[], object], seconds_between: float = POLL_SECONDS) -> None:
    """Waits on a node. It needs no time limit: when the deployer gives up, calls to the node raise."""
    while not ready():
        time.sleep(seconds_between)


def together(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Does the work on all items at once, and raises the first error without waiting for the rest."""
    items = list(items)
    pool = ThreadPoolExecutor(len(items) or 1, "vanir")
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False)
