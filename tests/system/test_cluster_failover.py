# SPDX-License-Identifier: Apache-2.0
"""Two controllers on a real etcd, and backups."""

import json
import os
import signal
import subprocess
import tarfile
import time

import pytest

from harness.checks import assert_one_line, stored_content
from harness.envelopes import Caller
from harness.etcd import Etcd
from harness.images import Image
from harness.processes import BUILD, wait_until
from harness.projects import Project, check, service, web_server
from oci_cases import file

pytestmark = pytest.mark.cluster


@pytest.fixture
def etcd(cluster, folder, closing):
    return closing(Etcd(cluster.lan, folder))


@pytest.fixture
def start(cluster, etcd):
    """Starts three nodes and two controllers. Returns the leader, and the project as the standby shows it."""

    def run(nodes=3, **config):
        standby = cluster.add_controller()
        for _ in range(nodes):
            cluster.add_node()
        leader = cluster.start_on_etcd(etcd, **config).controller
        assert standby.leader() == leader.id
        standby.berth("image", "import", cluster.busybox, "busybox")
        return leader, Project(standby, "shop")

    return run


def test_the_store_passes_its_tests_on_etcd(etcd):
    environment = {**os.environ, "BERTH_TEST_ETCD": " ".join([etcd.certificate, etcd.key, *etcd.store["etcd"]])}
    command = etcd.namespaces[0].argv(BUILD / "tests/unit-tests", "--gtest_filter=*etcd*")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, "[  PASSED  ] 0 tests" in done.stdout) == (0, False), done.stdout


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_losing_the_leader_in_mid_deployment_ends_with_the_exact_count(cluster, start, fault):
    leader, shop = start()
    standby = shop.node
    shop.apply({"web": service(scale=9, environment=["V=1"])})
    deploy = {"replicas": 45, "update_config": {"parallelism": 3}}
    shop.apply(
        {"web": service(environment=["V=2"], healthcheck=check("true", interval="500ms"), deploy=deploy)}, wait=False
    )
    wait_until(lambda: sum(cluster.instances()) > 9, "the deployment to begin")
    leader.process.send_signal(fault)
    assert len({row["revision"] for node in cluster.nodes for row in node.json("ps")}) == 2
    wait_until(lambda: standby.leader() == standby.id, "the standby to take over")
    if fault == signal.SIGSTOP:
        leader.process.send_signal(signal.SIGCONT)
        wait_until(
            lambda: leader.berth("nodes", check=False).returncode == 0 and "no longer leads" in leader.log.read_text(),
            "it",
        )
        wait_until(lambda: leader.berth("ps", check=False).returncode == 0, "the old leader to stand by")
        assert leader.leader() == standby.id
    assert shop.berth("apply", "-f", shop.file, "--wait").stdout == "web: unchanged\n"
    assert min(cluster.await_instances(45)) > 10
    assert [(row["replica"], row["state"]) for row in shop.ps()] == [(number, "running") for number in range(1, 46)]
    assert standby.json("audit", "verify").items() >= {"problems": [], "heads": 3}.items()
    assert {entry["signer"] for entry in standby.json("audit")} == {leader.key, standby.key}
    caller = Caller(leader, cluster.nodes[0])
    caller.call()
    assert "has been succeeded" in caller.call(epoch=1)["error"]


def test_losing_one_member_changes_nothing_and_losing_two_stops_no_workload_and_no_name(cluster, etcd, start):
    leader, shop = start(lease="8s")
    near, far, _ = cluster.nodes
    services = {
        "db": web_server(**{"x-berth": {"node": far.id}}),
        "client": service(**{"x-berth": {"node": near.id}}),
    }
    shop.apply(services)
    first = etcd.leading_member()
    etcd.kill(first)
    services["more"] = service()
    shop.apply(services)
    assert shop.node.sh("echo job").stdout == "job\n"
    assert shop.node.leader() == leader.id
    before = shop.ps()

    second = (first + 1) % 3
    etcd.kill(second)
    wait_until(lambda: "quorum" in leader.log.read_text().rsplit("answers again", 1)[-1], "the loss to be seen")
    assert_one_line(shop.apply({**services, "late": service()}, check=False), "etcd has lost its quorum")
    assert_one_line(shop.node.sh("true", check=False), "etcd has lost its quorum", code=125)
    assert shop.ps() == before
    wait_until(lambda: Project(near, "shop").reaches("client", "db"), "a name to lead to another node")
    assert sum(cluster.instances()) == 3

    etcd.start(second)
    wait_until(lambda: shop.node.sh("true", check=False).returncode == 0, "changes to be taken again")
    assert shop.ps() == before
    shop.node.berth("audit", "verify")


