"""A sizing task's keywords, checked when the DAG is parsed."""

from typing import Any

from airflow_vanir.core import checks
from airflow_vanir.core.errors import SettingError
from airflow_vanir.core.job import Job
from airflow_vanir.platforms.emr.sizing import Sizing

MODES = ("apply", "advise")
_LIMITS = ("objective", "deadline", "max_cost_usd", "miss_budget", "max_trials", "strategy", "paper")
_MACHINES = ("baseline", "tiers", "prices", "fixed_usd_per_hour")


def check_partial(kwargs: dict[str, Any]) -> None:
    given = {name: kwargs[name] for name in (*_MACHINES, *_LIMITS) if kwargs.get(name) is not None}
    job, discount = kwargs.get("job"), kwargs.get("discount", 0.0)
    if "job_flow_overrides" in kwargs or discount:
        sizing_of(job, given, kwargs.get("allow_arm", False), discount)
    elif job is not None or "baseline" in given:
        job_of(job, given)
    else:  # the machines may come with ``expand``
        Job(**{name: given[name] for name in _LIMITS if name in given})
    checks.one_of("mode", kwargs.get("mode", "apply"), MODES)
    check_literals(kwargs.get("job_name"), kwargs.get("input_bytes"))


def job_of(job: Job | None, settings: dict[str, Any]) -> Job:
    if job is None:
        return Job(**settings)
    if not isinstance(job, Job):
        raise SettingError.of("job", job, "give a Job; a name goes in job_name")
    for name, value in settings.items():
        raise SettingError.of(name, value, "job= is given too; put this setting in the Job")
    return job


def sizing_of(job: Job | None, settings: dict[str, Any], allow_arm: bool, discount: float) -> Sizing:
    clashes = {"job": job, **{name: settings.get(name) for name in ("baseline", "fixed_usd_per_hour")}}
    for name, value in clashes.items():
        if value is not None:
            raise SettingError.of(
                name, value, "job_flow_overrides gives the cluster; pass limits as keywords"
            )
    limits = dict(settings)
    bounds = {name: limits.pop(name, {}) for name in ("tiers", "prices")}
    return Sizing(**bounds, allow_arm=allow_arm, discount=discount, limits=limits)


def is_template(value: object) -> bool:
    return "{{" in value or "{%" in value if isinstance(value, str) else hasattr(value, "resolve")


def check_literals(job_name: object, input_bytes: object) -> None:
    if job_name is not None and not is_template(job_name):
        checks.name("job_name", job_name)
    if input_bytes is not None and not is_template(input_bytes):
        byte_count(input_bytes)


def byte_count(value: object) -> int:
    """A template renders as text, unless the DAG asks for native objects."""
    if isinstance(value, str) and value.strip().removesuffix(".0").isdecimal():
        value = float(value)
    return checks.whole("input_bytes", value)
