import csv
import io
import json
import re
from datetime import UTC, datetime
from itertools import permutations

import pytest

from netcost.model.measurements import Bandwidth, Gpu, Latency, Load, Spikes
from netcost.model.snapshot import Link, MeasuredNode, Snapshot

ESCAPE = re.compile(r"\x1b\[[0-9;]*m")


def node(name, zone=None, cpu=0.25, **fields):
    load = Load(latest=cpu, mean=cpu, deviation=0.1)
    return MeasuredNode(name=name, zone=zone, site=zone, cpu=load, **fields)


def link(source, target, rtt_ms, mbps=None, *, lower_bound=False, **latency):
    return Link(
        source=source,
        target=target,
        latency=Latency(reachable=bool(rtt_ms), rtt_seconds=rtt_ms and rtt_ms / 1e3, **latency),
        bandwidth=mbps and Bandwidth(bytes_per_second=mbps * 125_000, lower_bound=lower_bound),
    )


@pytest.fixture
def save(write):
    def save(nodes, links):
        snapshot = Snapshot(generated_at=datetime.now(UTC), nodes=nodes, links=links)
        return write(snapshot.to_json(), "snapshot.json")

    return save


@pytest.fixture
def cluster(save):
    """Has a cell in every state."""
    gpus = [Gpu(id="0", vendor="amd", utilization_ratio=0.5), Gpu(id="1", vendor="intel")]
    return save(
        [
            node("a", "west", cpu=0.5),
            node("n10", "east", gpus=gpus),
            node("n2", "east"),
            node("off", "west", state="not_ready"),
        ],
        [
            link("n2", "n10", 0.2, 900, loss_ratio=0.01, packets=100),
            link("n10", "n2", 0.3, 800, lower_bound=True, loss_ratio=0.0, mtu_black_hole=True),
            link("n2", "a", 12, 100),
            link("n10", "a", None),
        ],
    )


def words(text):
    return [line.split() for line in text.splitlines() if line]


def test_the_table_is_ordered_by_zone_and_marks_each_state(netcost, cluster):
    status, out, _ = netcost("matrix", "--from", cluster, "--metric", "bandwidth")

    assert status == 0
    assert words(out) == words("""Bandwidth in Mbit/s, from row to column
                   n2  n10    a  off
        east n2     -  900  100    ?
             n10 >800    -    X    ?
        west a   ~100    X    -    ?
             off    ?    ?    ?    -
        ~ estimated   > at least   ? unknown   X unreachable""")


@pytest.mark.parametrize(
    ("metric", "row"), [("rtt", "0.20 12.0"), ("loss", "1.00 ~0"), ("cost", "1.27 25.9")]
)
def test_each_metric_has_its_own_values(netcost, cluster, metric, row):
    out = netcost("matrix", "--from", cluster, "--metric", metric).out

    assert " ".join(words(out)[2][3:5]) == row


def test_a_cost_that_rests_on_an_estimate_is_marked(netcost, write):
    path = write("source,target,rtt_ms,bandwidth_mbps\na,b,1,100\nb,a,1,\n")

    assert words(netcost("matrix", "--from", path).out)[2:4] == [
        ["a", "-", "6.24"],
        ["b", "~6.24", "-"],
    ]


def test_colour_only_repeats_the_text(netcost, cluster, monkeypatch):
    piped = netcost("matrix", "--from", cluster).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    coloured = netcost("matrix", "--from", cluster).out

    assert "\x1b" not in piped
    assert len(set(re.findall(r"48;5;(\d+)m +[~\d]", coloured))) > 1
    assert words(ESCAPE.sub("", coloured))[:6] == words(piped)[:6]


def test_names_stay_text(netcost, save):
    names = ["[bold]x[/]", ":smile:", "\x1b]0;title\x07", "n" * 253]
    out = netcost("matrix", "--from", save([node(name) for name in names], [])).out

    assert "\x1b" not in out
    for name in ["[bold]x[/]", ":smile:", r"\x1b]0;title\x07", "n" * 253]:
        assert name in out


@pytest.mark.parametrize("width", [40, 80])
def test_a_narrow_terminal_gets_every_cell_and_whole_names(netcost, save, monkeypatch, width):
    names = [f"ip-10-0-0-{number}.compute.internal" for number in range(12)]
    path = save([node(n) for n in names], [link(*pair, 7.77) for pair in permutations(names, 2)])
    monkeypatch.setenv("COLUMNS", str(width))
    out = netcost("matrix", "--from", path, "--metric", "rtt").out

    assert max(map(len, out.splitlines())) <= width
    assert out.count("7.77") == 12 * 11
    assert all(name in out for name in names)


@pytest.mark.slow
def test_a_large_cluster_is_summed_up_by_zone_with_its_worst_links(netcost, save, monkeypatch):
    nodes = [node(f"n{number}", "xy"[number % 2]) for number in range(120)]
    links = [link(f"n{n}", f"n{n + step}", 3 - step) for n in range(118) for step in (1, 2)]
    path = save(nodes, [*links, link("n0", "n9", 80), link("n0", "n8", None)])
    piped = netcost("matrix", "--from", path, "--metric", "rtt").out
    monkeypatch.setenv("COLUMNS", "80")
    lines = words(netcost("matrix", "--from", path, "--metric", "rtt").out)

    assert len(piped.splitlines()) > 120
    assert lines[3:5] == [["x", "1.00", "2.00"], ["y", "2.00", "1.00"]]
    assert lines[7:9] == [["n0", "n8", "unreachable"], ["n0", "n9", "80.0", "ms"]]