def test_a_leader_that_is_cut_off_from_etcd_stands_down_and_forwards(cluster, etcd, start):
    leader, shop = start(nodes=1)
    for address in etcd.addresses:
        leader.namespace.run("ip", "route", "add", "unreachable", address)
    wait_until(lambda: "a later leader" in leader.log.read_text(), "it to stand down")
    shop.apply({"web": service()})
    for address in etcd.addresses:
        leader.namespace.run("ip", "route", "delete", "unreachable", address)
    wait_until(lambda: "running" in leader.berth("ps", check=False).stdout, "it to show the new leader's work")


def test_every_controller_drops_the_images_that_nothing_needs(cluster, start, folder):
    leader, shop = start(nodes=1, disk={"keep_for": "1ms"})
    images = [Image([file("version", str(number))]) for number in range(4)]
    for number, image in enumerate(images):
        leader.berth("image", "import", image.save(folder / "app.tar"), "app")
        if number == 0:
            shop.apply({"web": service(image="app")})

    def await_kept(*numbers):
        def kept(controller):
            return tuple(
                n for n, it in enumerate(images) if (controller.data / "images/blobs" / it.layers[1][7:]).exists()
            )

        wait_until(lambda: kept(leader) == kept(shop.node) == numbers, f"only the versions {numbers} to be kept")

    await_kept(0, 3)
    leader.berth("image", "rm", "app")
    await_kept(0)


def test_a_controller_on_an_empty_store_deletes_no_image_by_itself(cluster):
    controller = cluster.start(disk={"keep_for": "1ms"}).controller
    blobs = stored_content(controller)
    controller.stop()
    for path in controller.data.glob("controller.db*"):
        path.unlink()
    assert controller.start().json("image", "ls") == []
    time.sleep(2.5)
    assert stored_content(controller) == blobs != []


def test_scopes_tokens_and_images_outlast_the_leader_and_compaction(cluster, etcd, start, folder):
    leader, shop = start(nodes=2, jobs={"scopes": {"ci": {"concurrency": 1, "daily_budget": 2}}})
    standby = shop.node
    first = leader.detach("sleep 600", "--scope", "ci")
    second = standby.detach("echo second", "--scope", "ci")
    standby.berth("token", "create", "--admin", "ops")
    standby.stop()
    leader.berth("image", "import", Image(script="echo missed").save(folder / "missed.tar"), "missed")
    standby.start()
    blobs = [controller.data / "images/blobs" for controller in (leader, standby)]
    wait_until(lambda: sorted(os.listdir(blobs[0])) == sorted(os.listdir(blobs[1])), "the standby to catch up")
    etcd.compact()
    leader.berth("image", "import", Image(script="echo fresh").save(folder / "fresh.tar"), "fresh")
    leader.stop(signal.SIGKILL)

    assert standby.berth("run", "--pull", "never", "fresh").stdout == "fresh\n"
    assert standby.berth("run", "--pull", "never", "missed").stdout == "missed\n"
    assert [token["name"] for token in standby.json("token", "ls")] == ["ops"]
    assert standby.job(second)["outcome"] == "queued"
    standby.berth("abort", first)
    assert standby.wait(second)["outcome"] == "exited"
    assert_one_line(standby.sh("true", "--scope", "ci", check=False), "daily budget of 2", code=125)

    # A leader that missed an image gets it from one that has it.
    standby.berth("image", "import", Image(script="echo late").save(folder / "late.tar"), "late")
    standby.stop()
    leader.start()
    standby.start()
    wait_until(lambda: leader.berth("run", "--pull", "never", "late", check=False).stdout == "late\n", "the image")


