# SPDX-License-Identifier: Apache-2.0
"""Pulling from a real registry, and from a scripted one for its faults."""

import base64
import email.utils
import json
import os
import pty
import random
import re
import shutil
import signal
import tarfile
import threading
import time
import urllib.parse

import pytest

from harness.checks import assert_one_line, stored_content
from harness.images import Image, digest
from harness.processes import PATIENCE, wait_until
from harness.projects import service
from harness.registries import (
    BASIC,
    PASSWORD,
    USER,
    Registry,
    make_certificate,
    password_auth,
    proxy_into,
    sign_in,
    signed_token,
)
from oci_cases import entry, file

NOISE = entry("noise", tarfile.REGTYPE, 0o644, random.Random(1).randbytes(600_000))
IMAGE = Image([NOISE], [file("hello", "pulled\n")], script="cat /hello")
REMOTE = "192.0.2.2"
NOT_FOUND = (404, {}, b"<html>no</html>")


@pytest.fixture
def filled(make_node, folder):
    """A node that is not yet started, and an open registry beside it that holds team/app:1."""
    node = make_node()
    registry = Registry(node.namespace, folder, 5000)
    registry.push(IMAGE.save(folder / "app.tar"), "team/app:1")
    return node, registry


def pull(node, name):
    return node.berth("image", "pull", name, check=False)


def add_remote_address(namespace):
    """One that does not count as loopback."""
    namespace.run("ip", "address", "add", REMOTE, "dev", "lo")
    return namespace


def seeing(source, target):
    """A wrapper for a daemon that has `source` in place of the machine's `target`."""
    return "unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', source, target


def test_pull_over_tls_with_a_password_and_a_private_authority(filled, folder):
    node, _ = filled
    tls = make_certificate(folder, "registry", REMOTE)
    secure = Registry(add_remote_address(node.namespace), folder, 5001, REMOTE, tls=tls, auth=password_auth(folder))
    name = f"{secure.address}/team/app:1"
    assert_one_line(pull(node.start(), name), "not trusted", "images.registries")

    node.stop()
    node.configure(images={"registries": {secure.address: {"ca": str(tls[0])}}})
    assert_one_line(pull(node.start(), name), "wants credentials", f"berth login {secure.address}")
    sign_in(node, secure.address, "wrong")
    assert_one_line(pull(node, name), "refused the credentials")
    sign_in(node, secure.address)
    done = node.berth("run", name)
    assert (done.stdout, done.stderr) == ("pulled\n", "")
    assert_one_line(pull(node, f"{secure.address}/team/app:2"), "does not have it")
    assert PASSWORD not in node.log.read_text()


def test_a_certificate_for_another_host_is_refused(filled, folder):
    node, _ = filled
    tls = make_certificate(folder, "other", "127.0.0.9")
    secure = Registry(node.namespace, folder, 5001, tls=tls)
    node.configure(images={"registries": {secure.address: {"ca": str(tls[0])}}})
    assert_one_line(pull(node.start(), f"{secure.address}/team/app:1"), "not trusted", "127.0.0.1'")


def test_an_insecure_or_loopback_registry_may_sign_its_own_certificate(filled, folder, serve):
    node, _ = filled
    tls = make_certificate(folder, "registry", REMOTE)
    remote = Registry(add_remote_address(node.namespace), folder, 5001, REMOTE, tls=tls)
    local = Registry(node.namespace, folder, 5001, tls=tls)
    leading_away = serve(
        node.namespace, 5002, lambda it: (307, {"Location": f"https://{remote.address}{it.path}"}, b"")
    )
    mirrors = {"mirrors": [f"http://{leading_away.address}"]}
    node.configure(images={"registries": {remote.address: {"insecure": True}, "127.0.0.1:5009": mirrors}})
    node.start()
    for registry in (remote, local):
        node.berth("image", "pull", f"{registry.address}/team/app:1")
    assert_one_line(pull(node, "127.0.0.1:5009/team/app:1"), f"the certificate of {remote.address} is not trusted")


