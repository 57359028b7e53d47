"""The Vanir paper's offline phase."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_vanir.core import checks
from airflow_vanir.core.decision import Decision
from airflow_vanir.core.errors import PlatformError, SettingError, StoreError
from airflow_vanir.core.run import Outcome
from airflow_vanir.operators import wording
from airflow_vanir.operators.on_platform import PlatformOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

WAIT_SECONDS = 60  # for the next step to be chosen
MAX_FRUITLESS = 3  # runs in a row that say nothing about size
_FRUITLESS = (Outcome.APPLICATION_ERROR, Outcome.INTERRUPTED, Outcome.LAUNCH_FAILED)


class VanirBenchmarkOperator(PlatformOperator):
    """Runs the job again and again, for measurement alone, until the paper's offline phase is over.

    Give it a platform that works on scratch data. A retry or a clear goes on from where it stopped.
    It returns each run's result.

    :param max_runs: stop after this many runs, even if the phase is not over.
    """

    reads_once = False

    def __init__(self, *, max_runs: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_runs = checks.whole("max_runs", max_runs, 1)
        if self.job_name is None and self.job.name is None:
            raise SettingError.of("job_name", None, "name the job that is to learn from these runs")
        if self.mode != "apply":
            raise SettingError.of("mode", self.mode, "a benchmark has to run its clusters; leave mode out")

    def execute(self, context: "Context") -> list[dict[str, Any]]:
        self.render_platform(context)
        results: list[dict[str, Any]] = []
        fruitless = 0
        for decision in self._steps(context):
            self.announce(context, decision)
            if not results and context["ti"].try_number > 1:
                self.terminate(decision)  # the last try's worker may have died during this step
            report, result = self.run_once(context, decision)
            results.append(result)
            fruitless = fruitless + 1 if report.outcome in _FRUITLESS else 0
            if fruitless == MAX_FRUITLESS:
                raise PlatformError(
                    f"{fruitless} runs in a row were lost. {wording.result(decision, report)}"
                )
            if not result["recorded"]:  # or the same step would come again
                break
        return results

    def _steps(self, context: "Context") -> Iterator[Decision]:
        from airflow_vanir.advisor.bounded import within

        late = StoreError(f"no step was chosen within {WAIT_SECONDS} s")
        try:
            self.require_plan()
            step = partial(
                self.advisor.next_benchmark,
                self.renamed(self.job),
                context["ti"].run_id,
                self.known_input_bytes(),
                origin=self.origin(context),
            )
            for _ in range(self.max_runs):
                if (decision := within(WAIT_SECONDS, step, late)) is None:
                    self.log.info("The offline phase is over.")
                    return
                yield decision
            self.log.warning("Stopped at max_runs=%s. Clear this task to go on.", self.max_runs)
        except self.survives as error:
            self.log_trouble("Benchmarking stopped early", error)
