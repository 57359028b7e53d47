import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_vanir import InstanceType, Job, Nodes, Tier, Usage, VanirError, at_least
from airflow_vanir.core.catalogue import catalogue

SPARK = {"spark": Nodes("m5.xlarge", 12)}


def test_the_default_baseline_is_the_papers():
    assert Job("a").baseline == {"spark": Nodes("m5.large", 4)}
    assert Job("a", tiers={"x": Tier(), "y": Tier()}).baseline == dict.fromkeys("xy", Nodes("m5.large", 4))


@given(st.sampled_from(sorted(catalogue())), st.integers(1, 500))
def test_default_tiers_keep_the_architecture_and_a_quarter_to_four_times_the_capacity(name, count):
    baseline = Nodes(name, count)
    tier = Job("a", baseline={"t": baseline}).space["t"]
    assert baseline in tier
    for name, counts in tier.counts.items():
        for nodes in (tier.nodes(name, counts[0]), tier.nodes(name, counts[-1])):
            assert nodes.count >= min(count, 2)
            assert nodes.machine.arch == baseline.machine.arch
            assert 0.25 <= nodes.vcpus / baseline.vcpus <= 4
            assert 0.25 <= nodes.memory_gib / baseline.memory_gib <= 4


def test_default_tiers_keep_a_local_disk_and_never_go_back_a_generation():
    families = {t.family for t in Job("a", {"t": Nodes("m7gd.xlarge", 4)}).space["t"].types.values()}
    assert families == {"c7gd", "m7gd", "r7gd", "c8gd", "m8gd", "r8gd", "c9gd", "m9gd"}


def test_own_types_and_prices():
    box = InstanceType("box", vcpus=np.int64(6), memory_gib=np.float64(20), usd_per_hour=1)
    tiers = {"t": Tier([box, "m5.large"], {"box": np.array([4, 2]), "m5.large": at_least(2, step=2)})}
    job = Job("a", {"t": Nodes("box", 2)}, tiers, prices={"m5.large": 0.05}, fixed_usd_per_hour=0.5)
    assert job.cost_usd(job.baseline, 1800) == 1.25
    assert job.space["t"].nearest("m5.large", 50_001).usd_per_hour == pytest.approx(50_002 * 0.05)
    assert job.space["t"].between("box", 1, 3) == (2,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Job("../x"), r"name='\.\./x': use"),
        (lambda: Job(".."), "name="),
        (lambda: Job("a\n"), "name="),
        (
            lambda: Job("a", {"t": Nodes("m5.xlarg", 2)}),
            r"baseline\['t'\]='m5.xlarg'.*did you mean 'm5.xlarge'",
        ),
        (lambda: Job("a", {"t": ("m5.large", 2)}), "baseline=.*Nodes"),
        (lambda: Job("a", SPARK, {"spark": Tier(counts=[2, 4])}), "12 × m5.xlarge.*add 12 to its counts"),
        (lambda: Job("a", SPARK, {"spark": Tier(["r5.large"])}), "add m5.xlarge to its types"),
        (lambda: Job("a", SPARK, {"sprak": Tier()}), "tiers=.*sprak.*only spark"),
        (lambda: Job("a", SPARK, {"spark": Tier(["m5.xlarge"], {"r5.large": [2]})}), "exactly m5.xlarge"),
        (lambda: Job("a", {f"t{n}": Nodes("m5.large", 2) for n in range(65)}), "from 1 to 64"),
        (lambda: Job("a", deadline=40), "deadline=40.*timedelta"),
        (lambda: Job("a", deadline=timedelta(0)), "no cluster meets it"),
        (lambda: Job("a", SPARK, max_cost_usd=0.001), r"max_cost_usd=0.001: no cluster meets it.*\$0.0"),
        (lambda: Job("a", max_cost_usd=float("nan")), "max_cost_usd=nan"),
        (lambda: Job("a", max_cost_usd=10**400), "max_cost_usd="),
        (lambda: Job("a", miss_budget=5), "miss_budget=5.*from 0 to 1"),
        (lambda: Job("a", max_trials=True), "max_trials=True"),
        (lambda: Job("a", objective="speed"), "objective='speed': use one of cost, time"),
        (lambda: Job("a", strategy="best"), "strategy='best'"),
        (lambda: Job("a", prices={"m5.larg": 1}), "prices='m5.larg'"),
        (lambda: Nodes("m5.large", 0), "count=0"),
        (lambda: Nodes("m5.large", 2.5), "count=2.5"),
        (lambda: Tier("m5.large"), r"instance_types='m5.large': list"),
        (lambda: Tier(counts=[]), r"counts=\[\]"),
        (lambda: Tier(counts=iter(int, 1)), "list 1 to 10,000"),
        (lambda: InstanceType("box", 2, 4, -1), "usd_per_hour=-1"),
        (lambda: [InstanceType("box", n, 4, 1) for n in (1, True)], "vcpus=True"),
        (lambda: InstanceType("box", [2], 4, 1), r"vcpus=\[2\]"),
        (lambda: Nodes("m5.large", 2, 3), "spec=3"),
        (lambda: Tier(counts={2: [4]}), "counts key=2"),
        (lambda: Usage.from_samples(cpu=0.5), "cpu=0.5.*list"),
        (lambda: Usage(cpu=46), "cpu=46.*from 0 to 1"),
    ],
)
def test_a_wrong_setting_is_named_with_its_value_and_the_way_out(make, message):
    with pytest.raises(VanirError, match=message):
        make()


def test_describing_a_job_loads_nothing_heavy():
    heavy = {"airflow", "numpy", "sklearn", "pandas", "boto3", "sqlalchemy"}
    code = f"import sys, airflow_vanir; airflow_vanir.Job('a'); print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_nodes_given_another_type_drop_the_old_ones_facts():
    nodes = Job("a", SPARK).baseline["spark"]
    assert replace(nodes, instance_type="r5.xlarge").memory_gib == 12 * 32


def test_a_baseline_of_ones_own_type_needs_no_tier():
    job = Job("etl", {"spark": Nodes(InstanceType("n2-standard-8", 8, 32, 0.39), 6)})
    assert (job.baseline["spark"], job.baseline["spark"].vcpus) == (Nodes("n2-standard-8", 6), 48)
    assert job.space["spark"].counts == {"n2-standard-8": range(2, 25)}
