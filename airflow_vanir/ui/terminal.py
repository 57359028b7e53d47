"""The pages' content as text and as JSON, for the command line."""

import dataclasses
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from airflow_vanir.core.cluster import Cluster, describe
from airflow_vanir.core.control import Control
from airflow_vanir.ledger import Line, State, Summary
from airflow_vanir.ui import words
from airflow_vanir.ui.views import JobView, Overview, Row

PIPE_WIDTH = 1000  # so that a row that goes to grep is never folded
_STYLES = {State.TROUBLE: "bold red", State.SETTLED: "green", State.LEARNING: "blue", State.PINNED: "magenta"}
_BARS = "▁▂▃▄▅▆▇█"


def progress(texts: Iterable[str], jobs: int) -> Iterable[str]:
    console = Console(stderr=True)
    return track(
        texts, "Reading jobs", jobs, console=console, transient=True, disable=not console.is_terminal
    )


def print_json(content: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(content), indent=2).decode(), flush=True)


def summary_json(name: str, summary: Summary) -> dict[str, Any]:
    fields = _fields(summary, "profile", "tasks")
    misses = summary.misses
    budget = _fields(misses) | {"allowed": misses.allowed, "over_budget": misses.over_budget}
    return {"name": name, **fields, "misses": budget, "dags": summary.dags, "savings_are_estimates": True}


def job_json(job: JobView, rows: Sequence[Row]) -> dict[str, Any]:
    return summary_json(job.name, job.summary) | {
        "learned_from": job.learned_from,
        "controls": job.history.controls,
        "history": [row_json(row) for row in rows],
    }


def row_json(row: Row) -> dict[str, Any]:
    content: dict[str, Any] = {"number": row.number, "decision": row.decision, "run": None}
    if line := row.line:
        content["run"] = _fields(line.run, "decision") | {
            "miss": line.miss,
            "estimated_baseline_seconds": line.baseline_seconds,
            "estimated_baseline_usd": line.baseline_usd,
            "estimated_saved_usd": line.saved_usd,
            "estimated_saved_usd_low": line.saved_usd_low,
            "estimated_saved_usd_high": line.saved_usd_high,
        }
    return content


def _fields(record: Any, *left_out: str) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.name not in left_out}


def print_overview(overview: Overview) -> None:
    stores = overview.stores
    _print_stop(next(iter(stores.stops.values()), None), () if stores.all_stopped else stores.stops)
    headings = ("Job", "State", "Net\nsaving", "Misses\n/allowed", "Today's cluster", "Baseline", "Trend")
    width = _console().width
    columns = len(headings) - (width < 115) - (width < 100)  # a narrow terminal loses the last ones
    table(
        headings[:columns],
        (
            (
                name + ("\n(simulated)" if job.simulated else ""),
                _text(words.label(job.state), _STYLES.get(job.state, "")),
                _money(job.saved_usd),
                f"{job.misses.count}/{job.misses.allowed}",
                _tiers(job.cluster),
                "the same" if job.cluster == job.baseline else _tiers(job.baseline),
                _trend(job.trend[-10:]),
            )[:columns]
            for name, job in overview.jobs.items()
        ),
    )
    say(_saving(overview))
    for name, job in overview.jobs.items():
        if job.trouble:
            say(f"{name} needs a look: {job.trouble}", "red")


def print_job(job: JobView, rows: Sequence[Row]) -> None:
    summary, last = job.summary, job.latest.decision
    say(f"{job.name}: {words.label(summary.state).lower()}", "bold")
    _print_stop(job.stop)
    if summary.trouble:
        say(f"Needs a look: {summary.trouble} {job.way_on(job.latest)}".rstrip(), "red")
    facts(
        ("Today's cluster", describe(summary.cluster)),
        ("Baseline", describe(summary.baseline)),
        ("Objective", f"least {summary.objective}; limits: {words.limits(last.limits)}"),
        ("Misses", f"{words.misses(summary.misses)} in {words.counted(summary.misses.runs, 'run')}"),
        ("Learned from", job.learned_from),
        ("Latest decision", last.reason),
        *((f"Use of {tier}", _usage(job, tier)) for tier in summary.baseline),
    )
    narrow = _console().width < 130  # Airflow's run ids take 36 characters
    table(
        ("#", "Decided\n(UTC)" if narrow else "Run", "Why", "Cluster", "Result", "Time", "Cost", "Saving"),
        (
            (
                str(row.number),
                (words.when(row.decision.decided_at).removesuffix(" UTC") if narrow else row.decision.run_id)
                + (f" (attempt {row.decision.attempt})" if row.decision.attempt > 1 else ""),
                words.label(row.decision.phase),
                _tiers(row.cluster),
                _result(row.line),
                words.duration(row.run.seconds if row.run else None),
                words.usd(row.run.cost_usd if row.run else None),
                _money(row.line.saved_usd if row.line else None),
            )
            for row in rows
        ),
    )
    say(f"{_saving(summary)} {words.thin_baseline(summary)}".rstrip())
    for control in job.history.controls:
        say(f"{words.when(control.at)}  {control.who} {words.order(control)}")