@pytest.mark.parametrize("output", ["table", "json", "csv", "snapshot"])
@pytest.mark.parametrize("size", [0, 1])
def test_one_node_or_none_is_no_error(netcost, save, size, output):
    status, out, _ = netcost("matrix", "--from", save([node("only")][:size], []), "-o", output)

    assert status == 0
    assert ("only" in out) == bool(size)


@pytest.mark.parametrize("output", ["csv", "snapshot"])
def test_an_output_reads_back_to_the_same_values_and_states(netcost, cluster, write, output):
    saved = write(netcost("matrix", "--from", cluster, "-o", output).out)
    before, after = (
        json.loads(
            netcost("matrix", "--from", path, "-o", "json").out,
            parse_float=lambda text: float(f"{float(text):.9g}"),
        )
        | {"generated_at": None}
        for path in (cluster, saved)
    )

    assert after == before


def test_spikes_show_in_the_tails_and_their_cost_outlives_a_csv(netcost, save, write):
    spikes = Spikes(count=12, ratio=0.2, packets=120, rtt_seconds=0.3, usual_rtt_seconds=0.002)
    latency = Latency(reachable=True, rtt_seconds=0.002, rtt_max_seconds=0.321, spikes=spikes)
    path = save([node("a"), node("b")], [Link(source="a", target="b", latency=latency)])
    table = netcost("matrix", "--from", path, "--metric", "rtt_max_seconds").out
    saved = write(netcost("matrix", "--from", path, "-o", "csv").out)
    before, after = (
        json.loads(netcost("matrix", "--from", file, "-o", "json").out)["cost_seconds"][0][1]
        for file in (path, saved)
    )

    assert re.search(r"a +- +321 \nb +\? +-", table)
    assert after == pytest.approx(before)
    assert before > 0.04


def test_csv_says_what_is_estimated_and_leaves_the_unknown_empty(netcost, cluster):
    out = netcost("matrix", "--from", cluster, "-o", "csv").out
    rows = {(row["source"], row["target"]): row for row in csv.DictReader(io.StringIO(out))}

    assert (rows["a", "n2"]["state"], rows["a", "n2"]["rtt_ms"]) == ("estimated", "12")
    assert (rows["n2", "a"]["state"], rows["n2", "a"]["loss_ratio"]) == ("measured", "")
    assert (rows["n10", "a"]["state"], rows["n10", "a"]["cost_ms"]) == ("unreachable", "")


def test_csv_keeps_names_text_in_a_spreadsheet(netcost, save, write):
    names = ["#1", "'quoted", "-1+1", "010", "1e5", "=SUM(A1)", "@x", "a,b"]
    out = netcost("matrix", "--from", save([node(name) for name in names], []), "-o", "csv").out
    document = json.loads(netcost("matrix", "--from", write(out), "-o", "json").out)

    written = {row["source"] for row in csv.DictReader(io.StringIO(out))}
    assert written == {f"'{name}" for name in names[:-1]} | {"a,b"}
    assert document["nodes"] == names


def test_cost_options_change_the_cost(netcost, write):
    path = write("source,target,rtt_ms,bandwidth_mbps,loss_ratio\na,b,10,8,1%\n")
    overrides = ["--message-bytes", "1kB", "--retransmit-timeout", "1s", "--site-penalty", "5ms"]
    document = json.loads(netcost("matrix", "--from", path, "-o", "json", *overrides).out)

    assert document["cost_seconds"][0] == pytest.approx([0, 0.010 + 0.001 + 0.010 + 0.005])


def test_nodes_narrows_the_output(netcost, cluster):
    choose = ["matrix", "--from", cluster, "--nodes", "n2, a", "--nodes", "a"]
    snapshot = Snapshot.from_json(netcost(*choose, "-o", "snapshot").out)

    assert json.loads(netcost(*choose, "-o", "json").out)["nodes"] == ["a", "n2"]
    assert [(link.source, link.target) for link in snapshot.links] == [("n2", "a")]


def test_a_misspelt_node_gets_a_suggestion(netcost, cluster):
    complaint = netcost("matrix", "--from", cluster, "--nodes", "n100").complaint

    assert complaint == "netcost: --nodes: there is no node named 'n100'; did you mean 'n10'?"


def test_a_file_overrules_the_exporter_only_from_a_stronger_source(netcost, cluster, monkeypatch):
    both = netcost("matrix", "--from", cluster, "--exporter", "127.0.0.1:2020")
    monkeypatch.setenv("NETCOST_MATRIX_EXPORTER", "127.0.0.1:2020")

    assert "--exporter and --from exclude each other" in both.complaint
    assert netcost("matrix", "--from", cluster).status == 0


def test_a_sparse_file_says_how_far_off_its_estimates_are(netcost, write):
    rows = [f"n{a},n{b},{10 + abs(a - b)}" for a, b in permutations(range(30), 2) if (a + b) % 3]
    path = write("\n".join(["source,target,rtt_ms", *rows]))

    document = json.loads(netcost("matrix", "--from", path, "-o", "json").out)
    assert document["rtt_seconds"][0][document["nodes"].index("n15")] == pytest.approx(0.025, 0.1)
    median = document["estimate_error"]["median_ratio"]
    assert f"off by {median:.0%} at the median" in netcost("matrix", "--from", path).out
