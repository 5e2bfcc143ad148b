"""Where edges come from: a real Prometheus, CSV files, and containers' settings."""

import base64
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from lab.daemons import free_port
from lab.prometheus import running_prometheus
from lab.requirements import require_programs
from lab.waiting import wait_for
from netcost.errors import InputError
from netcost.formats.traffic_csv import read_traffic
from netcost.model.traffic import Flow, Party
from netcost.model.workloads import Workload
from netcost_scheduler.kube.prometheus import Prometheus, quoted
from netcost_scheduler.offline.suggest.environment import named_flows
from netcost_scheduler.offline.suggest.running import Manifest
from tests.scheduler.offline.suggest.builders import notices, rates, running, service

SHOP = [
    *running("web", "a1"),
    *running("cart", "b1"),
    *running("db", "b1", "b2", kind="StatefulSet"),
    *running("gateway", "a2", namespace="edge"),
    *running("web", "a2", namespace="other"),
    *running("cart", "a2", namespace="other"),
    *running("coredns", "a2", namespace="kube-system"),
    *running("ledger", "a2"),
    service("carts", app="cart"),
    service("postgres", app="db"),
]


def istio(source, target, reporter="source", **more):
    (here, source), (there, target) = (Party.parse(end, "shop") for end in (source, target))
    labels = {"source_workload": source, "source_workload_namespace": here}
    labels |= {"destination_workload": target, "destination_workload_namespace": there}
    return labels | {"reporter": reporter} | more


def beyla(source, target, agent, direction="request", kinds=("Deployment", "Deployment")):
    """`source` sent the packets, and the agent on one node saw them."""
    labels = {"direction": direction, "agent": agent}
    for side, end, kind in zip(("src", "dst"), (source, target), kinds, strict=True):
        namespace, name = Party.parse(end, "" if kind == "Node" else "shop")
        labels |= {f"k8s_{side}_owner_name": name, f"k8s_{side}_owner_type": kind}
        labels[f"k8s_{side}_namespace"] = namespace
    return labels


def caretta(client, server, role, kind="Deployment"):
    (here, client), (there, server) = (Party.parse(end, "shop") for end in (client, server))
    labels = {"client_name": client, "client_namespace": here, "client_kind": "Deployment"}
    labels |= {"server_name": server, "server_namespace": there, "server_kind": kind}
    return labels | {"role": role}


def database(client, name, **more):
    return {"client": client, "server": name, "connection_type": "database"} | more


PACKETS = [
    # Between nodes through a Service, which the caller's node sees with both addresses.
    (beyla("web", "carts", "a1", kinds=("Deployment", "Service")), 100),
    (beyla("carts", "web", "a1", "response", ("Service", "Deployment")), 900),
    *((beyla("web", "cart", agent), 100) for agent in ("a1", "b1")),
    *((beyla("cart", "web", agent, "response"), 900) for agent in ("a1", "b1")),
    # Half to a replica on the same node.
    (beyla("cart", "db", "b1"), 600),
    (beyla("cart", "db", "b2"), 300),
    # Between two pairs of nodes, on connections whose start was not seen.
    *((beyla("db", "ledger", agent, "unknown"), 20) for agent in ("a1", "a2", "b1", "b2")),
    (beyla("edge/gateway", "web", "a1"), 7),
    (beyla("web", "edge/gateway", "a1", "response"), 7),
    (beyla("web", "kube-system/coredns", "a1"), 7),
    (beyla("kube-system/coredns", "web", "a1", "response"), 7),
    (beyla("web", "a1", "a1", kinds=("Deployment", "Node")), 7),
    (beyla("other/web", "other/cart", "a2"), 7),
]
WEB_TO_CART = {"deployment": "web", "dst_deployment": "cart", "dst_service": "carts"}
WEB_TO_CART |= {"namespace": "shop", "dst_namespace": "shop", "direction": "outbound", "pod": "x"}
CART_TO_DB = WEB_TO_CART | {"deployment": "cart", "dst_deployment": "", "dst_statefulset": "db"}
ELSEWHERE = {"client_k8s_namespace_name": "other", "server_k8s_namespace_name": "other"}
HOSTILE = 'sh"op\\"} or vector(1) # $namespace'

