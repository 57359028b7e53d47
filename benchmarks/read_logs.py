"""Times the event log reader beside json.loads on each line, and measures its memory on a 2 GB log.

    python benchmarks/read_logs.py LOG [--gigabytes 2]

LOG is a plain Spark event log. The large log repeats its stages and tasks under new stage numbers.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from airflow_vanir.readers import read_log

ROUNDS = 5
STAGE_ID = re.compile(rb'(?<="Stage ID":)\d+')
# VmHWM, since ru_maxrss would start from this process's own peak.
INSPECT = """
import re, sys, time
from airflow_vanir.cli import main
try:
    main(["inspect", sys.argv[1], "--json"])
finally:
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(peak, time.process_time(), file=sys.stderr)
"""


def json_loads(path):
    with path.open("rb") as lines:
        for line in lines:
            json.loads(line)


def cpu_seconds(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


def compare(name, path):
    rounds = [(cpu_seconds(json_loads, path), cpu_seconds(read_log, path)) for _ in range(ROUNDS)]
    theirs, ours = map(min, zip(*rounds, strict=True))
    megabytes = path.stat().st_size / 1e6
    print(f"{name}: {megabytes:.0f} MB, json.loads {theirs:.3f} s, ours {ours:.3f} s, {theirs / ours:.1f}×")


def enlarge(lines, path, size):
    body = b"".join(line for line in lines if b'"Stage ID"' in line)
    stride = 1 + max(map(int, STAGE_ID.findall(body)))
    with path.open("wb") as file:
        file.writelines(line for line in lines[:-1] if b'"Stage ID"' not in line)
        for shift in count(0, stride):
            file.write(STAGE_ID.sub(lambda found, shift=shift: b"%d" % (int(found[0]) + shift), body))
            if file.tell() >= size:
                break
        file.write(lines[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--gigabytes", type=float, default=2)
    args = parser.parse_args()
    lines = args.log.read_bytes().splitlines(keepends=True)
    compare("the log", args.log)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        enlarge(
            [line for line in lines if not re.match(rb'{"Event":"SparkListener(Job|Stage)', line)], path, 5e7
        )
        compare("its tasks alone", path)
        enlarge(lines, path, 5e7)
        compare("with its stages", path)
        if args.gigabytes:
            enlarge(lines, path, args.gigabytes * 1e9)
            command = [sys.executable, "-c", INSPECT, path]
            result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
            kilobytes, seconds = map(float, result.stderr.split())
            print(f"{path.stat().st_size / 1e9:.2f} GB: {seconds:.1f} s, {kilobytes * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
