"""Evictions beside a real default scheduler, which places the victims' replacements."""

import time

import pytest

from lab.waiting import wait_for
from tests.scheduler.builders import pod
from tests.scheduler.controllers.gang.test_full import (
    placeholders,
    terminating,
    wait_for_placeholders,
)
from tests.scheduler.controllers.gang.test_training import path_of
from tests.scheduler.controllers.stage import PATHS, among_pods, member, workload
from tests.scheduler.planner.builders import mounting, port
from tests.scheduler.planner.disks import attach_limit, disk
from tests.scheduler.planner.full_cluster.builders import priority_class
from tests.scheduler.rig import NAME
from tests.scheduler.workloads.training_jobs import job_set, operated, replicated, template

DEFAULT = {"schedulerName": "default-scheduler"}
URGENT = {"priorityClassName": "evict-urgent"}
QUOTAS = "/api/v1/namespaces/default/resourcequotas"


@pytest.fixture(scope="module", autouse=True)
def _default_scheduler(shared_stage):
    shared_stage.control_plane.apply(priority_class("evict-urgent", 1000))
    scheduler = shared_stage.control_plane.start_scheduler()
    yield
    scheduler.stop()


@pytest.fixture
def evictions(stage):
    before = stage.metrics()["preempted_pods_total"]
    return lambda: stage.metrics()["preempted_pods_total"] - before


def run_web(stage, replicas=4, **fields):
    """On two nodes of 8 CPUs, which four replicas fill."""
    stage.add_nodes("a1", "a2", cpu="8")
    web_pod = pod("web", labels={"app": "web"}, requests={"cpu": "4"}, **DEFAULT | fields)
    stage.add(workload("Deployment", web_pod, replicas=replicas))
    return stage.wait_for_count(replicas)


def add_train(stage):
    stage.add(*(member(f"train-{n}", 2, app="train", cpu="8", **URGENT) for n in range(2)))


def wait_until_replacements_are_refused(stage, count):
    def refused():
        pods = stage.pods().items()
        return sum("web" in name and "Unschedulable" in str(p["status"]) for name, p in pods)

    wait_for(lambda: len(terminating(stage)) == refused() == count, f"{count} replacements")


def stop_victims(stage, *, until, after=(0,)):
    """As kubelets would, with victims that take each of these seconds in turn. Returns them."""
    due = {}

    def step():
        for name in sorted(terminating(stage)):
            due.setdefault(name, time.monotonic() + after[len(due) % len(after)])
            if time.monotonic() >= due[name]:
                stage.delete(name)
        return set(until) <= stage.placed().keys()

    wait_for(step, f"{until} to start")
    return set(due)


def test_the_victims_replacements_do_not_take_the_room(stage, evictions):
    web = run_web(stage)
    add_train(stage)
    assert stop_victims(stage, after=(1, 6), until=["train-0", "train-1"]) == web.keys()
    assert evictions() == 4
    wait_for_placeholders(stage, 0)


def test_nor_when_a_single_pod_preempts_them(stage, evictions):
    run_web(stage)
    stage.add(pod("urgent", requests={"cpu": "8"}, **URGENT))
    assert len(stop_victims(stage, after=(0, 2), until=["urgent"])) == evictions() == 2
    wait_for_placeholders(stage, 0)


def test_a_pod_whose_preempt_call_failed_does_not_wait_for_kube_schedulers_retry(stage):
    run_web(stage)
    stage.extender.stop()
    stage.add(pod("urgent", requests={"cpu": "4"}, **URGENT))
    stage.wait_until_refused("urgent", "connection refused")
    stage.restart()
    assert len(stop_victims(stage, until=["urgent"])) == 1
    wait_for_placeholders(stage, 0)


@pytest.mark.parametrize(
    ("web", "urgent", "words"),
    [
        ({"containers": port(8080)}, {"containers": port(8080)}, "free ports"),
        ({}, {"affinity": among_pods("podAntiAffinity", "web")}, "Insufficient cpu"),
    ],
    ids=["a host port", "an anti-affinity"],
)
def test_nor_when_they_went_for_something_else(stage, web, urgent, words):
    stage.add_nodes("a1", cpu="16")
    web_pod = pod("web", labels={"app": "web"}, requests={"cpu": "4"}, **DEFAULT | web)
    stage.add(workload("Deployment", web_pod, replicas=1))
    (victim,) = stage.wait_for_count(1)
    stage.add(member("urgent", 1, **URGENT | urgent))
    wait_until_replacements_are_refused(stage, 1)
    stage.extender.stop()  # So that the default scheduler is sure to come first.
    try:
        stage.delete(victim)
        stage.add(web_pod)
        stage.wait_until_refused("web", words)
    finally:
        stage.restart()
    assert stage.wait_until_placed("urgent").keys() == {"urgent"}


def test_nor_when_a_later_pod_comes_under_a_name_of_its_own(stage, evictions):
    web = run_web(stage)
    entries = [replicated(name, 1, 1, template(8, **URGENT)) for name in ("node", "launcher")]
    entries[1]["dependsOn"] = [{"name": "node", "status": "Ready"}]
    job = job_set(*entries)
    worker, launcher = operated(stage.request("POST", path_of(job), job))
    try:
        stage.add(worker)
        wait_until_replacements_are_refused(stage, 4)
        stage.delete(*web)
        stage.wait_for_count(1)
        (held,) = wait_for_placeholders(stage, 1).values()
        launcher["spec"]["template"]["spec"]["nodeSelector"] = {"ready": "yes"}
        stage.add(launcher)
        wait_for(lambda: not any(stage.stages().values()), "the end of the plan")
        # This one's removal shows that the placeholders have been looked at since.
        stale = {key: held["metadata"][key] for key in ("labels", "annotations")}
        stage.add(held | {"kind": "Pod", "metadata": stale | {"name": "stale"}})
        wait_for(lambda: "stale" not in stage.pods(), "a stale placeholder to go")
        assert list(placeholders(stage)) == [held["metadata"]["name"]]
        node = f"/api/v1/nodes/{held['status']['nominatedNodeName']}"
        stage.request("PATCH", node, {"metadata": {"labels": {"ready": "yes"}}})
        assert all("train" in name for name in stage.wait_for_count(2))
        assert evictions() == 4
        wait_for_placeholders(stage, 0)
    finally:
        stage.request("DELETE", f"{path_of(job)}?propagationPolicy=Background")


