"""Jobs on several connections."""

import pytest

from airflow_vanir import Advisor, Job, Phase
from airflow_vanir.core.errors import SettingError, StoreError
from airflow_vanir.ui.render import Site, render
from airflow_vanir.ui.stores import Stores
from airflow_vanir.ui.views import Reader


@pytest.fixture
def other(tmp_path):
    advisor = Advisor(f"sqlite:///{tmp_path}/other.db")
    for name in ("script", "billing.size"):
        advisor.ask(Job(name), "first")
    return advisor


@pytest.fixture
def stores(store, other):
    def read(**more):
        return Stores.behind({"main": lambda: Advisor(store), "team/b": lambda: other, **more})

    return read


def overview_page(stores):
    overview = Reader(stores).overview()
    return render("overview.html", Site("", "token"), overview=overview, dag_id=None, may_steer=True)


def down():
    raise StoreError("no route")


def test_every_job_is_shown_once_and_steered_in_its_own_store(stores, store, other):
    reader = Reader(stores(again=lambda: other))
    assert reader.every_job() == [
        "billing.size",
        "sales.size",
        "script@main",
        "script@team_b",
        "secret.size",
        "shared",
    ]
    with pytest.raises(SettingError, match="'script@main' or 'script@team_b'"):
        reader.job("script")
    reader.job("script@team_b").steer("pause", "ada")
    assert (other.history("script").order.who, Advisor(store).history("script").order) == ("ada", None)


def test_an_import_goes_to_the_store_that_has_the_job(stores, other):
    assert (stores().holding("billing.size"), stores().holding("new")) == (other, None)
    with pytest.raises(SettingError, match="--store main or team/b"):
        stores().holding("script")


def test_the_switch_reaches_every_store(stores, other):
    other.steer("*", "pause", "ada")
    page = overview_page(stores())
    assert ("Every job on team/b runs" in page, "Send all to baseline" in page) == (True, True)
    stores().steer_all("pause", "grace")
    assert "Every job runs on its baseline" in overview_page(stores())
    assert [order.who for order in stores().orders] == ["ada", "grace"]


def test_a_store_that_is_down_is_named_and_hides_no_other(stores, other):
    broken = stores(far=down)
    page = overview_page(broken)
    assert ("The jobs on far are missing here:</strong> no route" in page, "billing.size" in page) == (
        True,
        True,
    )
    for incomplete in (
        Reader(broken).every_job,
        lambda: Reader(broken).job("new"),
        lambda: broken.holding("new"),
    ):
        with pytest.raises(StoreError, match="far: no route"):
            incomplete()
    with pytest.raises(StoreError, match="did not reach far"):
        broken.steer_all("pause", "ada")
    assert other.ask(Job("script"), "second").phase is Phase.PAUSED
