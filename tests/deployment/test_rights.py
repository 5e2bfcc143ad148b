"""All that a real API server grants each of the chart's accounts, for each feature's switch."""

from itertools import product

import pytest

from lab.requirements import require_programs
from lab.waiting import wait_for
from tests.deployment.test_chart import render

RBAC = "/apis/rbac.authorization.k8s.io/v1"
COLLECTIONS = {
    "ClusterRole": f"{RBAC}/clusterroles",
    "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
    "Role": f"{RBAC}/namespaces/netcost/roles",
    "RoleBinding": f"{RBAC}/namespaces/netcost/rolebindings",
}
ACCOUNTS = "probe", "traffic", "operator", "reader", "exporter", "scheduler"
NAMESPACES = "netcost", "kube-system"

# A line is VERBS RESOURCES, then `own` (the release's namespace) or `any`, then an object's name.
EXPORTER = """
    get,patch secrets own netcost-exporter
    get,patch configmaps own netcost-exporter-ca
    list,watch nodes,pods
    create tokenreviews.authentication.k8s.io
"""
EXTENDER = """
    list,watch nodes,pods,services,namespaces,persistentvolumeclaims,persistentvolumes
    list,watch storageclasses.storage.k8s.io,statefulsets.apps,jobs.batch,jobs.batch.volcano.sh
    list,watch pytorchjobs.kubeflow.org,tfjobs.kubeflow.org,mpijobs.kubeflow.org
    list,watch xgboostjobs.kubeflow.org,paddlejobs.kubeflow.org,jaxjobs.kubeflow.org
    list,watch leaderworkersets.leaderworkerset.x-k8s.io,limitranges,runtimeclasses.node.k8s.io
    list,watch resourceslices.resource.k8s.io,resourceclaims.resource.k8s.io
    list,watch resourceclaimtemplates.resource.k8s.io
    list,watch csinodes.storage.k8s.io,deviceclasses.resource.k8s.io,csidrivers.storage.k8s.io
    list,watch csistoragecapacities.storage.k8s.io,volumeattachments.storage.k8s.io
    list,watch jobsets.jobset.x-k8s.io,podgroups.scheduling.x-k8s.io
    list,watch appgroups.appgroup.diktyo.x-k8s.io
    patch pods,podgroups/status.scheduling.x-k8s.io
    create pods/binding,events
    list replicasets.apps
    get,list,watch,update leases.coordination.k8s.io own netcost-scheduler
    get,patch secrets own netcost-scheduler
    list,watch,patch configmaps own netcost-scheduler-layouts
"""
VOLUMES = """
    get,patch,update persistentvolumes,persistentvolumeclaims
    get storageclasses.storage.k8s.io
"""
KUBE_SCHEDULER = """
    get,delete pods
    patch pods/status
    update pods/finalizers
    create,patch,update events,events.events.k8s.io
    list,watch replicationcontrollers,replicasets.apps,poddisruptionbudgets.policy
    list,watch csinodes.storage.k8s.io,csidrivers.storage.k8s.io
    list,watch csistoragecapacities.storage.k8s.io,volumeattachments.storage.k8s.io
    list,watch deviceclasses.resource.k8s.io,resourceslices.resource.k8s.io
    list,watch devicetaintrules.resource.k8s.io
    get,list,watch,patch,update,create,delete resourceclaims.resource.k8s.io
    patch,update resourceclaims/status.resource.k8s.io,resourceclaims/binding.resource.k8s.io
    create leases.coordination.k8s.io own
"""
CLASSES = "\nlist,watch priorityclasses.scheduling.k8s.io"
PREEMPTION = "\ncreate pods/eviction\ncreate,delete pods own\npatch pods/status own" + CLASSES
MOVING = "\ncreate pods/eviction\nget replicasets.apps,statefulsets.apps,jobs.batch"
QUOTAS = "\nlist,watch elasticquotas.scheduling.x-k8s.io"
TELEMETRY = """
    list,watch taspolicies.telemetry.intel.com
    patch taspolicies/status.telemetry.intel.com
"""
CUSTOM_METRICS = "\nget *.custom.metrics.k8s.io"
NUMA = "\nlist,watch noderesourcetopologies.topology.node.k8s.io"

NOTHING_ON = {
    "preemption": False,
    "quotas": False,
    "moving": "none",
    "policies": {"telemetry": False, "customMetrics": False, "numa": False},
    "kubeScheduler": {"narrowRole": True},
}
OFF_BY_SETTINGS = dict.fromkeys(
    ("preemption", "quotas", "telemetry", "custom-metrics", "numa"), False
)


