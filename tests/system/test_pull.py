"""Pulling from a real registry, and from a scripted one for its faults."""

import base64
import json
import os
import pty
import random
import signal
import subprocess
import tarfile
import threading
import time
import urllib.parse

import pytest

from harness.checks import assert_one_line, stored_content
from harness.images import Image, digest
from harness.processes import PATIENCE, wait_until
from harness.registries import BASIC, PASSWORD, USER, Registry, make_certificate, password_auth, sign_in
from oci_cases import entry, file

NOISE = entry("noise", tarfile.REGTYPE, 0o644, random.Random(1).randbytes(600_000))
IMAGE = Image([NOISE], [file("hello", "pulled\n")], script="cat /hello")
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


def test_pull_over_tls_with_a_password_and_a_private_authority(filled, folder):
    node, _ = filled
    tls = make_certificate(folder, "registry")
    secure = Registry(node.namespace, folder, 5001, tls=tls, auth=password_auth(folder))
    name = f"{secure.address}/team/app:1"
    assert_one_line(pull(node.start(), name), "not trusted", "images.registries")

    node.stop()
    node.configure(images={"registries": {secure.address: {"ca": str(tls[0])}}})
    assert_one_line(pull(node.start(), name), "wants credentials", f"docker login {secure.address}")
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


def signed_token(certificate, key, scope):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    kind, name, actions = scope.split(":")
    header = {"typ": "JWT", "alg": "RS256", "x5c": ["".join(certificate.read_text().splitlines()[1:-1])]}
    access = [{"type": kind, "name": name, "actions": actions.split(",")}]
    claims = {"iss": "tests", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
    text = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key], input=text)
    return (text + b"." + encode(signature)).decode()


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
    assert [request.path for request in empty.requests] == ["/prefix/v2/library/app/manifests/latest"]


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

    node, server = scripted(script)
    asking = (401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.2:5001/token"'}, b"")
    storage = serve(node.namespace, 5001, (lambda _: asking) if storage_asks else honest, host="127.0.0.2")
    sign_in(node, server.address)
    assert (pull(node, NAME).returncode != 0) == storage_asks
    assert [request.headers["Authorization"] for request in storage.requests] == [None]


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


def test_a_connection_serves_the_next_request_and_no_proxy_is_used(make_node, serve):
    def script(request):
        request.protocol_version, request.close_connection = "HTTP/1.1", False
        clients.append(request.client_address)
        return honest(request)

    clients = []
    node = make_node(images={"registries": {"127.0.0.1:5009": {"mirrors": ["http://127.0.0.1:5000"]}}})
    node.env["http_proxy"] = node.env["ALL_PROXY"] = "http://127.0.0.1:5001"
    serve(node.namespace, 5000, script)
    proxy = serve(node.namespace, 5001, lambda _: NOT_FOUND)
    assert pull(node.start(), NAME).returncode == 0
    assert clients[0] == clients[1]
    assert proxy.requests == []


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