@pytest.mark.parametrize("place", ["berthd.yaml", "certs.d"])
def test_a_client_certificate_is_shown(filled, folder, place):
    node, _ = filled
    tls, client = make_certificate(folder, "registry", REMOTE), make_certificate(folder, "client")
    secure = Registry(add_remote_address(node.namespace), folder, 5001, REMOTE, tls=tls, client_ca=client[0])
    name = f"{secure.address}/team/app:1"
    (certificates := folder / "docker/certs.d" / secure.address).mkdir(parents=True)
    shutil.copy(tls[0], certificates / "ca.crt")
    wrapper = seeing(folder / "docker", "/etc/docker")
    assert_one_line(pull(node.start(*wrapper), name), "client certificate")
    if place == "certs.d":
        shutil.copy(client[0], certificates / "me.cert")
        assert_one_line(pull(node, name), "has no me.key")
        shutil.copy(client[1], certificates / "me.key")
    else:
        node.stop()
        node.configure(images={"registries": {secure.address: {"cert": str(client[0]), "key": str(client[1])}}})
        node.start(*wrapper)
    node.berth("image", "pull", name)


def test_a_registry_with_no_port_in_its_name_may_be_on_port_80(filled, folder):
    node, _ = filled
    Registry(add_remote_address(node.namespace), folder, 80, REMOTE)
    Registry(node.namespace, folder, 80)
    node.start().berth("image", "pull", "localhost/team/app:1")
    assert_one_line(pull(node, f"{REMOTE}/team/app:1"), "Connection refused")
    node.stop()
    node.configure(images={"registries": {REMOTE: {"insecure": True}}})
    node.start().berth("image", "pull", f"{REMOTE}/team/app:1")


def test_dead_ipv6_addresses_do_not_hold_up_a_pull(filled, folder):
    node, _ = filled
    dead = [f"2001:db8::{number}" for number in (1, 2, 3)]
    for address in dead:
        node.namespace.run("ip", "address", "add", address, "dev", "lo", "nodad")
    rules = "table ip6 dead { chain in { type filter hook input priority 0; tcp dport 5000 counter drop; }; }"
    node.namespace.run("nft", rules)
    (folder / "hosts").write_text("".join(f"{address} registry.test\n" for address in (*dead, "127.0.0.1")))
    node.configure(images={"registries": {"registry.test:5000": {"insecure": True}}})
    node.start(*seeing(folder / "hosts", "/etc/hosts"))
    began = time.monotonic()
    node.berth("image", "pull", "registry.test:5000/team/app:1")
    assert time.monotonic() - began < 9
    assert "packets 0 " not in node.namespace.run("nft", "list table ip6 dead").stdout


def test_a_pull_goes_through_the_daemons_proxy_unless_it_is_exempt(filled, folder, peer, serve):
    node, near = filled
    tls = make_certificate(folder, "registry", REMOTE)
    secure = Registry(add_remote_address(peer), folder, 5001, REMOTE, tls=tls)
    plain = Registry(peer, folder, 5002, REMOTE)
    proxy = serve(node.namespace, 3128, proxy_into(peer))
    url = f"http://{USER}:{urllib.parse.quote(PASSWORD)}@{proxy.address}"
    node.configure(images={"registries": {secure.address: {"ca": str(tls[0])}, plain.address: {"insecure": True}}})
    node.start("env", f"HTTPS_PROXY={url}", f"http_proxy={url}", f"NO_PROXY=example.test, {REMOTE}:5003")

    node.berth("image", "pull", f"{near.address}/team/app:1")
    assert_one_line(pull(node, f"{REMOTE}:5003/team/app:1"), "Network is unreachable")
    assert proxy.requests == []
    for registry, method in ((secure, "CONNECT"), (plain, "GET")):
        node.berth("image", "prune", "--all")
        assert node.berth("run", f"{registry.address}/team/app:1").stdout == "pulled\n"
        assert proxy.requests[-1].command == method

    node.stop()
    for wrong, why in ((f"{USER}:hush@{proxy.address}", "HTTP 407"), (f"{USER}:hush@bad host", "malformed")):
        refused = pull(node.start("env", f"HTTPS_PROXY={wrong}"), f"{secure.address}/team/app:1")
        assert_one_line(refused, "through the proxy", why)
        assert "hush" not in refused.stderr + node.log.read_text()
        node.stop()


