"""What all our operators share: a store whose trouble never fails the task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_vanir.compat import AirflowTaskTimeout, conf
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import VanirError
from airflow_vanir.core.run import Report
from airflow_vanir.hooks.vanir import DEFAULT_CONN_ID, VanirHook
from airflow_vanir.operators import wording, xcoms
from airflow_vanir.ui.links import VanirDecisionLink
from airflow_vanir.ui.metrics import emit_run

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_vanir.advisor import Advisor

# An execution_timeout that runs out during Vanir's own work is Vanir's trouble too. It is no Exception.
TROUBLE: tuple[type[BaseException], ...] = (Exception, AirflowTaskTimeout)
FAILED_WAIT = "__fail__"  # the method that Airflow resumes a task with if its trigger times out or breaks


def is_deferrable(given: bool | None) -> bool:
    return bool(
        conf.getboolean("operators", "default_deferrable", fallback=False) if given is None else given
    )


def timed_out(next_kwargs: dict[str, Any] | None) -> bool:
    """Whether a task that is resumed with ``FAILED_WAIT`` ran out of time, and did not lose its trigger."""
    return "timeout" in f"{(next_kwargs or {}).get('error')}".lower()


class VanirOperator(BaseOperator):
    """:param vanir_conn_id: the connection that names the store."""

    ui_color = "#d9f0e3"
    operator_extra_links = (VanirDecisionLink(),)
    # Templated fields that only Vanir needs. One that can't be rendered is logged, and becomes None.
    forgiving_fields: Sequence[str] = ()
    reads_once = True  # False for a task that makes many decisions, and must see an order given meanwhile

    def __init__(self, *, vanir_conn_id: str = DEFAULT_CONN_ID, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vanir_conn_id = vanir_conn_id

    @property
    def is_being_wired(self) -> bool:
        """False for one instance of a mapped task, which Airflow builds only when it is about to run."""
        dag = self.get_dag()
        return dag is not None and dag.task_dict.get(self.task_id) is self

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        field = next((name for name in self.forgiving_fields if getattr(self, name) is content), None)
        if field is None:
            return super().render_template(content, *args, **kwargs)
        try:
            return super().render_template(content, *args, **kwargs)
        except Exception as error:
            self.log.error("Going on without %s, which could not be rendered: %s", field, error)
            return None

    @cached_property
    def advisor(self) -> "Advisor":
        """One for all of a task's work, so that the history is read once."""
        return VanirHook(self.vanir_conn_id).get_conn(read_once=self.reads_once)

    def record(self, context: "Context", decision: Decision, report: Report) -> dict[str, Any]:
        """Every report passes through here. It never raises: what it returns says how the store took it."""
        try:
            if not decision.cluster:
                raise VanirError("its request could not be sized")
            run = self.advisor.report(decision, report)
        except TROUBLE as error:
            self.log.info("%s", wording.result(decision, report))
            return self.unrecorded(context, decision, report, error)
        self.log.info("%s", wording.result(decision, run))
        result = self._push_result(context, xcoms.result(decision, run, None))
        with self.shielded("Vanir's metrics were not sent"):
            emit_run(self.advisor, run)
        return result

    def unrecorded(
        self, context: "Context", decision: Decision, report: Report | None, error: BaseException
    ) -> dict[str, Any]:
        self.log_trouble("The run was not recorded", error)
        return self._push_result(context, xcoms.result(decision, report, wording.cause(error)))

    @contextmanager
    def shielded(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except TROUBLE as error:
            self.log_trouble(consequence, error)

    def log_trouble(self, consequence: str, error: BaseException) -> None:
        self.log.error(
            "%s: %s", consequence, wording.cause(error), exc_info=not isinstance(error, VanirError)
        )

    def _push_result(self, context: "Context", result: dict[str, Any]) -> dict[str, Any]:
        with self.shielded("The result was not pushed to XCom"):
            context["ti"].xcom_push(xcoms.RESULT, result)
        return result
