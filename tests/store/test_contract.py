"""What every store must do."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from airflow_vanir import Advisor, Job, Nodes, Stage, Usage
from airflow_vanir.core.errors import StoreError
from airflow_vanir.store import open_store

JOB = Job("etl", baseline={"spark": Nodes("m5.xlarge", 8)}, max_trials=0)
FORK = multiprocessing.get_context("fork")


def test_a_new_store_is_empty(url):
    store = open_store(url)
    assert (store.read("a"), store.summaries(), store.get("a")) == ([], {}, None)


def test_entries_come_back_in_order_from_any_position(url):
    store, entries = open_store(url), [f'{{"n":{n}}}' for n in range(12)]
    assert store.append("a", 0, entries[:1])
    assert store.append("a", 1, entries[1:])
    assert open_store(url).read("a") == entries
    assert store.read("a", 10) == entries[10:]
    assert store.read("a", 12) == []


def test_a_stale_writer_changes_nothing(url):
    store = open_store(url)
    store.append("a", 0, ["1", "2"], '"new"')
    assert not store.append("a", 1, ["3", "4"], '"stale"')
    assert not store.append("a", 0, ["3"], '"stale"')
    assert not store.append("a", 3, ["4"], '"past the end"')
    assert (store.read("a"), store.summaries()) == (["1", "2"], {"a": '"new"'})


def test_a_summary_is_replaced_only_when_one_is_given(url):
    store = open_store(url)
    store.append("a", 0, ["1"], "1")
    store.append("a", 1, ["2"], "2")
    store.append("a", 2, ["3"])
    store.append("b", 0, ["1"])
    assert store.summaries() == {"a": "2"}


def test_names_and_text_are_kept_apart_and_unchanged(url):
    store = open_store(url)
    names = ["a", "A", "a.b", "a_b", "*", "数据", "x" * 512]
    for name in names:
        assert store.append(name, 0, [f'"{name}\'; DROP TABLE x; --%s é"'], f'"{name}"')
    assert [store.read(name) for name in names] == [[f'"{n}\'; DROP TABLE x; --%s é"'] for n in names]
    assert store.summaries() == {name: f'"{name}"' for name in names}


def test_the_last_document_wins(url):
    store = open_store(url)
    store.put("prices/us-east-1", "1")
    store.put("prices/us-east-1", "2")
    assert (open_store(url).get("prices/us-east-1"), store.summaries()) == ("2", {})


def test_exactly_one_racing_writer_wins(url):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: open_store(url).append("a", 0, [str(n)], str(n)), range(8)))
    assert sum(won) == 1
    assert open_store(url).read("a") == [open_store(url).summaries()["a"]] == [str(won.index(True))]


def test_a_run_comes_back_whole(url):
    advisor = Advisor(url)
    told = advisor.tell(
        advisor.ask(JOB, "night", input_bytes=10**15),
        outcome="succeeded",
        seconds=0.1 + 0.2,
        usage={"spark": Usage.from_samples([0.1, 0.95], [1.0])},
        stages=[Stage(219, 6.3)],
        cluster={"spark": Nodes("r5.xlarge", 7)},
        detail="NUL \0 and a lone \ud800",
    )
    assert Advisor(url).runs("etl") == [told]


def test_a_record_from_a_newer_release_is_refused_untouched(url):
    entry = '{"format":99,"record":{}}'
    open_store(url).append("etl", 0, [entry])
    advisor = Advisor(url)
    decision = advisor.ask(JOB, "night")
    assert (decision.phase, decision.cluster) == ("fallback", JOB.baseline)
    with pytest.raises(StoreError, match="upgrade airflow-vanir"):
        advisor.tell(decision, outcome="succeeded", seconds=1)
    assert open_store(url).read("etl") == [entry]


def report_nights(url, nights):
    advisor = Advisor(url, timeout_seconds=300)
    decisions = [advisor.ask(JOB, night) for night in nights]
    for decision in decisions:
        advisor.tell(decision, outcome="succeeded", seconds=100)
    return decisions


def test_eight_processes_lose_and_double_nothing(shared_url):
    nights = [["shared", *(f"{worker}-{n}" for n in range(4))] for worker in range(8)]
    with ProcessPoolExecutor(8, FORK) as pool:
        decisions = list(pool.map(report_nights, [shared_url] * 8, nights))
    advisor = Advisor(shared_url)
    assert sorted(run.run_id for run in advisor.runs("etl")) == sorted({n for own in nights for n in own})
    assert all(own[0] == decisions[0][0] for own in decisions)
    assert advisor.summaries()["etl"].runs == 33
    assert advisor.history("etl").length == 1 + 2 * 33


def write_forever(url, started):
    store = open_store(url)
    while True:
        length = len(store.read("a"))
        store.append("a", length, [f'"{"x" * 2000}"'] * 20, str(length + 20))
        started.set()


def test_a_killed_writer_leaves_a_whole_store(shared_url):
    for delay in (0, 0.003, 0.007, 0.013, 0.029):
        writer = FORK.Process(target=write_forever, args=(shared_url, started := FORK.Event()))
        writer.start()
        assert started.wait(120)
        time.sleep(delay)
        writer.kill()
        writer.join()
    store = open_store(shared_url)
    entries = store.read("a")
    assert len(entries) % 20 == 0
    assert set(entries) == {f'"{"x" * 2000}"'}
    assert store.append("a", len(entries), ["1"], "1") or len(store.read("a")) == len(entries) + 20
