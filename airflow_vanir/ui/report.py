"""Every page in one HTML file, which needs no server and no network."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from airflow_vanir.advisor import Advisor
from airflow_vanir.ui.render import ASSETS, STATIC, Site, render
from airflow_vanir.ui.stores import Stores
from airflow_vanir.ui.views import Overview, Reader

# The jobs share this many decision pages, which keeps the file small enough to open.
DECISION_PAGES = 600
MIN_DECISION_PAGES = 3


def write_report(
    stores: Stores | Advisor,
    path: Path,
    names: Sequence[str] = (),
    progress: Callable[[Sequence[str]], Iterable[str]] = iter,
) -> Overview:
    """Writes the pages of the named jobs, or of all, and returns the overview that they start with."""
    reader = Reader(stores)
    overview = reader.overview()
    if names:
        overview = Overview({name: reader.job(name).summary for name in names}, overview.stores)
    html = render(
        "report.html",
        Site("#"),
        overview=overview,
        jobs=map(reader.job, progress(list(overview.jobs))),
        latest=max(MIN_DECISION_PAGES, DECISION_PAGES // max(1, len(overview.jobs))),
        assets={name: (STATIC / name).read_text(encoding="utf-8") for name in ASSETS},
        now=datetime.now(UTC),
    )
    path.write_text(html, encoding="utf-8")
    return overview
