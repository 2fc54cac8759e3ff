# SPDX-License-Identifier: Apache-2.0
"""Nodes that are lost, answers that never come, and controllers that die."""

import signal
import sqlite3
import threading

import pytest

from harness.checks import assert_one_line
from harness.engine import Engine
from harness.envelopes import Tap
from harness.processes import wait_until
from harness.projects import service

pytestmark = pytest.mark.cluster


def test_six_replicas_spread_move_off_a_lost_node_and_are_six_again_after_healing(cluster):
    shop, controller = cluster.start(3, dead_after="2s").shop, cluster.controller
    shop.apply({"web": service(scale=6)})
    assert cluster.instances() == [2, 2, 2]
    lost = cluster.nodes[0]
    staying = {row["instance"] for row in shop.ps() if row["node"] != lost.id}
    cluster.lan.cut(lost)
    wait_until(lambda: cluster.instances() == [2, 3, 3], "the lost node's replicas to move")
    moved = shop.await_rows("web", state="running")
    assert sorted(row["reschedules"] for row in moved) == [0, 0, 0, 0, 1, 1]
    assert staying < {row["instance"] for row in moved}
    cluster.lan.heal(lost)
    assert cluster.await_instances(6) == [0, 3, 3]
    assert [row["instance"] for row in shop.await_rows("web", state="running")] == [row["instance"] for row in moved]
    assert [entry["node"] for entry in controller.events("node.lost")] == [lost.id]
    controller.berth("audit", "verify")


def test_work_that_cannot_move_stays_with_one_alert_and_a_lost_job_keeps_its_slot(cluster):
    first = cluster.add_node(labels={"first": "yes"})
    cluster.start(1, dead_after="2s", jobs={"scopes": {"ci": {"concurrency": 1}}})
    shop, controller = cluster.shop, cluster.controller

    def there(**keys):
        return {"x-berth": {"prefer": "first=yes", **keys}}

    services = {
        "pinned": service(**there(node=first.id)),
        "fixed": service(**there(migratable=False)),
        "db": service(volumes=["/data"], **there()),
        "tired": service(**there(max_reschedules=0)),
        "done": service("true", **there()),
    }
    shop.apply(services)
    job = controller.detach("sleep 600", "--node", first.id, "--scope", "ci")
    before = shop.ps()
    cluster.lan.cut(first)
    for name in ("pinned", "fixed", "db", "tired"):
        assert "stays there" in shop.await_rows(name, state="lost")[0]["reason"]
    assert controller.wait(job).items() >= {"outcome": "unknown", "holds_slot": True}.items()
    waiting = controller.detach("true", "--scope", "ci")
    controller.stop(signal.SIGKILL)
    controller.start().await_node(first, lost=True)
    shop.await_rows("db", state="lost")
    assert len(controller.events("alert")) == 5
    assert (cluster.instances()[1], controller.job(waiting)["outcome"]) == (0, "queued")

    cluster.lan.heal(first)
    wait_until(lambda: shop.ps() == before, "the node's replicas to be as they were")
    wait_until(lambda: controller.job(job)["outcome"] == "running", "the job to be found running")
    cluster.lan.cut(first)
    controller.await_node(first, lost=True)
    assert_one_line(shop.berth("rm", "pinned", check=False), "will be removed when node")
    controller.berth("nodes", "rm", "--force", first.id)
    assert controller.wait(waiting)["outcome"] == "exited"
    assert controller.job(job).items() >= {"outcome": "unknown", "holds_slot": False}.items()

    cluster.lan.heal(first)
    controller.berth("nodes", "add", first.address, "--key", first.key)
    assert len(controller.row_of(first)["unrecognised"]) == 6
    assert len(first.running()) == 4


def test_a_node_that_membership_vouches_for_is_not_lost(cluster, folder):
    cluster.add_node()
    members = folder / "members"
    members.write_text(f"{cluster.nodes[0].id}\n")
    controller = cluster.start(1, lifecycle={"dead_after": "1s", "membership": str(members)}).controller
    for node in cluster.nodes:
        controller.await_node(node, alive=True)
        node.stop()
    controller.await_node(cluster.nodes[1], lost=True)
    assert controller.row_of(cluster.nodes[0]).items() >= {"alive": False, "lost": False}.items()
    members.write_text("")
    controller.await_node(cluster.nodes[0], lost=True)


