"""The pages inside a real API server, under a sub-path, with the FAB auth manager and its login form."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from airflow_vanir import Advisor, Job, Nodes
from tests.ui.browser import PATIENCE_MS, chromium, new_page
from tests.ui.histories import MARKUP, fleet

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
DAGS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow_vanir import Job
from airflow_vanir.operators import VanirOptimizeOperator

with DAG("sales") as sales:
    EmptyOperator(task_id="size")
with DAG("secret") as secret:
    EmptyOperator(task_id="size")
with DAG("real") as real:
    VanirOptimizeOperator(task_id="size", job=Job())
"""
expect.set_options(timeout=PATIENCE_MS)


class Server:
    def __init__(self, home, url):
        self.home, self.url, self._clients = home, url, {}
        self.file = home.path / "vanir.db"

    @property
    def advisor(self):
        return Advisor(self.home.store_url)

    def client(self, user=None):
        """It sends the login cookie, as a browser does. The login is made once, as FAB limits their rate."""
        if user not in self._clients:
            client = httpx.Client(base_url=f"{self.url}/vanir", timeout=90, trust_env=False)
            if user:
                login = client.post(f"{self.url}/auth/token", json={"username": user, "password": user})
                client.cookies["_token"] = login.raise_for_status().json()["access_token"]
            self._clients[user] = client
        return self._clients[user]

    def token(self, user):
        return re.search(r'name="token" value="(.+?)"', self.client(user).get("/jobs/sales.size").text)[1]

    def orders(self):
        names = ["*", *self.advisor.summaries()]
        return [(name, c.action, c.who) for name in names for c in self.advisor.history(name).controls]

    @contextmanager
    def tab(self, browser, user, **options):
        page = new_page(browser, **options)
        page.goto(f"{self.url}/")
        page.fill("#username", user)
        page.fill("#password", user)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Dags").first.wait_for()
        page.errors.clear()  # those of FAB's own login page
        yield page
        assert page.errors == []
        assert all(url.startswith((self.url, "data:", "blob:")) for url in page.fetched if "vanir" in url)
        page.context.close()


@pytest.fixture(scope="module")
def running(new_home):
    noted = json.dumps({"conn_type": "vanir", "host": "sqlite:///noted.db"})
    home = new_home(AIRFLOW__CORE__AUTH_MANAGER=FAB, AIRFLOW_CONN_NOTED=noted)
    (home.dags / "dags.py").write_text(DAGS)
    subprocess.run(
        [sys.executable, Path(__file__).with_name("fab_users.py")], env=home.environment, check=True
    )
    fleet(home.store_url).run("deleted.size", 1, "deleted")
    with home.serve(["api-server"], base_path="/team/airflow") as url:
        home.airflow("dags", "test", "real")
        shutil.copy(home.path / "vanir.db", home.path / "fleet.db")
        yield Server(home, url)


@pytest.fixture
def server(running):
    shutil.copy(running.home.path / "fleet.db", running.file)
    return running


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_every_route_needs_a_login(server):
    from airflow_vanir.ui.app import app

    values = {"dag_id": "sales", "name": "sales.size", "number": 1, "kind": "csv"}
    routes = [
        (method, route.path_format.format(**values)) for route in app.routes for method in route.methods
    ]
    assert len(routes) >= 9
    for method, path in routes:
        response = server.client().request(method, path)
        assert (response.status_code, "Log in to see this page" in response.text) == (401, True), path
    assert server.client().get("/openapi.json").status_code == 404


EVERY_JOB = {"sales.size", "secret.size", "real.size", "deleted.size", "shared", "script"}


@pytest.mark.parametrize(
    ("user", "visible"), [("admin", EVERY_JOB), ("viewer", EVERY_JOB), ("sales-reader", {"sales.size"})]
)
def test_people_see_only_the_jobs_of_dags_that_they_may_read(server, user, visible):
    client = server.client(user)
    assert set(re.findall(r'/vanir/jobs/([\w.]+)"', client.get("/").text)) == visible
    assert {record["job"] for record in client.get("/export.json").json()} == visible - {"real.size"}
    for name in EVERY_JOB:
        for path in (f"/jobs/{name}", f"/jobs/{name}/decisions/1", f"/export.csv?job={name}"):
            response = client.get(path)
            assert response.status_code == (200 if name in visible else 404), path
            assert name in visible or response.text == client.get("/jobs/no-such-job").text
    night = server.advisor.runs("secret.size")[0].run_id
    for path in (
        "/dags/secret",
        "/export.csv?dag=secret",
        f"/dags/secret/decision?run_id={night}&task_id=size",
    ):
        assert ("secret.size" in client.get(path, follow_redirects=True).text) == ("secret.size" in visible)