def only(*, policies=(), **values):
    return {
        "scheduler": NOTHING_ON | values | {"policies": NOTHING_ON["policies"] | dict(policies)}
    }


SWITCHES = {
    "nothing": (only(moving="report", policies={"nodeLabels": True}), ""),
    "preemption": (only(preemption=True), PREEMPTION),
    "quotas": (only(quotas=True), QUOTAS),
    "moving": (only(moving="evict"), MOVING),
    "telemetry": (only(policies={"telemetry": True}), TELEMETRY),
    "node labels": (
        only(policies={"telemetry": True, "nodeLabels": True}),
        TELEMETRY + "patch nodes",
    ),
    "custom metrics": (only(policies={"customMetrics": True}), CUSTOM_METRICS),
    "numa": (only(policies={"numa": True}), NUMA),
    "elastic pool": (
        only(pools=[{"name": "cloud", "nodeSelector": {}, "elastic": True}]),
        CLASSES + "\ncreate,delete pods own",
    ),
    "off by settings": (
        {"scheduler": {"settings": OFF_BY_SETTINGS, "kubeScheduler": {"narrowRole": True}}},
        MOVING,
    ),
}


def parse(table, everywhere=NAMESPACES):
    """Each right as its verb, resource, namespace and object's name."""
    rights = set()
    for line in filter(None, map(str.split, table.splitlines())):
        verbs, resources, where, name = *line, *("any", "")[len(line) - 2 :]
        namespaces = ["netcost"] if where == "own" else everywhere
        rights.update(product(verbs.split(","), resources.split(","), namespaces, [name]))
    return rights


def as_table(rules):
    return "\n".join(
        f"{','.join(rule['verbs'])} {f'{resource}.{group}'.rstrip('.')} any {name}"
        for rule in rules
        for resource, group, name in product(
            rule["resources"], rule["apiGroups"], rule.get("resourceNames", [""])
        )
    )


@pytest.fixture(scope="module")
def granted(control_plane):
    """Installs the roles for some values, and gives a way to list what each account may do."""
    require_programs("helm")
    control_plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": "netcost"}})
    tokens = {}
    for account in *ACCOUNTS, "stranger":
        body = {"metadata": {"name": f"netcost-{account}"}}
        control_plane.request("POST", "/api/v1/namespaces/netcost/serviceaccounts", body)
        tokens[account] = control_plane.token("netcost", f"netcost-{account}")

    def rights_of(account):
        rights = set()
        for namespace in NAMESPACES:
            path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
            review = {"spec": {"namespace": namespace}}
            status = control_plane.request("POST", path, review, token=tokens[account])["status"]
            assert not status["incomplete"]
            rights |= parse(as_table(status["resourceRules"]), [namespace])
        return rights

    def install(values):
        for path in COLLECTIONS.values():
            control_plane.request("DELETE", f"{path}?labelSelector=app.kubernetes.io/name=netcost")
        for found in render(values).values():
            if path := COLLECTIONS.get(found["kind"]):
                control_plane.request("POST", path, found)
        return lambda account: rights_of(account) - rights_of("stranger")

    return install


def expect(rights_of, **tables):
    def they_match():
        for account in ACCOUNTS:
            assert rights_of(account) ^ parse(tables.get(account, "")) == set(), account
        return True

    wait_for(they_match, "the API server to grant these rights and no others", 10)


@pytest.mark.parametrize(("values", "more"), SWITCHES.values(), ids=SWITCHES)
def test_the_scheduler_has_the_rights_of_its_features_and_no_others(granted, values, more):
    expect(granted(values), exporter=EXPORTER, scheduler=EXTENDER + VOLUMES + KUBE_SCHEDULER + more)


def test_by_default_it_has_kubernetes_own_role_in_place_of_the_narrow_one(granted, control_plane):
    built_in = control_plane.request("GET", f"{RBAC}/clusterroles/system:kube-scheduler")["rules"]
    features = PREEMPTION + MOVING + QUOTAS + TELEMETRY + CUSTOM_METRICS + NUMA
    scheduler = EXTENDER + VOLUMES + as_table(built_in) + features
    expect(granted({}), exporter=EXPORTER, scheduler=scheduler)


def test_counting_traffic_only_lets_the_exporter_read_services_and_keep_one_secret(granted):
    values = {"scheduler": {"enabled": False}, "traffic": {"enabled": True}}
    expect(
        granted(values),
        exporter=EXPORTER + "list,watch services\nget,patch secrets own netcost-reader",
    )


def test_only_topology_labels_let_the_exporter_write(granted):
    values = {"scheduler": {"enabled": False}, "exporter": {"topologyLabels": True}}
    expect(granted(values), exporter=EXPORTER + "patch nodes")
