"""The API over TCP, its tokens, events and metrics."""

import http.client
import json
import re
import ssl
import subprocess

import pytest
import yaml

from harness.builds import run
from harness.checks import assert_one_line
from harness.node import BERTH
from harness.processes import BUILD, PATIENCE, SOURCE
from harness.projects import Project, service
from harness.registries import make_certificate

PATHS = yaml.safe_load((SOURCE / "docs/reference/openapi.yaml").read_text())["paths"]
ROUTES = {
    (method.upper(), path): it["x-access"]
    for path in PATHS
    for method, it in PATHS[path].items()
    if method != "parameters"
}
ALLOWED = {
    None: {"open"},
    "read-only": {"open", "read", "read_node"},
    "project": {"open", "read", "write"},
    "admin": {"open", "read", "read_node", "write", "admin"},
}


class Remote:
    def __init__(self, shop, authority):
        self.shop, self.authority = shop, authority
        flags = {"admin": ["--admin"], "read-only": ["--read-only"], "project": ["--project", "shop"]}
        self.tokens = {
            scope: shop.node.berth("token", "create", *flags[scope], scope).stdout.strip() for scope in flags
        }

    def open(self, scope, method, path, body=None):
        plain = self.shop.node.namespace.socket()
        plain.settimeout(PATIENCE)
        plain.connect(("127.0.0.1", 7410))
        connection = http.client.HTTPConnection("berth")
        connection.sock = ssl.create_default_context(cafile=self.authority).wrap_socket(
            plain, server_hostname="127.0.0.1"
        )
        headers = {"Authorization": f"Bearer {self.tokens.get(scope, scope)}"} if scope else {}
        connection.request(method, path, body and json.dumps(body), {"Connection": "close", **headers})
        return connection.getresponse()

    def status(self, *request):
        with self.open(*request) as response:
            return response.status

    def berth(self, scope, *arguments, **options):
        env = {
            "BERTH_HOST": "https://127.0.0.1:7410",
            "BERTH_TOKEN": self.tokens[scope],
            "BERTH_CA": str(self.authority),
        }
        command = self.shop.node.namespace.argv(BERTH, *arguments)
        return subprocess.run(
            command, env={**self.shop.node.env, **env}, capture_output=True, text=True, timeout=PATIENCE, **options
        )


@pytest.fixture
def backend():
    return "native"


@pytest.fixture
def remote(make_shop, folder):
    certificate, key = make_certificate(folder, "node")
    return Remote(
        make_shop(api={"listen": "127.0.0.1:7410", "tls": {"cert": str(certificate), "key": str(key)}}), certificate
    )


def test_the_openapi_file_lists_exactly_the_routes():
    lines = map(str.split, run(BUILD / "tests/write-routes").splitlines())
    served = {(method, path): access for method, path, access in lines}
    assert {(method, re.sub(r"\{\w+\}", "*", path)): access for (method, path), access in ROUTES.items()} == served


def test_every_route_admits_exactly_its_scopes(remote):
    for (method, path), access in ROUTES.items():
        for scope, allowed in ALLOWED.items():
            status = remote.status(scope, method, re.sub(r"\{\w+\}", "shop", path))
            assert (status if status in (401, 403) else None) == (
                None if access in allowed else 403 if scope else 401
            ), (scope, method, path)


def test_a_project_token_runs_its_project_and_sees_no_other(remote):
    Project(remote.shop.node, "other").apply({"private": service()})
    job = remote.shop.node.detach("true")
    remote.shop.file.write_text(yaml.safe_dump({"services": {"app": service(volumes=["/data"], ports=["8080:80"])}}))
    assert remote.berth("project", "apply", "--wait", "-f", remote.shop.file).returncode == 0
    assert remote.berth("project", "exec", "-i", "app", "cat", input="x" * 300_000).stdout == "x" * 300_000
    assert remote.berth("project", "run", "busybox", "echo", "job").stdout == "job\n"
    assert [row["name"] for row in json.loads(remote.berth("project", "ps", "--json").stdout)] == ["app"]
    for path, status in {
        "compute/private": 404,
        f"jobs/{job}": 404,
        "compute?project=other": 403,
        "projects/other": 403,
    }.items():
        assert remote.status("project", "GET", f"/api/{path}") == status
    assert remote.status("project", "POST", "/api/images/pull", {"name": "127.0.0.1:9/x"}) == 403

    reaching = [
        {"binds": [{"source": "/", "target": "/host"}]},
        {"read_only_binds": [{"source": "/", "target": "/host"}]},
        {"devices": [{"source": "/dev/null", "target": "/d", "access": "r"}]},
        {"cap_add": ["SYS_ADMIN"]},
        {"backend": "process"},
        {"isolation": "none"},
        *({key: True} for key in ("network_host", "privileged", "no_seccomp", "new_privileges")),
    ]
    for keys in reaching:
        for method, path in (("POST", "/api/jobs"), ("PUT", "/api/compute/x")):
            assert remote.status("project", method, path, {"image": "busybox", **keys}) == 403
    assert (
        remote.status("project", "PUT", "/api/compute/x", {"image": "busybox", "networks": {"n": {"external": True}}})
        == 403
    )
    remote.shop.apply({"mighty": service(privileged=True)})
    assert remote.status("project", "POST", "/api/compute/mighty/exec", {"argv": ["true"]}) == 403
    foreign = {"image": "busybox", "volumes": [{"project": "other", "name": "v", "target": "/v"}]}
    assert remote.status("project", "POST", "/api/jobs", foreign) == 400


