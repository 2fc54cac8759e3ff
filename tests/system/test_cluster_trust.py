# SPDX-License-Identifier: Apache-2.0
"""Keys, envelopes, gates, signatures and the audit chain."""

import json
import shutil
import signal
import sqlite3
import subprocess
import time

import pytest

from harness.checks import assert_one_line
from harness.envelopes import Caller, seal
from harness.images import Image
from harness.processes import wait_until
from harness.projects import Project, service

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("pinned", [True, False])
def test_another_key_at_a_nodes_address_gets_no_tier_and_no_work(cluster, pinned):
    node = cluster.add_node()
    peer = node.peer() if pinned else {"address": node.address, "tier": "trusted"}
    controller = cluster.start(peers=[peer]).controller
    controller.sh("true")
    node.stop()
    (node.data / "identity.pem").unlink()
    new = node.identity()
    node.start()
    wait_until(lambda: "another key answers" in controller.row_of(node)["reason"], "the other key to be seen")
    controller.stop()
    controller.start()
    cluster.shop.apply({"web": service()}, wait=False)
    wait_until(lambda: "another key answers" in cluster.shop.one("web")["reason"], "the replica to wait")
    assert_one_line(controller.berth("nodes", "add", node.address, "--tier", "trusted", check=False), "another key")
    assert [(row["id"], row["alive"]) for row in controller.json("nodes")] == [(node.id, False)]
    assert node.json("ps") == []

    assert controller.berth("nodes", "add", node.address, "--key", new["key"]).stdout == f"{new['id']}\n"
    wait_until(lambda: "tier discovered" in cluster.shop.one("web")["reason"], "the new key to be denied")
    controller.berth("nodes", "tier", new["id"], "paired")
    cluster.shop.await_rows("web", state="running", node=new["id"])


def test_forged_replayed_expired_and_misaddressed_calls_are_refused(cluster):
    node, other = cluster.add_node().start(), cluster.add_node()
    caller = Caller(cluster.controller, node)

    def refused(receipt, phrase):
        assert not receipt["admitted"]
        assert phrase in receipt["error"]
        assert "body" not in receipt

    refused(caller.call(), "another session")
    good = seal(cluster.controller, caller.envelope(epoch=5))
    assert caller.send(good)["body"]["facts"]["id"] == node.id
    refused(caller.send(good), "replay")
    refused(caller.send(seal(other, caller.envelope())), "signature is wrong")
    refused(caller.send(good.replace(b"describe", b"descrybe")), "signature is wrong")
    refused(caller.call(sender=other.key), "sender")
    refused(caller.call(addressee=other.id), f"this is {node.id}")
    now = int(time.time() * 1000)
    refused(caller.call(expires_ms=now - 1), "expired")
    refused(caller.call(expires_ms=now + 3_700_000), "clock is 1h ahead")
    refused(caller.call(version=2), "protocol 2")
    refused(Caller(other, node).call(), "not under its cluster.controllers")
    assert "names no decision" in caller.call("settle", epoch=5)["error"]
    node.stop(signal.SIGKILL)
    node.start()
    refused(caller.send(good), "may be a replay")
    refused(caller.call(epoch=4), "succeeded by 5")
    assert caller.call(epoch=5)["admitted"]


