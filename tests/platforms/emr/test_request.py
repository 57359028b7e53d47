"""The request: its three forms, and that only sizing changes."""

import random
from copy import deepcopy

import pytest

from airflow_vanir import Nodes, Tier, VanirError
from airflow_vanir.platforms.emr import disks
from airflow_vanir.platforms.emr.edits import applied
from airflow_vanir.platforms.emr.notes import Needs, remember
from airflow_vanir.platforms.emr.request import UnsizableError, check, groups_of, properties, tiers_of, typed
from tests.fake_aws import SHORT, fleet, group, request, settings, spark_step

BIG_DISK = {"EbsBlockDeviceConfigs": [disks.volume("gp3", 500, 2)], "EbsOptimized": True}
SIZING = {
    "InstanceType",
    "SlaveInstanceType",
    "InstanceCount",
    "TargetOnDemandCapacity",
    "TargetSpotCapacity",
}


FLEETS = {
    "InstanceFleets": [
        fleet("MASTER", {"m5.xlarge": 1}, on_demand=1),
        fleet("CORE", {"m5.xlarge": 4}, on_demand=48),
        fleet("TASK", {"m5.2xlarge": 8, "m5.xlarge": 4, "r5.xlarge": 4}, on_demand=16, spot=48),
    ]
}
FORMS = {
    "groups": request(
        group("TASK", "r5.xlarge", 4, Market="SPOT"),
        group("CORE", "m5.2xlarge", 12, EbsConfiguration=BIG_DISK),
        group("TASK", "c5.2xlarge", 2),
        group("TASK", "m5.xlarge", 0),
        Steps=[spark_step()],
        Configurations=settings("hdfs-site", {"dfs.blocksize": "1"}),
    ),
    "local disks": request(group("CORE", "m5d.2xlarge", 5)),
    "fleets": request(instances=FLEETS),
    "short": request(instances=SHORT),
}


def sized(plan, **tiers):
    return applied(plan.site.request, plan.edits(plan.job.baseline | tiers))


def less_sizing(value):
    if isinstance(value, list):
        return [item for item in map(less_sizing, value) if item != {"Classification": "hdfs-site"}]
    if not isinstance(value, dict) or "MASTER" in (value.get("InstanceRole"), value.get("InstanceFleetType")):
        return value
    left = {
        k: less_sizing(v)
        for k, v in value.items()
        if k not in {*SIZING, "EbsBlockDeviceConfigs", "dfs.replication"}
    }
    return {key: item for key, item in left.items() if item not in ({}, [])}


def core_disk_gib(plan, body):
    core = tiers_of(groups_of(body))["core"]
    volumes = plan.site.volumes(core.lead, core.lead.name)
    return core.count * (disks.total_gib(volumes) + plan.site.tariff.offers.local_gb(core.lead.name))


def replication(body):
    default = disks.default_replication(tiers_of(groups_of(body))["core"].count)
    return int(properties(body.get("Configurations", ()), "hdfs-site").get("dfs.replication", default))


@pytest.mark.parametrize("form", FORMS)
def test_any_candidate_gives_a_valid_request_in_which_only_sizing_differs(planned, form):
    original, rng = FORMS[form], random.Random(0)
    plan = planned(deepcopy(original))
    assert sized(plan) == original
    for _ in range(200):
        names = {tier: rng.choice(list(space.types)) for tier, space in plan.job.space.items()}
        cluster = {t: Nodes(name, rng.choice(plan.job.space[t].counts[name])) for t, name in names.items()}
        body = sized(plan, **cluster)
        check(body)
        assert {t: Nodes(g.lead.name, g.count) for t, g in tiers_of(groups_of(body)).items()} == cluster
        assert less_sizing(body) == less_sizing(original)
        assert core_disk_gib(plan, body) >= core_disk_gib(plan, original)
        assert replication(body) == replication(original) <= cluster["core"].count
    assert plan.site.request == original


def test_core_and_task_groups_are_the_tiers_of_one_pool(planned):
    job = planned(FORMS["groups"]).job
    assert job.baseline == {
        "core": Nodes("m5.2xlarge", 12),
        "task": Nodes("r5.xlarge", 4),
        "task2": Nodes("c5.2xlarge", 2),
    }
    assert {space.pool for space in job.space.values()} == {"yarn"}


def test_the_short_forms_count_includes_the_primary_node(planned):
    plan = planned(FORMS["short"])
    assert plan.job.baseline == {"core": Nodes("m5.2xlarge", 8)}
    assert sized(plan, core=Nodes("m6a.4xlarge", 4))["Instances"] == SHORT | {
        "SlaveInstanceType": "m6a.4xlarge",
        "InstanceCount": 5,
    }


