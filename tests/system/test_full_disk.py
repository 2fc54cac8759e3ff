# SPDX-License-Identifier: Apache-2.0
"""A node, and a controller, whose data folder fills up."""

import os
import signal
import threading
from pathlib import Path

import pytest

import oci_cases
from harness.checks import assert_one_line
from harness.disks import MIB, Disk
from harness.images import Image
from harness.node import Node
from harness.processes import wait_until
from harness.projects import Project, service
from harness.registries import Registry

pytestmark = pytest.mark.slow

TICKER = "echo kept >/data/file; while :; do echo tick; usleep 20000; done"


def bulky(mebibytes):
    return Image([oci_cases.entry("bulk", b"0", 0o644, os.urandom(mebibytes * MIB))])


@pytest.fixture
def make_shop(folder, closing, busybox):
    def make(**config):
        disk = closing(Disk(folder / "node/data", 160))
        compute = {"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
        node = closing(Node(folder / "node", compute=compute, **config)).start()
        node.disk, node.registry = disk, Registry(node.namespace, folder, 5000)
        node.berth("image", "import", busybox, "busybox")
        return Project(node, "shop")

    return make


def push(node, name, image):
    node.registry.push(image.save(node.folder / "pushed.tar"), name)
    return f"{node.registry.address}/{name}"


def names_of_images(node):
    return sorted(row["name"].split("/")[-1].removesuffix(":latest") for row in node.json("image", "ls"))


@pytest.mark.parametrize("restart", [False, True])
def test_new_work_is_refused_while_services_stay_up_and_all_can_be_removed(make_shop, busybox, restart):
    shop = make_shop()
    node, disk = shop.node, shop.node.disk
    wanted = push(node, "wanted", bulky(1))
    node.berth("image", "import", bulky(1).save(node.folder / "unused.tar"), "unused")
    services = {"db": service(TICKER, volumes=["data:/data"]), "web": service(deploy={"replicas": 20})}
    shop.apply(services, volumes={"data": {}})
    before, job = shop.ps(), node.detach("sleep 600", "--idempotency-key", "once")

    # Whatever filled the disk goes on taking each block that is freed.
    enough = threading.Event()

    def hog():
        while not enough.wait(0.002):
            disk.fill()

    disk.fill()
    (thread := threading.Thread(target=hog)).start()
    try:
        if restart:
            node.stop(signal.SIGKILL)
            node.start()
        for refused in (["image", "pull", wanted], ["image", "import", busybox, "again"], ["run", "busybox", "true"]):
            assert_one_line(node.berth(*refused, check=False), "disk", "is full")
        assert_one_line(shop.apply({"more": service()}, check=False), "disk", "is full")
        assert node.detach("sleep 600", "--idempotency-key", "once") == job
        wait_until(lambda: shop.ps() == before, "the same instances")
        if not restart:
            assert shop.sh("db", "cat /data/file").stdout == "kept\n"

        node.berth("abort", job)
        shop.berth("stop", "db")
        shop.berth("rm", "web")
        assert "removed docker.io/library/unused" in node.berth("image", "prune", "--all").stdout
        node.stop(signal.SIGKILL)
        node.start()
        assert [(row["name"], row["state"]) for row in shop.ps()] == [("db", "stopped")]
        assert (node.job(job)["outcome"], names_of_images(node)) == ("aborted", ["busybox"])
        shop.berth("down")
        wait_until(lambda: not node.kept_instances(), "every instance to be destroyed")
    finally:
        enough.set()
        thread.join()

    disk.empty()
    node.await_backend("native", "ready")
    node.berth("image", "pull", wanted)
    assert shop.berth("run", "-v", "data:/data", wanted, "cat", "/data/file").stdout == "kept\n"
    assert (node.data / "state.db.reserve").stat().st_blocks * 512 >= 4 * MIB
    disk.fill()
    shop.berth("volume", "rm", "data")
    assert node.json("volume", "ls") == []


def test_an_image_that_does_not_fit_stops_before_the_disk_is_full_and_leaves_nothing(make_shop):
    node = make_shop().node
    zeros = Image([oci_cases.entry("zeros", b"0", 0o644, bytes(150 * MIB))])
    name, free, least, enough = push(node, "zeros", zeros), node.disk.free(), [], threading.Event()

    def watch():
        while not enough.wait(0.001):
            least.append(node.disk.free())

    (thread := threading.Thread(target=watch)).start()
    refusals = [
        node.berth("image", *how, check=False) for how in (["pull", name], ["import", node.folder / "pushed.tar", "z"])
    ]
    enough.set()
    thread.join()
    for refusal in refusals:
        assert_one_line(refusal, "disk", "is full")
    assert min(least) > 16 * MIB
    wait_until(lambda: node.disk.free() > free - MIB, "the room to come back")


def test_pulled_images_and_then_old_jobs_are_collected_until_there_is_room(make_shop):
    shop = make_shop(disk={"collect_below": "50m", "keep_for": "1ms"})
    node = shop.node
    for name in ("used", "older", "newer"):
        node.berth("image", "pull", push(node, name, bulky(3)))
    node.berth("image", "import", bulky(1).save(node.folder / "imported.tar"), "imported")
    shop.apply({"app": service(image=f"{node.registry.address}/used")})
    jobs = [node.wait(node.detach("head -c 4000000 /dev/urandom"))["id"] for _ in range(3)]
    running = node.detach("echo still; sleep 600")

    node.disk.fill(leaving=47 * MIB)
    wait_until(lambda: node.disk.free() >= 50 * MIB, "room to be made")
    assert names_of_images(node) == ["busybox", "imported", "newer", "used"]
    assert len(node.json("jobs")) == 4

    node.disk.fill(leaving=42 * MIB)
    wait_until(lambda: "1 old jobs" in node.log.read_text(), "more room to be made")
    assert names_of_images(node) == ["busybox", "imported", "used"]
    assert [job["id"] for job in node.json("jobs")] == [*jobs[1:], running]


def test_what_is_young_is_kept_however_little_room_there_is(make_shop):
    node = make_shop(disk={"collect_below": "100%"}).node
    node.berth("image", "pull", push(node, "young", bulky(1)))
    node.sh("true")
    nameless = node.data / f"images/blobs/{'0' * 64}"
    nameless.touch()
    wait_until(lambda: not nameless.exists(), "a collection")
    assert (names_of_images(node), len(node.json("jobs"))) == (["busybox", "young"], 1)


def test_a_full_controller_still_takes_work_down_and_a_full_node_says_why_it_takes_none(folder, closing, request):
    disks = [closing(Disk(folder / f"{name}/data", 100)) for name in ("controller0", "node1")]
    cluster = request.getfixturevalue("cluster").start(nodes=1)
    cluster.shop.apply({"web": service(deploy={"replicas": 3})})
    once = ("exit 3", "--idempotency-key", "once")
    job = cluster.controller.wait(cluster.controller.detach(*once))["id"]
    disks[1].fill()
    cluster.shop.apply({"more": service()}, wait=False)
    wait_until(lambda: any("is full" in row["reason"] for row in cluster.shop.ps("more")), "the cause to be shown")
    disks[0].fill()
    assert_one_line(cluster.shop.apply({"other": service()}, check=False), "disk", "is full")
    assert cluster.controller.detach(*once) == job
    assert_one_line(cluster.controller.sh("true", check=False), "disk", "is full")
    cluster.shop.berth("down")
    cluster.await_instances(0)
    cluster.controller.berth("audit", "verify")


def test_a_full_btrfs_does_not_kill_the_daemon(folder, closing, busybox):
    if "btrfs" not in Path("/proc/filesystems").read_text():
        pytest.skip("the kernel has no btrfs")
    disk = closing(Disk(folder / "node/data", 300, "btrfs"))
    node = closing(Node(folder / "node", compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"})).start()
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    shop.apply({name: service() for name in "abc"})
    # There a write to any mapped file can be a SIGBUS.
    assert str(node.data) not in Path(f"/proc/{node.process.pid}/maps").read_text()
    assert node.berthd("--check").returncode == 0
    try:
        for name in "abc":
            disk.fill()
            os.sync()
            shop.berth("stop", name)
        assert node.berthd("--backup", folder / "backup.tar").returncode == 0
        node.stop(signal.SIGKILL)
        node.start()
        assert [row["state"] for row in shop.ps()] == ["stopped"] * 3
    finally:
        disk.empty()
        os.sync()
    fresh = closing(Node(folder / "fresh", compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"}))
    assert fresh.berthd("--restore", folder / "backup.tar").returncode == 0
    assert [row["state"] for row in fresh.start().json("ps")] == ["stopped"] * 3
