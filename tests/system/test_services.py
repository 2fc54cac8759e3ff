# SPDX-License-Identifier: Apache-2.0
"""The reconciler and recovery."""

import os
import random
import signal
import time

import pytest

from harness.checks import assert_one_line, await_footprint, resting_footprint
from harness.images import Image
from harness.processes import SLOWNESS, children_of, command_line, wait_until
from harness.projects import WEB, Project, Traffic, check, ms, service
from harness.records import edit_records
from harness.registries import Registry
from oci_cases import file


def instances(rows):
    return {row["instance"] for row in rows}


def test_applying_again_changes_nothing_and_scaling_keeps_the_rest(shop):
    assert shop.apply({"app": service(scale=2)}, "--dry-run").stdout == "app: create\n"
    assert shop.ps() == []
    shop.apply({"app": service(scale=2)})
    before = shop.ps()
    assert shop.apply({"app": service(scale=2)}).stdout == "app: unchanged\n"
    assert shop.ps() == before
    shop.apply({"app": service(deploy={"replicas": 4}, labels={"a": "b"}, expose=["80"])})
    assert instances(shop.ps()) > instances(before)
    assert [(row["replica"], row["labels"], row["expose"]) for row in shop.ps()] == [
        (n, {"a": "b"}, ["80"]) for n in (1, 2, 3, 4)
    ]
    shop.apply({"app": service()})
    assert instances(shop.ps()) == instances(before[:1])


@pytest.mark.writable_binds
def test_each_restart_policy_and_the_back_off(shop):
    mark = "date +%s >>/m/{}; exit {}"
    services = {
        name: service(mark.format(name, code), volumes=[f"{shop.folder}:/m"], **({"restart": policy} if policy else {}))
        for name, policy, code in [
            ("no", None, 1),
            ("always", "always", 0),
            ("ok", "on-failure", 0),
            ("twice", "on-failure:2", 3),
        ]
    }
    started = time.monotonic()
    assert shop.apply(services, check=False).returncode == 1
    wait_until(lambda: shop.one("always")["restarts"] >= 4, "restarts")
    assert time.monotonic() - started >= 0.1 + 0.2 + 0.4 + 0.8
    assert "restarting in" in shop.await_rows("always", state="restarting")[0]["reason"]
    ended = {
        row["name"]: (row["state"], row["exit_code"], row["restarts"]) for row in shop.ps() if row["name"] != "always"
    }
    assert ended == {"no": ("failed", 1, 0), "ok": ("exited", 0, 0), "twice": ("failed", 3, 2)}
    assert [len((shop.folder / name).read_text().split()) for name in ended] == [1, 1, 3]
    shop.berth("down")


@pytest.mark.writable_binds
def test_dependencies_start_in_order_and_stop_in_reverse(shop):
    def logged(name, script="sleep 600 & wait", **keys):
        return service(
            f"trap 'sleep 0.1; echo -{name} >>/m/order; exit' TERM; echo {name} >>/m/order; {script}",
            volumes=[".:/m"],
            **keys,
        )

    needs = {"migrate": {"condition": "service_completed_successfully"}}
    services = {
        "db": logged("db", healthcheck=check("test -e /m/ready", start_period="60s")),
        "migrate": logged(
            "migrate", "sleep 0.2; echo migrated >>/m/order", depends_on={"db": {"condition": "service_healthy"}}
        ),
        "api": logged("api", depends_on={**needs, "db": {"condition": "service_started"}}),
        "web": logged("web", depends_on=["api"]),
    }
    shop.apply(services, wait=False)
    shop.await_rows("db", state="running", health="starting")
    assert [(row["state"], row["reason"]) for row in (shop.one("migrate"), shop.one("web"))] == [
        ("pending", "waiting for db to be healthy"),
        ("pending", "waiting for api to start"),
    ]
    (shop.folder / "ready").touch()
    shop.apply(services)
    shop.berth("down", "-f", shop.file)
    assert (shop.folder / "order").read_text().split() == [
        "db",
        "migrate",
        "migrated",
        "api",
        "web",
        "-web",
        "-api",
        "-db",
    ]
    assert (shop.ps(), shop.node.kept_instances(), list(shop.node.data.glob("logs/*"))) == ([], [], [])


