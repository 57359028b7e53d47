"""Times `vanir predict` and `vanir import` on made-up runs of one job, in CPU seconds.

python benchmarks/commands.py [--runs 365 3650]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

sys.path.append(str(Path(__file__).parents[1]))
from tests.readers import events

NEW_JOB = "--baseline spark=m5.xlarge:4 --store sqlite:///vanir.db"
COMMANDS = [
    "predict runs.csv",
    "predict runs.csv --plot runs.png",
    "predict logs",
    "predict logs --model hybrid",
    f"import table a runs.csv {NEW_JOB}",
    f"import logs b logs {NEW_JOB}",
]


def write(folder, runs):
    random, rows = Random(0), ["run_id,nodes,seconds"]
    (folder / "logs").mkdir()
    for run in range(runs):
        nodes = random.choice([1, 2, 4])
        rows.append(f"{run},{nodes},{(60 + 9000 / nodes) * random.uniform(0.9, 1.1):.1f}")
        log = events.application(f"app-{run}", nodes, second=86_400 * run)
        (folder / f"logs/app-{run}").write_bytes(events.encode(log))
    (folder / "runs.csv").write_text("\n".join(rows))


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[365, 3650])
    for runs in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), runs)
            for line in COMMANDS:
                start = cpu_seconds()
                command = [Path(sys.executable).with_name("vanir"), *line.split()]
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                print(f"{runs:6} runs {cpu_seconds() - start:5.1f} s  vanir {line}", flush=True)


if __name__ == "__main__":
    main()
