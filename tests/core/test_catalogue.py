import csv
import re
from dataclasses import replace

import pytest

from airflow_vanir import InstanceType, VanirError
from airflow_vanir.core.catalogue import catalogue, lookup


def test_known_types():
    assert catalogue()["m5.xlarge"] == InstanceType("m5.xlarge", 4, 16, 0.192)
    assert catalogue()["r6gd.medium"] == InstanceType("r6gd.medium", 1, 8, 0.0576, "arm64")
    assert catalogue()["c4.large"] == InstanceType("c4.large", 2, 3.75, 0.1)


def test_the_catalogue_matches_the_published_prices(public_data):
    with (public_data / "ec2-prices.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if re.match(r"[cmr][4-9].*\.(?!metal)", row["instance_type"])
        ]
    assert catalogue().keys() == {row["instance_type"] for row in rows}
    for row in rows:
        ours = catalogue()[row["instance_type"]]
        assert (ours.vcpus, ours.memory_gib) == (int(row["vcpus"]), float(row["memory_gib"])), ours
        assert ours.usd_per_hour == pytest.approx(float(row["usd_per_hour"]), rel=0.002), ours
        assert (ours.arch == "arm64") == (row["arch"] == "arm64"), ours


def test_every_built_in_type_passes_the_checks():
    assert all(repr(replace(machine)) == repr(machine) for machine in catalogue().values())


def test_a_name_in_capitals_gets_a_suggestion():
    with pytest.raises(VanirError, match=r"did you mean 'm5\.xlarge'"):
        lookup("M5.XLARGE")
