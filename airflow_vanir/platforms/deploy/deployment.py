"""One cluster, from its launch to its end."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

from airflow_vanir.core.errors import PlatformError
from airflow_vanir.core.run import Usage
from airflow_vanir.platforms.deploy.diagnosis import MEMORY, JobFailed, diagnose
from airflow_vanir.platforms.deploy.hosts.base import Hosts, Order
from airflow_vanir.platforms.deploy.node import Machine, Node, NodeLost, Process, output, together
from airflow_vanir.platforms.deploy.services.base import Endpoint, Group, Service

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Service)

SAMPLE_SECONDS = 5.0
FOLLOW_SECONDS = 0.2
EVIDENCE_BYTES = 256 * 1024
GIB = 1 << 30


class Deployment:
    """What a workload is given: the tiers, once they are up, and the means to run and time a job."""

    def __init__(self, order: Order, hosts: Hosts, services: Mapping[str, Service]) -> None:
        self.order, self.hosts, self.services = order, hosts, services
        self.groups: dict[str, Group] = {}
        self.endpoints: dict[str, Endpoint] = {}
        self.down: dict[Node, PlatformError] = {}
        self.began: float | None = None
        self.ended = False

    @property
    def nodes(self) -> list[Node]:
        return [node for group in self.groups.values() for node in group.members]

    @property
    def workers(self) -> list[Node]:
        """The nodes that are measured: all but the heads that run beside local nodes."""
        return [node for group in self.groups.values() for node in group.nodes]

    def has(self, kind: type[Service]) -> bool:
        return any(isinstance(service, kind) for service in self.services.values())

    def find(self, kind: type[S]) -> tuple[S, Group, Endpoint]:
        for tier, service in self.services.items():
            if isinstance(service, kind):
                return service, self.groups[tier], self.endpoints[tier]
        raise PlatformError(f"the cluster has no {kind.__name__} tier")

    def spark_conf(self) -> dict[str, object]:
        """All that Spark must be told to use this cluster."""
        return {key: value for end in self.endpoints.values() for key, value in end.spark_conf.items()}

    def environment(self) -> dict[str, str]:
        """Each tier's address, as VANIR_HDFS_URL and the like."""
        return {f"VANIR_{re.sub(r'[^A-Z0-9]', '_', t.upper())}_URL": e.url for t, e in self.endpoints.items()}

    def begin(self) -> None:
        """Marks the start of the job proper. What came before counts as start-up, and isn't sampled."""
        self._ask_each(self.workers, "begin", SAMPLE_SECONDS)
        self.began = time.monotonic()

    def follow(self, process: Process, begin_at: str | None = None) -> None:
        """Logs the process's output until it ends, and calls ``begin`` at the line ``begin_at``."""
        offset, partial, ran_short = 0, b"", False
        while True:
            status = process.status()
            chunk = process.node.read(process.log, offset)
            offset += len(chunk)
            *lines, partial = (partial + chunk).split(b"\n")
            if partial and (len(partial) > EVIDENCE_BYTES or (status is not None and not chunk)):
                lines, partial = [*lines, partial], b""
            for line in (line.decode(errors="replace") for line in lines):
                log.info("%s", line)
                ran_short = ran_short or bool(MEMORY.search(line))
                if line == begin_at:
                    self.begin()
            if not chunk and status is not None:
                break
            if not chunk:
                time.sleep(FOLLOW_SECONDS)
        if status:
            outcome = diagnose(process.tail(EVIDENCE_BYTES), ran_short)
            raise JobFailed(f"{process.name} ended with status {status}", outcome)

    def launch(self) -> None:
        numbers = count(1)

        def node(machine: Machine) -> Node:
            return Node(machine, f"{self.hosts.work_dir}/vanir-{self.order.id}-{next(numbers)}")

        for tier, machines in self.hosts.launch(self.order).items():
            nodes = [node(machine) for machine in machines]
            head = node(Machine(f"{tier} head", machines[0].command)) if self.hosts.one_machine else nodes[0]
            self.groups[tier] = Group(self.order.cluster[tier], nodes, head)

    def start(self) -> None:
        def start(tier: str) -> Endpoint:
            group, began = self.groups[tier], time.monotonic()
            machine = group.size.machine
            limits = (machine.vcpus, int(machine.memory_gib * GIB)) if self.hosts.one_machine else None
            together(lambda node: node.open(limits if node in group.nodes else None), group.members)
            if limits and not group.nodes[0].confined:
                log.warning(
                    "Control groups aren't ours to make here, so only its own settings limit %s.", tier
                )
            endpoint = self.services[tier].start(group)
            log.info("Tier %s, %s, is ready after %.1f s.", tier, group.size, time.monotonic() - began)
            return endpoint

        self.endpoints = dict(zip(self.groups, together(start, self.groups), strict=True))

    def check(self, strict: bool) -> None:
        """Notes which nodes are down. A job may outlive some, but not a whole tier or a tier's head."""
        if self.ended:
            raise NodeLost("the cluster was ended")
        for node in self.nodes:
            if node.is_open and node not in self.down:
                try:
                    node.check()
                except PlatformError as error:
                    log.warning("%s\n%s", error, output(error))
                    self.down[node] = error
        for group in self.groups.values():
            down = [node for node in group.members if node in self.down]
            if down and (strict or group.head in down or len(down) == len(group.nodes)):
                raise PlatformError(str(self.down[down[0]]))
        for tier in self.endpoints:
            self.services[tier].check(self.groups[tier])

    def usage(self) -> dict[str, Usage]:
        def usage(group: Group) -> Usage:
            machine = group.size.machine
            samples = [sample for taken in self._ask_each(group.nodes, "samples") for sample in taken]
            return Usage.from_samples(
                [min(1, cores / machine.vcpus) for cores, _ in samples],
                [min(1, resident / GIB / machine.memory_gib) for _, resident in samples],
            )

        return {tier: usage(group) for tier, group in self.groups.items()} if self.began else {}

    def killed_for_memory(self) -> bool:
        return any(self._ask_each(self.workers, "killed_for_memory"))

    def stop(self) -> None:
        together(lambda tier: self.services[tier].stop(self.groups[tier]), self.endpoints)

    def end(self) -> None:
        self.ended = True
        for node in self.nodes:
            node.hang_up()
        try:
            self.hosts.release(self.order)
        finally:
            together(Node.close, self.nodes)

    def _ask_each(self, nodes: Sequence[Node], request: str, *arguments: object) -> list[Any]:
        """The answers of those nodes that still give one."""
        answers = []
        for node in nodes:
            with suppress(NodeLost):
                answers += [node.call(request, *arguments)] if node.is_open else []
        return answers
