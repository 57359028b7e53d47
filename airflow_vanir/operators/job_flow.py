"""The user's EMR request inside Airflow. It can hold passwords, so it is no templated field and no XCom."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from airflow.sdk.definitions.xcom_arg import PlainXComArg
from jinja2 import TemplateNotFound

from airflow_vanir.core.errors import SettingError
from airflow_vanir.hooks.aws import AwsAccess, emr_defaults
from airflow_vanir.operators import tasks, wording
from airflow_vanir.platforms.emr.sizing import Sizing

if TYPE_CHECKING:
    from airflow_vanir.platforms.emr.aws import Json

log = logging.getLogger(__name__)

CHANGES = "job_flow_changes"  # from the sizing task: the edits for each try of the create task
RERUN = "vanir_rerun"  # from a later try of the create task: its number, and its retries on this decision


@dataclass(frozen=True, repr=False)
class JobFlow:
    """A request as the DAG file gave it. ``task`` is always the task that sizes it."""

    overrides: Any
    sizing: Sizing
    access: AwsAccess
    emr_conn_id: str | None

    def __post_init__(self) -> None:
        given = self.overrides
        if not (isinstance(given, Mapping | str) or hasattr(given, "resolve") or callable(given)):
            raise SettingError.of("job_flow_overrides", type(given), "give a dict, a template or an XComArg")

    def rendered(self, task: Any, context: Mapping[str, Any]) -> "Json":
        environment, given = _environment(task), self.overrides
        if callable(given):
            given = given(context=context, jinja_env=environment)
        request = _typed(_render(given, context, environment))
        if not isinstance(request, dict):
            raise SettingError.of("job_flow_overrides", type(request), "it must render as a dict, or as JSON")
        return request

    def defaults(self, task: Any, context: Mapping[str, Any]) -> "Json":
        conn_id = _setting(task, context, "emr_conn_id", self.emr_conn_id)
        request: Json = _typed(emr_defaults(conn_id))
        return request

    def whole(self, task: Any, context: Mapping[str, Any]) -> "Json":
        return self.defaults(task, context) | self.rendered(task, context)

    def aws_access(self, task: Any, context: Mapping[str, Any]) -> AwsAccess:
        own = {field.name: getattr(self.access, field.name) for field in fields(AwsAccess)}
        return AwsAccess(**{name: _setting(task, context, name, value) for name, value in own.items()})

    def later_steps(self, task: Any, context: Mapping[str, Any]) -> "list[Json]":
        """What can be known now of the steps that tasks downstream will add."""
        environment, found = _environment(task), []
        for adder in step_adders(task):
            steps = _render(tasks.argument(adder, "steps"), context, environment, lenient=True)
            steps = _typed({"Steps": steps})["Steps"]
            found += [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
        return found


class JobFlowArg(PlainXComArg):
    """Resolves, in the create task, to the user's own request with the sizing changes laid over it."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        from airflow_vanir.platforms.emr.edits import Edit, applied

        task: Any = self.operator
        overrides = task.emr.rendered(task, context)
        try:
            pushed = super().resolve(context)
            ti = context["ti"]
            retries = _retries(ti, pushed["attempt"])
            edits = [Edit(*edit) for edit in pushed["tries"][min(retries, len(pushed["tries"]) - 1)]]
            if ti.try_number > 1:
                ti.xcom_push(RERUN, {"try_number": ti.try_number, "retries": retries})
            sized = applied(task.emr.defaults(task, context) | overrides, edits) if edits else overrides
        except Exception as error:
            log.error("The request runs unchanged: %s", wording.cause(error))
            return overrides
        return overrides | {edit.path[0]: sized[f"{edit.path[0]}"] for edit in edits}


def _retries(ti: Any, attempt: int) -> int:
    """The create task's earlier tries on this decision.

    A later decision comes of a clear, at which Airflow adds the tries so far to ``max_tries``.
    """
    on_earlier_decisions = ti.max_tries - (ti.task.retries or 0) if attempt > 1 else 0
    return int(max(ti.try_number - 1 - on_earlier_decisions, 0))


def create_task(task: Any) -> Any | None:
    """The task that takes this one's ``job_flow``."""
    for later in task.get_flat_relatives(upstream=False):
        given = tasks.argument(later, "job_flow_overrides")
        if isinstance(given, JobFlowArg) and given.operator.task_id == task.task_id:
            return later
    return None


def _setting(task: Any, context: Mapping[str, Any], name: str, own: Any) -> Any:
    """The create task's settings come first, as they say where the cluster really is."""
    create = create_task(task)
    return _render(tasks.argument(create, name, own) if create else own, context, _environment(task))


def on_its_cluster(task: Any) -> list[Any]:
    """The tasks downstream that take a cluster's id, less those that take it from another create task."""
    creates = {t.task_id for t in task.dag.tasks if "job_flow_overrides" in t.template_fields}
    others = creates - {getattr(create_task(task), "task_id", None)}

    def sources(later: Any) -> set[str]:
        given = tasks.argument(later, "job_flow_id")
        quoted = re.findall(r"""['"]([\w.-]+)['"]""", given) if isinstance(given, str) else ()
        return {*quoted, *tasks.sources(later, "job_flow_id")}

    return [
        later
        for later in task.get_flat_relatives(upstream=False)
        if "job_flow_id" in later.template_fields and not (others < creates and sources(later) & others)
    ]


def step_adders(task: Any) -> list[Any]:
    return [later for later in on_its_cluster(task) if "steps" in later.template_fields]


def _typed(request: Any) -> Any:
    from airflow_vanir.platforms.emr.request import typed  # parsing a DAG has no need of it

    return typed(request)


def _environment(task: Any) -> Any:
    """Never the native one, which would turn the text "200" into a number. ``typed`` restores the types."""
    return task.dag.get_template_env(force_sandboxed=True)


def _render(value: Any, context: Mapping[str, Any], environment: Any, lenient: bool = False) -> Any:
    """If ``lenient``, what can't be rendered yet stays as a template."""
    if isinstance(value, Mapping):
        return {key: _render(item, context, environment, lenient) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_render(item, context, environment, lenient) for item in value]
    try:
        if isinstance(value, str):
            return _template(value, environment).render(context)
        return value.resolve(context) if hasattr(value, "resolve") else value
    except Exception:
        if not lenient:
            raise
        return str(value)


def _template(text: str, environment: Any) -> Any:
    """As on the stock operators, a name that ends in .json is a template's file, but only if there is one."""
    if text.endswith(".json"):
        with suppress(TemplateNotFound):
            return environment.get_template(text)
    return environment.from_string(text)