def test_peers_are_applied_at_start_and_on_sighup(cluster):
    listed, late, added, stranger = (cluster.add_node() for _ in range(4))
    stranger.controllers = [stranger.key]
    stranger.change()
    keyless = [{"address": node.address, "tier": "paired"} for node in (late, stranger)]
    for node in (listed, added, stranger):
        node.start()
    controller = cluster.controller
    controller.configure(peers=[listed.peer(), *keyless], lifecycle={"dead_after": "2s"})
    controller.start()
    wait_until(lambda: controller.log.read_text().count("could not be learned") == 2, "an error for each peer")
    reasons = [row["reason"] for row in controller.json("nodes") if not row["id"]]
    assert ["refused" in reason for reason in reasons] == [True, True]
    assert "cluster.controllers" in reasons[1]
    late.start()
    wait_until(lambda: any(row["id"] == late.id for row in controller.json("nodes")), "the late peer to be learned")
    assert added.key in controller.berth("nodes", "add", added.address, "--tier", "trusted").stderr

    controller.reload(peers=keyless[:1])
    tiers = {row["id"]: (row["tier"], row["alive"]) for row in controller.json("nodes", "--refresh")}
    assert tiers == {listed.id: ("discovered", True), late.id: ("paired", True), added.id: ("trusted", True)}
    controller.reload(peers=[{"adress": "x"}])
    assert "nothing was reloaded" in controller.log.read_text()
    assert controller.row_of(late)["tier"] == "paired"


def test_admin_calls_show_reload_and_prune(cluster):
    controller, (node,) = cluster.start(1).controller, cluster.nodes
    controller.sh("true")

    def admin(action):
        return json.loads(controller.berth("nodes", "admin", node.id, action).stdout)

    assert admin("status").items() >= {"id": node.id, "images": 1}.items()
    node.change(labels={"zone": "b"})
    assert admin("reload")["labels"] == {"zone": "b"}
    controller.await_node(node, labels={"zone": "b"})
    wait_until(lambda: admin("prune") and not node.json("image", "ls"), "the image to be pruned")
    controller.json("nodes", "--refresh")
    controller.sh("true")
    node.file.write_text("lables: {}")
    assert_one_line(controller.berth("nodes", "admin", node.id, "reload", check=False), 'did you mean "labels"')
    assert_one_line(node.berth("audit", check=False), "only a controller")


def test_both_gates_are_asked_and_stopping_is_never_blocked(cluster):
    node = cluster.add_node(trust={"rules": [{"kind": "service"}, {"project": "ci"}]})
    rules = [{"project": ["shop", "default"]}, {"kind": "job", "isolation": "vm"}]
    shop, controller = cluster.start(trust={"rules": rules}).shop, cluster.controller
    shop.apply({"web": service(), "db": service()})
    assert_one_line(controller.sh("true", check=False), f"node {node.id}: denied", code=125)
    assert_one_line(
        controller.berth("-p", "ci", "run", "busybox", "true", check=False), "no node fits", "denied", code=125
    )
    assert_one_line(Project(controller, "other").apply({"web": service()}, check=False), "denied", "project other")
    assert node.kept_instances() == sorted(row["instance"] for row in shop.ps())
    assert len(controller.events("refused")) == 4
    assert controller.json("scopes")[0]["daily_spent"] == 0

    controller.berth("nodes", "tier", node.id, "discovered")
    assert_one_line(shop.berth("restart", "web", check=False), "denied", "tier discovered")
    shop.berth("stop", "web")
    shop.berth("down")
    cluster.await_instances(0)


@pytest.fixture
def signer(folder, make_node):
    """A key's file, and its public key."""
    holder = make_node()
    holder.data.mkdir()
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", holder.data / "identity.pem"], check=True)
    return holder.data / "identity.pem", holder.identity()["key"]


def test_a_node_demands_a_known_signer_of_all_its_work(cluster, signer):
    file, key = signer
    node = cluster.add_node(trust={"signers": [key]})
    controller = cluster.start().controller
    assert controller.key in controller.berth("image", "sign", "busybox").stdout
    assert_one_line(controller.sh("true", check=False), "not signed by any of trust.signers", code=125)
    node.berth("image", "import", cluster.busybox, "busybox")
    assert_one_line(node.sh("true", check=False), "not signed by any of trust.signers", code=125)
    forged = {"name": "busybox", "signature": {"signer": key, "signature": "AAAA"}}
    assert controller.http("POST", "/api/images/sign", forged)[0] == 400
    controller.berth("image", "sign", "--key", file, "busybox")
    controller.sh("true")
    assert controller.json("image", "ls")[0]["signers"] == [controller.key, key]


