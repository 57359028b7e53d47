"""One cluster for a run, whatever goes wrong around its launch."""

from dataclasses import replace

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ReadTimeoutError

from airflow_vanir import Advisor, Nodes
from airflow_vanir.platforms import Platform
from airflow_vanir.platforms.emr.notes import Needs, recall, remember
from airflow_vanir.platforms.emr.platform import EmrPlatform
from tests.fake_aws import request, spark_step

LAUNCH = "elasticmapreduce:RunJobFlow"


@pytest.fixture
def plan(planned):
    return planned(request(Steps=[spark_step("--executor-memory", "4g")]))


@pytest.fixture
def decision(plan, store):
    return replace(Advisor(store).ask(plan.job, "night"), cluster={"core": Nodes("m6a.2xlarge", 5)})


@pytest.fixture
def platform(account, plan):
    return lambda body=plan.site.request: EmrPlatform(account.aws, body, plan, poll_seconds=0.001)


def test_it_launches_the_decision_measures_it_and_leaves_nothing(account, platform, decision, store):
    account.job = lambda workers: 1200 if workers == [("m6a.2xlarge", 5)] else 1
    emr = platform()
    assert isinstance(emr, Platform)
    report = emr.run(decision)
    emr.terminate(decision)
    assert (report.outcome, round(report.seconds), report.cluster) == ("succeeded", 1500, decision.cluster)
    assert account.requests[0]["Instances"]["KeepJobFlowAliveWhenNoSteps"] is False
    assert account.requests[0]["Name"].startswith("nightly [vanir ")
    assert recall(store, "etl").needs.applications[0].executor_mib == 4864
    assert account.live == []


def test_a_later_attempt_reattaches_and_another_run_does_not(account, platform, decision):
    first = platform().start(decision)
    assert platform().start(replace(decision, attempt=2)) == first
    other = platform().start(replace(decision, run_id="another night", attempt=2))
    platform().terminate(decision)
    assert account.live == [other]


def test_a_first_attempt_leaves_alone_the_cluster_of_another_airflows_copy_of_the_dag(
    account, platform, decision
):
    theirs, ours = platform().start(decision), platform()
    ours.start(decision)
    ours.terminate(decision)
    ours.terminate(decision)
    assert account.live == [theirs]


def test_a_refusal_is_logged_without_the_value_that_it_quotes(account, platform, decision, caplog):
    said = "1 validation error detected: Value '[--password, hunter2]' at 'steps.1.args' failed to satisfy"
    error = {
        "Error": {"Code": "ValidationException", "Message": said},
        "ResponseMetadata": {"HTTPStatusCode": 400},
    }
    account.answer(LAUNCH, lambda _: (AWSResponse(None, 400, {}, None), error))
    platform().run(decision)
    assert ("steps.1.args" in caplog.text, "hunter2" in caplog.text) == (True, False)


def test_a_heavy_nights_disk_use_outlasts_light_and_unmeasured_ones(store):
    for used in (1000, 10, None):
        remember(store, "etl", needs=Needs(core_disk_gib=used))
    assert recall(store, "etl").needs.core_disk_gib == 980


def test_a_launch_that_timed_out_but_succeeded_is_found_and_not_repeated(account, platform, decision):
    def lose_the_answer(**_):
        raise ReadTimeoutError(endpoint_url="emr")

    emr = platform()
    emr.aws.client("emr", 1).meta.events.register("after-call.emr.RunJobFlow", lose_the_answer)
    assert [emr.start(decision)] == account.live
    assert emr.aws.client("emr", 1).meta.config.retries["total_max_attempts"] == 1


def test_a_throttled_launch_is_repeated(account, platform, decision):
    account.fail(LAUNCH, "ThrottlingException", times=3)
    assert [platform().start(decision)] == account.live


@pytest.mark.parametrize(("code", "status"), [("ValidationException", 400), ("InternalServerError", 500)])
def test_a_refused_launch_is_a_report(account, platform, decision, code, status):
    account.fail(LAUNCH, code, status)
    report = platform().run(decision)
    assert (report.outcome, report.cost_usd, account.calls.count(LAUNCH)) == ("launch_failed", 0, 1)
    assert code in report.detail


def test_a_kill_during_the_launch_ends_the_cluster_that_it_makes(account, platform, decision):
    emr = platform()
    account.answer(LAUNCH, lambda _: emr.terminate(decision))
    emr.start(decision)
    assert (len(account.clusters), account.live) == (1, [])


def test_a_protected_cluster_is_terminated_too(account, platform, decision, plan):
    body = plan.site.request
    emr = platform(body | {"Instances": body["Instances"] | {"TerminationProtected": True}})
    emr.start(decision)
    emr.terminate(decision)
    emr.terminate(decision)
    assert account.live == []


def test_a_job_that_worked_succeeds_though_it_cannot_be_measured(account, platform, decision):
    account.job = lambda _: 600
    account.fail("elasticmapreduce:ListInstances", "AccessDeniedException")
    report = platform().run(decision)
    assert (report.outcome, round(report.seconds)) == ("succeeded", 900)
