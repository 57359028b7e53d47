import re
from dataclasses import replace

import pytest

from airflow_vanir import Advisor, Job, Nodes, Outcome, Report, Tier
from airflow_vanir.core.decision import Origin
from airflow_vanir.ui import words
from airflow_vanir.ui.export import Format, export
from airflow_vanir.ui.render import Site, render
from airflow_vanir.ui.report import write_report
from airflow_vanir.ui.views import HIDDEN_JOB, NotFoundError, Reader
from tests.ui.histories import BASELINE, Nights


def test_the_overview_reads_no_jobs_journal(store, monkeypatch):
    advisor, read = Advisor(store), []
    original = advisor.store.read
    monkeypatch.setattr(
        advisor.store, "read", lambda name, start=0: read.append(name) or original(name, start)
    )
    assert len(Reader(advisor).overview().jobs) == 4
    assert read == ["*"]


def test_a_peer_is_named_only_to_those_who_may_see_it(store):
    nights = Nights(store)
    asked = nights.ask(Job("sales.size", BASELINE), "sales")
    learned = replace(asked, learned_from="secret.size", reason="It worked for secret.size.")
    nights.advisor.tell(learned, "succeeded", 900)

    def everything_shown(reader):
        job, site = reader.job("sales.size"), Site("/vanir", "token")
        return (
            render("job.html", site, job=job, page=1, may_steer=False, error=None)
            + render("decision.html", site, job=job, row=job.rows[-1])
            + export(reader, [job.name], Format.CSV).read().decode()
        )

    assert 'href="/vanir/jobs/secret.size"' in everything_shown(Reader(nights.advisor))
    limited = Reader(nights.advisor, lambda dags: dags == ["sales"])
    assert "secret" not in everything_shown(limited)
    assert HIDDEN_JOB in everything_shown(limited)
    with pytest.raises(NotFoundError) as refusal:
        limited.job("secret.siz")
    assert "secret.size" not in str(refusal.value)


def test_a_task_finds_its_own_decision_and_a_reporter_those_of_its_run(store):
    advisor = Advisor(store)
    for name, task_id, index, attempt in [
        ("a", "a", 0, 1),
        ("a", "a", 0, 2),
        ("a", "a", 1, 1),
        ("b", "b", -1, 1),
    ]:
        advisor.ask(Job(name), "night", attempt, origin=Origin("dag", task_id, index))

    def found(task_id, index, run_id="night"):
        return [(name, row.number) for name, row in Reader(advisor).decided_in("dag", run_id, task_id, index)]

    assert found("a", 0) == [("a", 2)]
    assert found("a", 5) == found("a", 0, "other night") == []
    assert found("report", 1) == [("a", 3)]
    assert found("report", 7) == [("a", 2), ("a", 3), ("b", 1)]
    several = Reader(advisor).decided_in("dag", "night", "report", -2)
    page = render("dag_run.html", Site(""), found=several, dag_id="dag", run_id="<b>")
    assert re.findall("<small>(.+)</small>", page) == ["task a [0]", "task a [1]", "task b"]
    assert "<b>" not in page


def test_every_page_of_an_untidy_history_renders(tmp_path):
    nights = Nights(f"sqlite:///{tmp_path}/untidy.db")
    advisor, job = nights.advisor, Job("données", BASELINE, objective="time")
    advisor.import_runs(job, [("old", nights.now, Report(outcome="succeeded", seconds=900))])
    for outcome in Outcome:
        advisor.tell(nights.ask(job), outcome, 700 if outcome is Outcome.SUCCEEDED else 0, cost_usd=0)
    advisor.tell(replace(nights.ask(job), measurement_only=True), "succeeded", 800)
    advisor.tell(nights.ask(job, advise=True), "succeeded", 800, input_bytes=0)
    advisor.steer("données", "pin", "ada", {"spark": Nodes("r5.xlarge", 9), "hdfs": Nodes("m5.large", 5)})
    advisor.tell(nights.ask(job), "succeeded", 800)
    advisor.steer("données", "reset", "ada")
    nights.ask(Job("données", tiers={"core": Tier(counts=[2, 4])}))
    nights.ask(Job("unreported"))

    write_report(advisor, tmp_path / "report.html")
    decisions = sum(len(advisor.history(name).decisions) for name in advisor.summaries())
    assert (tmp_path / "report.html").read_text().count("<h1>Decision #") == decisions
    view = Reader(advisor).job("données")
    assert "Pin this" in render("job.html", Site("", "token"), job=view, page=9, may_steer=True, error=None)


def test_a_report_of_very_many_jobs_lists_all_and_has_no_dead_link(store, tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_vanir.ui.report.JOB_PAGES", 2)
    write_report(Advisor(store), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<tr data-state"), "Only the first 2 jobs" in page) == (4, True)
    assert set(re.findall('href="#(/[^"]*)"', page)) <= set(re.findall('id="(/[^"]*)"', page))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (words.usd(-1234.5), "\N{MINUS SIGN}$1,234"),
        (words.usd(-1e-9), "$0.00"),
        (words.usd(0.0042), "$0.0042"),
        (words.duration(7199), "2 h 00 min"),
        (words.duration(-600), "\N{MINUS SIGN}10.0 min"),
        (words.size(0), "0 B"),
        (words.size(3 * 2**29), "1.5 GiB"),
        (words.likely(-1, 20), "likely \N{MINUS SIGN}$1.00 to $20.00"),
        (words.likely(3, 3.001), ""),
        (words.share_saved(25, 75), "25% below baseline"),
        (words.share_saved(-10, 110), "10% above baseline"),
        (words.share_saved(-10, 10), ""),
    ],
)
def test_figures(text, expected):
    assert text == expected
