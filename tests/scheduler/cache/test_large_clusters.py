"""The short cuts that large clusters need give the answers of the long way."""

import gzip
import pickle
import signal
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.data_centre import DataCentre, random_pairs
from netcost.errors import InputError
from netcost.model.measurements import Latency
from netcost.network.estimator import fit
from netcost.network.matrix import Network, State
from netcost_scheduler.cache import reach
from netcost_scheduler.cache.cluster import Candidates, Cluster
from netcost_scheduler.cache.index import ByKey
from netcost_scheduler.cache.ledger import Sum
from netcost_scheduler.cache.measurements import Measurements
from netcost_scheduler.kube import snapshot_decoder
from tests.scheduler.builders import as_node, as_pod, node, pod


@pytest.fixture(scope="module")
def sparse():
    """Some links are cut, and the rates of every fourth node are only lower bounds."""
    taken = DataCentre(40, rack_size=5).snapshot(random_pairs(40, 10, seed=1))

    def changed(at, link):
        if at % 37 == 0:
            return replace(link, latency=Latency(reachable=False), bandwidth=None)
        return replace(link, bandwidth=replace(link.bandwidth, lower_bound=at // 10 % 4 == 0))

    taken = replace(taken, links=[changed(*each) for each in enumerate(taken.links)])
    return replace(taken, estimator=fit(taken))


def assert_like_matrices(found, network, ends, names):
    forth, back = network.matrix(ends, names), network.matrix(names, ends)
    cut = (forth.state == State.UNREACHABLE) | (back.state.T == State.UNREACHABLE)
    rates = np.fmin(forth.bandwidth_bytes_per_second, back.bandwidth_bytes_per_second.T)
    seconds = 2 * (forth.latency_seconds + back.latency_seconds.T)
    seconds += 3 * (forth.transfer_seconds + back.transfer_seconds.T)
    positions = network.positions(names)
    worst = found.worst(ends, positions)
    assert worst.cut.tolist() == cut.any(axis=0).tolist()
    slowest = np.fmax.reduce(np.fmax(forth.rtt_seconds, back.rtt_seconds.T))
    np.testing.assert_allclose(worst.rtt_seconds, slowest)
    np.testing.assert_allclose(worst.bytes_per_second, np.fmin.reduce(rates))
    weighted = found.weighted_seconds(dict.fromkeys(ends, (2, 3)), positions)
    np.testing.assert_allclose(weighted, seconds.sum(axis=0) / 2)


def test_rows_that_are_kept_or_dropped_equal_a_matrix_made_afresh(sparse, monkeypatch):
    monkeypatch.setattr(reach, "_KEPT_CELLS", 300)
    monkeypatch.setattr(reach, "_BLOCK_CELLS", 100)
    network, random = Network(sparse), np.random.default_rng(0)
    found, every = Measurements(sparse, taken_at=0).reach, [*network.names, "new", "newer"]
    for _ in range(30):
        ends, names = (random.permutation(every)[: random.integers(1, n)] for n in (12, 42))
        for asked in names, names[1:]:
            assert_like_matrices(found, network, ends.tolist(), [*asked.tolist(), "new"])


def test_settled_measurements_need_no_links_and_take_a_lower_bound_as_no_limit(sparse):
    measurements = Measurements(sparse, taken_at=0)
    measurements.settle()
    measurements = pickle.loads(pickle.dumps(measurements))
    names = measurements.network.names
    assert sparse.links
    assert not measurements.network.snapshot.links
    assert_like_matrices(measurements.reach, Network(sparse), names[:3], names)

    def unbounded(link):
        rate = link.bandwidth
        is_bound = rate and rate.lower_bound
        return replace(link, bandwidth=replace(rate, bytes_per_second=np.inf)) if is_bound else link

    at_best = Network(replace(sparse, links=list(map(unbounded, sparse.links))))
    for end in names[:8]:
        assert_like_matrices(measurements.reach_at_best, at_best, [end], names)


@pytest.mark.slow
def test_a_large_snapshot_is_read_by_a_process_that_may_die(sparse, monkeypatch):
    monkeypatch.setattr(snapshot_decoder, "LARGE_BYTES", 0)
    reader, packed = snapshot_decoder.SnapshotDecoder(), gzip.compress(sparse.to_json())
    try:
        with pytest.raises(InputError, match="not a netcost snapshot"):
            reader.decode(packed[:-20], 0, 0)
        delegated = reader.decode(packed, 7, 0)
        reader._process.kill()
        stood_in = reader.decode(packed, 7, 0)
    finally:
        reader.close()
    assert (bool(delegated.network.snapshot.links), delegated.taken_at) == (False, 7)
    for found in delegated, stood_in:
        nodes = found.network.snapshot.nodes
        assert (list(nodes), nodes[-1], len(nodes)) == (sparse.nodes, sparse.nodes[-1], 40)
        assert_like_matrices(found.reach, Network(sparse), ["node-0003"], found.network.names)


def test_a_process_that_hangs_is_given_up(sparse, monkeypatch):
    monkeypatch.setattr(snapshot_decoder, "LARGE_BYTES", 0)
    monkeypatch.setattr(snapshot_decoder, "_LONGEST_SECONDS", 0.05)
    reader, pipe = snapshot_decoder.SnapshotDecoder(), subprocess.PIPE
    reader._process = hung = subprocess.Popen(["sleep", "60"], stdin=pipe, stdout=pipe)
    assert reader.decode(gzip.compress(sparse.to_json()), 7, 0).taken_at == 7
    assert hung.returncode == -signal.SIGKILL


def contents(cluster):
    def keys(pods):
        return sorted(found.key for found in pods)

    return (
        cluster.namespaces,
        cluster.ledger.sums("ab").tolist(),
        [(+cluster.ledger.requests(name), keys(cluster.occupancy.on_node(name))) for name in "ab"],
        {key: keys(cluster.directory.siblings(found)) for key, found in cluster.pods.items()},
    )


CHANGES = st.tuples(st.integers(0, 3), st.sampled_from("xyz"), st.sampled_from([*"ab", "", "copy"]))


@given(st.lists(CHANGES))
def test_a_cluster_and_its_copies_never_see_each_others_changes(changes):
    nodes = [as_node(node(name)) for name in "ab"]
    clusters = [(Cluster.of(nodes=nodes), {})]
    for at, (which, name, change) in enumerate(changes):
        cluster, pods = clusters[which % len(clusters)]
        if change == "copy":
            clusters.append((cluster.copy(), dict(pods)))
        elif change:
            pods[name] = pod(name, on=change, owner=f"Job/{at % 2}", requests={"cpu": str(at % 3)})
            cluster.put_pod(as_pod(pods[name]))
        elif pods.pop(name, None):
            cluster.remove_pod(f"default/{name}")
    for cluster, pods in clusters:
        afresh = Cluster.of(nodes=nodes, pods=map(as_pod, pods.values()))
        assert contents(cluster) == contents(afresh)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["a/x", "a/y", "b/x", "", "-"]))))
def test_objects_by_key_and_their_copies_behave_as_dicts(changes):
    pairs = [(ByKey(), {})]
    for at, (which, key) in enumerate(changes):
        ours, plain = pairs[which % len(pairs)]
        if not key:
            pairs.append((ours.copy(), plain.copy()))
        elif at % 3:
            ours[key] = plain[key] = at
        else:
            assert ours.pop(key, None) == plain.pop(key, None)
    for ours, plain in pairs:
        assert (dict(ours), len(ours)) == (plain, len(plain))
        assert list(ours.values()) == [plain[key] for key in ours]


def test_many_candidates_have_their_own_sums_whether_measured_or_not(sparse):
    cluster = Cluster.of(nodes=[], snapshot=sparse)
    names = [f"node-{number:04}" for number in reversed(range(120))]
    for change in range(3):
        for at, name in enumerate(names):
            if at % 3 == change:
                cluster.remove_node(name)
            else:
                cluster.put_node(as_node(node(name, resources={"cpu": str(at)})))
        cpus = Candidates(names, cluster).sums[Sum.CPU_ALLOCATABLE]
        assert cpus.tolist() == [0 if at % 3 == change else 1000 * at for at in range(120)]