# Each counter, with its labels and its rise a second.
SERIES = [
    ("istio_requests_total", istio("web", "cart", response_code="200"), 90),
    ("istio_requests_total", istio("web", "cart", response_code="500"), 10),
    ("istio_requests_total", istio("web", "cart", "destination"), 100),
    ("istio_requests_total", istio("edge/gateway", "web", "waypoint"), 20),
    ("istio_requests_total", istio("other/web", "other/cart"), 7),
    ("istio_requests_total", istio("web", "unknown/unknown"), 3),
    ("istio_request_bytes_sum", istio("web", "cart"), 1000),
    ("istio_response_bytes_sum", istio("web", "cart"), 4000),
    ("istio_tcp_sent_bytes_total", istio("cart", "db"), 600),
    ("istio_tcp_received_bytes_total", istio("cart", "db"), 200),
    ("istio_tcp_received_bytes_total", istio("cart", "db", "destination"), 200),
    ("request_total", WEB_TO_CART, 50),
    ("request_total", {"namespace": "shop", "deployment": "cart", "direction": "inbound"}, 50),
    ("request_total", WEB_TO_CART | {"namespace": "other", "dst_namespace": "other"}, 7),
    ("tcp_read_bytes_total", CART_TO_DB | {"peer": "dst"}, 300),
    ("tcp_write_bytes_total", CART_TO_DB | {"peer": "dst"}, 100),
    ("tcp_write_bytes_total", CART_TO_DB | {"peer": "src"}, 300),
    ("traces_service_graph_request_total", {"client": "web", "server": "cart"}, 30),
    ("traces_service_graph_request_total", {"client": "web", "server": "cart"} | ELSEWHERE, 7),
    *(
        ("traces_service_graph_request_total", {"client": a, "server": b, "connection_type": c}, n)
        for a, b, c, n in [("cart", "db", "database", 60), ("web", "db", "messaging_system", 5)]
    ),
    *(
        ("traces_service_graph_request_total", labels, rise)
        for labels, rise in [
            (database("cart", "cart", client_server_address="postgres.shop"), 8),
            (database("web", "ledger", client_net_peer_name="db-0.postgres"), 2),
            (database("web", "db", client_server_address="db.example.com"), 7),
            (database("cart", "cart"), 7),
            (database("ledger", "cart"), 7),
            (database("cart", "db", client_k8s_namespace_name="other"), 7),
        ]
    ),
    *(("beyla_network_flow_bytes_total", labels, rise) for labels, rise in PACKETS),
    *(("obi_network_flow_bytes_total", labels, 2 * rise) for labels, rise in PACKETS),
    ("caretta_links_observed", caretta("web", "carts", "1", "Service"), 100),
    ("caretta_links_observed", caretta("web", "cart", "2"), 900),
    ("caretta_links_observed", caretta("cart", "db", "1", "StatefulSet"), 30),
    ("caretta_links_observed", caretta("cart", "db", "2", "StatefulSet"), 50),
    ("caretta_links_observed", caretta("web", "external/example.com", "1", "external"), 7),
    ("caretta_links_observed", caretta("web", "node/a1", "1", "node"), 7),
    ("caretta_links_observed", caretta("edge/gateway", "web", "2"), 7),
    ("calls_total", {"source": "web", "target": "db"}, 4),
    ("calls_total", {"source": HOSTILE, "target": "db"}, 1),
]


