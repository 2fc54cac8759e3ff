# SPDX-License-Identifier: Apache-2.0
"""Adding, replacing and renaming backends on a running node."""

import pytest

from harness.checks import assert_one_line
from harness.processes import wait_until
from harness.projects import Project, service

BOTH_MODES = pytest.mark.parametrize("hosting", ["daemon", "process"])


def changes(node, check=True):
    lines = node.berth("backends", "reload", check=check).stdout.splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.endswith(": unchanged"))


def on(backend):
    return {"app": service("exec sleep 600", init=None, **{"x-berth": {"backend": backend}})}


@pytest.fixture
def node(make_node, plugins, busybox):
    started = make_node(compute=plugins.compute(allow_compute_exec=True)).start()
    started.berth("image", "import", busybox, "busybox")
    return started


@BOTH_MODES
def test_a_backend_is_added_and_replaced_with_no_instance_disturbed(node, plugins, folder, hosting):
    daemon, shop = node.process.pid, Project(node, "shop")
    assert changes(node) == {}
    plugins.unruly("mine", hosting=hosting)
    assert changes(node) == {"mine": "added"}
    shop.apply(on("mine"))
    before = shop.one("app")
    script = f"echo one; until [ -e '{folder}/go' ]; do sleep 0.01; done; echo two; exit 3"
    client = node.spawn("run", "--backend", "mine", "busybox", "sh", "-c", script)
    assert client.stdout.readline() == b"one\n"

    plugins.unruly("mine", hosting=hosting, version="2")
    assert changes(node) == {"mine": "replaced"}
    assert (node.backend("mine")["version"], node.backend("mine")["state"]) == ("2", "ready")
    (folder / "go").touch()
    assert (client.communicate(), client.returncode) == ((b"two\n", b""), 3)
    assert (shop.one("app"), node.process.pid) == (before, daemon)
    assert shop.sh("app", "echo inside").stdout == "inside\n"


@BOTH_MODES
def test_overwriting_a_loaded_library_changes_nothing_until_a_reload(node, plugins, hosting):
    library = plugins.unruly("crash-stats", hosting=hosting)
    changes(node)
    library.write_bytes(b"half a libr")
    if hosting == "process":  # Nor for the runner that replaces one.
        Project(node, "shop").apply(on("crash-stats"))
        plugins.arm()
        assert_one_line(node.berth("stats", check=False), "SIGSEGV")
    assert node.sh("echo still", "--backend", "crash-stats").stdout == "still\n"
    refused = node.berth("backends", "reload", check=False)
    assert refused.returncode == 1
    assert f"crash-stats: failed: {library} is rejected" in refused.stdout
    assert node.sh("echo still", "--backend", "crash-stats").stdout == "still\n"
    library.unlink()
    assert changes(node)["crash-stats"].startswith("kept")


def test_a_build_with_a_fix_takes_over_from_one_that_has_hung_in_the_daemon(node, plugins):
    plugins.unruly("hang-start", hosting="daemon", stall_timeout_ms=300)
    changes(node)
    plugins.arm()
    assert_one_line(node.sh("true", "--backend", "hang-start", check=False), "backend hang-start", code=125)
    plugins.disarm()
    plugins.unruly("hang-start", version="2")
    assert changes(node) == {"hang-start": "replaced"}
    assert node.sh("echo fixed", "--backend", "hang-start").stdout == "fixed\n"
    wait_until(lambda: node.json("jobs")[0]["outcome"] == "never_started", "the first job's end")


def test_instances_of_a_backend_that_was_missing_at_the_start_are_taken_over_when_it_is_added(node, plugins):
    library, shop = plugins.unruly("mine"), Project(node, "shop")
    changes(node)
    shop.apply(on("mine"))
    before = shop.one("app")["instance"]
    node.stop()
    library.unlink()
    node.start()
    assert shop.one("app")["state"] == "unknown"
    plugins.unruly("mine")
    assert changes(node) == {"mine": "added"}
    shop.await_rows("app", state="running", instance=before)


def test_the_first_backend_with_a_network_brings_the_network_up(make_node, plugins, busybox):
    plugins.unruly("mine")
    node = make_node(compute=plugins.compute(allow=["mine"])).start()
    node.berth("image", "import", busybox, "busybox")
    node.configure(compute=plugins.compute(allow=["mine", "native"]))
    assert changes(node) == {"native": "added"}
    shop = Project(node, "shop")
    shop.apply({"a": service(), "b": service("until nslookup -type=a a; do sleep 0.1; done")})
    shop.await_rows("b", state="exited")


def test_one_library_under_two_names_is_two_owners_with_their_own_settings(node, plugins):
    plugins.add("scripted")
    named = {"first": {"library": "scripted", "control": str(plugins.control)}, "boxes": {"library": "native"}}
    node.configure(compute=plugins.compute(allow_compute_exec=True, backends=named))
    assert changes(node) == dict.fromkeys(["boxes", "first", "scripted"], "added")
    assert (node.backend("first")["library"], node.backend("boxes")["isolation"]) == ("scripted", "container")
    (opened,) = (call["request"] for call in plugins.calls("open"))
    assert (opened["name"], opened["settings"]) == ("first", {"control": str(plugins.control)})
    assert opened["owner"] != node.id
    shop = Project(node, "shop")
    shop.apply({"a": on("native")["app"] | {"init": True}, "b": on("boxes")["app"] | {"init": True}})
    node.stop()
    node.start()
    assert [shop.await_rows(name, state="running")[0]["backend"] for name in "ab"] == ["native", "boxes"]
    assert "strays" not in node.json("nodes")[0]


def test_a_mistake_in_the_file_reloads_nothing(node, plugins):
    plugins.unruly("mine")
    node.configure(compute=plugins.compute(backends={"other": {"library": "nativ"}}))
    assert_one_line(node.berth("backends", "reload", check=False), "nothing was reloaded", 'did you mean "native"')
    assert "mine" not in node.berth("backends").stdout
