"""What Airflow knows of the tasks that ran a job, in this DAG run or an earlier one."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

from airflow.sdk import XComArg

from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.run import Outcome, Report

if TYPE_CHECKING:
    from airflow.sdk import Context

FAILED = frozenset({"failed", "upstream_failed"})
ENDED = FAILED | {"success", "skipped", "removed"}


def class_of(task: Any) -> type:
    return task.operator_class if task.is_mapped else type(task)


def is_a(task: Any, kind: type) -> bool:
    return issubclass(class_of(task), kind)


def argument(task: Any, name: str, default: Any = None) -> Any:
    """An argument as the DAG file gave it, whether or not the task is mapped."""
    if not task.is_mapped:
        return getattr(task, name, default)
    expanded = task.expand_input.value
    return {**task.partial_kwargs, **(expanded if isinstance(expanded, Mapping) else {})}.get(name, default)


def sources(task: Any, name: str) -> set[str]:
    """The tasks whose XCom the argument takes."""
    return {source.task_id for source, _ in XComArg.iter_xcom_references(argument(task, name))}


def keys_taken(task: Any, source: Any) -> set[str]:
    """The keys of the source's XComs that the task's arguments take, also within a template."""
    given = [argument(task, name) for name in task.template_fields]
    pulls = re.findall(r"xcom_pull\(([^)]*)", repr(given))
    quoted = [set(re.findall(r"""['"]([\w.-]+)""", pull)) for pull in pulls]
    direct = {key for found, key in XComArg.iter_xcom_references(given) if found.task_id == source.task_id}
    return direct.union(*(words for words in quoted if source.task_id in words))


def task_ids(tasks: Any) -> list[str]:
    """Of one or several operators, results of calling a ``@task`` function, or ids."""
    listed = tasks if isinstance(tasks, list | tuple) else [tasks]
    ids: list[Any] = [getattr(getattr(task, "operator", task), "task_id", task) for task in listed]
    if not all(isinstance(name, str) for name in ids):
        raise SettingError.of("tasks", tasks, "give a list of operators, or of their task ids")
    return ids


def pull(context: "Context", task: str, key: str, decision: Decision) -> Any:
    return context["ti"].xcom_pull(task, key=key, run_id=decision.run_id, map_indexes=map_index_of(decision))


def states(context: "Context", task: str, run_id: str, map_index: int) -> set[str | None]:
    """The state of the task's instance with this map index if there is one, or else of all its instances."""
    ti = context["ti"]
    found = ti.get_task_states(ti.dag_id, task_ids=[task], run_ids=[run_id]).get(run_id, {})
    own = f"{task}_{map_index}"
    return {found[own]} if own in found else set(found.values())


def ended(context: "Context", task: str, decision: Decision) -> bool:
    found = states(context, task, decision.run_id, map_index_of(decision))
    return bool(found) and found <= ENDED


def timed(context: "Context", reporter: Any, decision: Decision) -> Report | None:
    """The outcome and time of the job that ``reporter`` reports on, or None if no task ran it.

    Its tasks are those that the reporter names, or else all between the decision and the report.
    """
    named = argument(reporter, "tasks")
    job = sorted(named or _between(reporter, decision))
    found = {task: states(context, task, decision.run_id, map_index_of(decision)) for task in job}
    seen = set().union(*found.values())
    if not seen or not seen <= ENDED:
        return None
    seconds = _seconds(context, reporter.dag, job, decision)
    if failed := [task for task in job if "failed" in found[task]]:
        return Report(outcome=Outcome.FAILED, seconds=seconds or 0, detail=f"{', '.join(failed)} failed.")
    # Unless the user named the tasks, any that was skipped may have been the job itself.
    idle = [task for task in job if "success" not in found[task]]
    if "upstream_failed" in seen or idle == job or (idle and not named):
        return Report(outcome=Outcome.INTERRUPTED, detail=f"{', '.join(idle or job)} did not run.")
    return Report(outcome=Outcome.SUCCEEDED, seconds=seconds) if seconds else None


def map_index_of(decision: Decision) -> int:
    return decision.origin.map_index if decision.origin else -1


def _between(reporter: Any, decision: Decision) -> set[str]:
    if decision.origin is None or decision.origin.task_id not in reporter.dag.task_dict:
        return set()
    after = reporter.dag.get_task(decision.origin.task_id).get_flat_relative_ids(upstream=False)
    return set(after & reporter.get_flat_relative_ids(upstream=True))


def _seconds(context: "Context", dag: Any, job: Collection[str], decision: Decision) -> float | None:
    """The longest chain of the tasks' durations, which leaves out their waits in Airflow's queue."""
    ti = context["ti"]
    if not hasattr(ti, "get_task_breadcrumbs"):  # Airflow 3.1 tells a task no other task's duration
        current = decision.run_id == ti.run_id
        return (datetime.now(UTC) - decision.decided_at).total_seconds() if current else None
    durations: dict[str, dict[int, float]] = {task: {} for task in job}
    for crumb in ti.get_task_breadcrumbs(ti.dag_id, decision.run_id):
        if crumb["task_id"] in durations:
            durations[crumb["task_id"]][crumb["map_index"]] = crumb["duration"] or 0.0
    before = {task: dag.get_task(task).get_flat_relative_ids(upstream=True) & set(job) for task in job}
    finish: dict[str, float] = {}
    for task in TopologicalSorter(before).static_order():
        own = durations[task].get(map_index_of(decision), max(durations[task].values(), default=0.0))
        finish[task] = own + max((finish[earlier] for earlier in before[task]), default=0.0)
    return max(finish.values())