class Counters(BaseHTTPRequestHandler):
    """Samples carry their own times, so the first scrape brings minutes of them."""

    def do_GET(self):
        self.server.credentials.add(self.headers["Authorization"])
        now = int(time.time())
        lines = [
            f"{name}{{{','.join(f'{k}={quoted(v)}' for k, v in labels.items())}}} "
            f"{rise * (moment - self.server.since)} {moment * 1000}\n"
            for moment in range(self.server.since + 600, now + 240, 20)
            for name, labels, rise in SERIES
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(lines).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def target():
    with ThreadingHTTPServer(("127.0.0.1", 0), Counters) as server:
        server.since, server.credentials = int(time.time()) - 900, set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, target):
    require_programs("prometheus")
    with running_prometheus(tmp_path_factory.mktemp("traffic"), [target.url]) as server:
        wait_for(lambda: server.query("rate(calls_total[2m])"), "a scrape")
        yield server


def approximately(edges):
    return {ends: tuple(r and pytest.approx(r) for r in both) for ends, both in edges.items()}


ISTIO = {("web", "cart"): (100, 5000), ("cart", "db"): (None, 800)}
ISTIO[("edge/gateway", "web")] = (20, None)
BEYLA = {("web", "cart"): 1000, ("cart", "db"): 600, ("db", "ledger"): 40}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "origin", "edges"),
    [
        ((), "istio", ISTIO),
        (
            ("--preset=linkerd",),
            "linkerd",
            {("web", "cart"): (50, None), ("cart", "db"): (None, 400)},
        ),
        (
            ("--preset=opentelemetry",),
            "opentelemetry",
            {("web", "cart"): (30, None), ("cart", "db"): (68, None), ("web", "db"): (2, None)},
        ),
        (("--preset=beyla",), "beyla", {ends: (None, n) for ends, n in BEYLA.items()}),
        (("--preset=obi",), "obi", {ends: (None, 2 * n) for ends, n in BEYLA.items()}),
        (
            ("--preset=caretta",),
            "caretta",
            {("web", "cart"): (None, 1000), ("cart", "db"): (None, 80)},
        ),
        (
            ("--requests-query=rate(calls_total[2m])", "--bytes-query=9 * rate(calls_total[2m])"),
            "query",
            {("web", "db"): (4, 36)},
        ),
    ],
)
def test_each_request_and_byte_counts_once(suggest, prometheus, arguments, origin, edges):
    found = suggest(SHOP, "--prometheus", prometheus.url, "--window=2m", *arguments)
    assert (found["edges_from"], found["weighted"]) == (origin, True)
    assert rates(found) == approximately(edges)
    if origin in ("beyla", "obi", "caretta"):
        assert "UnknownPeer" not in notices(found)


@pytest.mark.slow
def test_a_database_is_not_the_application_of_the_same_name(suggest, prometheus):
    found = suggest(SHOP, "--prometheus", prometheus.url, "--window=2m", "--preset=opentelemetry")
    assert ("ledger", "cart") not in rates(found)
    notice = notices(found)["UnknownPeer"]
    assert notice.startswith(
        "calls from cart to the database cart, ledger to the database cart, "
        "web to the database db were left out"
    )
    assert "`server.address`" in notice


@pytest.mark.slow
def test_text_stays_text_in_promql(prometheus):
    ((labels, _),) = prometheus.query(f"calls_total{{source={quoted(HOSTILE)}}}")
    assert labels["source"] == HOSTILE


@pytest.mark.slow
def test_without_metrics_it_says_that_the_edges_are_from_the_environment(suggest, prometheus):
    variables = [{"name": "DSN", "value": "postgres://me:hunter2@store/db"}]
    objects = [*running("api", "a1", container={"env": variables}), *running("store", "b1")]
    objects.append(service("store"))
    found = suggest(objects, "--prometheus", prometheus.url)
    assert (found["edges_from"], found["weighted"]) == ("environment", False)
    assert rates(found) == {("api", "store"): (None, None)}
    assert "no traffic of shop" in notices(found)["TrafficUnmeasured"]
    printed = suggest.run(objects).out
    assert "environment and arguments" in printed
    assert "unweighted" in printed
    assert "hunter2" not in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("rate(", "answered 400"),
        ("up", "must give the labels `source` and `target`"),
        ("calls_total[1m]", "not an instant vector"),
        ("no_such_metric", "the query gives no edge"),
        ("calls_total * NaN", "the query gives no edge"),
    ],
)
def test_a_bad_query(suggest, prometheus, query, words):
    outcome = suggest.run(SHOP, "--prometheus", prometheus.url, "--requests-query", query)
    assert words in outcome.complaint


