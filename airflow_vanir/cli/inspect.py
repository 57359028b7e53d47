"""``vanir inspect``: what a log says about a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_vanir.cli.app import LOG_HELP, JsonOption, app
from airflow_vanir.cli.arguments import s3_client

if TYPE_CHECKING:
    from airflow_vanir.prediction.diagnosis import Limit
    from airflow_vanir.readers import JobLog


@app.command()
def inspect(
    source: Annotated[str, typer.Argument(metavar="LOG", help=LOG_HELP)],
    stages: Annotated[
        int, typer.Option(min=0, help="How many of the longest stages to list. JSON has all.")
    ] = 15,
    as_json: JsonOption = False,
) -> None:
    """Show a run's stages, tasks, cores and spill, and what limits it."""
    from airflow_vanir.prediction.diagnosis import diagnose
    from airflow_vanir.readers import read_log

    log = read_log(source, s3_client)
    if as_json:
        _print_json(log, diagnose(log))
    else:
        _print_text(log, diagnose(log), stages)


def _print_json(log: "JobLog", limits: Sequence["Limit"]) -> None:
    """A stage a line, written one at a time: a long log has too many to hold as text."""
    import msgspec

    facts = {
        name: value
        for name, value in vars(log).items()
        if name not in ("stage_logs", "instance_type", "cost_usd")
    }
    facts |= {"spill_bytes": sum(stage.spill_bytes for stage in log.stage_logs), "limits": limits}
    print(
        msgspec.json.format(msgspec.json.encode(facts)).decode().removesuffix("\n}"), end=',\n  "stages": ['
    )
    for at, stage in enumerate(log.stage_logs):
        print("," * bool(at), msgspec.json.encode(stage).decode(), sep="\n    ", end="")
    print("\n  ]\n}")


def _print_text(log: "JobLog", limits: Sequence["Limit"], listed: int) -> None:
    from airflow_vanir.ui import terminal, words

    stages = log.stage_logs
    failed, spill = sum(s.failed_tasks for s in stages), sum(s.spill_bytes for s in stages)
    retried = sum(stage.attempts > 1 for stage in stages)
    use = {"CPU": log.cpu, "heap": log.memory}
    terminal.say(log.name or log.source, "bold")
    if log.partial:
        why = (
            "has no end: the job is still running, or was cut off"
            if log.ended_at is None
            else "has lost events"
        )
        terminal.say(f"This log is partial. It {why}. The figures cover what is there.", "yellow")
    terminal.facts(
        ("Log", " ".join(filter(None, (log.engine, log.version, log.app_id)))),
        ("Result", log.outcome and words.label(log.outcome)),
        ("Ended", words.when(log.ended_at) if log.ended_at else None),
        ("Time", words.duration(log.seconds)),
        ("Cores", _cores(log)),
        ("Stages", f"{len(stages):,}" + (f", {retried:,} retried" if retried else "")),
        ("Tasks", words.counted(log.task_attempts, "attempt") + (f", {failed:,} failed" if failed else "")),
        ("Input", words.size(log.input_bytes) if log.input_bytes else None),
        ("Spill", words.size(spill) if spill else "none" if log.engine == "spark" else "none recorded"),
        ("Mean use", ", ".join(f"{name} {share:.0%}" for name, share in use.items() if share is not None)),
    )
    longest = {stage.id for stage in sorted(stages, key=lambda s: -(s.seconds or s.busy_seconds))[:listed]}
    if longest:
        terminal.table(
            ("Stage", "Name", "Tasks", "Time", "Mean task", "Longest", "Spill", "Peak memory"),
            (
                (
                    s.id,
                    s.name if len(s.name) <= 30 else s.name[:29] + "…",
                    f"{s.tasks:,}",
                    words.duration(s.seconds),
                    *(
                        _task_time(time) if s.succeeded_tasks else words.UNKNOWN
                        for time in (s.task_seconds, s.max_task_seconds)
                    ),
                    words.size(s.spill_bytes or None),
                    words.size(s.peak_memory_bytes or None),
                )
                for s in stages
                if s.id in longest
            ),
        )
    if 0 < len(longest) < len(stages):
        terminal.say(
            f"These are the {len(longest)} longest of {len(stages):,} stages; --stages shows more.\n"
        )
    if limits:
        terminal.say("What limits it", "bold")
    for limit in limits:
        share = "" if limit.share is None else f", {limit.share:.0%} of the time"
        terminal.say(f"  {limit.cause.capitalize()}{share}. {limit.advice}")


def _task_time(seconds: float) -> str:
    from airflow_vanir.ui import words

    return f"{1000 * seconds:.0f} ms" if seconds < 1 else words.duration(seconds)


def _cores(log: "JobLog") -> str | None:
    from airflow_vanir.ui import words

    if log.cores is None:
        return None
    hosts = f" on {words.counted(log.hosts, 'host')}" if log.hosts else ""
    return f"{log.cores:,}{hosts}" + (f"; {log.mean_cores:,.1f} on average" if log.mean_cores else "")
