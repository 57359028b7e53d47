"""Every page in one HTML file, which needs no server and no network."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from airflow_vanir.advisor import Advisor
from airflow_vanir.ui.render import ASSETS, STATIC, Site, render
from airflow_vanir.ui.views import JobView, Overview, Reader

# These keep the file small enough to open.
JOB_PAGES = 200
DECISION_PAGES = 600  # shared among the jobs


def write_report(source: Reader | Advisor, path: Path, names: Sequence[str] = ()) -> Overview:
    """Writes the pages of the named jobs, or of all, and returns the overview that they start with."""
    reader = source if isinstance(source, Reader) else Reader(source)
    overview = reader.overview()
    if names:
        named = {name: overview.jobs.get(name) or reader.job(name).summary for name in names}
        overview = replace(overview, jobs=named)
    paged = list(overview.jobs)[:JOB_PAGES]
    html = render(
        "report.html",
        Site("#"),
        overview=overview,
        sheets=reader.each(partial(_sheets, set(paged)), paged),
        paged=set(paged),
        assets={name: (STATIC / name).read_text(encoding="utf-8") for name in ASSETS},
        now=datetime.now(UTC),
    )
    path.write_text(html, encoding="utf-8")
    return overview


def _sheets(paged: set[str], job: JobView) -> str:
    return render("sheets.html", Site("#"), job=job, paged=paged, latest=DECISION_PAGES // len(paged))