def test_an_address_that_is_no_prometheus(suggest, target, write):
    token = ("--prometheus-token-file", write("sesame\n", "token"))
    assert "query API" in suggest.run(SHOP, "--prometheus", target.url, *token).complaint
    assert "Bearer sesame" in target.credentials
    assert "cannot reach" in suggest.run(SHOP, f"--prometheus=127.0.0.1:{free_port()}").complaint


def test_a_token_that_may_be_the_clusters_never_crosses_the_network_in_the_clear():
    token = base64.urlsafe_b64encode(b'{"alg":"RS256"}').decode() + ".claims.signature"
    with pytest.raises(InputError, match="is not https"):
        Prometheus("http://prometheus.invalid", token=token)
    for url in "https://prometheus.invalid", "http://localhost:9090", "http://[::1]:9090":
        assert Prometheus(url, token=token).url == url


def test_a_csv_as_a_spreadsheet_saves_it(write):
    text = "Traffic\r\n\r\nSource;Target;Requests per second;Bytes per second\r\n"
    text += "Web;infra/db;1.200,5;\r\nweb;cart.shop.svc:80;;2 000\r\nTotal;;1.200,5;2 000\r\n"
    assert read_traffic(write(text.encode("utf-16")), namespace="shop") == [
        Flow(Party("shop", "web"), Party("infra", "db"), 1200.5, None),
        Flow(Party("shop", "web"), Party("shop", "cart"), None, 2000),
    ]


def variable(name, value):
    return {"env": [{"name": name, "value": value}]}


def taken_from(source):
    return {"env": [{"name": "HOST", "valueFrom": {source: {"name": "settings", "key": "URL"}}}]}


@pytest.mark.parametrize(
    ("container", "named"),
    [
        (variable("CART_ADDR", "cart:7070"), "cart"),
        (variable("BACKEND", "cart"), "cart"),
        (variable("REDIS_HOSTNAME", "redis"), "redis"),
        (variable("URL", "redis://cart:6379/redis"), "cart"),
        (variable("DSN", "postgres://redis:cart@db/redis?x=cart"), "db"),
        (variable("DSN", "host=db user=redis"), "db"),
        (variable("JDBC", "jdbc:postgresql://db:5432/cart"), "db"),
        (variable("TARGET", "dns:///cart:80"), "cart"),
        (variable("BROKERS", "db-0.db:9092,queue.infra:9092"), "infra/queue db"),
        (variable("Q", "q-0.queue.infra.svc.cluster.local"), "infra/queue"),
        (variable("CONFIG", '{"cart": {"url": "http://db"}}'), "db"),
        (variable("URL", "http://$(CART_SERVICE_HOST):80"), "cart"),
        (variable("DB_USER", "redis"), ""),
        (variable("URL", "https://cart.example.com/db"), ""),
        (variable("GREETING", "your cart is empty"), ""),
        (variable("DIRECTORY", "/db/data"), ""),
        ({"args": ["--upstream=cart", "--cache", "redis", "--type", "db"]}, "cart redis"),
        ({"command": ["sh", "-c", "redis --serve; curl http://cart/"]}, "cart"),
        ({"envFrom": [{"configMapRef": {"name": "settings"}}]}, "db"),
        (taken_from("configMapKeyRef"), "db"),
        (taken_from("secretKeyRef"), ""),
        ({"envFrom": [{"secretRef": {"name": "settings"}}]}, ""),
    ],
)
def test_service_names_in_a_containers_settings(container, named):
    exact = next(running("web", container=container))
    services = [Party.parse(name, "shop") for name in ("cart", "db", "redis", "infra/queue")]
    manifest = Manifest(exact, msgspec.convert(exact, Workload))
    flows = named_flows([manifest], {"settings": {"URL": "http://db"}}, services)
    assert [flow.target.title("shop") for flow in flows] == named.split()
