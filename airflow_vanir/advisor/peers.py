"""The other jobs in a store, for a strategy to learn from. One that can't be read is left out."""

import logging
from functools import cache, partial

import msgspec

from airflow_vanir.advisor import evidence
from airflow_vanir.core.errors import StoreError
from airflow_vanir.core.run import Run
from airflow_vanir.store import Store
from airflow_vanir.store.journals import Journals
from airflow_vanir.store.records import decode
from airflow_vanir.strategies.base import Peer, Profile

log = logging.getLogger(__name__)


class _Profiled(msgspec.Struct):
    """The one part of a summary that is needed here."""

    profile: Profile | None


def other_jobs(job_name: str, store: Store, journals: Journals) -> list[Peer]:
    peers = []
    for name, text in sorted(store.summaries().items()):
        try:
            if name != job_name and (profile := decode(text, _Profiled).profile):
                peers.append(Peer(name, profile, cache(partial(_runs, name, journals))))
        except StoreError as error:
            log.warning("Nothing is learned from %s, as %s.", name, error)
    return peers


def _runs(name: str, journals: Journals) -> list[Run]:
    try:
        history = journals.read(name)
    except StoreError as error:
        log.warning("Nothing is learned from %s, as %s.", name, error)
        return []
    return evidence.about_size([history.runs[d.key] for d in history.remembered if d.key in history.runs])