def test_a_check_that_hangs_is_killed_with_its_children_and_health_can_return(shop):
    shop.apply({"app": service(healthcheck=check("test ! -e /sick || { sleep 777 & sleep 778; }", timeout=ms(1000)))})
    shop.sh("app", "touch /sick")
    assert shop.await_rows("app", health="unhealthy")[0]["reason"].startswith(
        "the health check is failing: timed out after"
    )
    shop.sh("app", "rm /sick")
    shop.await_rows("app", health="healthy", restarts=0)
    assert "sleep 77" not in shop.berth("exec", "app", "ps").stdout


def web(version, script=WEB, **keys):
    healthy = check("test $$VERSION != bad && wget -qO- 127.0.0.1", start_period=ms(300))
    return {"web": service(script, environment={"VERSION": version}, healthcheck=healthy, restart="always", **keys)}


def test_an_update_rolls_without_losing_a_request_and_a_bad_one_halts(shop):
    shape = {"scale": 3, "ports": ["8080:80"]}
    shop.apply(web("1", **shape))
    traffic = Traffic(shop.node.namespace, 8080)
    assert shop.apply(web("2", **shape)).stdout == "web: update\n"
    good = shop.ps()
    for bad, reason in [
        (web("bad", **shape), "the container became unhealthy"),
        (web("3", "echo oops; exit 9", **shape), "code 9"),
    ]:
        assert reason in shop.apply(bad, check=False).stderr
        wait_until(
            lambda: sorted(row["state"] for row in shop.ps()) == ["failed", *["running"] * 3] or len(shop.ps()) > 4,
            "the halt",
        )
        assert instances(row for row in shop.ps() if row["health"] == "healthy") == instances(good)
    assert "oops" in shop.berth("logs", "web").stdout
    shop.apply(web("2", **shape))
    assert traffic.finish() == {"1", "2"}
    assert instances(shop.ps()) == instances(good)


def test_a_replica_with_a_volume_stops_first_and_a_bad_update_brings_the_old_one_back(shop):
    script = "mkdir /data/lock || echo overlap >>/data/seen; echo $$VERSION >>/data/seen; "
    script += "trap 'sleep 0.2; rmdir /data/lock; exit' TERM; sleep 600 & wait"
    for version in ("1", "2", "bad"):
        spec = service(
            script, environment={"VERSION": version}, volumes=["data:/data"], healthcheck=check("test $$VERSION != bad")
        )
        spec["deploy"] = {"update_config": {"failure_action": "rollback"}}
        assert shop.apply({"db": spec}, volumes={"data": None}, check=False).returncode == (version == "bad")
    wait_until(
        lambda: shop.sh("db", "cat /data/seen", check=False).stdout.split() == ["1", "2", "bad", "2"], "the old version"
    )


@pytest.mark.engine_beside_node
def test_pull_finds_a_new_digest_and_nothing_else_does(shop, folder):
    registry = Registry(shop.node.namespace, folder, 5000)
    services = {"app": service(image=f"{registry.address}/app", pull_policy="missing", healthcheck=check("true"))}
    for version in ("1", "2"):
        registry.push(Image([file("version", version)]).save(folder / "app.tar"), "app")
        shop.apply(services)
        assert shop.sh("app", "cat /version").stdout == "1"
    assert shop.apply(services, "--pull").stdout == "app: update\n"
    assert shop.sh("app", "cat /version").stdout == "2"
    services["app"]["pull_policy"] = "always"
    assert shop.apply(services).stdout == "app: unchanged\n"
    registry.push(Image([file("version", "3")]).save(folder / "app.tar"), "app")
    assert shop.apply(services).stdout == "app: update\n"


def test_stop_lasts_and_restart_ignores_the_policy(shop):
    shop.apply({"app": service(scale=2), "kept": service(restart="always")})
    shop.berth("stop", "kept")
    first, second = shop.ps("app")
    shop.berth("restart", "--replica", 2, "app")
    assert [(row["state"], row["instance"] in instances([first, second])) for row in shop.ps("app")] == [
        ("running", True),
        ("running", False),
    ]
    assert (
        shop.node.http(
            "POST", "/api/compute/maintenance/restart", {"project": "shop", "workload": "app", "replica": 1}
        )[0]
        == 204
    )
    assert first["instance"] not in instances(shop.ps())
    shop.node.stop(signal.SIGKILL)
    shop.node.start()
    assert shop.one("kept")["state"] == "stopped"
    shop.berth("start", "kept")
    assert shop.one("kept")["state"] == "running"


