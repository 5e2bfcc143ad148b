"""The exporter with TLS, and with a token for reads."""

import asyncio
import base64
import re
import shutil
from contextlib import closing

import pytest
from click.testing import CliRunner
from yarl import URL

from lab.certificates import Authority
from lab.requirements import require_programs
from netcost.errors import ConnectionFailedError, InputError, RefusedError
from netcost.tls import presenting
from netcost.tls_listener import Tls
from netcost_cli.commands import doctor, exporter, matrix, nodes, plan, remeasure
from netcost_exporter.settings import AccessSettings

NAME = "exporter.netcost.svc"


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text("\ufeffonly-reads\r\n")
    return tmp_path / "token"


@pytest.fixture
def access(token_file):
    return AccessSettings(token="shared", read_token_file=token_file)


@pytest.fixture(scope="module")
def authorities(tmp_path_factory):
    require_programs("openssl")
    return [Authority(tmp_path_factory.mktemp(name)) for name in ("old", "new")]


@pytest.fixture
def pair(authorities, tmp_path):
    authorities[0].issue(NAME, *(files := (tmp_path / "tls.crt", tmp_path / "tls.key")))
    return files


async def status(rig, path, authorization=None, method="GET"):
    headers = {"Authorization": authorization} if authorization else {}
    async with rig.http.request(method, URL(path, encoded=True), headers=headers) as response:
        return response.status


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


async def test_every_route_but_the_health_checks_needs_a_token(rig, access):
    await rig.start(access=access)
    routes = [(r.method, r.resource.canonical) for r in rig.exporter.app.router.routes()]
    assert len(routes) > 30
    for method, route in ((method.replace("*", "GET"), route) for method, route in routes):
        path = re.sub(r"{\w+}", "a", route)
        for wrong in None, "Bearer only", basic(""), "Basic \u00e9", "Basic /w==":
            refused = await status(rig, path, wrong, method) == 401
            assert refused == (route not in ("/healthz", "/readyz")), (method, route, wrong)
        if method == "GET" and not route.startswith("/probe/"):
            for right in "Bearer only-reads", "Bearer shared", basic("only-reads"):
                assert await status(rig, path, right) not in (401, 403), route


