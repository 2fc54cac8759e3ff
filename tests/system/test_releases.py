# SPDX-License-Identifier: Apache-2.0
"""Updates that fail, restarts, waiting and going back, on a node and through a controller."""

import signal
from pathlib import Path

import pytest
import yaml

from harness.checks import assert_one_line
from harness.images import Image
from harness.processes import PATIENCE, wait_until
from harness.projects import WEB, Traffic, check, ms, service
from oci_cases import file

DATA = {"volumes": {"data": None}}
MIGRATED = {"migrate": {"condition": "service_completed_successfully"}}


@pytest.fixture
def backend():
    return "native"


@pytest.fixture(params=["node", "controller"])
def site(request):
    """The project, with `host`, the node that runs it."""
    if request.param == "node":
        project = request.getfixturevalue("shop")
        project.host = project.node
    else:
        cluster = request.getfixturevalue("cluster").start(1)
        project, project.host = cluster.shop, cluster.nodes[0]
    return project


def listening(version, port, script=WEB, **keys):
    healthy = check(f"wget -qO- 127.0.0.1:{port}", start_period="60s")
    keys = {"environment": {"VERSION": version}, "healthcheck": healthy, "ports": [f"8080:{port}"], **keys}
    return service(f"{script} -p {port}", **keys)


def running(site, name):
    return [row for row in site.ps(name) if row["state"] == "running"]


def test_each_version_keeps_its_own_port(site):
    site.apply({"web": listening("1", 80, scale=2)})
    traffic = Traffic(site.host.namespace, 8080)
    assert site.apply({"web": listening("2", 3000, "exit 1; :", scale=2)}, check=False).returncode == 1
    assert [row["ports"][0]["target"] for row in running(site, "web")] == [80, 80]
    site.apply({"web": listening("3", 3000, scale=2)})
    assert traffic.finish() == {"1", "3"}


def test_a_port_can_pass_to_another_service_in_an_update(site):
    site.apply({"a": listening("a", 80), "b": listening("b", 80, ports=[])})
    site.apply({"a": listening("a2", 80, ports=[]), "b": listening("b2", 80)})
    traffic = Traffic(site.host.namespace, 8080)
    wait_until(lambda: len(traffic.answers) > 5, "some answers")
    assert traffic.finish() == {"b2"}


def release(version, migration="true"):
    app = service("echo $$V; sleep 600", environment={"V": version}, restart="always", depends_on=MIGRATED)
    return {"migrate": service(migration, environment={"V": version}), "app": app}


def test_the_old_version_comes_back_while_a_failed_migration_holds_up_the_new(site):
    site.apply(release("1"))
    assert "service migrate" in site.apply(release("2", "exit 3"), check=False).stderr
    assert "the update is held up: waiting for migrate" in site.one("app")["reason"]
    for again in (lambda: site.sh("app", "killall sleep", check=False), lambda: site.berth("restart", "app")):
        before = site.one("app")["instance"]
        again()
        wait_until(lambda old=before: [row["instance"] != old for row in running(site, "app")] == [True], "its return")
    wait_until(lambda: site.berth("logs", "app").stdout.split() == ["1"] * 3, "three runs of the old version")
    site.apply(release("2"))
    assert site.berth("logs", "app").stdout.split()[-1] == "2"


def test_start_fails_if_the_service_cannot_start_and_starts_what_it_needs(site):
    site.apply(release("1", "exit 3"), check=False)
    assert_one_line(site.berth("start", "app", check=False), "has not started", "waiting for migrate to complete")
    site.apply({"db": service(), "app": service(depends_on=["db"])}, "--remove-orphans")
    site.berth("stop", "app", "db")
    site.berth("start", "app")
    assert [site.one(name)["state"] for name in ("db", "app")] == ["running", "running"]


def test_wait_waits_for_a_migration_even_if_nothing_else_changes(site):
    site.apply(release("1"))
    failed = site.apply(release("1", "sleep 1; exit 1"), check=False)
    assert (failed.returncode, "service migrate" in failed.stderr) == (1, True)