def test_fleet_targets_scale_in_units_and_keep_their_types_and_markets(planned):
    plan = planned(FORMS["fleets"])
    assert plan.job.baseline["task"] == Nodes("m5.xlarge", 16)
    assert list(plan.job.space["task"].types) == ["m5.xlarge"]
    for count, (on_demand, spot) in {8: (8, 24), 4: (4, 12), 5: (4, 16)}.items():
        task = sized(plan, task=Nodes("m5.xlarge", count))["Instances"]["InstanceFleets"][2]
        assert task == FLEETS["InstanceFleets"][2] | {
            "TargetOnDemandCapacity": on_demand,
            "TargetSpotCapacity": spot,
        }


def test_fewer_core_nodes_get_larger_volumes_and_keep_their_replication(planned):
    body = sized(planned(FORMS["groups"]), core=Nodes("m5.2xlarge", 4))
    volumes = body["Instances"]["InstanceGroups"][2]["EbsConfiguration"]
    assert volumes == {"EbsBlockDeviceConfigs": [disks.volume("gp3", 1000, 3)], "EbsOptimized": True}
    assert body["Configurations"] == settings("hdfs-site", {"dfs.blocksize": "1", "dfs.replication": "3"})


def test_measured_disk_use_lets_the_short_form_shrink(planned, store):
    assert planned(FORMS["short"]).job.space["core"].counts["m5.2xlarge"][0] == 8
    remember(store, "etl", needs=Needs(core_disk_gib=250))
    assert planned(FORMS["short"]).job.space["core"].counts["m5.2xlarge"][0] == 4


@pytest.mark.parametrize("policy", ["managed", "auto"])
def test_under_a_scaling_policy_only_types_of_the_same_size_are_tried(planned, policy):
    limits = {"UnitType": "Instances", "MinimumCapacityUnits": 4, "MaximumCapacityUnits": 10}
    auto = {"Constraints": {"MinCapacity": 4, "MaxCapacity": 10}, "Rules": []}
    body = request(ManagedScalingPolicy={"ComputeLimits": limits})
    if policy == "auto":
        body = request(group("CORE", "m5.2xlarge", 8, AutoScalingPolicy=auto))
    space = planned(body).job.space["core"]
    assert len(space.types) > 5
    assert {(machine.vcpus, *space.counts[name]) for name, machine in space.types.items()} == {(8, 8)}


def test_the_users_bounds_hold_and_the_baseline_stays_among_them(planned):
    tiers = {"core": Tier(["m6g.2xlarge", "m5.large"], range(1, 6))}
    plan = planned(request(), tiers=tiers)
    counts = {name: list(allowed) for name, allowed in plan.job.space["core"].counts.items()}
    assert counts == {"m5.2xlarge": [2, 3, 4, 5, 8], "m6g.2xlarge": [2, 3, 4, 5]}
    assert "does not support" in plan.ruled_out["core"]["m5.large"]


def test_edits_are_refused_on_a_request_that_has_since_changed(planned):
    plan = planned(request())
    edits = plan.edits({"core": Nodes("m6a.2xlarge", 5)})
    for other in (request(group("CORE", "r5.2xlarge", 8)), request(instances=SHORT)):
        with pytest.raises(UnsizableError, match="has changed"):
            applied(other, edits)


def test_values_take_the_types_of_botocores_model():
    body = request(
        group("CORE", "m5.xlarge", "4"),
        Tags=[{"Key": "year", "Value": 2027}],
        Configurations="[{'Classification': 'spark', 'Properties': {'a': '200', 'b': 1.5, 'c': True}}]",
        VisibleToAllUsers="True",
    )
    assert typed(body) == request(
        group("CORE", "m5.xlarge", 4),
        Tags=[{"Key": "year", "Value": "2027"}],
        Configurations=settings("spark", {"a": "200", "b": "1.5", "c": "true"}),
        VisibleToAllUsers=True,
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"Name": "x"}, "Instances"),
        (request(ReleaseLabel=""), "no ReleaseLabel"),
        (request(instances={"MasterInstanceType": "m5.xlarge", "InstanceCount": 1}), "one core group"),
        (request(instances=SHORT | FLEETS), "exactly one of"),
        (request(group("CORE", "z9.huge", 2)), "lists z9.huge"),
        (request(group("CORE", "i3.xlarge", 2)), "i3.xlarge has no known price"),
        (request(Configurations=settings("hive-site", {"password": ["hunter2"]})), "Properties.password"),
    ],
)
def test_a_request_that_cannot_be_sized_gets_a_reason_with_no_secret(planned, body, reason):
    with pytest.raises(VanirError, match=reason) as raised:
        planned(body)
    assert "hunter2" not in str(raised.value)