@pytest.mark.parametrize(
    "path", ["/probe/v1/../../metrics", "/healthz/../metrics", "//metrics", "/%6detrics"]
)
async def test_another_spelling_of_a_path_needs_the_token_too(rig, access, path):
    await rig.start(access=access)
    # By hand, since an HTTP client would tidy the path.
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(rig.url).port)
    with closing(writer):
        writer.write(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        assert await reader.readline() == b"HTTP/1.1 401 Unauthorized\r\n"


async def test_neither_the_read_token_nor_a_browsers_password_can_write(rig, access):
    await rig.start(access=access)
    for method, path in ("POST", "/api/v1/remeasure"), ("PUT", "/api/v1/used-pairs"):
        assert await status(rig, path, "Bearer only-reads", method) == 403
        assert await status(rig, path, basic("shared"), method) == 401
        assert await status(rig, path, "Bearer shared", method) not in (401, 403)


async def test_a_new_read_token_replaces_the_old_at_once_and_none_opens_nothing(
    rig, access, token_file
):
    await rig.start(access=access)
    token_file.write_text("next")
    assert await status(rig, "/metrics", "Bearer next") == 200
    assert await status(rig, "/metrics", "Bearer only-reads") == 401
    for spoil in lambda: token_file.write_text(""), token_file.unlink:
        spoil()
        for token in "next", "":
            assert await status(rig, "/metrics", f"Bearer {token}") == 401


async def test_a_token_file_may_be_in_utf_16_and_a_bad_one_is_named(rig, access, token_file):
    token_file.write_text("only-reads\r\n", "utf-16")
    await rig.start(access=access)
    client = await rig.client_with(None, token_file=token_file)
    await client.snapshot()
    with pytest.raises(RefusedError, match="the read token may only read"):
        await client.remeasure()
    token_file.write_text("two\nlines")
    with pytest.raises(InputError, match=f"the token in {token_file} must be one line"):
        await client.snapshot()


async def test_a_client_checks_the_authority_and_the_name(rig, authorities, pair):
    await rig.start(tls=Tls(presenting(*pair).current))
    ours, other = (authority.certificate for authority in authorities)
    for options in {"ca_file": ours}, {"ca_file": other, "tls_server_name": NAME}, {}:
        with pytest.raises(ConnectionFailedError, match=r"not trusted.*--ca-file"):
            await (await rig.client_with(None, **options)).snapshot()
    await (await rig.client_with(None, ca_file=ours, tls_server_name=NAME)).snapshot()

    rig.url = rig.url.replace("https", "http")
    with pytest.raises(ConnectionFailedError, match="does it serve https"):
        await (await rig.client_with(None)).snapshot()
    with pytest.raises(InputError, match="is not https"):
        await rig.client_with(None, ca_file=ours)


async def test_https_to_a_plain_exporter_names_the_cause(rig):
    await rig.start()
    rig.url = rig.url.replace("http", "https")
    with pytest.raises(ConnectionFailedError, match=r"TLS failed: [A-Z_]+ \(does it serve plain"):
        await (await rig.client_with(None)).snapshot()


async def test_bodies_of_many_tls_records_pass_whole(rig, authorities, pair):
    await rig.start(tls=Tls(presenting(*pair).current))
    client = await rig.client_with(None, ca_file=authorities[0].certificate, tls_server_name=NAME)
    pairs = [(f"{number:060}", "b") for number in range(5000)]
    assert (await client.state_used_pairs(pairs)).measured == 0


async def test_both_ends_follow_a_renewal(rig, authorities, pair, tmp_path, caplog):
    await rig.start(tls=Tls(presenting(*pair).current))
    old, new = authorities
    trusted = shutil.copy(old.certificate, tmp_path / "ca.crt")

    async def connect(authority):
        client = await rig.client_with(None, ca_file=authority, tls_server_name=NAME)
        await client.findings()
        return client

    client = await connect(trusted)
    new.issue(NAME, pair[0], tmp_path / "next.key")
    await connect(old.certificate)
    assert "going on with the one before" in caplog.text

    (tmp_path / "next.key").replace(pair[1])
    with pytest.raises(ConnectionFailedError, match="not trusted"):
        await connect(old.certificate)
    await client.findings()  # Over the connection that it has.
    shutil.copy(new.certificate, trusted)
    await client.findings()


@pytest.mark.parametrize("module", [matrix, nodes, doctor])
async def test_a_command_reads_with_credentials(module, rig, access, authorities, pair):
    await rig.start(access=access, tls=Tls(presenting(*pair).current))
    environment = {
        "KUBECONFIG": "/none",
        "NETCOST_URL": rig.url,
        "NETCOST_CA_FILE": str(authorities[0].certificate),
        "NETCOST_TLS_SERVER_NAME": NAME,
    }

    async def invoke(command, *arguments, **variables):
        runner = CliRunner(env=environment | variables)
        return await asyncio.to_thread(runner.invoke, command, arguments)

    refused = (await invoke(module.command)).exception
    assert isinstance(refused, RefusedError)
    assert "set NETCOST_TOKEN" in str(refused)
    environment["NETCOST_TOKEN_FILE"] = str(access.read_token_file)
    assert (await invoke(module.command, "-ojson")).stdout.startswith("{")
    assert (await invoke(remeasure.command)).exception.status == 403
    assert (await invoke(remeasure.command, NETCOST_TOKEN="shared")).exit_code == 0


def test_plan_leaves_the_credentials_in_the_schedulers_settings_alone(tmp_path):
    (tmp_path / "settings.yaml").write_text("token-file: /in/its/pod\nca-file: /in/its/pod")
    given = [f"--config={tmp_path}/settings.yaml", f"--filename={tmp_path}/settings.yaml"]
    assert plan.command.make_context("plan", given).args == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--tls-cert-file={token}", "need each other"),
        ("--tls-cert-file={token} --tls-key-file={token}", "expected a PEM certificate"),
        ("--tls-secret=netcost/netcost-exporter", "needs --kubernetes"),
        ("--read-token-file={token}", "needs NETCOST_TOKEN"),
        ("--read-token-file={token} --token=only-reads", "not NETCOST_TOKEN's"),
        ("--read-token-file=/dev/null --token=shared", "must hold a token"),
        ("--probe-network=127.0.0.0/8", "needs --probe-account"),
    ],
)
def test_an_option_that_would_not_protect_is_refused(arguments, named, token_file):
    given = arguments.format(token=token_file).split()
    with pytest.raises(InputError, match=named):
        exporter.command.main([*given, "--listen=127.0.0.1:0"], standalone_mode=False)
