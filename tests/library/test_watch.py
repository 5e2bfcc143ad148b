"""A scripted server stands in here, since a real API server does not show these faults on cue."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from lab.certificates import Authority
from netcost.errors import ConnectionFailedError, InputError, RefusedError
from netcost.kube import watch as watch_module
from netcost.kube.api import KubeApi
from netcost.kube.watch import Watch, list_objects
from netcost.model.addresses import Endpoint
from netcost.model.objects import Node
from netcost.serving import listening
from netcost.tls import presenting
from netcost.tls_listener import Tls
from tests.support import eventually, running


def node(name, version="1", **rest):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}, **rest}


class ScriptedServer:
    """Each watch takes the next list of events; one with no list left stays open and silent."""

    def __init__(self, directory):
        self.nodes, self.scripts, self.watched_from = [], [], []
        self.token, self.denials = "first", 0
        self.token_file, self.kubeconfig = directory / "token", directory / "kubeconfig"
        self.token_file.write_text("first\n")

    async def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response({"message": "Unauthorized"}, status=401)
        if self.denials:
            self.denials -= 1
            return web.json_response({"message": "Forbidden"}, status=403)
        if "watch" not in request.query:
            at = int(request.query.get("continue", 0))
            more = str(at + 1) if at + 1 < len(self.nodes) else ""
            metadata = {"resourceVersion": "1", "continue": more}
            return web.json_response({"metadata": metadata, "items": self.nodes[at : at + 1]})
        self.watched_from.append(request.query["resourceVersion"])
        response = web.StreamResponse()
        await response.prepare(request)
        if not self.scripts:
            await asyncio.Event().wait()
        for kind, content in self.scripts.pop(0):
            await response.write(json.dumps({"type": kind, "object": content}).encode() + b"\n")
        return response


@pytest.fixture
async def server(tmp_path):
    scripted, app = ScriptedServer(tmp_path), web.Application()
    app.router.add_get("/api/v1/nodes", scripted.answer)
    authority, pair = Authority(tmp_path), (tmp_path / "tls.crt", tmp_path / "tls.key")
    authority.issue("api", *pair)
    trust = {"certificate-authority": str(authority.certificate), "tls-server-name": "api"}
    async with listening(
        app, Endpoint("127.0.0.1", 0), tls=Tls(presenting(*pair).current)
    ) as endpoint:
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"https://{endpoint}"} | trust}],
            "users": [{"name": "u", "user": {"tokenFile": str(scripted.token_file)}}],
        }
        scripted.kubeconfig.write_text(json.dumps(config))
        yield scripted


@pytest.fixture
async def watch(server):
    server.changes = []

    def note(old, new):
        server.changes.append(tuple(each and each.metadata.name for each in (old, new)))

    async with KubeApi(server.kubeconfig) as api:
        yield Watch(api, "/api/v1/nodes", Node, on_change=note, renew_seconds=1)


@pytest.mark.slow
async def test_a_silent_watch_times_out_and_goes_on_from_its_last_version(server, watch):
    server.scripts = [[("ADDED", node("a", "5")), ("BOOKMARK", node("", "9"))]]
    async with running(watch.run()):
        await eventually(lambda: len(server.watched_from) == 3)
    assert server.watched_from == ["1", "9", "9"]
    assert server.changes == [(None, "a")]


async def test_a_410_inside_a_200_lists_again_and_the_deleted_disappear(server, watch):
    server.nodes = [node("kept"), node("deleted")]
    server.scripts = [[("ERROR", {"kind": "Status", "code": 410, "message": "too old"})]]
    async with running(watch.run()):
        await watch.synced.wait()
        server.nodes = [node("kept"), node("new")]
        await eventually(lambda: len(server.changes) == 4)
    assert server.changes[2:] == [("deleted", None), (None, "new")]
    assert {each.metadata.name for each in watch.objects.values()} == {"kept", "new"}


async def test_a_rotated_token_file_is_read_again(server, watch):
    server.token, server.nodes = "second", [node("a")]
    server.token_file.write_text("second")
    async with running(watch.run()):
        await eventually(watch.synced.is_set)
    assert server.changes == [(None, "a")]


async def test_only_a_lasting_denial_empties_an_optional_kind(server, watch, monkeypatch):
    monkeypatch.setattr(watch_module, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(watch_module, "_LONGEST_PAUSE_SECONDS", 0.001)
    server.nodes, server.scripts, watch._optional = [node("a")], [[]] * 100_000, True
    async with running(watch.run()):
        await watch.synced.wait()
        server.denials = 3
        await eventually(lambda: not server.denials)
        assert server.changes == [(None, "a")]
        monkeypatch.setattr(watch_module, "_DENIAL_SECONDS", 0.02)
        server.denials = 100_000
        await eventually(lambda: not watch.objects)


async def test_the_denials_of_two_restarts_do_not_add_up(monkeypatch):
    clock, ended = SimpleNamespace(now=0, monotonic=lambda: clock.now), asyncio.Event()
    monkeypatch.setattr(watch_module, "time", clock)
    monkeypatch.setattr(watch_module, "_LONGEST_PAUSE_SECONDS", 0)
    failures = [ConnectionFailedError("it was killed"), RefusedError("starting", status=403)] * 2

    class Api:
        async def call(self, *_, **__):
            return json.dumps({"metadata": {"resourceVersion": "1"}, "items": [node("a")]}).encode()

        async def lines(self, *_, **__):
            if failures:
                clock.now += 6
                raise failures.pop(0)
            ended.set()
            yield await asyncio.Future()

    gone = []
    watch = Watch(Api(), "/", Node, on_change=lambda old, _: gone.append(old), optional=True)
    async with running(watch.run()):
        await ended.wait()
    assert not any(gone)


async def test_an_object_that_cannot_be_read_does_not_stop_the_others(server, watch):
    server.nodes = [node("odd", spec={"unschedulable": "maybe"}), node("a")]
    server.scripts = [[("DELETED", node("a", "2"))]]
    async with running(watch.run()):
        await eventually(lambda: len(server.changes) == 2)
    assert server.changes == [(None, "a"), ("a", None)]


@pytest.mark.parametrize("content", ["", "not: a kubeconfig", "[", "- 1"])
async def test_a_broken_kubeconfig_is_named(tmp_path, content):
    (tmp_path / "config").write_text(content)
    with pytest.raises(InputError, match=f"cannot load Kubernetes access from {tmp_path}/config"):
        await KubeApi(tmp_path / "config").__aenter__()


async def test_a_missing_kubeconfig_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: there is no such file; give --kubeconfig"):
        await KubeApi(tmp_path / "absent").__aenter__()


async def test_a_server_that_is_not_kubernetes_is_named(server):
    server.nodes = "?"
    async with KubeApi(server.kubeconfig) as api:
        with pytest.raises(ConnectionFailedError, match="no Kubernetes list"):
            await list_objects(api, "/api/v1/nodes", Node)
