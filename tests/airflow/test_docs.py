"""The manual's DAGs run as they are printed or come from the examples, and no argument is left out of it."""

import ast
import inspect
import os
import re

import pytest

import airflow_vanir
from airflow_vanir import Advisor, Decision, Tier, operators
from airflow_vanir.platforms.spark_conf import spark_conf
from airflow_vanir.sensors import VanirConfigSensor
from tests.airflow.harness import EXAMPLES


def text(page):
    return (EXAMPLES.parent / f"{page}.md").read_text()


def snippets(page):
    return re.findall(r"```python\n(.*?)```", text(page), re.S)


def statements(source):
    return {ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)}


def arguments(function):
    given = inspect.signature(function).parameters.values()
    return {p.name for p in given if p.kind is not p.VAR_KEYWORD} - {"self"}


def unmentioned(names, *pages):
    code = " ".join(re.findall(r"`+([^`]+)`+", "".join(map(text, pages))))
    return set(names) - set(re.findall(r"\w+", code))


@pytest.mark.parametrize(
    ("page", "job_name", "called"),
    [
        ("getting-started", "nightly.size", "--conf spark.default.parallelism=96"),
        ("platforms", "nightly.etl", "m5.xlarge 12 2026-01-02"),
    ],
)
def test_the_pages_dag_runs(airflow, tmp_path, monkeypatch, page, job_name, called):
    """Shell scripts stand in for the programs that it calls."""
    for name in ("spark-submit", "run-etl", "stop-etl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    airflow.connect("spark_default", "spark", host="local")
    names = {}
    exec(snippets(f"docs/{page}")[0], names)
    assert airflow.run(names["dag"]).state == "success"
    assert called in (tmp_path / "calls").read_text()
    assert airflow.advisor.runs(job_name)[0].succeeded


@pytest.mark.parametrize("page", ["README", "docs/emr"])
def test_the_emr_snippets_are_lines_of_the_examples(page):
    tested = set().union(*(statements(path.read_text()) for path in EXAMPLES.glob("emr_*.py")))
    assert statements("".join(snippets(page))) - tested == {"..."}


def test_the_metrics_snippet_is_accepted():
    assert operators.xcoms.with_metrics(ast.literal_eval(snippets("docs/airflow")[0]), None).seconds == 1710


def test_the_table_of_spark_settings_is_what_a_task_gets():
    rows = re.findall(r"^\| (`spark\..*?) \|.*`(\w+)` \|$", text("docs/airflow"), re.M)
    table = {name.strip("`"): value for names, value in rows for name in names.split(", ")}
    assert table == spark_conf(airflow_vanir.Nodes("m5.xlarge", 12))


def test_every_argument_of_an_operator_is_in_the_manual():
    public = [VanirConfigSensor, *(getattr(operators, name) for name in operators.__all__)]
    ours = {kind for each in public for kind in each.__mro__ if kind.__module__.startswith("airflow_vanir")}
    assert not unmentioned(
        set().union(*(arguments(kind.__init__) for kind in ours)), "docs/airflow", "docs/emr"
    )


def test_the_whole_python_api_is_in_the_reference():
    methods = {name: method for name, method in vars(Advisor).items() if not name.startswith("_")}
    taken = map(arguments, [Advisor, Decision, Tier, *methods.values()])
    assert not unmentioned({*airflow_vanir.__all__, *methods}.union(*taken), "docs/reference")