def test_workloads_run_and_restart_without_the_controller(cluster):
    shop, controller, (node,) = cluster.start(1).shop, cluster.controller, cluster.nodes
    shop.apply({"web": service(restart="always"), "db": service()})
    db = shop.one("db")
    controller.stop(signal.SIGKILL)
    node.stop(signal.SIGKILL)
    node.start()
    wait_until(lambda: len(node.running()) == 2, "the node to adopt its instances")
    node.berth("exec", "web", "killall", "sleep", check=False)
    wait_until(lambda: [row["restarts"] for row in node.running("web")] == [1], "the node to restart it")
    controller.start()
    shop.await_rows("web", state="running", restarts=1)
    assert shop.one("db") == db


def test_draining_moves_only_what_can_move(cluster):
    shop, controller, (first, second) = cluster.start(2).shop, cluster.controller, cluster.nodes
    shop.apply({"web": service(scale=2), "pinned": service(**{"x-berth": {"node": first.id}})})
    assert_one_line(controller.berth("nodes", "rm", first.id, check=False), "drain it first")
    controller.berth("nodes", "drain", first.address)
    shop.await_rows("web", state="running", node=second.id)
    assert cluster.await_instances(3) == [1, 2]
    events = [entry["event"] for entry in controller.json("audit")]
    assert events[events.index("node.drained") :] == ["node.drained", "place", "unload"]
    controller.berth("nodes", "drain", "--undo", first.id)
    assert not controller.row_of(first)["draining"]


@pytest.fixture(params=["service", "job"])
def tapped(request, cluster, closing):
    """Places one instance, while `fault(deliver)` deals with the first placement. Returns what the chain says of it."""
    nodes = [cluster.add_node() for _ in range(3)]
    taps = [closing(Tap(cluster.controller, node)) for node in nodes]
    cluster.start(peers=[node.peer(address=tap.address) for node, tap in zip(nodes, taps, strict=True)])
    controller, first, over = cluster.controller, threading.Lock(), threading.Event()

    def run(fault, then=lambda: None):
        def script(envelope, deliver):
            if envelope["method"] != "place" or not first.acquire(blocking=False):
                return deliver()
            fault(deliver)
            over.set()
            return None

        for tap in taps:
            tap.script = script
        if request.param == "job":
            controller.spawn("run", "-d", "busybox", "sleep", "600").communicate()
        else:
            cluster.shop.apply({"web": service()}, wait=False, check=False)
        assert over.wait(20)
        if controller.process.poll() is not None:
            controller.start()
        listing, key = ("jobs", "outcome") if request.param == "job" else ("ps", "state")
        wait_until(lambda: [row[key] for row in controller.json(listing)] == ["running"], "it to run")
        wait_until(lambda: controller.events("adopted") or controller.events("forgotten"), "it to be settled")
        then()
        assert sum(cluster.instances()) == 1
        assert sum(len(node.json("jobs")) + len(node.json("ps")) for node in nodes) == 1
        controller.berth("audit", "verify")
        return [entry["event"] for entry in controller.json("audit") if "decision" in entry and "project" in entry]

    return run


def test_a_placement_whose_reply_is_lost_is_adopted(tapped):
    assert tapped(lambda deliver: deliver()) == ["place", "adopted"]


def test_a_controller_killed_after_the_send_adopts_what_it_produced(tapped, cluster):
    def fault(deliver):
        deliver()
        cluster.controller.stop(signal.SIGKILL)

    assert tapped(fault) == ["place", "adopted"]


def test_a_controller_killed_before_the_send_forgets_it_and_places_again(tapped, cluster):
    assert tapped(lambda _: cluster.controller.stop(signal.SIGKILL)) == ["place", "forgotten", "place"]


def test_a_placement_that_arrives_after_it_was_settled_is_refused(cluster, closing):
    node = cluster.add_node()
    tap = closing(Tap(cluster.controller, node))
    controller = cluster.start(dead_after="2s", peers=[node.peer(address=tap.address)]).controller
    late = []

    def hold_first(envelope, deliver):
        if envelope["method"] != "place" or late:
            return deliver()
        late.append(None)
        wait_until(node.running, "the second decision to run")
        late.append(deliver())
        return None

    tap.script = hold_first
    cluster.shop.apply({"web": service()})
    wait_until(lambda: len(late) == 2, "the first decision to arrive")
    assert b"after the node had said that it produced nothing" in late[1]
    assert (len(controller.events("forgotten")), cluster.instances()) == (1, [1])