@pytest.mark.parametrize(("other", "complaint"), [("down", "removed"), ("apply", "changed again")])
def test_wait_fails_when_another_client_takes_the_version_away(site, other, complaint):
    never = site.folder / "never.yaml"
    never.write_text(yaml.safe_dump({"services": {"app": service(healthcheck=check("false", start_period="1h"))}}))
    with site.node.spawn("-p", site.name, "apply", "--wait", "-f", never, text=True) as waiting:
        wait_until(lambda: running(site, "app"), "it to run")
        site.berth("down") if other == "down" else site.apply({"app": service()})
        assert waiting.wait(PATIENCE) == 1
        assert f"service app was {complaint} by another client" in waiting.stderr.read()


@pytest.mark.parametrize("checked", [True, False])
def test_a_restart_takes_one_replica_at_a_time(site, checked):
    slow = listening("1", 80, f"sleep 0.2; {WEB}", scale=2)
    site.apply({"web": slow if checked else {key: it for key, it in slow.items() if key != "healthcheck"}})
    before = {row["instance"] for row in site.ps()}
    traffic = Traffic(site.host.namespace, 8080)
    wait_until(lambda: traffic.answers[-4:] == ["1"] * 4, "both to listen")
    traffic.answers.clear()
    site.berth("restart", "web")
    assert traffic.finish() == {"1"}
    assert [(row["state"], row["instance"] in before) for row in site.ps()] == [("running", False)] * 2


@pytest.mark.parametrize("keys", [{}, {"restart": "always", "healthcheck": check("pidof sleep", start_period="60s")}])
def test_a_restart_goes_no_further_than_a_replica_that_does_not_come_back(site, keys):
    site.apply({"app": service("mkdir /once || exit 4; sleep 600; :", scale=3, **keys)})
    before = [row["instance"] for row in site.ps()]
    assert_one_line(site.berth("restart", "app", check=False), "only partly restarted", "replica 1")
    assert [row["instance"] for row in site.ps()[1:]] == before[1:]


def test_a_dependant_restarts_after_what_it_depends_on(site):
    script = "trap 'echo -$$N >>/data/order; exit' TERM; sleep 0.2; echo $$N >>/data/order; touch /dev/shm/up; "
    keys = {"volumes": ["data:/data"], "healthcheck": check("test -e /dev/shm/up", start_period="60s")}
    follows = {"db": {"condition": "service_healthy", "restart": True}}
    services = {
        "db": service(script + "sleep 600 & wait", environment={"N": "db"}, **keys),
        "app": service(script + "sleep 600 & wait", environment={"N": "app"}, depends_on=follows, **keys),
    }
    for spec in services.values():
        spec["healthcheck"] = {**spec["healthcheck"], "start_interval": ms(50)}
    site.apply(services, **DATA)
    site.berth("restart", "db")
    site.await_rows("app", health="healthy")
    assert site.sh("db", "cat /data/order").stdout.split() == ["db", "app", "-db", "db", "-app", "app"]


def database(version, then="sleep 600", **keys):
    return {"db": service(f"echo {version} >>/data/seen; {then}", volumes=["data:/data"], **keys)}


def seen(site):
    return site.berth("run", "-v", "data:/data", "busybox", "cat", "/data/seen").stdout.split()


def test_the_old_version_is_not_started_on_data_that_the_new_one_has_had(site):
    site.apply(database("1"), **DATA)
    failed = site.apply(database("2", "exit 1"), check=False, **DATA)
    assert "may have changed its data" in failed.stderr
    site.node.stop(signal.SIGKILL)
    site.node.start()
    assert [row["state"] for row in site.await_rows("db", state="failed")] == ["failed"]
    assert seen(site) == ["1", "2"]
    site.berth("rollback", "--wait")
    assert seen(site) == ["1", "2", "1"]


@pytest.mark.parametrize("why", ["asked", "never started"])
def test_the_old_version_returns_if_the_file_asks_or_the_new_one_never_ran(site, why):
    site.apply(database("1"), **DATA)
    bad = database("2", "exit 1", deploy={"update_config": {"failure_action": "rollback"}})
    if why == "never started":
        bad = {"db": service(command=["absent"], volumes=["data:/data"], restart="always")}
    assert site.apply(bad, check=False, **DATA).returncode == 1
    wanted = ["1", "2", "1"] if why == "asked" else ["1", "1"]
    wait_until(lambda: seen(site) == wanted, "the old version")


