"""Reads the values that people type: durations, sizes, clusters, logs to read and files to write."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_vanir.core import checks
from airflow_vanir.core.cluster import Nodes
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.run import MAX_SECONDS

if TYPE_CHECKING:
    from airflow_vanir.readers import JobLog

MAX_SIZES = 1000
MAX_CORES = 1_000_000
SQLITE_HEADER = b"SQLite format 3\0"

_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)"
_DURATION = re.compile(
    " *".join(
        f"(?:{_AMOUNT} *{unit})?" for unit in ("h(?:ours?|rs?)?", "m(?:in(?:ute)?s?)?", "s(?:ec(?:ond)?s?)?")
    )
)
_CLOCK = re.compile(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])")
_NODES = re.compile(r"(?:(?P<tier>[^=]+)=)?(?P<type>[^=:]+):(?P<count>[0-9]{1,9})")


def parse_seconds(option: str, text: str) -> float:
    """A number with no unit is in seconds, but not after another: 1h30 could be minutes."""
    compact = " ".join(text.lower().split())
    compact += "s" if re.fullmatch(_AMOUNT, compact) else ""
    if not compact or not (found := _CLOCK.fullmatch(compact) or _DURATION.fullmatch(compact)):
        raise SettingError.of(option, text, "give a duration such as 40m, 1h30m, 90s or 01:30:00")
    amounts = zip(found.groups("0"), (3600, 60, 1), strict=True)
    return checks.number(option, sum(float(amount) * unit for amount, unit in amounts), 0, MAX_SECONDS)


def parse_sizes(option: str, text: str) -> list[int]:
    parts = re.split(r"[,\s]+", text.strip(", "))
    if len(parts) > MAX_SIZES or not all(re.fullmatch(r"[1-9][0-9]{0,8}", part) for part in parts):
        raise SettingError.of(option, text, f"list 1 to {MAX_SIZES:,} whole numbers above 0, as in 32,64,128")
    return sorted({checks.whole(option, int(part), 1, MAX_CORES) for part in parts})


def parse_nodes(
    option: str, texts: Iterable[str], example: str = "core=m5.xlarge:12", only_tier: str | None = None
) -> dict[str, Nodes]:
    """Each text is TIER=TYPE:COUNT. Where a job has ``only_tier``, its name may be left out."""
    cluster = {}
    for text in texts:
        if not (match := _NODES.fullmatch(text)) or not (tier := match["tier"] or only_tier):
            raise SettingError.of(option, text, f"write it as {example}")
        if tier in cluster:
            raise SettingError.of(option, text, f"{tier} is given twice; keep one")
        cluster[tier] = Nodes(match["type"], int(match["count"]))
    return cluster


def s3_client() -> Any:
    import boto3

    return boto3.client("s3")


def read_all(sources: Sequence[str], workload: str | None) -> list["JobLog"]:
    """One job's runs, from all the addresses. One that is given twice, in whatever form, counts once."""
    from airflow_vanir.prediction.evidence import one_job
    from airflow_vanir.readers import read_logs

    logs = one_job((log for source in sources for log in read_logs(source, s3_client)), workload)
    once = {(log.app_id, log.ended_at, log.partial) if log.ended_at else log.source: log for log in logs}
    return list(once.values())


def check_writable(option: str, path: Path) -> None:
    """So that a wrong path is not found out only after all the work, and never replaces a history."""
    if not (path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)):
        raise SettingError.of(option, str(path), "it can't be written; name a file in a folder of yours")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(SQLITE_HEADER)) == SQLITE_HEADER:
                raise SettingError.of(option, str(path), "it is a database; name another file")
