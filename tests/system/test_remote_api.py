# SPDX-License-Identifier: Apache-2.0
"""The API over TCP, its tokens, events and metrics."""

import json
import re
import subprocess

import pytest
import yaml

from harness.builds import run
from harness.checks import assert_one_line
from harness.images import Image
from harness.processes import BUILD, PATIENCE, SOURCE, wait_until
from harness.projects import Project, check, service
from harness.registries import Registry, password_auth, sign_in
from harness.tokens import Remote
from oci_cases import file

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


@pytest.fixture
def backend():
    return "native"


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


def test_a_project_token_cannot_take_a_subnet_from_the_node(remote):
    body = {"services": {"app": {"image": "busybox"}}, "networks": {"default": {"addressing": {"ipv6": True}}}}
    remote.shop.apply({"app": service()})
    assert remote.status("project", "PUT", "/api/projects/shop?dry_run=true", body) == 200
    body["networks"]["default"]["addressing"]["subnets"] = [{"subnet": "198.51.100.0/24"}]
    with remote.open("project", "PUT", "/api/projects/shop", body) as response:
        assert "cannot choose a subnet" in response.read().decode()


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


@pytest.mark.parametrize("setting", [None, False, True])
def test_exec_is_for_the_nodes_own_socket_unless_the_file_says_otherwise(make_remote, setting):
    remote = make_remote(compute={"allow_compute_exec": setting})
    remote.shop.apply({"app": service()})
    assert (remote.shop.sh("app", "true", check=False).returncode == 0) == (setting is not False)
    for scope in ("admin", "project"):
        if setting:
            assert remote.berth(scope, "exec", "app", "echo", "in").stdout == "in\n"
            continue
        for command in (["exec", "app", "true"], ["attach", "app"]):
            assert_one_line(remote.berth(scope, *command), f"{command[0]} is off", "allow_compute_exec to true")


def test_a_controllers_own_socket_may_not_exec_on_a_node_by_default(cluster):
    node = cluster.add_node(compute={"allow_compute_exec": None})
    shop = cluster.start().shop
    shop.apply({"app": service()})
    assert_one_line(shop.sh("app", "true", check=False), "exec is off on this node for tokens and controllers")
    assert node.berth("-p", "shop", "exec", "app", "echo", "in").stdout == "in\n"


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


def test_a_project_token_gets_neither_form_of_dockers_socket(remote):
    shop = remote.shop
    for source in map(str, (shop.node.docker_socket, shop.node.folder / "docker-read-only.sock")):
        shop.apply({"proxy": service(volumes=[f"{source}:/s:ro"])})
        for key in ("binds", "read_only_binds"):
            spec = {**SLEEPER, key: [{"source": source, "target": "/s"}]}
            for method, path in (("POST", "/api/jobs"), ("PUT", "/api/compute/mine")):
                assert remote.status("project", method, path, spec) == 403
        for keys in ({"volumes": [f"{source}:/s"]}, {"volumes_from": ["proxy"]}, {"pid": "service:proxy"}):
            services = {"proxy": service(volumes=[f"{source}:/s:ro"]), "mine": service(**keys)}
            assert_one_line(remote.apply(services), "a project's token cannot")
        device = {"api": {"driver_opts": {"type": "none", "o": "bind", "device": source}}}
        assert_one_line(remote.apply({"mine": service(volumes=["api:/s"])}, volumes=device), "a project's token cannot")
        assert_one_line(remote.berth("project", "exec", "proxy", "true"), "a project's token cannot")
    assert {row["name"] for row in shop.ps()} == {"proxy"}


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
        {"image": "", "backend": "native", "isolation": "container"},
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
        "preferred_backend": "runc",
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


def test_a_token_runs_only_the_images_that_its_project_has(remote, folder):
    node = remote.shop.node
    private = Image([file("secret", "theirs")])
    archive = private.save(folder / "private.tar")
    node.berth("image", "import", archive, "blog/private:1")
    node.berth("-p", "blog", "image", "import", archive, "bare")
    for name in ("blog/private:1", "bare", private.digest, private.digest[7:19], f"busybox@{private.digest}"):
        assert remote.status("project", "POST", "/api/jobs", {"image": name}) == 404, name
        assert put(remote, "mine", image=name)[0] == 404, name
    assert remote.status("project", "POST", "/api/images/pull", {"name": "blog/private:1"}) == 403

    remote.shop.apply({"given": service(image="bare")})
    node.berth("-p", "shop", "image", "import", archive, "blog/private:1")
    node.stop()
    node.start()
    for name in ("bare", "blog/private:1"):
        assert remote.berth("project", "run", "--pull", "never", name, "cat", "/secret").stdout == "theirs"


