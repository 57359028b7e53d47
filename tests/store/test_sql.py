import pytest

from airflow_vanir import Advisor, Job, VanirError
from airflow_vanir.core.errors import StoreError
from tests.support import free_port

JOB = Job("etl", max_trials=0)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://user:hunter2@host/db",
        "user:hunter2@host/db",
        "postgresql://user:a@hunter2@127.0.0.1/db",
        "postgresql://user:a@b/hunter2@127.0.0.1/db",
        "postgresql://user:a@hunter2?b@127.0.0.1/db",
        "postgresql://user:hunter2/x@127.0.0.1:port/db",
        "sqlite://user:hunter2@vanir.db",
        "sqlite://",
        "vanir.db",
        None,
    ],
)
def test_a_wrong_url_is_refused_without_showing_its_password(url):
    with pytest.raises(VanirError, match="store=") as caught:
        Advisor(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("template", ["vanir:hunter2@127.0.0.1:{}/db", "127.0.0.1:{}/db?password=hunter2"])
def test_a_dead_server_gives_the_baseline_and_leaks_nothing(template, caplog):
    decision = Advisor("postgresql://" + template.format(free_port())).ask(JOB, "night")
    assert (decision.phase, decision.cluster) == ("fallback", JOB.baseline)
    assert "127.0.0.1" in decision.reason
    assert "hunter2" not in f"{decision.to_json()} {caplog.text}"


def test_a_server_that_goes_away_mid_run_loses_nothing(postgres):
    advisor = Advisor(postgres.new_database())
    before = advisor.ask(JOB, "before")
    postgres.stop()
    try:
        during = advisor.ask(JOB, "during")
        with pytest.raises(StoreError):
            advisor.tell(before, outcome="succeeded", seconds=1)
    finally:
        postgres.start()
    for decision in (before, during):
        advisor.tell(decision, outcome="succeeded", seconds=1)
    assert [(run.run_id, run.phase) for run in advisor.runs("etl")] == [
        ("before", "baseline"),
        ("during", "fallback"),
    ]


@pytest.mark.parametrize(
    "end", ["a.db?timeout=abc", "a.db?timeout=1&timeout=2", "a\0.db", "~nobody-at-all/a.db"]
)
def test_a_file_that_cannot_be_opened_is_a_store_error(tmp_path, monkeypatch, end):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError):
        Advisor(f"sqlite:///{end}").summaries()


def test_a_file_that_is_not_a_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes.db").write_text("my notes " * 200)
    assert Advisor(f"sqlite:///{path}").ask(JOB, "night").phase == "fallback"
    assert path.read_text() == "my notes " * 200


def test_a_relative_file_stays_put_when_the_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advisor = Advisor("sqlite:///vanir.db")
    assert not list(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path.parent)
    advisor.ask(JOB, "night")
    assert (tmp_path / "vanir.db").exists()


def night(advisor, run_id):
    advisor.tell(advisor.ask(JOB, run_id), "succeeded", 100)


@pytest.mark.parametrize("held", [None, [], ["x"], ["x", "y"], ["x", "y", "z"]])
def test_a_live_advisor_goes_on_from_a_file_that_was_deleted_or_replaced(tmp_path, caplog, held):
    path, other = tmp_path / "vanir.db", tmp_path / "other.db"
    advisor = Advisor(f"sqlite:///{path}")
    night(advisor, "a")
    night(advisor, "b")
    running = advisor.ask(JOB, "running")
    path.unlink()
    if held is not None:
        other.touch()
        for run_id in held:
            night(Advisor(f"sqlite:///{other}"), run_id)
        other.rename(path)
    advisor.tell(running, "succeeded", 100)
    night(advisor, "next")
    for reader in (advisor, Advisor(f"sqlite:///{path}")):
        assert [run.run_id for run in reader.runs("etl")] == [*(held or []), "running", "next"]
    assert caplog.text.count("deleted or replaced") == 1