def test_an_unchanged_tag_is_pulled_again_with_no_get_of_a_manifest(filled, folder):
    node, registry = filled
    name = f"{registry.address}/team/app:1"
    node.start()
    for _ in range(3):
        assert node.berth("run", "--pull", "always", name).stdout == "pulled\n"
    assert re.findall(r'"(\w+) /v2/team/app/manifests/.*"berth/', registry.log.read_text()) == ["GET", "HEAD", "HEAD"]
    registry.push(Image(script="echo newer").save(folder / "newer.tar"), "team/app:1")
    assert node.berth("run", "--pull", "always", name).stdout == "newer\n"


def test_pulling_again_repairs_a_layer_and_its_blob(filled):
    node, registry = filled
    name = f"{registry.address}/team/app:1"
    node.start().berth("image", "pull", name)
    blobs = [node.data / "images/blobs" / layer[7:] for layer in IMAGE.layers]
    next(node.data.glob("images/layers/*/hello")).unlink()
    for blob in blobs[1:]:
        blob.write_bytes(blob.read_bytes()[::-1])
    assert node.berth("run", "--pull", "always", name).stdout == "pulled\n"
    node.berth("image", "pull", name)
    assert [digest(blob.read_bytes()) for blob in blobs] == IMAGE.layers


def basic_entry(password):
    return {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}


def test_the_right_one_of_several_stored_logins_is_sent(filled, folder):
    node, _ = filled
    host = Registry(node.namespace, folder, 5001, auth=password_auth(folder)).address
    name = f"{host}/team/app:1"
    right, wrong = basic_entry(PASSWORD), basic_entry("wrong")
    node.start()
    for auths in [
        {f"https://{host}/v1/{it}": wrong if it else right for it in ("", "access-token", "refresh-token")},
        {f"https://{host}/v1/access-token": wrong, f"https://{host}/some/path": right},
        {host: right, f"https://{host}": wrong},
        {f"{host}/team": right, f"{host}/te": wrong, host: wrong, f"{host}/team/other": wrong},
    ]:
        (node.folder / "config.json").write_text(json.dumps({"auths": auths}))
        node.berth("image", "pull", name)

    sign_in(node, host, "wrong")
    text = json.dumps({"auths": {host: right}})
    node.berth("image", "pull", name, env={**node.env, "DOCKER_AUTH_CONFIG": text})
    assert_one_line(pull(node, name), "refused the credentials")
    (node.folder / "auth.json").write_text(text)
    node.berth("image", "pull", name)

    (node.folder / "config.json").unlink()
    (folder / "containers").mkdir()
    (node.folder / "auth.json").rename(folder / "containers/auth.json")
    podman = {"REGISTRY_AUTH_FILE": "", "XDG_RUNTIME_DIR": str(folder), "XDG_CONFIG_HOME": str(node.folder)}
    node.berth("image", "pull", name, env={**node.env, **podman})


@pytest.mark.parametrize("entries", [(), ("", "access-token", "refresh-token")])
def test_a_helper_is_asked_for_docker_hub_by_the_key_that_docker_uses(filled, folder, entries):
    node, registry = filled
    hub = "https://index.docker.io/v1/"
    helper = folder / "docker-credential-test"
    helper.write_text(f"#!/bin/sh\ncat >'{folder}/asked'; exit 1\n")
    helper.chmod(0o755)
    node.env["PATH"] += f":{folder}"
    config = {"credsStore": "test", "auths": {hub + entry: {} for entry in entries}}
    (node.folder / "config.json").write_text(json.dumps(config))
    node.configure(images={"registries": {"docker.io": {"mirrors": [f"http://{registry.address}"]}}})
    node.start().berth("image", "pull", "team/app:1")
    assert (folder / "asked").read_text() == hub


def test_pull_with_a_token_from_a_credential_helper(filled, folder, serve):
    node, _ = filled
    signer = make_certificate(folder, "signer")

    def issue(request):
        query = urllib.parse.parse_qs(urllib.parse.urlparse(request.path).query)
        if request.headers["Authorization"] != BASIC:
            return 401, {}, b""
        return 200, {}, json.dumps({"token": signed_token(*signer, query["scope"][0])}).encode()

    realm = f"http://{serve(node.namespace, 5002, issue).address}/token"
    auth = {"token": {"realm": realm, "service": "registry", "issuer": "tests", "rootcertbundle": str(signer[0])}}
    name = f"{Registry(node.namespace, folder, 5001, auth=auth).address}/team/app:1"
    assert_one_line(pull(node.start(), name), "wants credentials")

    helper = folder / "docker-credential-test"
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get 127.0.0.1:5001' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    (node.folder / "config.json").write_text(json.dumps({"credHelpers": {"127.0.0.1:5001": "test"}}))
    node.env["PATH"] += f":{folder}"
    assert node.berth("run", name).stdout == "pulled\n"