def test_a_private_image_stays_private_under_a_new_tag_and_with_none(remote, folder):
    node = remote.shop.node
    private = Image([file("secret", "theirs")])
    node.berth("image", "import", private.save(folder / "private.tar"), "blog/private:1")
    node.docker("tag", "blog/private:1", "short")
    node.docker("tag", "busybox", "alias")
    assert remote.status("project", "POST", "/api/jobs", {"image": "short"}) == 404
    assert remote.status("project", "POST", "/api/jobs", {"image": "alias"}) == 201
    for name in ("short", "blog/private:1"):
        node.docker("tag", "busybox", name)
    assert node.docker("images", "-qf", "dangling=true").stdout.strip() == private.digest[7:19]
    assert remote.status("project", "POST", "/api/jobs", {"image": private.digest}) == 404


def test_a_private_image_is_a_projects_once_it_has_pulled_it_itself(make_remote, folder):
    remote = make_remote(images={"registries": {"127.0.0.1:5000": {}, "127.0.0.1:5001": {}}})
    node = remote.shop.node
    public = Registry(node.namespace, folder, 5000)
    private = Registry(node.namespace, folder, 5001, auth=password_auth(folder))
    public.push(Image().save(folder / "app.tar"), "app")
    node.berth("image", "pull", f"{public.address}/app")
    sign_in(node, private.address)
    node.berth("image", "pull", f"{private.address}/app")
    services = {"app": service(image=f"{private.address}/app", pull_policy="missing")}
    sign_in(node, private.address, "wrong")
    assert remote.status("project", "POST", "/api/jobs", {"image": f"{public.address}/app"}) == 201
    assert (remote.apply(services).returncode, remote.shop.ps()) == (1, [])
    sign_in(node, private.address)
    assert remote.apply(services, "--wait").returncode == 0


def test_a_token_takes_no_more_than_its_projects_quota(make_remote):
    remote = make_remote(compute={"capacity": {"memory": "1g"}}, quotas={"shop": {"containers": 3}})
    assert_one_line(remote.apply({"app": service(mem_reservation="300m", scale=2)}), "quotas.shop.memory")
    assert_one_line(remote.apply({"app": service(scale=4)}), "quotas.shop.containers")
    assert put(remote, "huge", reserved_memory_bytes=2**62, replicas=4)[0] == 403
    assert remote.apply({"app": service(mem_reservation="300m")}).returncode == 0
    job = ["run", "-d", "-m", "200m", "busybox", "sleep", "600"]
    assert remote.berth("project", *job).returncode == 0
    assert_one_line(remote.berth("project", *job), "quotas.shop.memory")
    assert remote.apply({"app": service("exit 1")}).returncode == 0
    assert_one_line(remote.apply({"app": service("exit 1"), "more": service(mem_reservation="300m")}), "quotas.shop")
    remote.shop.apply({"app": service(scale=5)})
    assert remote.apply({"app": service("sleep 601", scale=5)}).returncode == 0


def test_a_tokens_jobs_run_in_its_projects_scopes(make_remote):
    scopes = {name: {"daily_budget": 1} for name in ("ci", "nightly", "others")}
    remote = make_remote(jobs={"scopes": scopes}, quotas={"shop": {"scopes": ["ci", "nightly"]}})
    assert_one_line(remote.berth("project", "run", "--scope", "others", "busybox", "true"), "may not use the scope")
    for flags in ([], ["--scope", "nightly"]):
        assert remote.berth("project", "run", *flags, "busybox", "true").returncode == 0
    assert_one_line(remote.berth("project", "run", "busybox", "true"), "scope ci has spent")