def test_orphans_stay_unless_removed_and_a_shared_name_needs_a_project(shop):
    shop.apply({"a": service(), "b": service()})
    assert "b is not in the file" in shop.apply({"a": service()}).stderr
    shop.apply({"a": service()}, "--remove-orphans")
    wait_until(lambda: not shop.ps("b"), "the orphan to go")
    Project(shop.node, "other").apply({"a": service()})
    assert_one_line(shop.node.berth("stop", "a", check=False), "other, shop", "-p")


def test_running_instances_count_against_capacity(shop):
    most = shop.node.http("GET", "/api/nodes")[1][0]["capacity"]["memory_bytes"] * 2 // 3
    job = shop.node.detach("sleep 600", "-m", most)
    big = {"app": service(deploy={"resources": {"reservations": {"memory": str(most)}}})}
    assert "too little capacity" in shop.apply(big, check=False).stderr
    assert shop.one("app")["state"] == "pending"
    shop.node.berth("abort", job)
    shop.await_rows("app", state="running")


def test_an_update_that_cannot_fit_stops_nothing(shop):
    whole = shop.node.http("GET", "/api/nodes")[1][0]["capacity"]["memory_bytes"]
    shop.apply({"app": service(mem_reservation="64m")})
    before = shop.one("app")["instance"]
    assert "too little capacity" in shop.apply({"app": service(mem_reservation=2 * whole)}, check=False).stderr
    job = shop.node.detach("sleep 600", "-m", whole // 2)
    larger = {"app": service(mem_reservation=whole * 2 // 3)}
    assert "too little capacity" in shop.apply(larger, "--wait-timeout", "1s", check=False).stderr
    assert (before, "running") in [(row["instance"], row["state"]) for row in shop.ps()]
    shop.node.berth("abort", job)
    wait_until(lambda: [row["state"] for row in shop.ps() if row["instance"] != before] == ["running"], "the update")


@pytest.mark.writable_binds
def test_killing_the_daemon_costs_no_request_process_log_line_or_exit_code(shop):
    client = "n=0; until [ -e /m/end ]; do n=$$((n+1)); wget -qO- web >/dev/null && echo $$n || echo failed; done; "
    client += "echo $$n >/m/count; exit 7"
    services = {
        **web("1", scale=2),
        "client": service(client, volumes=[".:/m"], depends_on={"web": {"condition": "service_healthy"}}),
    }
    shop.apply(services)
    before = shop.ps()
    for _ in range(5):
        shop.node.stop(signal.SIGKILL)
        time.sleep(0.2)
        shop.node.start()
    shop.apply({**services, "late": service()})
    assert [row for row in shop.ps() if row["name"] != "late"] == before
    assert shop.one("late")["ip"] not in {row["ip"] for row in before}
    shop.node.stop(signal.SIGKILL)
    (shop.folder / "end").touch()
    wait_until(lambda: (shop.folder / "count").exists(), "the client to end")
    shop.node.start()
    shop.await_rows("client", state="failed", exit_code=7)
    count = int((shop.folder / "count").read_text())
    assert count > 50
    assert shop.berth("logs", "client").stdout.split() == [str(n + 1) for n in range(count)]


def test_killing_the_daemon_during_an_apply_ends_with_each_replica_run_once(shop):
    dice = random.Random(1)
    services = {}
    rounds, scale = (12, 4) if SLOWNESS == 1 else (4, 1)
    for number in range(rounds):
        services[f"s{number}"] = service("echo ran; sleep 600", scale=scale)
        shop.apply(services, wait=False)
        time.sleep(dice.uniform(0, 0.03 * SLOWNESS))
        shop.node.stop(signal.SIGKILL)
        shop.node.start()
    shop.apply(services)
    assert len({row["ip"] for row in shop.ps()}) == scale * rounds
    wait_until(lambda: {shop.berth("logs", name).stdout for name in services} == {"ran\n" * scale}, "one run of each")
    wait_until(lambda: set(shop.node.kept_instances()) == instances(shop.ps()), "no other instance to be left")


@pytest.mark.engine_beside_node
@pytest.mark.writable_binds
def test_after_a_reboot_services_return_in_order(shop, backend):
    keys = {"volumes": [".:/m"], "restart": "unless-stopped"}
    db = service(
        "sleep 0.3; echo db >>/m/order; touch /dev/shm/up; sleep 600",
        healthcheck=check("test -e /dev/shm/up", start_period="9s"),
        **keys,
    )
    app = service("echo app >>/m/order; sleep 600", depends_on={"db": {"condition": "service_healthy"}}, **keys)
    shop.apply({"db": db, "app": app, "once": service()})
    helpers = children_of(shop.node.process.pid)
    shop.node.stop(signal.SIGKILL)
    for pid in helpers:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(command_line, helpers)), "everything to end")
    if backend == "docker":
        shop.node.engine.docker("kill", *shop.node.engine.docker("ps", "-q").stdout.split())
        shop.node.engine.stop()
    shop.node.namespace.run("sh", "-c", "nft flush ruleset; ip link delete berth0")
    edit_records(shop.node, "instance", boot_id="earlier")
    shop.node.start()
    if backend == "docker":
        shop.await_rows("app", state="unknown")
        shop.node.engine.start()
    shop.await_rows("app", state="running")
    wait_until(lambda: (shop.folder / "order").read_text().split() == ["db", "app", "db", "app"], "the same order")
    # An engine remembers how its containers ended.
    assert shop.one("once")["state"] == ("failed" if backend == "docker" else "lost")


def test_a_service_keeps_its_first_backend(make_shop, plugins, backend):
    plugins.tell("fail-probe")
    shop = make_shop(plugins.scripted())
    shop.apply({"app": service(healthcheck=check("true"), volumes=["/data"])})
    plugins.withdraw("fail-probe")
    shop.node.await_backend("scripted", "ready")
    shop.apply({"app": service(healthcheck=check("true")), "new": service()})
    assert [row["backend"] for row in shop.ps()] == [backend, "scripted"]
    assert shop.node.http("POST", "/api/compute/new/exec", {"argv": ["true"]})[0] == 501


def test_a_change_that_would_leave_a_volume_behind_is_refused(make_shop, plugins, backend):
    shop = make_shop(plugins.scripted(default_backend=backend))
    elsewhere = {"x-berth": {"backend": "scripted"}}
    shop.apply({"db": service(volumes=["/data"])})
    assert_one_line(shop.apply({"db": service(volumes=["/data"], **elsewhere)}, check=False), f"on backend {backend}")
    shop.apply({"db": service(volumes=["data:/data"])}, volumes={"data": None})
    shop.berth("down")
    moved = shop.apply({"db": service(volumes=["data:/data"], **elsewhere)}, volumes={"data": None}, check=False)
    assert_one_line(moved, f"left behind on backend {backend}")


def test_a_service_waits_for_its_backend_and_is_not_replaced_while_unknown(make_shop, plugins):
    shop = make_shop(plugins.scripted())
    shop.apply({"app": service(restart="always")})
    before = shop.one("app")
    shop.node.stop()
    for order in ("fail-probe", "fail-list"):
        plugins.tell(order)
    shop.node.start()
    shop.await_rows("app", state="unknown", instance=before["instance"], ip=before["ip"])
    plugins.withdraw("fail-list")
    shop.await_rows("app", state="running", instance=before["instance"])
    assert_one_line(shop.berth("restart", "app", check=False), "has not started", "backend scripted is unavailable")
    assert "backend scripted is unavailable" in shop.one("app")["reason"]
    plugins.withdraw("fail-probe")
    shop.await_rows("app", state="running", backend="scripted")


def test_services_that_come_and_go_leave_nothing(shop, backend):
    shop.node.await_backend(backend, "ready")
    clean, in_fives = resting_footprint(shop.node), {"update_config": {"parallelism": 5}}
    shop.apply(web("1", scale=20 if SLOWNESS == 1 else 3, ports=["8080:80"], deploy=in_fives))
    shop.berth("restart", "web")
    shop.berth("down")
    await_footprint(shop.node, clean)