@pytest.mark.parametrize("by", ["digest", "signer"])
def test_a_revoked_image_is_taken_down_also_on_a_node_that_was_away(cluster, folder, signer, by):
    shop, controller, (away, _) = cluster.start(2).shop, cluster.controller, cluster.nodes
    bad = Image(script="echo bad")
    controller.berth("image", "import", bad.save(folder / "bad.tar"), "bad")
    controller.berth("image", "sign", "--key", signer[0], "bad")
    shop.apply({"bad": service(image="bad", scale=2, restart="always"), "good": service()})
    job = controller.berth("run", "-d", "bad", "sleep", "600").stdout.strip()
    away.berth("run", "-d", bad.digest, "sleep", "600")
    doomed = shop.ps("bad")
    away.stop()
    controller.berth("revoke", bad.digest if by == "digest" else signer[1])
    controller.stop(signal.SIGKILL)
    controller.start()
    away.start()
    cluster.await_instances(1)
    assert controller.wait(job)["outcome"] == "aborted"
    wait_until(lambda: all("is revoked" in row["reason"] for row in shop.await_rows("bad", state="pending")), "why")
    shop.await_rows("good", state="running")
    for row in doomed:
        assert_one_line(controller.berth("instance", "status", row["instance"], check=False), "no instance")
    for daemon in (controller, away):
        assert_one_line(daemon.berth("run", bad.digest, "true", check=False), "is revoked", code=125)
    if by == "signer":
        controller.berth("image", "sign", "bad")
        shop.berth("start", "bad")
        shop.await_rows("bad", state="running")


def test_a_node_verifies_the_blobs_that_it_fetches(cluster):
    controller, (node,) = cluster.start(1).controller, cluster.nodes
    layer = max(controller.data.glob("images/blobs/*"), key=lambda path: path.stat().st_size)
    layer.write_bytes(layer.read_bytes()[:-1] + b"!")
    assert_one_line(controller.sh("true", check=False), "could not fetch the image", "digest", code=125)
    assert node.json("image", "ls") == []
    controller.berth("image", "import", cluster.busybox, "busybox")
    assert controller.sh("echo repaired").stdout == "repaired\n"


def test_each_kind_of_damage_to_the_chain_is_found(cluster, folder):
    controller = cluster.start(1).controller
    for _ in range(3):
        controller.sh("true")
    cluster.await_instances(0)
    whole = controller.json("audit", "verify")
    assert (whole["problems"], whole["heads"]) == ([], 1)
    time_ms = controller.json("audit")[3]["time_ms"]
    controller.stop()
    saved = shutil.copytree(controller.data, folder / "saved")
    entry = "kind = 'audit' AND CAST(key AS INTEGER)"
    damages = {
        "entry 4 was edited": [f"UPDATE records SET value = replace(value, '{time_ms}', '1') WHERE {entry} = 4"],
        "entry 4 was removed": [f"DELETE FROM records WHERE {entry} = 4"],
        "entry 4 is out of order": [
            f"CREATE TABLE swap AS SELECT key AS old, value FROM records WHERE {entry} IN (4, 5)",
            f"UPDATE records SET value = (SELECT value FROM swap WHERE old != key) WHERE {entry} IN (4, 5)",
        ],
        # Last, since the node is then given the head of what is left.
        "tail was cut off": [f"DELETE FROM records WHERE {entry} > {whole['entries'] - 2}"],
    }
    for phrase, statements in damages.items():
        shutil.rmtree(controller.data)
        shutil.copytree(saved, controller.data)
        with sqlite3.connect(controller.data / "controller.db") as database:
            for statement in statements:
                database.execute(statement)
        database.close()
        done = controller.start().berth("audit", "verify", check=False)
        assert (done.returncode, phrase in done.stderr) == (1, True), phrase + done.stderr
        controller.stop()

    controller.start().sh("true")
    assert "cut off" in controller.berth("audit", "verify", check=False).stderr
    controller.berth("audit", "verify", "--since", whole["entries"])
