import json
import os
import re
import subprocess
import sys

import pytest

from airflow_vanir.cli import main


def test_the_demo_replays_runs_in_its_own_airflow_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "my runs.csv").write_text("nodes,seconds\n4,1000\n8,620\n12,600\n16,600\n")
    (tmp_path / "tmp").mkdir()
    users_own = {
        "TMPDIR": str(tmp_path / "tmp"),
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/airflow.db",
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
        "AIRFLOW_CONN_VANIR_DEFAULT": f"vanir://?store_url=sqlite:///{tmp_path}/mine.db",
    }
    command = [sys.executable, "-c", "from airflow_vanir.cli import main; main()", "demo"]
    options = ["--nights", "5", "--runs", "my runs.csv", "--json"]
    environment = os.environ | users_own
    done = subprocess.run(command + options, cwd=tmp_path, env=environment, capture_output=True, text=True)
    shown = done.stderr
    assert done.returncode == 0, shown
    assert json.loads(done.stdout)["history"][0]["run"]["seconds"] == 600
    assert re.search(r"1  baseline +16 × m5.xlarge +10.0 min +\$0.51", shown)
    assert "priced as m5.xlarge" in " ".join(shown.split())
    assert "5 of 5 nights succeeded" in shown
    assert "Saved about" in shown
    assert (tmp_path / "vanir-demo.html").read_text().count("<h1>Decision #") >= 5
    assert not {"airflow", "airflow.db", "mine.db"} & {path.name for path in tmp_path.iterdir()}
    assert not list((tmp_path / "tmp").glob("vanir-demo-*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--runs", "absent.csv"], "absent.csv"),
        (["--workload", "x"], "workload='x'"),
        (["--report", "/nowhere/demo.html"], "--report="),
    ],
)
def test_a_mistake_is_refused_before_airflow_starts(options, message, capsys):
    with pytest.raises(SystemExit, match=message):
        main(["demo", *options])
    assert "Airflow" not in capsys.readouterr().out