def test_people_steer_only_the_jobs_of_dags_that_they_may_edit(server):
    from itsdangerous import URLSafeTimedSerializer

    def pause(user, path, token):
        return server.client(user).post(path, data={"action": "pause", "token": token}).status_code

    # A viewer is shown no form, so this makes the token that one would hold.
    signer = URLSafeTimedSerializer(server.home.settings["AIRFLOW__API__SECRET_KEY"], salt="vanir-form")
    viewer = server.client("viewer")
    assert "<form" not in viewer.get("/").text + viewer.get("/jobs/sales.size").text
    for path in ("/", "/jobs/sales.size"):
        refusal = viewer.post(path, data={"action": "pause", "token": signer.dumps("2")})
        assert (refusal.status_code, "you need permission" in refusal.text) == (403, True)

    token = server.token("sales-editor")
    assert pause("sales-editor", "/", token) == 403
    for name in ("secret.size", "shared", "script", "deleted.size", "*"):
        assert pause("sales-editor", f"/jobs/{name}", token) == 404
    for path in ("/", "/jobs/secret.size", "/jobs/shared", "/jobs/script", "/jobs/deleted.size"):
        assert pause("reads-all", path, server.token("reads-all")) == 403
    assert pause("sales-editor", "/jobs/sales.size", token) == 303
    assert pause("admin", "/jobs/script", server.token("admin")) == 303
    assert server.orders() == [("sales.size", "pause", "sales-editor"), ("script", "pause", "admin")]


def test_a_form_needs_its_own_users_token(server):
    admin = server.client("admin")
    for path in ("/", "/jobs/sales.size"):
        for token in ("", "é", server.token("sales-editor")):
            assert admin.post(path, data={"action": "pause", "token": token}).status_code == 403
    assert "frame-ancestors 'self'" in admin.get("/").headers["Content-Security-Policy"]
    assert server.orders() == []


def test_mistakes_and_a_broken_store_get_a_page_that_explains(server):
    admin, token = server.client("admin"), server.token("admin")
    for fields, message in [
        ({"action": "pin", "type:spark": "r5.xlarge", "count:spark": "many"}, "a whole number of nodes"),
        ({"action": "pin"}, "exactly the job"),
        ({"action": "<b>"}, "&lt;b&gt;"),
    ]:
        response = admin.post("/jobs/script", data={"token": token, **fields})
        assert (response.status_code, message in response.text) == (400, True)
    assert server.orders() == []
    assert "wrong page" in admin.get("/jobs/script?page=0").text
    assert "nothing here" in admin.get("/jobs/script/decisions/99").text
    assert "nothing here" in admin.get("/static/%2e%2e/app.py").text
    assert "No Vanir job in this DAG" in admin.get("/dags/other").text
    assert "No decision is recorded" in admin.get("/dags/sales/decision?run_id=never&task_id=size").text
    store = server.advisor.store
    store.append("shared", len(store.read("shared")), ["damaged"])
    response = admin.get("/export.csv")  # and not a file that stops short
    assert (response.status_code, "damaged record" in response.text) == (503, True)
    server.file.write_text("not a database" * 100)
    response = admin.get("/")
    assert (response.status_code, "use its store" in response.text) == (503, True)


def test_the_jobs_of_other_connections_are_shown_and_steered(server):
    """One is in Airflow's database. The other is in the environment, and a task has noted it."""
    admin, api = server.client("admin"), f"{server.url}/api/v2"
    other = Advisor(f"sqlite:///{server.home.path}/listed.db")
    other.ask(Job("listed.size"), "first")
    Advisor(f"sqlite:///{server.home.path}/noted.db").ask(Job("noted.size"), "first")
    listed = {"connection_id": "listed", "conn_type": "vanir", "host": "sqlite:///listed.db"}
    admin.post(f"{api}/connections", json=listed).raise_for_status()
    for name in ("noted", "gone"):
        admin.post(f"{api}/variables", json={"key": f"vanir_store.{name}", "value": "x"}).raise_for_status()
    try:
        page = admin.get("/").text
        assert set(re.findall(r'/vanir/jobs/([\w.]+)"', page)) == EVERY_JOB | {"listed.size", "noted.size"}
        assert "The jobs on gone are missing" in page
        admin.post("/jobs/listed.size", data={"action": "pause", "token": server.token("admin")})
        assert other.history("listed.size").order.who == "admin"
    finally:
        for path in ("connections/listed", "variables/vanir_store.noted", "variables/vanir_store.gone"):
            admin.delete(f"{api}/{path}").raise_for_status()


