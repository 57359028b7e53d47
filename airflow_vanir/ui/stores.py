"""The stores that the pages and the commands show, read once and taken as one."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from airflow_vanir.advisor import ALL_JOBS, Advisor
from airflow_vanir.advisor.bounded import within
from airflow_vanir.core.control import Action, Control
from airflow_vanir.core.errors import SettingError, StoreError, VanirError
from airflow_vanir.ledger import Summary
from airflow_vanir.store.history import History

WAIT_SECONDS = 10  # for each of several, so that one that is down doesn't keep the others from view


@dataclass(frozen=True)
class Source:
    """One store. ``switch`` holds the orders to all its jobs."""

    connection: str
    advisor: Advisor
    summaries: dict[str, Summary]
    switch: History

    @classmethod
    def read(cls, connection: str, open_advisor: Callable[[], Advisor]) -> "Source":
        advisor = open_advisor()
        return cls(connection, advisor, advisor.summaries(), advisor.history(ALL_JOBS))


@dataclass(frozen=True)
class Stores:
    """``troubles`` says, by connection, why a store could not be read."""

    sources: list[Source]
    troubles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, advisor: Advisor) -> "Stores":
        return cls.behind({"": lambda: advisor})

    @classmethod
    def behind(cls, connections: Mapping[str, Callable[[], Advisor]]) -> "Stores":
        """Raises only if none can be read."""
        if len(connections) == 1:
            return cls([Source.read(*pair) for pair in connections.items()])
        stores = cls([])
        for name, opener in connections.items():
            late = StoreError(f"its store did not answer within {WAIT_SECONDS} s")
            try:
                stores.sources.append(within(WAIT_SECONDS, partial(Source.read, name, opener), late))
            except VanirError as error:
                stores.troubles[name] = str(error)
        if not stores.sources:
            stores.require_all()
        return stores

    def jobs(self) -> dict[str, tuple[Source, str]]:
        """Each job's store and name, by the name to show: NAME@CONNECTION where two stores use one name."""
        found = [
            (source, name)
            for at, source in enumerate(self.sources)
            for name, summary in source.summaries.items()
            # Two connections can lead to one store.
            if not any(earlier.summaries.get(name) == summary for earlier in self.sources[:at])
        ]
        uses = Counter(name for _, name in found)
        return {
            name if uses[name] == 1 else f"{name}@{_in_url(source.connection)}": (source, name)
            for source, name in found
        }

    def holding(self, job: str) -> Advisor | None:
        """None only if it is certain that no store has the job."""
        holders = [source for source, name in self.jobs().values() if name == job]
        if len(holders) > 1:
            names = " or ".join(source.connection for source in holders)
            raise SettingError.of("job", job, f"several stores have one of that name; give --store {names}")
        if not holders:
            self.require_all()
        return holders[0].advisor if holders else None

    @property
    def stops(self) -> dict[str, Control]:
        """By connection, the order that holds all its jobs on their baselines."""
        return {source.connection: stop for source in self.sources if (stop := source.switch.order)}

    @property
    def all_stopped(self) -> bool:
        return len(self.stops) == len(self.sources) + len(self.troubles)

    @property
    def orders(self) -> list[Control]:
        """Those to all jobs, oldest first. One that went to several stores is listed once."""
        every = sorted((c for source in self.sources for c in source.switch.controls), key=lambda c: c.at)
        return [next(same) for _, same in groupby(every, lambda c: (c.action, c.who))]

    def steer_all(self, action: Action | str, who: str) -> Control:
        """In an emergency, a store that is down must not keep the order from the others."""
        missed, given = dict(self.troubles), []
        for source in self.sources:
            try:
                given.append(source.advisor.steer(ALL_JOBS, action, who))
            except StoreError as error:
                missed[source.connection] = str(error)
        if missed:
            others = "The other connections have the order. " if given else ""
            raise StoreError(f"{others}The order did not reach {_listed(missed)}")
        return given[0]

    def require_all(self) -> None:
        if self.troubles:
            raise StoreError(f"jobs may be missing, since Vanir can't read {_listed(self.troubles)}")


def _in_url(connection: str) -> str:
    return re.sub(r"[^\w.-]", "_", connection)


def _listed(troubles: Mapping[str, str]) -> str:
    return "; ".join(f"{name or 'the store'}: {why}" for name, why in troubles.items())