def test_a_backup_from_sqlite_restored_into_etcd_gives_the_same_cluster(cluster, etcd, folder):
    shop, old = cluster.start(3).shop, cluster.controller
    shop.apply({"web": service(scale=4), "db": service(volumes=["/data"])})
    old.sh("true")
    wait_until(lambda: sum(row["placements"] for row in old.json("nodes")) == 5, "the job to be unloaded")

    def everything(controller):
        controller.json("nodes", "--refresh")
        return [controller.json(*listing) for listing in (["ps"], ["nodes"], ["audit"], ["jobs"], ["image", "ls"])]

    before, backup = everything(old), folder / "backup.tar"
    assert old.berthd("--backup", backup).returncode == 0
    assert backup.stat().st_mode & 0o077 == 0

    new = cluster.add_controller()
    (new.data / "identity.pem").unlink()
    new.configure(peers=old.config["peers"], store=etcd.store)
    damaged = folder / "damaged.tar"
    with tarfile.open(backup) as archive:
        offsets = [member.offset_data for member in archive if member.name != "backup.json"]
    whole = backup.read_bytes()
    for data in (whole[: len(whole) // 2], *(whole[:at] + b"\1" + whole[at + 1 :] for at in offsets)):
        damaged.write_bytes(data)
        assert_one_line(new.berthd("--restore", damaged), "damaged")
    assert new.berthd("--restore", backup).returncode == 0
    assert_one_line(new.berthd("--restore", backup), "not empty")
    new.start()
    wait_until(lambda: everything(new) == before, "the same cluster")
    assert new.json("audit", "verify").items() >= {"problems": [], "heads": 3}.items()
    wait_until(lambda: all("has been succeeded" in row["reason"] for row in old.json("nodes", "--refresh")), "it")
    assert sum(cluster.instances()) == 5
    for node in cluster.nodes:
        new.berth("nodes", "admin", node.id, "prune")
    assert new.sh("echo restored").stdout == "restored\n"

    # And back again, from beside a running leader.
    assert new.berthd("--backup", backup).returncode == 0
    new.stop()
    new.configure(peers=old.config["peers"])
    assert new.berthd("--restore", backup).returncode == 0
    assert everything(new.start())[0] == before[0]

    # A node can be handed to a cluster that is older.
    node = cluster.nodes[0]
    new.stop()
    elder = cluster.add_controller()
    node.controllers = [elder.key]
    node.change()
    node.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in node.log.read_text(), "the node to reload")
    caller = Caller(elder, node)
    caller.call()
    assert caller.call(epoch=1)["admitted"]


def test_an_old_backup_runs_no_job_again_and_no_second_copy(cluster, folder):
    shop, controller = cluster.start(1, jobs={"concurrency": 1}).shop, cluster.controller
    shop.apply({"db": service(volumes=["/data"], environment=["V=1"])})
    first, queued = controller.detach("sleep 600"), controller.detach("true")
    assert controller.berthd("--backup", folder / "backup.tar").returncode == 0
    controller.berth("abort", first)
    controller.wait(queued)
    shop.apply({"db": service(volumes=["/data"], environment=["V=2"])})
    newer = shop.one("db")["instance"]
    controller.json("audit", "verify")
    controller.stop()
    for path in controller.data.glob("controller.db*"):
        path.unlink()
    assert controller.berthd("--restore", folder / "backup.tar").returncode == 0
    controller.start()
    wait_until(lambda: "nodes sweep" in shop.one("db")["reason"], "the replica to wait")
    assert (cluster.nodes[0].kept_instances(), controller.job(queued)["outcome"]) == ([newer], "unknown")
    assert "cut off" in controller.berth("audit", "verify", check=False).stderr
    controller.berth("nodes", "sweep", cluster.nodes[0].id)
    shop.await_rows("db", state="running")
    assert shop.sh("db", "echo $V").stdout == "1\n"
    assert len(cluster.nodes[0].json("jobs")) == 2


def test_etcd_is_not_started_empty_beside_sqlite_nor_overwritten_when_it_is_malformed(cluster, folder, closing):
    etcd = closing(Etcd(cluster.lan, folder, size=1))
    controller = cluster.start().controller
    controller.stop()
    controller.change(store=etcd.store)
    assert "--backup and --restore" in controller.berthd().stderr
    for path in controller.data.glob("controller.db*"):
        path.unlink()
    etcd.put(b"/berth/records/target/x", b"={")
    assert "target x is damaged" in controller.berthd().stderr
    etcd.put(b"/berth/format", b"99")
    assert_one_line(controller.berthd("--check"), "upgrade berth")
    controller.change(store={"etcd": etcd.store["etcd"], "tls": {"ca": etcd.certificate}, "prefix": "/other"})
    assert_one_line(controller.berthd("--check"), "cannot be reached")
    assert json.loads(controller.berthd("--identity").stdout)["key"] == controller.key