def test_an_unsettled_placement_is_kept_while_its_node_is_unreachable(cluster, closing):
    node = cluster.add_node(labels={"first": "yes"})
    tap = closing(Tap(cluster.controller, node))
    shop = cluster.start(dead_after="2s", peers=[cluster.add_node().peer(), node.peer(address=tap.address)]).shop

    def cut_at_place(envelope, deliver):
        reply = deliver()
        if envelope["method"] != "place":
            return reply
        cluster.lan.cut(node)
        return None

    tap.script = cut_at_place
    shop.apply({"web": service(**{"x-berth": {"prefer": "first=yes"}})}, wait=False)
    wait_until(lambda: "has not said what became" in shop.one("web")["reason"], "the node to be lost")
    assert cluster.instances() == [1, 0]
    cluster.lan.heal(node)
    shop.await_rows("web", state="running", node=node.id)
    assert cluster.instances() == [1, 0]


@pytest.mark.parametrize("damage", ["file", "record"])
def test_a_malformed_store_is_refused_and_not_overwritten(cluster, damage):
    controller = cluster.start(1).controller
    controller.stop()
    path = controller.data / "controller.db"
    if damage == "file":
        for leftover in controller.data.glob("controller.db-*"):
            leftover.unlink()
        path.write_bytes(b"not a database" * 100)
    else:
        with sqlite3.connect(path) as database:
            database.execute("UPDATE records SET value = '{' WHERE kind = 'target'")
        database.close()
    before = path.read_bytes()
    assert_one_line(controller.berthd(), "damaged")
    assert path.read_bytes() == before


def test_down_does_not_wait_for_ever_for_a_replica_that_was_stopped_on_a_lost_node(cluster):
    shop, (node,) = cluster.start(1, dead_after="1s").shop, cluster.nodes
    shop.apply({"db": service(volumes=["/data"])})
    node.stop()
    assert_one_line(shop.berth("stop", "db", check=False), "has not stopped yet")
    assert_one_line(shop.berth("down", check=False), "will be removed when node")
    node.start()
    wait_until(lambda: not shop.ps(), "it to be removed")
    cluster.await_instances(0)


def test_work_that_stays_refused_does_not_fill_the_chain(cluster):
    shop, controller = cluster.start(2).shop, cluster.controller
    shop.apply({"db": service(volumes=["/data"], scale=2)})
    shop.berth("stop", "db")
    for node in cluster.nodes:
        controller.berth("nodes", "tier", node.id, "discovered")
    assert_one_line(shop.berth("start", "db", check=False), "has not started yet")
    wait_until(lambda: len(controller.events("refused")) >= 2, "both replicas to be refused")
    for _ in range(5):
        controller.json("nodes", "--refresh")
    assert len(controller.events("refused")) == 2


def test_a_node_is_not_removed_while_a_service_names_its_volume(cluster):
    shop, controller, (node,) = cluster.start(1).shop, cluster.controller, cluster.nodes
    shop.apply({"db": service(volumes=["/data"]), "once": service("true")})
    shop.apply({"db": service(volumes=["/data"], scale=0), "once": service("true")})
    assert_one_line(controller.berth("nodes", "rm", node.id, check=False), "holds a volume of shop/db")
    shop.berth("rm", "db")
    controller.berth("nodes", "rm", node.id)


def test_a_volume_keeps_its_home_while_its_backend_is_away(cluster, folder, closing):
    engine = closing(Engine(folder / "engine")).start()
    home = cluster.add_node()
    home.docker_host = engine.host
    home.change(compute={"allow": ["docker"]})
    shop, controller = cluster.start(1).shop, cluster.controller
    shop.apply({"db": service(volumes=["data:/data"], **{"x-berth": {"node": home.id}})}, volumes={"data": {}})
    shop.berth("down")
    home.stop()
    engine.stop()
    home.start()
    controller.await_node(home, alive=True, backends=[])
    shop.apply({"db": service(volumes=["data:/data"])}, volumes={"data": {}}, wait=False)
    wait_until(lambda: "backend docker is away" in shop.one("db")["reason"], "it to wait for its home")
    engine.start()
    shop.await_rows("db", state="running", node=home.id)
    shop.berth("down")


def test_more_services_than_a_node_takes_calls_all_run_once_with_every_replica(cluster):
    cluster.start(1).shop.apply({f"app{number}": service(deploy={"replicas": 3}) for number in range(20)})
    assert cluster.instances() == [60]
    assert len({row["instance"] for row in cluster.nodes[0].running()}) == len(cluster.controller.events("place")) == 60
