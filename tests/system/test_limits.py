# SPDX-License-Identifier: Apache-2.0
"""Each input has a limit, past which comes a quick refusal in bounded memory; and nobody waits for one who stalls."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import ssl
import subprocess
import tarfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import oci_cases
from harness.checks import assert_one_line, stored_content
from harness.engine import Engine
from harness.images import Image, digest
from harness.node import BERTH, Node
from harness.processes import BUILD, PATIENCE, SANITIZED, scratch_folder, wait_until
from harness.projects import Project, service
from harness.registries import make_certificate

pytestmark = pytest.mark.slow

MIB = 1 << 20
QUICK = PATIENCE / 4
OPTIMISED = BUILD.name != "build-dev"


@contextlib.contextmanager
def quickly():
    began = time.monotonic()
    yield
    assert SANITIZED or time.monotonic() - began < QUICK


def assert_small(node, mebibytes):
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1])
    assert SANITIZED or peak < mebibytes * 1024
    assert node.sh("echo served").stdout == "served\n"


def one_service(keys):
    return f"services:\n  a:\n    image: x\n    {keys}\n"


ALIASES = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
BIG = {".env": lambda: f"BIG={'x' * MIB}"}


def lines(pattern, count):
    return "".join(pattern.replace("@", str(n)) + "\n" for n in range(count))


def services(keys, count=1000):
    return "services:\n" + lines(f"  s@: {{image: busybox, {keys}}}", count)


def case(refusal, compose, others=()):
    """Texts are made only when they are needed."""
    return refusal, {"compose.yaml": compose, **dict(others)}


FILES = {
    "size": case("larger than 2097152 bytes", lambda: "#" * (2 * MIB + 1)),
    "depth": case("values are nested more than 64 deep", lambda: "[" * 2 * MIB),
    "aliases": case("too large once its aliases", lambda: ALIASES),
    "values": case("more than 200000 values", lambda: "x-a:\n" + ("- [" + "x," * 1000 + "x]\n") * 600),
    "brackets": case("in brackets is too large", lambda: "[" + ("[" + "x," * 1000 + "x],") * 1000 + "]"),
    "lines": case("indent with spaces", lambda: "\n" * 2_000_000 + "a:\n\tb: 1\n\tc: 2"),
    "replicas": case("between 0 and 10000", lambda: one_service("deploy: {replicas: 10001}")),
    "services": case("at most 1000 services", lambda: services("", 1001)),
    "all replicas": case("at most 100000 replicas", lambda: services("scale: 10000", 11)),
    "keys": case("at most 10000 keys", lambda: one_service("environment: {" + lines("     v@: x,", 100_000) + "    }")),
    "items": case("at most 10000 items", lambda: one_service("environment:\n" + lines("    - v@=x", 100_000))),
    "variable": case("8.0 MiB of text", lambda: one_service("environment:\n" + lines("    - v@=$BIG", 9000)), BIG),
    "passed variable": case("8.0 MiB of text", lambda: services("environment: [BIG]"), BIG),
    "variable in .env": case(
        ".env: line ", lambda: services("", 1), {".env": lambda: BIG[".env"]() + lines("\nv@=$BIG", 9000)}
    ),
    "env file of long values": case(
        "8.0 MiB of text", lambda: services("env_file: e"), {"e": lambda: lines(f"v@={'x' * 1900}", 1000)}
    ),
    "env file of many values": case(
        "more than 10000 variables", lambda: services("env_file: e"), {"e": lambda: lines("v@=x", 190_000)}
    ),
    "env file for many": case("200000 values", lambda: services("env_file: e"), {"e": lambda: lines("v@=x", 9000)}),
    "raw env file": case(
        "200000 values", lambda: services("env_file: [{path: e, format: raw}]"), {"e": lambda: "a=\n" * 600_000}
    ),
    "env file of comments": case(
        "of env files", lambda: services("env_file: e"), {"e": lambda: lines("#" * 1900, 1000)}
    ),
    "port range": case(
        'compose.yaml:4:13: service "a": "1-65535:1-65535" is 65535 ports',
        lambda: one_service("ports: [1-65535:1-65535]"),
    ),
    "port ranges": case("200000 values", lambda: services("ports: [1-10000]")),
    "words": case("at most 10000 words", lambda: one_service("command: " + "a " * 1_000_000)),
    "options": case("is not a volume like", lambda: one_service(f"volumes: ['a:/b:{',' * 1_000_000}']")),
    "addresses": case("200000 values", lambda: one_service(f"extra_hosts: ['a={',' * 1_000_000}']")),
    "extended": case(
        "200000 values", lambda: services("extends: a") + "  a:\n    environment:\n" + lines("      v@: x", 9000)
    ),
    "extends chain": case(
        "more than 64 services extend each other",
        lambda: "services:\n" + "".join(f"  s{n}: {{extends: s{n + 1}}}\n" for n in range(99)),
    ),
    "included": case("of YAML", lambda: "include:\n" + "- e\n" * 999, {"e": lambda: lines("#" * 1900, 1000)}),
    "secret": case(
        'service "s2": with this service the project is too large to apply',
        lambda: services("secrets: [e]") + "secrets: {e: {file: e}}",
        {"e": lambda: "x" * MIB},
    ),
    "secret of one service": case(
        "too large to apply",
        lambda: one_service("secrets:\n" + lines("    - {source: e, target: t@}", 9000)) + "secrets: {e: {file: e}}",
        {"e": lambda: "x" * MIB},
    ),
}


@pytest.fixture(scope="module")
def idle_node():
    with scratch_folder() as path, contextlib.closing(Node(path)) as shared:
        yield shared.start()


@pytest.mark.xdist_group("files")
@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(idle_node, folder, name):
    refusal, files = FILES[name]
    for file, text in files.items():
        (folder / file).write_text(text())
    bounded = [] if SANITIZED else ["prlimit", f"--data={90 * MIB}"]
    began = os.times()
    done = subprocess.run(
        [*bounded, BERTH, "-p", "big", "apply"],
        cwd=folder,
        env=idle_node.env,
        timeout=PATIENCE,
        capture_output=True,
        text=True,
        check=False,
    )
    used = sum(os.times()[2:4]) - sum(began[2:4])
    assert_one_line(done, refusal, code=1)
    assert SANITIZED or used < (2 if OPTIMISED else QUICK)
    assert idle_node.json("ps") == []


@pytest.mark.xdist_group("files")
def test_large_files_that_can_be_applied_are_read(idle_node, folder):
    (folder / "e").write_text(lines("# " + "x" * 200, 100) + lines("v@=x", 50))
    config = {"content": "[" + "0," * 500_000 + "0]"}
    (folder / "compose.yaml").write_text(services("env_file: e") + f"configs: {{c: {json.dumps(config)}}}")
    (folder / "turn.yaml").write_text("services: {s0: {ports: [49152-65535:49152-65535/udp], configs: [c]}}")
    read = json.loads(idle_node.berth("config", "--json", "-f", "compose.yaml", "-f", "turn.yaml", cwd=folder).stdout)
    assert (len(read["services"]["s0"]["ports"]), len(read["services"]["s999"]["environment"])) == (16384, 50)
    assert read["configs"]["c"]["content"] == config["content"]


def test_a_file_at_the_limits_is_read_quickly(own_node):
    Project(own_node, "shop").file.write_text(
        one_service("environment: {" + "".join(f"v{n}: x," for n in range(10_000)) + "}")
        + "".join(f"  s{n}: {{image: busybox, depends_on: [a]}}\n" for n in range(999))
    )
    with quickly():
        assert len(own_node.json("config", "-f", own_node.folder / "shop/compose.yaml")["services"]) == 1000


def connect(node):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect(str(node.socket))
    return client


def answer_to(node, *pieces):
    with connect(node) as client:
        with contextlib.suppress(BrokenPipeError):
            for piece in pieces:
                client.sendall(piece)
        return client.recv(65536).decode()


def test_a_request_past_a_limit(own_node):
    def post(body):
        return b"POST /api/jobs HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body), body

    chunked = [
        b"POST /api/jobs HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
        *[b"100000\r\n" + bytes(MIB) + b"\r\n"] * 500,
    ]
    variables = {"image": "absent", "env": {f"v{n}": "" for n in range(190_000)}}
    for refusal, request in {
        "header limit": [b"GET /", b"a" * MIB],
        "larger than 4194304 bytes": chunked,
        "more than 100 deep": post(b"[" * MIB),
        "more than 200000 values": post(b"[" + b"0," * (MIB * 2 - 2) + b"0]"),
        "at most 10000 variables": post(json.dumps(variables).encode()),
    }.items():
        with quickly():
            assert re.search(f"(?s)^HTTP/1.1 40[04].*{refusal}", answer_to(own_node, *request))
    assert_small(own_node, 100)


def layer_of(node, stream):
    """An image whose last layer is what a shell command writes. Its content is refused before its digest is checked."""
    packed = subprocess.run(f"{stream} | zstd -1", shell=True, cwd=node.folder, capture_output=True, check=True).stdout
    image = Image([oci_cases.file("stand-in")])
    image.files[Image.path(digest(packed))] = packed
    image.manifest["layers"][-1].update(digest=digest(packed), size=len(packed))
    return image.change_config(lambda _: None).save(node.folder / "image.tar")


def headers(*entries):
    return b"".join(info.tobuf(tarfile.GNU_FORMAT) for info, _ in entries)


@pytest.mark.parametrize(
    ("limit", "refusal", "start", "times"),
    [
        ("64m", "larger than 64", headers(oci_cases.file("huge", size=1 << 40)), 1),
        ("64m", "larger than 64", bytes(MIB), 100),
        ("64g", "more than 5000000 entries", headers(oci_cases.file(".wh..wh.x")) * 5001, 1000),
        ("64g", "too many folders", headers(oci_cases.folder(".")) * 1000, 1000),
        ("64g", "longer than 4095", headers(oci_cases.file("a/" * 3000)), 1),
    ],
    ids=["declared", "unpacked", "entries", "folders", "path"],
)
def test_a_layer_past_a_limit(make_node, busybox, limit, refusal, start, times):
    node = make_node(images={"max_layer_size": limit}).start()
    node.berth("image", "import", busybox, "busybox")
    before = stored_content(node)
    (node.folder / "start").write_bytes(start)
    archive = layer_of(node, f"yes start | head -n {times} | xargs cat")
    assert_one_line(node.berth("image", "import", archive, "big", check=False), refusal)
    assert stored_content(node) == before
    assert_small(node, 100)


def test_an_archive_with_too_many_files(own_node):
    archive = own_node.folder / "many.tar"
    archive.write_bytes(headers(*(oci_cases.file(f"blobs/sha256/{n}", "") for n in range(100_001))) + bytes(1024))
    assert_one_line(own_node.berth("image", "import", archive, "many", check=False), "over 100000 files")


def test_a_registry_that_never_stops_sending(own_node, serve):
    def endless(request):
        request.begin(200, {"Content-Type": "application/vnd.oci.image.manifest.v1+json"})
        with contextlib.suppress(OSError):
            while request.wfile.write(b" " * MIB):
                continue

    registry = serve(own_node.namespace, 5000, endless)
    with quickly():
        assert_one_line(own_node.berth("image", "pull", f"{registry.address}/a", check=False), "larger than 8388608")
    assert_small(own_node, 100)


def test_an_envelope_past_the_limit_is_not_read(make_node, closing, busybox, folder):
    node = make_node(cluster={"listen": "127.0.0.1:7420"}).start()
    node.berth("image", "import", busybox, "busybox")
    key, certificate = folder / "key", folder / "certificate"
    request = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=x",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(request, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.load_cert_chain(certificate, key)
    for length, answered in ((100, True), (64 * 1024 + 1, False), (0xFFFFFFFF, False)):
        plain = node.namespace.socket()
        plain.settimeout(3)
        plain.connect(("127.0.0.1", 7420))
        line = closing(context.wrap_socket(plain))
        line.sendall(b"\3\0\0\0" + length.to_bytes(4, "big") + b"x" * 100)
        with contextlib.suppress(ConnectionResetError):
            assert bool(line.recv(100)) == answered
    assert_small(node, 100)


def test_a_runners_reply_past_the_limit_is_a_failure_of_that_call(make_node, plugins):
    plugins.tell("bloat-probe")
    node = make_node(compute=plugins.scripted("process")).start()
    assert "larger than 16777216" in node.await_backend("scripted", "unavailable")["reason"]
    plugins.withdraw("bloat-probe")
    node.await_backend("scripted", "ready")


def test_the_queue_of_jobs_has_an_end(make_node, busybox):
    node = make_node(jobs={"concurrency": 1}, compute={"allow": ["native"]}).start()
    node.berth("image", "import", busybox, "busybox")
    first = node.detach("sleep 600")
    spec = {"image": "busybox", "command": ["true"], "network_none": True}
    with ThreadPoolExecutor(16) as clients:
        statuses = Counter(clients.map(lambda _: node.http("POST", "/api/jobs", spec)[0], range(10_000)))
    assert statuses == {201: 10_000}
    with quickly():
        assert_one_line(node.sh("true", check=False), "10000 jobs are already queued")
    node.stop(signal.SIGKILL)
    node.kill_keeper(first)
    for path in node.data.glob("state.db*"):
        path.unlink()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer takes megabytes for each thread")
def test_one_address_cannot_take_every_connection(make_node, closing, busybox, folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    certificate, key = make_certificate(folder, "api")
    node = make_node(api={"listen": "127.0.0.1:7410", "tls": {"cert": str(certificate), "key": str(key)}}).start()
    node.berth("image", "import", busybox, "busybox")

    def dial(source):
        client = closing(node.namespace.socket())
        client.settimeout(PATIENCE)
        client.bind((source, 0))
        client.connect(("127.0.0.1", 7410))
        return client

    stalled = [dial("127.0.0.2") for _ in range(2049)]
    assert b"too many connections" in stalled[-1].recv(1000)
    with quickly():
        other = ssl.create_default_context(cafile=certificate).wrap_socket(
            dial("127.0.0.3"), server_hostname="127.0.0.1"
        )
        closing(other).sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert other.recv(1000).startswith(b"HTTP/1.1 200")
    assert_small(node, 250)


def test_followers_and_exports_that_read_nothing_hold_up_nobody(make_node, closing, busybox):
    node = make_node(compute={"allow": ["native"], "allow_compute_exec": True}).start()
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    chatter = "head -c 5000000 /dev/zero >/data/file; while :; do seq 20000; date +%s >/tmp/now; usleep 50000; done"
    shop.apply(
        {"app": service(chatter, volumes=[f"v{n}:/data{n or ''}" for n in range(20)])},
        volumes={f"v{n}": {} for n in range(20)},
    )
    shop.sh("app", "for n in $(seq 19); do head -c 3000000 /dev/zero >/data$n/file; done")
    paths = ["/api/events", "/api/compute/app/logs?follow=true"] * 20 + [
        f"/api/compute/volumes/v{n}" for n in range(20)
    ]
    for path in paths:
        closing(connect(node)).sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
    began = int(time.time())
    wait_until(lambda: int(shop.sh("app", "cat /tmp/now").stdout or 0) > began + 1, "the workload to go on")
    with quickly():
        assert_small(node, 100)
        assert shop.berth("logs", "--tail", "1", "app").stdout


def test_registries_that_stall_hold_up_no_other_work_on_either_backend(make_node, closing, folder, serve, busybox):
    node = make_node()
    node.docker_host = closing(Engine(folder / "engine", node.namespace)).start().host
    node.configure()
    node.start().berth("image", "import", busybox, "busybox")
    node.sh("true", "--backend", "docker")
    over = threading.Event()
    registry = serve(node.namespace, 5000, lambda _: over.wait(3 * PATIENCE) and None)
    pulls = [node.spawn("image", "pull", f"{registry.address}/own{n}") for n in range(20)]
    pulls += [node.spawn("run", "--backend", "docker", f"{registry.address}/engines{n}", "true") for n in range(20)]
    try:
        wait_until(lambda: len(registry.requests) >= 20 + 16, "every pull to stall")
        with quickly():
            node.berth("image", "import", busybox, "again")
            for backend in ("native", "docker"):
                assert node.sh("echo served", "--backend", backend).stdout == "served\n"
    finally:
        over.set()
        for pull in pulls:
            pull.kill()
            pull.communicate()
        node.end_work()


def test_an_upstream_that_never_answers_holds_up_no_internal_name_and_no_other_asker(make_node, closing, busybox):
    node = make_node(compute={"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"})
    upstream = closing(node.namespace.socket(socket.SOCK_DGRAM))
    upstream.settimeout(PATIENCE)
    upstream.bind(("127.0.0.1", 5300))
    node.start().berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    flood = "for n in $(seq 300); do nslookup stalled$n.test. >/dev/null & done; touch /asked; sleep 600"
    shop.apply({"noisy": service(flood), "quiet": service()})
    shop.sh("noisy", "until test -e /asked; do usleep 10000; done")
    with quickly():
        assert shop.one("quiet")["ip"] in shop.sh("noisy", "nslookup quiet.shop.berth.internal.").stdout
        shop.sh("quiet", "timeout 0.2 nslookup other.test.", check=False)
        while b"other" not in upstream.recv(512):
            continue
