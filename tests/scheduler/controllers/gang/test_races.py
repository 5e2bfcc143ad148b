"""Orders of events that a real cluster gives too seldom to wait for."""

import msgspec
import pytest

from netcost.errors import NetcostError, RefusedError
from netcost.model.labels import ZONE
from netcost.model.policies import TASPolicy
from netcost_scheduler.cache.nominations import Nomination
from netcost_scheduler.cache.telemetry import POLICY_LABEL, Series, TasPolicy
from tests.scheduler.builders import as_pod, pod
from tests.scheduler.controllers.gang.stand_in import Kubernetes
from tests.scheduler.planner.builders import (
    claim,
    hosts,
    member,
    mounting,
    storage_class,
    volume,
    workload,
)
from tests.scheduler.plugins.builders import policy, strategy
from tests.support import eventually


def world(nodes="a1 a2", **labels):
    """One member of 4 CPUs waits, and kube-scheduler has yet to offer it a node."""
    web = member("web", cpu="4", labels={"nb_pods": "1", "update": "False", **labels})
    return Kubernetes(*hosts(nodes), web | {"status": {}})


async def test_room_that_went_to_another_during_the_search_is_never_overbooked():
    kube, booked = world(), []

    def take_a1():
        kube.cluster.nominate(Nomination(as_pod(pod("other", requests={"cpu": "1"})), "a1"))
        kube.after_search = look
        look()

    def look():
        booked.append(kube.cluster.ledger.requests("a1")["cpu"])

    kube.after_search = take_a1
    async with kube.scheduler():
        await eventually(lambda: kube.passes("web", "a1", "a2") == ["a2"])
    assert booked == [1000, 1000]


def with_a_volume(name, node, *, replicas=1):
    """An application whose first pod waits for `node`. Its StatefulSet has yet to make the rest."""
    labels = {"app_ad": name, "nb_pods": str(replicas), "update": "False"}
    template = member(name, labels=labels, nodeSelector={"kubernetes.io/hostname": node})
    wanted = claim("d", storageClassName="local")
    first = member(
        f"{name}-0",
        labels=template["metadata"]["labels"],
        **template["spec"],
        volumes=mounting(f"d-{name}-0"),
    )
    first["metadata"]["ownerReferences"] = [
        {"kind": "StatefulSet", "name": name, "controller": True}
    ]
    return [
        workload(template, kind="StatefulSet", replicas=replicas, volumeClaimTemplates=[wanted]),
        claim(f"d-{name}-0", storageClassName="local"),
        first | {"status": {}},
    ]


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("at_once", [True, False])
async def test_two_plans_never_count_on_one_free_volume(replicas, at_once):
    free = [volume(f"pv{n}", key=ZONE, at="a", storageClassName="local") for n in range(replicas)]
    kube = Kubernetes(*hosts("a1 a2"), storage_class("local"), *free)
    async with kube.scheduler():
        kube.add(*with_a_volume("x", "a1", replicas=replicas))
        kube.passes("x-0", "a1")
        if not at_once:
            await eventually(lambda: kube.cluster.nominations)
        kube.add(*with_a_volume("y", "a2"))
        kube.passes("y-0", "a2")
        (refusal, *_) = await eventually(lambda: kube.told("ApplicationDoesNotFit"))
        assert "y-0" in refusal
        assert "has no volume left" in refusal
        assert sorted(kube.cluster.nominations) == [f"default/x-{n}" for n in range(replicas)]
        assert kube.searches == 2 + at_once


@pytest.mark.slow
async def test_a_busy_api_server_does_not_cost_the_plan():
    kube = world("a1")
    requeue = kube.writer.requeue
    requeue.side_effect = [RefusedError("busy", status=429), None]
    async with kube.scheduler():
        kube.passes("web", "a1")
        await eventually(lambda: requeue.await_count == 2)
        assert requeue.await_args_list[0] == requeue.await_args_list[1]
        assert (kube.cluster.nominations["default/web"].node, kube.searches) == ("a1", 1)


async def test_a_plan_is_withdrawn_if_its_node_violates_the_policy_before_the_first_bind():
    kube = world("a1", **{POLICY_LABEL: "cool"})
    hot = policy("cool", dontschedule=strategy("heat GreaterThan 1"))
    async with kube.scheduler():
        platform = kube.cluster.platform
        platform.policies["default/cool"] = TasPolicy.of(msgspec.convert(hot, TASPolicy))
        await eventually(lambda: kube.passes("web", "a1"))
        platform.metrics["heat"] = Series({"a1": 2})
        with pytest.raises(NetcostError, match="withdrawn"):
            await kube.gangs.wait_on_permit(kube.objects["web"], "a1")
    assert "a1 no longer takes default/web: violates" in kube.told("PlanWithdrawn")[0]
    kube.writer.bind.assert_not_called()