def test_docker_types_zstd_and_digests_pull_and_shared_layers_are_fetched_once(filled, folder):
    node, registry = filled
    registry.push(folder / "app.tar", "team/app:docker", "--format", "v2s2")
    registry.push(folder / "app.tar", "team/zstd:1", "--dest-compress-format", "zstd", "--dest-compress")
    node.start()
    for name in ("team/app:1", "team/app:docker", "team/zstd:1", f"team/app@{IMAGE.digest}"):
        assert node.berth("run", "--pull", "always", f"{registry.address}/{name}").stdout == "pulled\n"
    fetches = [
        line for line in registry.log.read_text().splitlines() if f'"GET /v2/team/app/blobs/{IMAGE.layers[1]}' in line
    ]
    assert len(fetches) == 1
    assert len(list(node.data.glob("images/layers/*"))) == 3


def test_a_short_name_comes_from_the_first_mirror_that_has_it(filled, folder, serve):
    node, registry = filled
    registry.push(folder / "app.tar", "library/app:latest")
    empty = serve(node.namespace, 5001, lambda _: NOT_FOUND)
    mirrors = ["http://127.0.0.1:5009", f"http://{empty.address}/prefix", f"http://{registry.address}"]
    node.configure(images={"registries": {"docker.io": {"mirrors": mirrors}}})
    assert node.start().berth("run", "app").stdout == "pulled\n"
    assert [request.path for request in empty.requests] == ["/prefix/v2/library/app/manifests/latest", "/prefix/v2/"]


def test_plain_http_beyond_loopback_must_be_asked_for(make_node, peer, folder):
    node = make_node()
    node.namespace.connect_to(peer, "192.0.2.1", "192.0.2.2")
    registry = Registry(peer, folder, 5000, host="192.0.2.2")
    registry.push(IMAGE.save(folder / "app.tar"), "app:1")
    assert_one_line(pull(node.start(), "192.0.2.2:5000/app:1"), "does not speak TLS", "insecure")
    node.stop()
    node.configure(images={"registries": {registry.address: {"insecure": True}}})
    assert pull(node.start(), "192.0.2.2:5000/app:1").returncode == 0


def test_progress_shows_on_a_terminal(filled):
    node, registry = filled
    terminal, device = pty.openpty()
    client = node.start().spawn("image", "pull", f"{registry.address}/team/app:1", stderr=device)
    assert IMAGE.digest.encode() in client.communicate()[0]
    shown = os.read(terminal, 65536)
    os.close(terminal)
    os.close(device)
    assert b"3 of 3 layers" in shown


def honest(request):
    kind, name = request.path.split("/")[-2:]
    return 200, {}, IMAGE.blob(IMAGE.digest if kind == "manifests" else name)


def is_noise(request):
    return request.path.endswith(IMAGE.layers[1])


@pytest.fixture
def scripted(make_node, serve):
    """Starts a node whose one registry is a script. The image is called NAME."""

    def start(script):
        node = make_node(images={"registries": {"127.0.0.1:5009": {"mirrors": ["http://127.0.0.1:5000"]}}})
        return node.start(), serve(node.namespace, 5000, script)

    return start


NAME = "127.0.0.1:5009/app"


def test_a_token_that_expires_in_mid_pull_is_renewed(scripted):
    uses = {}

    def script(request):
        if request.path.startswith("/token"):
            uses[token := str(len(uses))] = 0
            return 200, {}, json.dumps({"access_token": token}).encode()
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in uses or (token == "0" and uses[token] == 2):
            return 401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.1:5000/token",service="s"'}, b""
        uses[token] += 1
        return honest(request)

    node, server = scripted(script)
    assert node.berth("run", NAME).stdout == "pulled\n"
    assert len(uses) >= 2
    assert server.requests[1].path == "/token?service=s&scope=repository%3Aapp%3Apull"


