"""The CPU time that Vanir adds to parsing a DAG file, once an ordinary one has been parsed.

pip compiles a package as it installs it. uv and a read-only checkout may not, so both are measured.
"""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import airflow_vanir

REPEATS = 5
PARSE = """
import gc, time
from airflow.sdk import DAG, BaseOperator
from airflow.providers.standard.operators.bash import BashOperator

with DAG("ordinary"):
    BashOperator(task_id="job", bash_command="true")
gc.freeze()  # as Airflow's DAG processor does before it forks
began = time.process_time()

from airflow_vanir import Nodes
from airflow_vanir.operators import VanirOptimizeOperator, VanirReportOperator

with DAG("sized"):
    for n in range({jobs}):
        size = VanirOptimizeOperator(task_id=f"size{{n}}", {cluster})
        VanirReportOperator(task_id=f"report{{n}}", decision=size.output)
print(time.process_time() - began)
"""
BASELINE = 'baseline={"spark": Nodes("m5.xlarge", 12)}'
DAGS = {
    "one job": PARSE.format(jobs=1, cluster=BASELINE),
    "one EMR job": PARSE.format(jobs=1, cluster='job_flow_overrides={"Name": "etl"}'),
    "ten jobs": PARSE.format(jobs=10, cluster=BASELINE),
}


def milliseconds(script, folder):
    environment = os.environ | {"AIRFLOW_HOME": folder, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", script]
    printed = [subprocess.check_output(command, env=environment, cwd=folder) for _ in range(REPEATS)]
    return 1000 * median(float(text.split()[-1]) for text in printed)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        package = Path(airflow_vanir.__file__).parent
        copy = shutil.copytree(package, Path(scratch, package.name), ignore=shutil.ignore_patterns("*.pyc"))
        for form in ("source only", "compiled"):
            for name, script in DAGS.items():
                print(f"{form}, {name}: {milliseconds(script, scratch):.0f} ms, the median of {REPEATS}")
            compileall.compile_dir(copy, quiet=1)
