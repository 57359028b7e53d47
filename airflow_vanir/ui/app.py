"""The routes of the pages. Airflow checks nothing on a plugin's routes, so each check is made here."""

import logging
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Annotated, Any

from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException

from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.control import Action
from airflow_vanir.core.errors import SettingError, VanirError
from airflow_vanir.ui.access import Rights, form_token, is_form_token
from airflow_vanir.ui.connections import airflow_stores
from airflow_vanir.ui.export import Format, export
from airflow_vanir.ui.links import PREFIX, airflow_root
from airflow_vanir.ui.render import ASSETS, STATIC, Site, render
from airflow_vanir.ui.views import JobView, NotFoundError, Reader

log = logging.getLogger(__name__)

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; frame-ancestors 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
NOT_FOUND = "It doesn't exist, or it belongs to a DAG that you may not read."

app = FastAPI(openapi_url=None, dependencies=[Depends(get_user)])


class Visit:
    """One request by a logged-in person."""

    def __init__(self, user: GetUserDep) -> None:
        self.user = user
        self.site = Site(f"{airflow_root()}{PREFIX}", form_token(user))

    @cached_property
    def reader(self) -> Reader:
        return Reader(airflow_stores(), Rights.of(self.user, "GET").cover)

    @cached_property
    def edits(self) -> Rights:
        return Rights.of(self.user, "PUT")

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        return HTMLResponse(render("page.html", self.site, content=template, **context), status)

    def job_page(self, job: JobView, page: int = 1, error: str | None = None) -> Response:
        may_steer = self.edits.cover(job.summary.dags)
        return self.page(
            "job.html", 400 if error else 200, job=job, page=page, may_steer=may_steer, error=error
        )


Visiting = Annotated[Visit, Depends()]


async def _posted(request: Request, user: GetUserDep) -> dict[str, str]:
    form = {key: value for key, value in (await request.form()).items() if isinstance(value, str)}
    if not is_form_token(form.get("token", ""), user):
        raise HTTPException(
            403, "The form is out of date, or came from another site. Reload it and try again."
        )
    return form


Posted = Annotated[dict[str, str], Depends(_posted)]


@app.get("/")
def overview(visit: Visiting) -> Response:
    everything = visit.reader.overview()
    return visit.page("overview.html", overview=everything, dag_id=None, may_steer=visit.edits.everything)


@app.get("/dags/{dag_id}")
def dag(visit: Visiting, dag_id: str) -> Response:
    its = visit.reader.overview(dag_id)
    if len(its.jobs) == 1 and not its.stores.troubles:
        return visit.job_page(visit.reader.job(*its.jobs))
    return visit.page("overview.html", overview=its, dag_id=dag_id, may_steer=False)


@app.get("/dags/{dag_id}/decision")
def task(visit: Visiting, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Response:
    found = visit.reader.decided_in(dag_id, run_id, task_id, map_index)
    if len(found) == 1:
        name, row = found[0]
        return RedirectResponse(visit.site.decision(name, row.number), 303)
    if not found:
        visit.reader.stores.require_all()
    return visit.page("dag_run.html", found=found, dag_id=dag_id, run_id=run_id)


@app.get("/jobs/{name}")
def job(visit: Visiting, name: str, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    return visit.job_page(visit.reader.job(name), page)


@app.get("/jobs/{name}/decisions/{number}")
def decision(visit: Visiting, name: str, number: int) -> Response:
    view = visit.reader.job(name)
    return visit.page("decision.html", job=view, row=view.row(number))


@app.get("/export.{kind}")
def ledger(visit: Visiting, kind: Format, job: str | None = None, dag: str | None = None) -> Response:
    reader = visit.reader
    # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
    encoding, media_type = ("utf-8-sig", "text/csv") if kind is Format.CSV else ("utf-8", "application/json")
    file = export(reader, [job] if job else reader.every_job(dag), kind, encoding)
    return StreamingResponse(
        iter(partial(file.read, 2**20), b""),
        headers={"Content-Disposition": f'attachment; filename="vanir-ledger.{kind}"'},
        media_type=media_type,
        background=BackgroundTask(file.close),
    )


@app.post("/jobs/{name}")
def steer(visit: Visiting, form: Posted, name: str) -> Response:
    view = visit.reader.job(name)
    if not visit.edits.cover(view.summary.dags):
        raise HTTPException(403, "To steer a job, you need permission to edit every DAG that uses it.")
    try:
        cluster = _cluster(form) if form.get("action") == Action.PIN else None
        view.steer(form.get("action", ""), visit.user.get_name(), cluster)
    except SettingError as error:
        return visit.job_page(view, error=str(error))
    return RedirectResponse(visit.site.job(name), 303)


@app.post("/")
def switch(visit: Visiting, form: Posted) -> Response:
    if not visit.edits.everything:
        raise HTTPException(403, "To steer all jobs at once, you need permission to edit all DAGs.")
    if form.get("action") not in (Action.PAUSE, Action.RESUME):
        raise HTTPException(400, "All jobs at once can only be paused or resumed.")
    visit.reader.stores.steer_all(form["action"], visit.user.get_name())
    return RedirectResponse(visit.site.home, 303)


@app.get("/static/{name:path}")
def static(name: str) -> Response:
    if name not in ASSETS:
        raise HTTPException(404)
    return FileResponse(
        STATIC / name, media_type=ASSETS[name], headers={"Cache-Control": "private, max-age=600"}
    )


@app.middleware("http")
async def _guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        response = await respond(request)
    except NotFoundError:
        response = _problem(404, NOT_FOUND)
    except VanirError as error:
        response = _problem(503, f"Vanir can't use its store: {error}")
    except Exception:
        log.exception("A Vanir page failed.")
        response = _problem(500, "The API server's log has the cause. Jobs don't depend on these pages.")
    for header, value in HEADERS.items():
        response.headers.setdefault(header, value)
    return response


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> Response:
    return _problem(error.status_code, NOT_FOUND if error.status_code == 404 else error.detail)


@app.exception_handler(RequestValidationError)
def _malformed(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return _problem(400, f"The address has a wrong {first['loc'][-1]}: {first['msg']}.")


def _problem(status: int, message: str) -> Response:
    site = Site(f"{airflow_root()}{PREFIX}")
    return HTMLResponse(
        render("page.html", site, content="problem.html", status=status, message=message), status
    )


def _cluster(form: dict[str, str]) -> dict[str, Nodes]:
    cluster = {}
    for tier in (key.removeprefix("type:") for key in form if key.startswith("type:")):
        count = form.get(f"count:{tier}", "")
        try:
            number = int(count)
        except ValueError:
            raise SettingError.of(tier, count, "give a whole number of nodes") from None
        cluster[tier] = Nodes(form[f"type:{tier}"], number)
    return cluster