def test_room_that_kube_scheduler_clears_is_held_against_pods_that_wait_for_another(stage):
    run_web(stage, schedulerName=NAME)
    stage.add(pod("queued", requests={"cpu": "4"}, **DEFAULT))
    stage.wait_until_refused("queued", "Insufficient cpu")
    stage.add(pod("urgent", requests={"cpu": "8"}, **URGENT))
    wait_for(lambda: "nominatedNodeName" in str(placeholders(stage)), "a nominated placeholder")
    assert len(stop_victims(stage, after=(0, 2), until=["urgent"])) == 2
    assert "queued" not in stage.placed()
    wait_for_placeholders(stage, 0)


def test_held_room_outlasts_a_restart_but_not_its_application(stage):
    run_web(stage)
    add_train(stage)
    wait_until_replacements_are_refused(stage, 4)
    held = {found["metadata"]["uid"] for found in placeholders(stage).values()}
    stage.restart()
    stage.wait_for_stage("preempting")
    stage.wait_until_ready()
    assert len(held) == 2
    assert {found["metadata"]["uid"] for found in placeholders(stage).values()} == held
    stage.delete("train-0", "train-1", *terminating(stage))
    wait_for_placeholders(stage, 0)


def test_nor_does_it_outlast_netcost(stage):
    run_web(stage)
    add_train(stage)
    wait_until_replacements_are_refused(stage, 4)
    assert placeholders(stage)
    stage.extender.stop()
    try:
        stage.control_plane.kubectl("delete", "secret", NAME)  # As uninstalling does.
        wait_for_placeholders(stage, 0)
    finally:
        stage.control_plane.kubectl("create", "secret", "generic", NAME)
        stage.restart()
        stage.wait_until_ready()


def test_a_round_that_is_lost_is_not_repeated(stage, evictions):
    web = run_web(stage)
    stage.add(member("train", 1, cpu="8", **URGENT))
    wait_until_replacements_are_refused(stage, 2)
    # As a scheduler that ignores nominations would.
    stage.add(pod("thief", on=stage.plan_of("train")["place"][0], requests={"cpu": "4"}, **URGENT))
    stage.delete(*terminating(stage))
    stage.wait_for_event("train", "ApplicationDoesNotFit", "led to no start, so it backs off")
    wait_for_placeholders(stage, 0)
    assert len(web.keys() & stage.placed().keys()) == evictions() == 2


def test_nobody_is_evicted_if_the_room_cannot_be_held(stage, evictions):
    web = run_web(stage)
    quota = {"metadata": {"name": "few"}, "spec": {"hard": {"pods": "6"}}}
    stage.request("POST", QUOTAS, quota)
    try:
        wait_for(lambda: stage.request("GET", f"{QUOTAS}/few")["status"].get("used"), "a quota")
        add_train(stage)
        stage.wait_for_event("train-0", "PlanWithdrawn", "exceeded quota")
        assert (stage.placed(), evictions()) == (web, 0)
    finally:
        stage.request("DELETE", QUOTAS)
    assert stop_victims(stage, until=["train-0", "train-1"]) == web.keys()


def test_one_pod_evicts_one_task_of_an_indexed_job(stage, evictions):
    stage.add_nodes("a1", "a2", cpu="8")
    task = pod("render", requests={"cpu": "2"}, terminationGracePeriodSeconds=0, **DEFAULT)
    stage.add(workload("Job", task, completionMode="Indexed", completions=40, parallelism=8))
    tasks = stage.wait_for_count(8)
    stage.add(pod("urgent", requests={"cpu": "1"}, **URGENT))
    assert len(tasks.keys() - stage.wait_until_placed("urgent").keys()) == evictions() == 1

    def status():
        return stage.request("GET", f"{PATHS['Job']}/render")["status"]

    wait_for(lambda: status().get("failed"), "the Job to count its loss")
    assert (status()["failed"], status().get("conditions")) == (1, None)


def test_nobody_is_evicted_for_a_pod_whose_volume_could_not_be_attached(stage, evictions):
    stage.add_nodes("a1", cpu="8")
    stage.control_plane.apply(attach_limit("a1", 1), *disk("attached"), *disk("one-more"))
    stage.add(
        pod("db", on="a1", requests={"cpu": "1"}, volumes=mounting("attached"), **URGENT),
        pod("batch", on="a1", requests={"cpu": "7"}, terminationGracePeriodSeconds=0, **DEFAULT),
        member("new", 1, cpu="4", volumes=mounting("one-more"), **URGENT),
    )
    stage.wait_for_event("new", "ApplicationDoesNotFit", "No preemption: it would not fit even")
    assert (stage.placed().keys(), evictions()) == ({"db", "batch"}, 0)
    stage.delete("db")
    assert stage.wait_until_placed("new").keys() == {"new"}
    stage.request("DELETE", "/apis/storage.k8s.io/v1/csinodes")