def test_a_rollback_that_the_file_asks_for_undoes_the_replicas_that_were_updated(site):
    keys = {"healthcheck": check("test -e /up", start_period="60s"), "volumes": ["data:/data"], "scale": 2}
    keys["deploy"] = {"update_config": {"failure_action": "rollback"}}
    site.apply({"app": service("touch /up; sleep 600", **keys)}, **DATA)
    revision = site.ps()[0]["revision"]
    only_once = service("mkdir /data/first || exit 1; touch /up; sleep 600", **keys)
    assert site.apply({"app": only_once}, check=False, **DATA).returncode == 1
    wait_until(lambda: [row["revision"] for row in running(site, "app")] == [revision] * 2, "both to go back")


def test_a_rollback_brings_back_the_image_that_a_tag_had(site, folder):
    spec = service(
        "cat /version; sleep 600", image="app", environment={"PASSWORD": "hunter2"}, healthcheck=check("true")
    )
    digests = []
    for version, services in [("1", {"app": spec}), ("2", {"app": spec, "extra": service()})]:
        image = Image([file("version", version)])
        site.node.berth("image", "import", image.save(folder / "app.tar"), "app")
        digests.append(image.digest)
        site.apply(services)
        site.apply(services)
    site.node.stop()
    site.node.start().berth("image", "prune", "--all")
    history = site.node.json("-p", site.name, "history")
    assert [(it["revision"], it["services"]["app"]["digest"]) for it in history] == list(enumerate(digests, 1))
    assert "hunter2" not in str(history)

    assert site.berth("rollback", "--dry-run").stdout.startswith("app: update\nextra: remove\n")
    site.berth("rollback", "--wait")
    assert site.sh("app", "cat /version").stdout == "1"
    assert site.berth("logs", "app").stdout == "121"
    here = {"cwd": site.folder}
    assert "back to 1: app (app " in site.node.berth("history", **here).stdout.splitlines()[-1]
    assert site.node.berth("rollback", "2", "--wait", **here).stdout == "app: update\nextra: create\n"
    assert_one_line(site.berth("rollback", "9", check=False), "no revision 9")
    site.berth("down")
    assert site.node.json("-p", site.name, "history") == []


def test_the_history_is_bounded_and_a_rollback_needs_its_volumes(shop):
    shop.apply(database("0", scale=0), wait=False, **DATA)
    shop.apply({"db": service(scale=0)}, wait=False)
    shop.berth("volume", "rm", "data")
    assert_one_line(shop.berth("rollback", check=False), "volume data has been removed")
    for number in range(12):
        shop.apply({"db": service(f"echo {number}", scale=0)}, wait=False)
    assert [it["revision"] for it in shop.node.json("-p", "shop", "history")] == list(range(5, 15))


def test_commands_for_a_replica_on_a_silent_node_fail(cluster):
    shop = cluster.start(1).shop
    shop.apply({"db": service(volumes=["/data"])})
    cluster.nodes[0].stop()
    shop.await_rows("db", state="unknown")
    assert_one_line(shop.berth("restart", "db", check=False), "unreachable")
    assert_one_line(shop.berth("logs", "db", check=False), "lines are missing")
    cluster.nodes[0].start()


def test_an_update_and_health_checks_go_on_when_the_clock_is_set_back(shop, folder):
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    offset = folder / "offset"
    offset.write_text("+0")
    settings = [f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
    shop.node.stop()
    shop.node.start("env", f"LD_PRELOAD={library}", *settings)
    shop.apply({"app": service(scale=2)})
    sick = service(healthcheck=check("false", start_period="1s"))
    shop.apply({"app": service("sleep 601", scale=2), "sick": sick}, wait=False)
    wait_until(lambda: len(running(shop, "app")) == 3 and running(shop, "sick"), "the update to begin")
    (folder / "next").write_text("-1h")
    (folder / "next").replace(offset)
    shop.await_rows("sick", health="unhealthy")
    shop.apply({"app": service("sleep 601", scale=2)}, "--wait-timeout", f"{PATIENCE}s")
