"""Why a cluster's run ended as it did. Only codes and ids are quoted: a message can hold a step's secrets."""

import gzip
import re
from collections import deque

from airflow_vanir.core.run import Outcome
from airflow_vanir.platforms.emr.aws import Json, optional
from airflow_vanir.platforms.emr.launched import Launched, state, when

NOTABLE_LOSS = 0.05  # of the nodes. A run that succeeded after losing fewer still shows the cluster's speed
LOG_TAIL_BYTES = 2**18
MAX_LOG_CHUNKS = 1024

_TOO_SMALL = re.compile(
    r"(?<!On)OutOfMemory|"  # not the JVM's options, such as the -XX:OnOutOfMemoryError that EMR sets
    r"\bMemoryError|out of memory|exceeding (physical |virtual )?memory limits|GC overhead limit|"
    r"beyond (the )?'?(physical|virtual)'? memory limit|exit ?(code|status)(:|=| is)? ?(137|-104)\b|"
    r"is above the max threshold|No space left on device",
    re.IGNORECASE,
)
_LOST_EXECUTORS = re.compile(
    r"ExecutorLostFailure|FetchFailed|Max number of executor failures|TimeoutException|on a \*lost\* node"
)
_OWN_FAULT = re.compile(
    r"(Analysis|Parse|Semantic|ClassNotFound|FileNotFound|FileAlreadyExists|InvalidInput|IllegalArgument|"
    r"NullPointer|NumberFormat|ClassCast|Arithmetic|SQL)Exception|NoClassDefFoundError|NoSuchMethodError|"
    r"\b(Syntax|Import|ModuleNotFound|Name|Key|Type|Value|Attribute|Index|Assertion|ZeroDivision)Error|"
    r"Access ?Denied|(Input )?path does not exist|Output directory already exists|No such file or directory",
    re.IGNORECASE,
)
_SPOT = re.compile(r"(?<![a-z])spot(?![a-z])", re.IGNORECASE)


def unfinished(launched: Launched) -> list[Json]:
    """The steps that did not complete, less those that were added again and then did."""
    done: list[Json] = []
    left = []
    for step in reversed(launched.steps):
        if state(step) == "COMPLETED":
            done.append(step)
        elif not any(_is_rerun(later, step) for later in done):
            left.append(step)
    return left[::-1]


def completed(launched: Launched) -> bool:
    return bool(launched.steps) and not unfinished(launched)


def judge(launched: Launched, limit_seconds: float | None) -> tuple[Outcome, str]:
    lost = _spot_losses(launched)
    spot = f"{lost} spot node{'s were' if lost > 1 else ' was'} taken back."
    if completed(launched):
        notable = lost and lost >= NOTABLE_LOSS * len(launched.instances)
        return (
            (Outcome.INTERRUPTED, f"The steps completed, but {spot}") if notable else (Outcome.SUCCEEDED, "")
        )
    status = launched.cluster["Status"]
    reason, errors = status.get("StateChangeReason", {}), status.get("ErrorDetails", ())
    codes = ", ".join(filter(None, [reason.get("Code"), *(error.get("ErrorCode") for error in errors)]))
    ended = f"The cluster ended with {codes or state(launched.cluster)}"
    if not when(launched.cluster, "Ready") and not any(when(step, "Start") for step in launched.steps):
        return Outcome.LAUNCH_FAILED, f"{ended} before it was ready."
    if lost:
        return Outcome.INTERRUPTED, spot
    if _SPOT.search(f"{codes} {reason.get('Message', '')}"):
        return Outcome.INTERRUPTED, f"{ended}, having lost spot nodes."
    if failed := [step for step in unfinished(launched) if state(step) == "FAILED"]:
        return _why_failed(launched, failed[0])
    if not launched.steps:
        return Outcome.INTERRUPTED, "The cluster ran no steps."
    if reason.get("Code") == "INSTANCE_FAILURE":  # as when full disks make every node unhealthy
        return Outcome.FAILED, f"{ended}."
    if limit_seconds and (launched.work_ended - launched.began).total_seconds() > limit_seconds:
        return Outcome.TIMED_OUT, "The steps were stopped after the run had passed its time limit."
    return Outcome.INTERRUPTED, "The steps were stopped before they had finished."


def _is_rerun(later: Json, step: Json) -> bool:
    """Steps that share only a name are the same if the second was added after the first had ended."""
    added, ended = when(later, "Creation"), when(step, "End")
    afterwards = added and ended and added >= ended
    return later.get("Name") == step.get("Name") and bool(
        afterwards or later.get("Config") == step.get("Config")
    )


def _spot_losses(launched: Launched) -> int:
    """A node that a scaling policy or the cluster's end removes has another reason."""

    def taken_back(instance: Json) -> bool:
        reason, end = instance["Status"].get("StateChangeReason", {}), when(instance, "End")
        blamed = reason.get("Code") == "INSTANCE_FAILURE" or _SPOT.search(reason.get("Message", ""))
        during = end is None or launched.work_began <= end <= launched.work_ended
        return instance.get("Market") == "SPOT" and bool(blamed) and during

    return sum(map(taken_back, launched.instances))


def _why_failed(launched: Launched, step: Json) -> tuple[Outcome, str]:
    status = step["Status"]
    details = status.get("FailureDetails", {})
    text = f"{details.get('Reason')} {details.get('Message')} {status.get('StateChangeReason')}"
    # EMR often gives no details. In client mode, a PySpark driver's traceback goes to stdout.
    folder = details.get("LogFile") or _log_folder(launched, step)
    for name in ("stderr", "stdout"):
        if not _TOO_SMALL.search(text):
            with optional(f"the {name} of step {step['Id']}"):
                text += _log_tail(launched, folder, name)
    if _TOO_SMALL.search(text):
        return Outcome.OUT_OF_MEMORY, f"Step {step['Id']} ran out of memory or disk."
    if _OWN_FAULT.search(text) and not _LOST_EXECUTORS.search(text):
        return Outcome.APPLICATION_ERROR, f"Step {step['Id']} failed with an error of its own."
    return Outcome.FAILED, f"Step {step['Id']} failed."


def _log_folder(launched: Launched, step: Json) -> str:
    return f"{launched.cluster.get('LogUri', '').rstrip('/')}/{launched.id}/steps/{step['Id']}"


def _log_tail(launched: Launched, log_file: str, name: str) -> str:
    """EMR names either the step's folder of logs or a file in it."""
    if not (match := re.fullmatch(r"s3[an]?://([^/]+)/(.*/steps/s-\w+)(/.*)?", log_file)):
        return ""
    body = launched.aws.call("s3", "get_object", Bucket=match[1], Key=f"{match[2]}/{name}.gz")["Body"]
    with gzip.open(body) as log:
        chunks = zip(range(MAX_LOG_CHUNKS), iter(lambda: log.read(LOG_TAIL_BYTES), b""), strict=False)
        return b"".join(chunk for _, chunk in deque(chunks, 2)).decode(errors="replace")