@pytest.mark.parametrize("end", ["removed", "expired"])
def test_a_shell_ends_with_its_token(remote, end):
    shop = remote.shop
    shop.apply({"app": service()})
    lifetime = ["--expires", "2s" if end == "expired" else "30d"]
    remote.tokens["brief"] = shop.node.berth("token", "create", "--project", "shop", *lifetime, "brief").stdout.strip()
    with remote.berth("brief", "exec", "app", "sh", "-c", "echo in; sleep 777", run=subprocess.Popen) as shell:
        assert shell.stdout.readline() == "in\n"
        if end == "removed":
            shop.node.berth("token", "rm", "brief")
        assert shell.wait(PATIENCE) == 125
    wait_until(lambda: "sleep 777" not in shop.berth("exec", "app", "ps").stdout, "the command to be killed")
    assert (remote.status("brief", "GET", "/api/jobs"), remote.status("project", "GET", "/api/jobs")) == (401, 200)
    assert ("expired" in shop.node.berth("token", "ls").stdout) == (end == "expired")


def test_a_token_updates_a_project_whose_privileged_services_it_leaves_unchanged(remote, folder):
    shop = remote.shop
    shop.node.berth("network", "create", "edge")
    edge = {"networks": {"edge": {"external": True}}}
    proxy = service(volumes=[f"{folder}:/host:ro"], networks=["default", "edge"], depends_on=["app"])
    shop.apply({"proxy": proxy, "app": service(ports=["80:80"])}, **edge)
    before = shop.one("proxy")
    app = service("sleep 601", ports=["80:80"], healthcheck=check("true"))
    done = remote.apply({"proxy": proxy, "app": app}, "--wait", "--remove-orphans", **edge)
    assert (done.returncode, done.stdout) == (0, "app: update\nproxy: unchanged\n"), done.stderr
    for changed in ({"proxy": {**proxy, "command": ["cat", "/host/node.key"]}}, {"app": {**app, "ports": ["81:80"]}}):
        assert_one_line(remote.apply({"proxy": proxy, "app": app, **changed}, **edge), "a project's token cannot")
    assert remote.berth("project", "-p", "shop", "rollback").stdout == "app: update\nproxy: unchanged\n"
    assert shop.one("proxy") == before

    shop.apply({"proxy": service(), "app": app})
    assert_one_line(remote.berth("project", "-p", "shop", "rollback", "1"), "a project's token cannot")


def test_a_token_cannot_bring_back_what_a_privileged_service_shares(remote):
    services = {"vpn": service(), "app": service(network_mode="service:vpn", cap_add=["NET_ADMIN"])}
    remote.shop.apply(services)
    remote.shop.berth("rm", "vpn")
    assert_one_line(remote.apply(services), "a project's token cannot")


def test_what_a_token_wrote_gains_nothing_from_an_administrators_rollback(remote):
    assert remote.apply({"app": service(healthcheck=check("true"))}, "--wait").returncode == 0
    remote.shop.apply({"app": service("sleep 601", healthcheck=check("true"))})
    remote.shop.berth("rollback", "--wait")
    assert remote.shop.sh("app", "grep NoNewPrivs /proc/self/status").stdout.split() == ["NoNewPrivs:", "1"]


def test_audit_entries_and_revisions_name_who_asked(cluster, tls):
    remote = Remote(cluster.start(1, api=tls).shop, tls["tls"]["cert"])
    assert remote.apply({"app": service()}, "--wait").returncode == 0
    for command in (["exec", "app", "true"], ["run", "busybox", "true"], ["stop", "app"]):
        assert remote.berth("project", *command).returncode == 0
    cluster.controller.berth("nodes", "drain", cluster.nodes[0].id)
    (token,) = (f"token project {it['id']}" for it in cluster.controller.json("token", "ls") if it["name"] == "project")
    actors = {entry["event"]: entry.get("actor", "") for entry in cluster.controller.json("audit")}
    assert {actors[event] for event in ("service.create", "exec", "job.submitted", "service.stop")} == {token}
    assert all(actors[event].startswith("uid 0") for event in actors if event.startswith(("token.", "node.drain")))
    assert (actors["job.exited"], "token.created" in actors) == ("", True)
    assert cluster.controller.json("-p", "shop", "history")[0]["actor"] == token