def test_the_csv_opens_in_a_spreadsheet_as_text(server):
    content = server.client("admin").get("/export.csv?job=script").content
    assert content.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    assert rows[-1]["detail"] == f"'{MARKUP}"


def test_from_the_navigation_to_a_decision_and_the_switch(server, browser):
    with server.tab(browser, "admin", color_scheme="dark") as page:
        page.get_by_role("link", name="Vanir").click()
        frame = page.frame_locator("iframe")
        frame.locator("html.dark").wait_for()
        if "allow-downloads" in page.locator("iframe").get_attribute("sandbox"):
            expect(frame.get_by_text("open in a new tab")).to_be_hidden()
            with page.expect_download() as download:
                frame.get_by_role("link", name="Export JSON").click()
            assert len(json.loads(download.value.path().read_bytes())) > 40

        frame.get_by_role("row", name="script").get_by_role("link", name="See why").click()
        assert frame.locator("pre").text_content() == MARKUP
        assert frame.locator("img").count() == 0
        page.emulate_media(color_scheme="light")
        frame.locator("html:not(.dark)").wait_for()

        # As in older Airflows. It holds from the frame's next page.
        page.locator("iframe").evaluate("frame => frame.sandbox.remove('allow-downloads')")
        frame.get_by_role("link", name="All jobs").click()
        frame.get_by_text("open in a new tab").wait_for()
        frame.get_by_text("Send all to baseline").click()
        frame.get_by_role("button", name="Send every job").click()
        expect(frame.get_by_role("status").first).to_contain_text("admin set this at")
        frame.get_by_role("button", name="Resume all jobs").click()
        frame.get_by_text("resumed all jobs").wait_for()
        assert server.orders() == [("*", "pause", "admin"), ("*", "resume", "admin")]

        run_id = server.advisor.history("real.size").remembered[0].run_id
        page.goto(f"{server.url}/dags/real/runs/{run_id}/tasks/size/details")
        page.goto(page.get_by_role("link", name="Vanir decision").evaluate("link => link.href"))
        expect(page.locator(".reason")).to_have_text("The baseline runs first, to be measured.")
        page.get_by_role("link", name="Open the DAG run").click()
        page.get_by_role("link", name="Task Instances").first.wait_for()


def test_steering_by_keyboard_from_the_tab_on_the_dag(server, browser):
    with server.tab(browser, "sales-editor") as page:
        page.goto(f"{server.url}/dags/sales/plugin/vanir-dag")
        frame = page.frame_locator("iframe")
        expect(frame.locator("canvas[width]")).to_have_count(4)

        def pin(spark_count):
            frame.get_by_text("Pin a cluster").press("Enter")
            for text in (spark_count, "r5.xlarge", "3", "m5.large"):
                page.keyboard.press("Tab")
                page.keyboard.type(text)
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")

        pin("999")
        expect(frame.get_by_role("alert")).to_contain_text("Nothing was changed")
        pin("12")
        frame.get_by_text("sales-editor pinned spark 12 × r5.xlarge, hdfs 3 × m5.large at").wait_for()
        assert server.advisor.history("sales.size").order.cluster["spark"] == Nodes("r5.xlarge", 12)

        frame.get_by_role("button", name="Pin the baseline").press("Enter")
        frame.get_by_text("sales-editor pinned spark 20 × m5.xlarge, hdfs 6 × m5.large at").wait_for()
        frame.get_by_role("button", name="Resume learning").press("Enter")
        frame.get_by_role("button", name="Pause learning").press("Enter")
        frame.get_by_role("button", name="Resume learning").wait_for()
        frame.get_by_text("Start afresh…").press("Enter")
        frame.get_by_role("button", name="Start learning afresh").press("Enter")
        frame.get_by_text("started learning afresh").wait_for()
        assert [action for _, action, _ in server.orders()] == ["pin", "pin", "resume", "pause", "reset"]

        frame.get_by_role("link", name="Older").press("Enter")
        frame.get_by_role("link", name="#1 night").wait_for()