def test_tokens_are_stored_hashed_last_across_restarts_and_can_be_revoked(remote):
    node = remote.shop.node
    node.stop()
    kept = b"".join(path.read_bytes() for path in (node.log, *node.data.glob("state.db*")))
    assert not any(token.encode() in kept for token in remote.tokens.values())
    assert "berth_" not in node.start().berth("token", "ls", "--json").stdout
    assert (remote.status("admin", "GET", "/api/jobs"), remote.status("berth_guess", "GET", "/api/jobs")) == (200, 401)
    node.berth("token", "rm", "admin")
    assert_one_line(remote.berth("admin", "ps"), "valid token")


def test_listening_needs_tls(make_node):
    assert_one_line(make_node(api={"listen": "127.0.0.1:7410"}).berthd(), "tls.cert")


def test_events_are_those_of_the_tokens_project_and_metrics_count_replicas(remote):
    with remote.open("project", "GET", "/api/events") as stream:
        Project(remote.shop.node, "other").apply({"private": service()})
        remote.shop.apply({"app": service(scale=2)})
        events = [json.loads(stream.readline()) for _ in range(3)]
    assert [(event["type"], event["name"]) for event in events] == [
        ("service.changed", "app"),
        *[("replica.running", "app")] * 2,
    ]
    with remote.open("read-only", "GET", "/metrics") as response:
        assert b'\nberth_replicas{project="shop",service="app",state="running"} 2\n' in response.read()


SLEEPER = {"image": "busybox", "command": ["sleep", "600"], "stop_grace_ms": 0}


def put(remote, name, **fields):
    with remote.open("project", "PUT", f"/api/compute/{name}", {**SLEEPER, **fields}) as response:
        return response.status, response.read().decode()


def test_no_key_takes_a_token_beyond_its_project(remote, folder):
    shop = remote.shop
    shop.node.berth("network", "create", "edge")
    shop.apply(
        {
            "proxy": service(networks=["edge"]),
            "host": service(volumes=[f"{folder}:/host:ro"]),
            "watched": service(),
            "watcher": service(pid="service:watched", cap_add=["SYS_PTRACE"]),
            "plain": service(volumes=["/data"]),
        },
        networks={"edge": {"external": True}},
    )
    for fields in [
        {"host_access": True},
        {"extra_hosts": {"node": "192.0.2.1 host-gateway"}},
        {"network_service": "proxy"},
        {"pid_host": True},
        {"ipc_host": True},
        {"uts_host": True},
        {"new_privileges": True},
        {"oom_score_adj": -1},
        {"cpu_shares": 2048},
        {"tmpfs": [{"target": "/t", "flags": ["dev"]}]},
        {"volumes": [{"project": "other", "name": "data", "target": "/d"}]},
        {"volumes_from": [{"service": "host"}]},
        *({key: lender} for key in ("network_service", "pid_service", "ipc_service") for lender in ("host", "watched")),
    ]:
        status, text = put(remote, "mine", **fields)
        assert (status, "a project's token cannot ask for" in text) == (403, True), fields
    assert put(remote, "watched")[0] == 403
    (anonymous,) = shop.node.json("volume", "ls")
    assert "cannot name the anonymous" in put(remote, "mine", volumes=[{"name": anonymous["name"], "target": "/d"}])[1]
    assert remote.status("project", "POST", "/api/compute/watched/exec", {"argv": ["true"]}) == 403

    (folder / "secret").write_text("")
    stolen = {"target": "/stolen", "content_b64": ""}
    assert put(remote, "mine", files=[{**stolen, "source": str(folder / "secret")}])[0] == 400
    harmless = {
        "files": [stolen],
        "file_sources": {"/stolen": str(folder / "secret")},
        "defaults": "trusted",
        "volumes_from": [{"service": "plain"}],
        "network_service": "plain",
        "group_add": ["44"],
        "cpuset": "0",
        "cpu_shares": 512,
        "post_start": [{"command": ["true"]}],
    }
    assert put(remote, "mine", **harmless)[0] == 200
    shop.await_rows("mine", state="running")
    (folder / "secret").write_text("the node's")
    shop.berth("restart", "mine")
    seen = remote.berth("project", "exec", "mine", "sh", "-c", "cat /stolen; grep NoNewPrivs /proc/1/status").stdout
    assert seen.split() == ["NoNewPrivs:", "1"]
    job = ["run", "busybox", "grep", "NoNewPrivs", "/proc/self/status"]
    assert [remote.berth(scope, *job).stdout.split()[1] for scope in ("project", "admin")] == ["1", "0"]


def test_a_token_cannot_enter_a_container_by_replacing_its_service(remote, folder):
    stubborn = service("trap '' TERM; sleep 600", volumes=[f"{folder}:/host:ro"], stop_grace_period="3s")
    remote.shop.apply({"admin": stubborn})
    assert put(remote, "admin", replicas=0)[0] == 200
    assert remote.status("project", "POST", "/api/compute/admin/exec", {"argv": ["true"]}) == 403