def test_an_identity_token_is_traded_by_post(scripted):
    def script(request):
        if b"refresh_token=kept%2Fsecret" in request.body:
            return 200, {}, b'{"access_token": "good"}'
        challenge = (401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.1:5000/token"'}, b"")
        return honest(request) if request.headers["Authorization"] == "Bearer good" else challenge

    node, server = scripted(script)
    (node.folder / "config.json").write_text(json.dumps({"auths": {server.address: {"identitytoken": "kept/secret"}}}))
    assert pull(node, NAME).returncode == 0


@pytest.mark.parametrize("storage_asks", [False, True])
def test_credentials_do_not_follow_a_redirect_to_another_host(scripted, serve, storage_asks):
    def script(request):
        if request.headers["Authorization"] != BASIC:
            return 401, {"WWW-Authenticate": 'Basic realm="r"'}, b""
        return (
            (307, {"Location": f"http://127.0.0.2:5001{request.path}"}, b"") if is_noise(request) else honest(request)
        )

    def store(request):
        if request.path.startswith("/token"):
            return 200, {}, b'{"token": "anonymous"}'
        asking = (401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.2:5001/token"'}, b"")
        return asking if storage_asks and not request.headers["Authorization"] else honest(request)

    node, server = scripted(script)
    storage = serve(node.namespace, 5001, store, host="127.0.0.2")
    sign_in(node, server.address)
    assert node.berth("run", NAME).stdout == "pulled\n"
    expected = [None, None, "Bearer anonymous"] if storage_asks else [None]
    assert [request.headers["Authorization"] for request in storage.requests] == expected
    assert "Bearer anonymous" not in [request.headers["Authorization"] for request in server.requests]


@pytest.mark.parametrize("status", [403, 404])
def test_a_registry_that_challenges_only_at_its_top_is_signed_in_to(scripted, status):
    def script(request):
        if request.path == "/v2/":
            return 401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.1:5000/token",scope="*"'}, b""
        if request.path.endswith("scope=repository%3Aapp%3Apull"):
            return 200, {}, b'{"token": "good"}'
        return honest(request) if request.headers["Authorization"] == "Bearer good" else (status, {}, b"")

    scripted(script)[0].berth("image", "pull", NAME)


def test_each_request_may_be_reset_once(scripted):
    seen = set()

    def script(request):
        if request.path not in seen:
            seen.add(request.path)
            return request.reset()
        if request.path.startswith("/token"):
            return 200, {}, b'{"token": "good"}'
        challenge = (401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.1:5000/token"'}, b"")
        return honest(request) if request.headers["Authorization"] else challenge

    assert scripted(script)[0].berth("run", NAME).stdout == "pulled\n"


def test_a_pull_outlasts_a_registry_that_goes_away_and_comes_back(scripted, serve):
    gone = threading.Event()

    def script(request):
        if not is_noise(request):
            return honest(request)
        request.begin(200, {"Content-Length": len(honest(request)[2])})
        request.wfile.write(honest(request)[2][:250_000])
        server.close()
        gone.set()
        return request.reset()

    node, server = scripted(script)
    client = node.spawn("run", NAME)
    assert gone.wait(PATIENCE)
    time.sleep(2)
    serve(node.namespace, 5000, honest)
    assert client.communicate() == (b"pulled\n", b"")


def test_a_download_may_break_any_number_of_times_while_it_gets_further(scripted):
    def script(request):
        if not is_noise(request):
            return honest(request)
        rest = honest(request)[2][int(request.headers.get("Range", "bytes=0-")[6:-1]) :]
        request.begin(206, {"Content-Length": len(rest)})
        request.wfile.write(rest[:70_000])
        return None

    assert scripted(script)[0].berth("run", NAME).stdout == "pulled\n"


def test_a_registry_may_be_busy_for_seconds_and_is_left_alone_until_the_date_that_it_gives(scripted):
    def script(request):
        if not ready:
            ready.append(int(time.time()) + 4)
            return 503, {"Retry-After": email.utils.formatdate(ready[0], usegmt=True)}, b""
        return honest(request) if time.time() >= ready[0] else (418, {}, b"")

    ready = []
    scripted(script)[0].berth("image", "pull", NAME)


def test_what_will_not_pass_is_not_waited_for(scripted):
    node, server = scripted(lambda _: (429, {"Retry-After": 3600}, b""))
    began = time.monotonic()
    assert_one_line(pull(node, NAME), "HTTP 429", "Connection refused")
    assert (len(server.requests), time.monotonic() - began < 5) == (1, True)


def test_a_busy_registry_is_asked_again_and_a_broken_one_quoted(scripted):
    answers = [(429, {}, b"slow down"), (503, {"Retry-After": 0}, b"")]
    node, _ = scripted(lambda request: answers.pop(0) if answers else honest(request))
    assert pull(node, NAME).returncode == 0
    answers.append((418, {}, b"<h1>Short\nand \x1b[1mstout</h1>"))
    assert_one_line(pull(node, NAME), r"HTTP 418: <h1>Short and \x1b[1mstout")


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_download_that_breaks_is_resumed(scripted, honours_range):
    def script(request):
        body = honest(request)[2]
        if is_noise(request) and "Range" not in request.headers:
            request.begin(200, {"Content-Length": len(body)})
            request.wfile.write(body[:250_000])
            return None
        return (206, {}, body[250_000:]) if is_noise(request) and honours_range else (200, {}, body)

    node, server = scripted(script)
    assert node.berth("run", NAME).stdout == "pulled\n"
    assert [request.headers["Range"] for request in server.requests if is_noise(request)] == [None, "bytes=250000-"]


def test_a_connection_serves_the_next_request(scripted):
    def script(request):
        request.protocol_version, request.close_connection = "HTTP/1.1", False
        clients.append(request.client_address)
        return honest(request)

    clients = []
    assert pull(scripted(script)[0], NAME).returncode == 0
    assert clients[0] == clients[1]


def test_layers_download_at_the_same_time(scripted):
    together = threading.Barrier(3)

    def script(request):
        if request.path.split("/")[-1] in IMAGE.layers:
            together.wait(PATIENCE)
        return honest(request)

    assert pull(scripted(script)[0], NAME).returncode == 0


def test_content_that_is_not_what_was_asked_for_is_refused(scripted):
    node, _ = scripted(lambda request: (200, {}, honest(request)[2][::-1]) if is_noise(request) else honest(request))
    assert_one_line(pull(node, NAME), "layer 2: the digest is")
    assert_one_line(pull(node, f"{NAME}@{digest(b'other')}"), "the manifest: the digest is")
    assert stored_content(node) == []


@pytest.mark.parametrize("victim", ["client", "daemon"])
def test_an_interrupted_pull_leaves_nothing(scripted, victim):
    stalled, released = threading.Event(), threading.Event()

    def script(request):
        if not is_noise(request) or released.is_set():
            return honest(request)
        request.begin(200, {"Content-Length": len(honest(request)[2])})
        request.wfile.write(honest(request)[2][:300_000])
        stalled.set()
        released.wait(PATIENCE)
        return None

    node, _ = scripted(script)
    client = node.spawn("image", "pull", NAME)
    wait_until(lambda: stalled.is_set() and list(node.data.glob("images/scratch/*/layer1/noise")), "half a layer")
    if victim == "daemon":
        node.stop(signal.SIGKILL)
        node.start()
    client.kill()
    client.communicate()
    wait_until(lambda: stored_content(node) == [], "the scraps to go")
    assert node.json("image", "ls") == []
    released.set()
    assert node.berth("run", NAME).stdout == "pulled\n"


def test_a_controller_that_is_short_of_room_drops_the_pulled_images_that_nothing_needs(cluster, folder):
    controller = cluster.start(1, disk={"collect_below": "100%", "keep_for": "1s"}).controller
    registry = Registry(controller.namespace, folder, 5000)
    for name in ("used", "unused"):
        registry.push(Image([file(name)]).save(folder / "app.tar"), name)
    cluster.shop.apply({"web": service(image=f"{registry.address}/used", pull_policy="missing")})
    controller.berth("image", "pull", f"{registry.address}/unused")
    wait_until(lambda: "unused:latest was removed" in controller.log.read_text(), "a collection")
    assert [row["name"].split("/")[-1] for row in controller.json("image", "ls")] == ["used:latest", "busybox:latest"]