def print_decision(job: JobView, row: Row) -> None:
    decision, line, run, before = row.decision, row.line, row.run, job.before(row)
    changed = [
        f"{t} {before.get(t, 'none')} → {n}" for t, n in decision.cluster.items() if before.get(t) != n
    ]
    seconds, usd = (run.seconds, run.cost_usd) if run else (None, None)
    say(f"{job.name} #{row.number}: run {decision.run_id}, attempt {decision.attempt}", "bold")
    say(decision.reason)
    facts(
        ("Decided", f"{words.when(decision.decided_at)}, {words.label(decision.phase).lower()}"),
        ("Cluster", describe(decision.cluster)),
        ("Launched", describe(row.cluster) if row.cluster != decision.cluster else None),
        ("Changed", ", ".join(changed) or "nothing"),
        ("Baseline", describe(decision.baseline)),
        ("Limits", words.limits(line.limits if line else decision.limits)),
        ("Learned from", decision.learned_from),
        ("Result", _result(line) + (" (simulated)" if run and run.simulated else "")),
        ("Detail", run.detail if run else None),
        ("Next", job.way_on(row)),
        ("Saving", f"{words.usd(line.saved_usd)}, estimated" if line else None),
    )
    table(
        ("", "Predicted", "Actual"),
        (
            ("Time", words.ranged(decision.predicted_seconds, words.duration), words.duration(seconds)),
            ("Cost", words.ranged(decision.predicted_cost_usd, words.usd), words.usd(usd)),
        ),
    )
    if decision.runners_up:
        table(
            ("Runner-up", "Predicted time", "Predicted cost"),
            (
                (
                    _tiers(o.cluster),
                    words.ranged(o.seconds, words.duration),
                    words.ranged(o.cost_usd, words.usd),
                )
                for o in decision.runners_up
            ),
        )


def say(sentence: str, style: str = "") -> None:
    _console().print(_text(sentence, style), soft_wrap=True)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)


def _text(content: str, style: str = "") -> Text:
    """Neither Rich's markup nor a terminal's escape codes have any effect in it."""
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in content), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    fold = "\n" if sys.stdout.isatty() else " "
    for heading in headings:
        grid.add_column(heading.replace("\n", fold), overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else _text(cell.replace("\n", fold)) for cell in row))
    _console().print(grid)


def facts(*pairs: tuple[str, str | None]) -> None:
    width = max(len(name) for name, _ in pairs)
    for name, value in pairs:
        if value:
            say(f"  {name:{width}}  {value}")


def _print_stop(stop: Control | None, only_on: Collection[str] = ()) -> None:
    if stop:
        order = words.order(stop, all_jobs=True) + (f" on {', '.join(only_on)}" if only_on else "")
        say(f"{stop.who} {order} at {words.when(stop.at)}; `vanir resume --all` undoes it.", "yellow")


def _saving(totals: Overview | Summary) -> str:
    share = words.share_saved(totals.saved_usd, totals.spent_usd)
    notes = "; ".join(filter(None, (share, words.likely(totals.saved_usd_low, totals.saved_usd_high))))
    return (
        f"Net {'loss' if totals.saved_usd < 0 else 'saving'}, estimated: {words.usd(totals.saved_usd)}"
        f"{notes and f' ({notes})'}.{' It includes simulated runs.' if totals.simulated else ''}"
    )


def _tiers(cluster: Cluster) -> str:
    """With no spaces around the ×, a narrow column doesn't part a count from its type."""
    text = str(*cluster.values()) if len(cluster) == 1 else describe(cluster)
    return text.replace(", ", "\n").replace(" × ", "×")


def _money(usd: float | None) -> Text:
    return _text(words.usd(usd), "" if not usd else "green" if usd > 0 else "red")


def _result(line: Line | None) -> str:
    return words.result(line) if line else "Not reported"


def _trend(percents: Sequence[int]) -> Text:
    tallest = max([25, *map(abs, percents)])
    return Text.assemble(
        *(("▾", "red") if p < 0 else (_BARS[p * (len(_BARS) - 1) // tallest], "green") for p in percents)
    )


def _usage(job: JobView, tier: str) -> str:
    clusters = {"the baseline": job.summary.baseline}
    if job.last_worked and job.last_worked != job.summary.baseline and tier in job.last_worked:
        clusters[str(job.last_worked[tier])] = dict(job.last_worked)
    parts = []
    for name, cluster in clusters.items():
        usage = job.usage(cluster, tier)
        shares = {"CPU": usage.cpu, "memory": usage.memory}
        if known := [f"{what} {share:.0%}" for what, share in shares.items() if share is not None]:
            parts.append(f"{' and '.join(known)} on {name}")
    return "; ".join(parts)
