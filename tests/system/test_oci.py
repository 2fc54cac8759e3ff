# SPDX-License-Identifier: Apache-2.0
"""The oci backend, on runc, crun and gVisor's runsc."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness.checker import assert_conforms, check
from harness.checks import assert_manual_lists_features, assert_one_line, cgroups_of
from harness.dockerfiles import Builder
from harness.processes import command_line, wait_until
from harness.projects import Project, service
from harness.runtimes import OCI, RUNTIMES, WITHOUT_HYBRID_CGROUPS, with_runtimes
from harness.wasm import import_wasm, wasm_service, with_wasm

pytestmark = pytest.mark.other_backend

CHECKED = os.environ.get("BERTH_TEST_OCI_RUNTIMES", "runc").split()
ON_EACH = pytest.mark.parametrize("runtime", RUNTIMES)


@pytest.fixture
def start_node(make_node, busybox):
    def start(*runtimes, engine=None, **compute):
        compute = with_runtimes(*runtimes, allow_compute_exec=True, dns_upstream="127.0.0.1:5300", **compute)
        node = make_node(docker_host=engine and engine.host, compute=compute).start(*WITHOUT_HYBRID_CGROUPS)
        node.berth("image", "import", busybox, "busybox")
        for name in runtimes:
            node.await_backend(name, "ready")
        return node

    return start


@pytest.fixture
def shop_on(start_node):
    """A project on a node that has only that runtime."""
    return lambda runtime: Project(start_node(runtime, allow=[runtime]), "shop")


def wrapper(folder, script):
    """A runtime that berth does not know, made of runc."""
    path = folder / "other runtime"
    path.write_text(f'#!/bin/sh\n[ "$1" != --version ] || exec echo other version 7\n{script}\nexec runc "$@"\n')
    path.chmod(0o755)
    return {"backends": {"oci": {"runtime": str(path)}}}


@pytest.mark.parametrize("runtime", CHECKED)
def test_it_conforms(peer, runtime):
    done = check(peer, OCI, "--json", "--settings", json.dumps(RUNTIMES[runtime]), within=WITHOUT_HYBRID_CGROUPS)
    assert_conforms(done, "feature.memory_bytes", "feature.lasting_root", "operation.exec", "operation.pause")


def test_each_name_has_its_runtimes_class_and_features_and_native_stays_the_default(start_node):
    node = start_node(*RUNTIMES)
    rows = {name: node.await_backend(name, "ready") for name in ("oci", *RUNTIMES)}
    assert {name: (row["isolation"], row["attributes"]["runtime"]) for name, row in rows.items()} == {
        "oci": ("container", "runc"),
        "runc": ("container", "runc"),
        "crun": ("container", "crun"),
        "runsc": ("sandbox", "runsc"),
    }
    assert rows["crun"]["attributes"]["runtime_version"] in node.namespace.run("crun", "--version").stdout
    assert set(rows["runc"]["features"]) == set(rows["crun"]["features"]) == set(node.backend("native")["features"])
    assert_manual_lists_features(rows["runc"], 6)
    assert node.sh("uname -r", "--isolation", "sandbox").stdout.strip() != os.uname().release
    assert node.last_job()["backend"] == "runsc"
    node.sh("true")
    assert node.last_job()["backend"] == "native"


def test_one_project_has_services_on_every_kind_of_backend_that_reach_each_other_by_name(start_node, engine):
    backends = ["native", "docker", "runc", "runsc"]
    node = start_node("runc", "runsc", engine=engine, **with_wasm())
    node.await_backend("docker", "ready")
    import_wasm(node)
    shop = Project(node, "shop")
    # nc, since with the kernel's network Debian 12's runsc fails a read that has to wait, as wget's does.
    answers = {"test": "nc 127.0.0.1 80 | grep .", "interval": "200ms", "retries": 999}
    services = {f"on-{it}": service(f"nc -ll -p 80 -e echo {it}", runtime=it, healthcheck=answers) for it in backends}
    shop.apply({**services, "on-wasm": wasm_service(runtime="wasm")})
    running = {row["name"]: row["backend"] for row in shop.ps() if row["state"] == "running"}
    assert running == {f"on-{name}": name for name in (*backends, "wasm")}
    wait_until(lambda: "ok up" in shop.berth("logs", "on-wasm").stdout, "the module, which has no network, to run")
    fetch_all = f"for name in {' '.join(backends)}; do nc on-$name 80; done"
    for name in backends:
        assert shop.sh(f"on-{name}", fetch_all).stdout.split() == backends
    node.end_work()


@ON_EACH
def test_a_service_outlives_a_killed_daemon_and_keeps_its_root_and_volume(shop_on, runtime):
    shop = shop_on(runtime)
    script = "for file in /starts /tmp/starts /data/starts; do echo x >>$$file; done; echo up; exec sleep 600"
    shop.apply({"app": service(script, volumes=["data:/data"])}, volumes={"data": {}})
    count = "cat /starts /tmp/starts /data/starts | wc -l"
    wait_until(lambda: "up" in shop.berth("logs", "app").stdout, "its first start")
    shop.node.stop(signal.SIGKILL)
    shop.node.start(*WITHOUT_HYBRID_CGROUPS).await_backend(runtime, "ready")
    assert shop.await_rows("app", state="running")[0]["restarts"] == 0
    assert shop.sh("app", count).stdout == "3\n"
    (used,) = shop.node.json("-p", "shop", "stats")
    assert used["memory_bytes"] > 0
    shop.berth("restart", "app")
    wait_until(lambda: shop.sh("app", count, check=False).stdout == "6\n", "its second start")


@ON_EACH
def test_a_build_runs_its_steps_there(shop_on, runtime, folder):
    build = Builder(shop_on(runtime).node, folder / "context")
    build("FROM busybox\nRUN --mount=type=cache,target=/c echo made >/c/a && cp /c/a / && rm /bin/yes")
    assert (build.contents().text("a"), "bin/yes" in build.contents().files) == ("made\n", False)


@ON_EACH
def test_an_exec_has_a_terminal_its_exit_code_and_no_children_once_its_client_has_gone(shop_on, runtime):
    shop = shop_on(runtime)
    shop.apply({"app": service(user="1000")})
    done = shop.sh("app", "test -t 1 && id -u; exit 9", "-t", check=False)
    assert (done.returncode, done.stdout.strip()) == (9, "1000")
    assert_one_line(shop.berth("exec", "app", "absent", check=False), "no such command", code=127)
    assert_one_line(shop.berth("exec", "app", "/etc/passwd", check=False), "Permission denied", code=126)
    sleepers = "ps | grep -c 'sleep [7]77'"
    with shop.node.spawn("-p", "shop", "exec", "app", "sh", "-c", "sleep $((776 + 1)) & wait") as client:
        wait_until(lambda: shop.sh("app", sleepers, check=False).stdout == "1\n", "the exec's child")
        client.kill()
    wait_until(lambda: shop.sh("app", sleepers, check=False).stdout == "0\n", "the exec's child to end")


@ON_EACH
def test_a_killed_keeper_leaves_no_process_and_no_cgroup(start_node, runtime, folder):
    parent = folder.name.replace("-", "_")
    settings = {"library": "oci", "cgroup_parent": parent, **RUNTIMES[runtime]}
    node = start_node(runtime, allow=[runtime], backends={runtime: settings})
    job = node.detach("echo up; exec sleep 600")
    node.await_log(job, "up")
    members = {pid for it in cgroups_of(parent) for pid in Path(it, "cgroup.procs").read_text().split()}
    assert members
    node.kill_keeper(*node.kept_instances())
    assert node.wait(job)["outcome"] == "unknown"
    wait_until(lambda: not any(map(command_line, members)) and not cgroups_of(parent), "the container to go")


def test_runc_and_crun_refuse_the_calls_that_native_does(start_node):
    node = start_node("runc", "crun")
    script = "grep Seccomp: /proc/self/status; unshare -U true 2>&1; linux32 true && echo allowed"
    said = {name: node.sh(script, "--backend", name).stdout for name in ("native", "runc", "crun")}
    assert said["native"].split()[1] == "2"
    assert "Operation not permitted" in said["native"]
    assert said["runc"] == said["crun"] == said["native"]


def test_the_limit_on_open_files_is_that_of_native(start_node):
    node = start_node("runc")
    node.stop()
    node.start("prlimit", "--nofile=1000:")
    assert [node.sh("ulimit -n", "--backend", name).stdout for name in ("native", "runc")] == ["1000\n"] * 2


def test_an_unlimited_ulimit_and_text_that_looks_like_one(shop_on):
    shop = shop_on("runc")
    shop.apply({"app": service(ulimits={"fsize": -1}, environment={"TEXT": '"soft":-1'})})
    assert shop.sh("app", "ulimit -f; echo $TEXT").stdout == 'unlimited\n"soft":-1\n'


def test_a_runtime_that_berth_does_not_know_gets_fewer_features_and_is_told_to_delete(start_node, folder):
    node = start_node(allow=["oci"], **wrapper(folder, f'echo "$@" >>"{folder}/calls"'))
    row = node.await_backend("oci", "ready")
    assert (row["isolation"], row["attributes"]["runtime"]) == ("container", "other")
    assert {"memory_bytes", "tmpfs", "pid_host", "privileged"} & set(row["features"]) == {"memory_bytes", "tmpfs"}
    (folder / "calls").unlink()
    assert node.sh("exit 3", check=False).returncode == 3
    calls = [line.split(" json ")[1].split()[0] for line in (folder / "calls").read_text().splitlines()]
    assert calls == ["run", "delete"]


def test_a_runtime_that_ignores_the_cgroup_has_no_limits_stats_or_pause(start_node, folder):
    elsewhere = """sed -i 's|"cgroupsPath":"[^"]*",||' config.json"""
    node = start_node(allow=["oci"], **wrapper(folder, elsewhere))
    row = node.await_backend("oci", "ready")
    assert not {"memory_bytes", "pids_limit"} & set(row["features"])
    assert {"exec", "stats", "pause"} & set(row["operations"]) == {"exec"}


def test_a_runtime_that_drops_the_seccomp_filter_is_not_used(start_node, folder):
    node = start_node(**wrapper(folder, """sed -i 's|"seccomp":|"ignored":|' config.json"""))
    assert "seccomp filter" in node.await_backend("oci", "unavailable")["reason"]


@pytest.mark.parametrize(
    ("settings", "reason", "remedy"),
    [
        ({}, "there is no program gvisor", "setting runtime"),
        ({"runtime": "/absent/runc"}, "there is no program /absent/runc", "install"),
        ({"runtime": "false"}, "--version", "check runtime"),
        ({"runtime": "runc", "runtime_args": ["--absent"]}, "not defined: -absent", "runtime_args"),
        (
            {"runtime": "runsc", "runtime_args": ["--network=host", "--overlay2=root:memory"]},
            "data would be lost",
            "runtime_args",
        ),
    ],
)
def test_a_runtime_that_cannot_work_says_why_and_the_node_goes_on(start_node, settings, reason, remedy):
    node = start_node(allow=["native", "gvisor"], backends={"gvisor": {"library": "oci", **settings}})
    row = node.await_backend("gvisor", "unavailable")
    assert reason in row["reason"]
    assert remedy in row["remedy"]
    assert node.sh("echo ran").stdout == "ran\n"
    assert "gvisor" in node.sh("true", "--backend", "gvisor", check=False).stderr


def test_crun_on_hybrid_cgroups_says_what_to_do(make_node):
    controllers = Path("/sys/fs/cgroup/unified/cgroup.controllers")
    node = make_node(compute=with_runtimes("crun", allow=["crun"])).start()
    if not controllers.exists() or not controllers.read_text():
        node.await_backend("crun", "ready")
        return
    row = node.await_backend("crun", "unavailable")
    assert "hybrid mode" in row["reason"]
    assert "unified_cgroup_hierarchy" in row["remedy"]
