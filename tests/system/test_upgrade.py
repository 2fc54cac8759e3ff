# SPDX-License-Identifier: Apache-2.0
"""Release 0.1.0's own programs, at work, are replaced by today's. tests/run-upgrade builds them, and runs this."""

import os
import signal
from pathlib import Path

import pytest

from harness.processes import BUILD, wait_until
from harness.projects import WEB, Project, check
from harness.projects import service as with_init

RELEASE = Path(os.environ["BERTH_RELEASE_BUILD"])
STATE = "echo $$(hostname) | tee -a /data/hosts /anonymous/hosts; echo pid $$$$; trap exit TERM; sleep 600 & wait"
CLIENT = "until [ -e /end ]; do wget -qO- web >/dev/null && echo ok || echo failed; sleep 0.02; done; sleep 600"


def service(*script, **keys):
    return with_init(*script, init=None, stop_grace_period="1s", **keys)


def services(folder):
    (folder / "key").write_text("hidden\n")
    return {
        "services": {
            "web": service(WEB, healthcheck=check("wget -qO- 127.0.0.1", retries=99), scale=2, ports=["8080:80"]),
            "db": service(STATE, volumes=["data:/data", "/anonymous"], secrets=["key"], mem_limit="64m"),
            "client": service(CLIENT, depends_on={"web": {"condition": "service_healthy"}}, networks=["default"]),
            "idle": service(restart="unless-stopped"),
        },
        "volumes": {"data": {"name": "common"}},
        "secrets": {"key": {"file": str(folder / "key")}},
    }


def run_release(daemon, monkeypatch):
    monkeypatch.setattr("harness.node.BERTH", RELEASE / "bin/berth")
    daemon.start(program=RELEASE / "bin" / daemon.program.name)


def upgrade(daemon, monkeypatch):
    daemon.stop(signal.SIGTERM)
    monkeypatch.setattr("harness.node.BERTH", BUILD / "bin/berth")
    daemon.start()


def at_work(project):
    fields = ("name", "replica", "instance", "state", "ip", "restarts")
    return sorted([row[field] for field in fields] for row in project.ps())


def assert_undisturbed(shop, stack, before):
    wait_until(lambda: at_work(shop) == before, "the same instances")
    lines = len(shop.berth("logs", "client").stdout.split())
    wait_until(lambda: len(shop.berth("logs", "client").stdout.split()) > lines + 20, "more requests")
    # Only today's resolver knows this name.
    wait_until(lambda: shop.reaches("client", "shop-web-1"), "the new resolver")
    shop.sh("client", "touch /end")
    assert set(shop.berth("logs", "client").stdout.split()) == {"ok"}
    assert shop.apply(**stack).stdout == "client: unchanged\ndb: unchanged\nidle: start\nweb: unchanged\n"
    assert [row for row in at_work(shop) if row[0] != "idle"] == [row for row in before if row[0] != "idle"]

    # Its next start brings the new defaults, under the host name and at the address that it had.
    old = shop.one("db")
    shop.berth("restart", "db")
    wait_until(lambda: shop.berth("logs", "db").stdout.endswith("pid 1\n"), "it to be PID 1")
    assert shop.one("db")["ip"] == old["ip"]
    kept = shop.sh("db", "cat /data/hosts /anonymous/hosts /run/secrets/key").stdout.split()
    assert kept == [old["instance"]] * 4 + ["hidden"]
    stack["services"]["db"]["environment"] = {"VERSION": "2"}
    shop.apply(**stack)
    assert shop.sh("db", "cat /data/hosts /anonymous/hosts").stdout.split().count(old["instance"]) == 4


@pytest.mark.engine_beside_node
def test_a_running_node_is_upgraded_with_nothing_restarted_or_lost(make_shop, busybox, folder, monkeypatch):
    node = make_shop().node
    node.stop()
    for path in node.data.glob("state.db*"):
        path.unlink()
    run_release(node, monkeypatch)
    node.berth("image", "import", busybox, "busybox")
    shop, other, stack = Project(node, "shop"), Project(node, "other"), services(folder)
    shop.apply(**stack)
    shop.berth("stop", "idle")
    # In 0.1.0 two projects that used one name each had a volume of their own.
    twin = {"db": service("test -e /data/hosts || echo other >/data/hosts; sleep 600", volumes=["data:/data"])}
    other.apply(twin, volumes=stack["volumes"])
    job = node.detach("until [ -e /end ]; do sleep 0.1; done")
    before = at_work(shop)
    upgrade(node, monkeypatch)
    assert (node.namespace.answers("127.0.0.1", 8080), node.namespace.answers("::1", 8080)) == (True, False)
    assert_undisturbed(shop, stack, before)
    assert node.namespace.answers("::1", 8080)
    assert other.apply(twin, volumes=stack["volumes"]).stdout == "db: unchanged\n"
    other.berth("restart", "db")
    assert other.sh("db", "cat /data/hosts").stdout == "other\n"
    assert node.job(job)["outcome"] == "running"


@pytest.mark.parametrize("controller_first", [True, False])
def test_a_running_cluster_is_upgraded_in_either_order(cluster, busybox, folder, monkeypatch, controller_first):
    nodes, controller = [cluster.add_node(), cluster.add_node()], cluster.controller
    controller.configure(peers=[node.peer() for node in nodes])
    for daemon in (*nodes, controller):
        run_release(daemon, monkeypatch)
    controller.berth("image", "import", busybox, "busybox")
    shop, stack = cluster.shop, services(folder)
    shop.apply(**stack)
    shop.berth("stop", "idle")
    before = at_work(shop)
    for daemon in [controller, *nodes] if controller_first else [*nodes, controller]:
        upgrade(daemon, monkeypatch)
        wait_until(lambda: at_work(shop) == before, "the same instances")
    assert_undisturbed(shop, stack, before)
    controller.berth("audit", "verify")
