# SPDX-License-Identifier: Apache-2.0
"""Docker's `runtime`, and work with no image."""

import pytest

from harness.checks import assert_one_line
from harness.processes import wait_until
from harness.projects import Project, service


@pytest.fixture
def start(make_node, busybox):
    def started(**compute):
        node = make_node(compute={"dns_upstream": "127.0.0.1:5300", **compute}).start()
        node.berth("image", "import", busybox, "busybox")
        return node, Project(node, "shop")

    return started


def test_a_runtime_is_a_backend(start):
    node, shop = start(
        backends={"runc": {"library": "native"}, "second": {"library": "native"}}, default_backend="native"
    )
    shop.apply({"plain": service(), "other": service(runtime="second", **{"x-berth": {"backend": "second"}})})
    assert [shop.one(name)["backend"] for name in ("plain", "other")] == ["native", "second"]
    shop.apply({"plain": service(runtime="runc"), "other": service(runtime="second")})
    shop.await_rows("plain", backend="runc")
    for runtime in ("second", "runc"):
        node.sh("true", "--runtime", runtime)
        assert node.last_job()["backend"] == runtime

    both = service(runtime="second", **{"x-berth": {"backend": "native"}})
    contradiction = 'the runtime "second" is not the backend "native"'
    assert_one_line(shop.apply({"app": both}, check=False), "compose.yaml:", contradiction)
    assert_one_line(node.sh("true", "--runtime", "second", "--backend", "native", check=False), contradiction)


def test_dockers_default_runtime_needs_no_backend_of_its_name(start):
    node, shop = start(allow=["native"])
    shop.apply({"app": service(runtime="runc")})
    assert shop.one("app")["backend"] == "native"
    assert node.sh("echo ran", "--runtime", "io.containerd.runc.v2").stdout == "ran\n"
    phrases = ('no backend "kata"', "this node has native", "to add it")
    assert_one_line(shop.apply({"app": service(runtime="kata")}, check=False), *phrases)
    assert_one_line(node.sh("true", "--runtime", "kata", check=False), *phrases, code=125)


def test_work_with_no_image_runs_only_on_a_backend_that_takes_none(start, plugins, folder):
    plugins.add("raw")
    node, shop = start(**plugins.compute())
    (folder / "own").write_text("the node's\n")
    bare = service(f"cat {folder}/own; exec sleep 600", image=None, pull_policy="always", init=None)
    shop.apply({"app": {**bare, "runtime": "raw"}})
    wait_until(lambda: shop.berth("logs", "app").stdout == "the node's\n", "the log")
    node.berth("image", "prune", "--all")
    node.stop()
    node.start()
    shop.berth("restart", "app")
    assert shop.one("app")["state"] == "running"
    assert node.berth("run", "--backend", "raw", "", "cat", folder / "own").stdout == "the node's\n"

    assert_one_line(shop.apply({"app": bare}, check=False), "a service needs an image")
    assert_one_line(shop.apply({"app": {**bare, "runtime": "runc"}}, check=False), "a service needs an image")
    assert_one_line(shop.apply({"app": {**bare, "runtime": "native"}}, check=False), "backend native needs an image")
    assert_one_line(node.berth("run", "--isolation", "none", "", "true", check=False), "a job needs an image")
    assert_one_line(node.berth("run", "--backend", "raw", "", check=False), "needs a command")


def test_a_backend_that_takes_no_image_gets_no_work_that_has_one(start, plugins):
    plugins.add("raw")
    node, _ = start(**plugins.compute())
    assert_one_line(node.sh("true", "--backend", "raw", check=False), "backend raw takes no image")


@pytest.mark.cluster
def test_a_controller_places_by_runtime_with_or_without_an_image(cluster, plugins):
    plugins.add("raw")
    cluster.add_node()
    host = cluster.add_node(compute=plugins.compute(allow=["native", "raw"]))
    controller = cluster.start().controller
    cluster.shop.apply({"bare": service(image=None, init=None, runtime="raw"), "usual": service(runtime="runc")})
    assert (cluster.shop.one("bare")["node"], cluster.shop.one("usual")["backend"]) == (host.id, "native")
    assert controller.berth("run", "--runtime", "raw", "", "echo", "ran").stdout == "ran\n"
