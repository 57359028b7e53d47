"""Reads many jobs for one file, on several cores. Nearly all the time goes into decoding their histories."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache

from airflow_vanir.core.errors import VanirError
from airflow_vanir.ui import terminal
from airflow_vanir.ui.stores import Stores
from airflow_vanir.ui.views import JobView, Reader

MANY_RUNS = 10_000  # fewer are read before other processes would be ready
MAX_PROCESSES = 4

_work: Callable[[str], str]  # in each process of the pool


class BulkReader(Reader):
    """For the command line. Each process calls ``open_stores`` itself, so that they share no socket."""

    def __init__(self, open_stores: Callable[[], Stores]) -> None:
        super().__init__(open_stores())
        self._open_stores = open_stores

    def each(self, text_of: Callable[[JobView], str], names: Sequence[str]) -> Iterator[str]:
        jobs = self.overview().jobs
        processes = min(os.cpu_count() or 1, MAX_PROCESSES, len(names))
        with ExitStack() as stack:
            # Histories are millions of small objects with no cycles. Searching for some takes half the time.
            gc.disable()
            stack.callback(gc.enable)
            texts = super().each(text_of, names)
            if processes > 1 and sum(jobs[name].runs for name in names if name in jobs) > MANY_RUNS:
                pool = ProcessPoolExecutor(
                    processes, initializer=_start, initargs=(self._open_stores, text_of)
                )
                stack.callback(pool.shutdown, cancel_futures=True)
                texts = pool.map(_text, names)
            try:
                yield from terminal.progress(texts, len(names))
            except BrokenExecutor:
                raise VanirError(
                    "a reading process was killed, perhaps for memory; name fewer jobs"
                ) from None


def _start(open_stores: Callable[[], Stores], text_of: Callable[[JobView], str]) -> None:
    """The stores are opened with the first job, since an error here would reach nobody."""
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent deals with Ctrl-C
    gc.disable()
    reader = cache(lambda: Reader(open_stores()))
    _work = lambda name: text_of(reader().job(name))  # noqa: E731


def _text(name: str) -> str:
    return _work(name)
