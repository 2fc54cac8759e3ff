# SPDX-License-Identifier: Apache-2.0
"""What the host does when a plugin fails, stalls or crashes."""

import os
import signal
import time

import pytest

from harness.checks import assert_one_line
from harness.images import Image
from harness.processes import command_line, wait_until
from harness.projects import Project, service

BOTH_MODES = pytest.mark.parametrize("hosting", ["daemon", "process"])


def until(path):
    """A script that waits for a file."""
    return f"until [ -e '{path}' ]; do sleep 0.01; done"


@BOTH_MODES
def test_a_plugin_lives_where_its_hosting_says(make_node, plugins, hosting):
    node = make_node(compute=plugins.scripted(hosting)).start()
    assert node.berth("run", "kept-by-the-backend").stdout == "the backend's image\n"
    (pid,) = {call["pid"] for call in plugins.calls()}
    with open(f"/proc/{node.process.pid}/maps") as maps:
        assert (pid == node.process.pid) == ("libbackend_scripted" in maps.read()) == (hosting == "daemon")
    node.stop(signal.SIGKILL)
    wait_until(lambda: not command_line(pid), "the plugin's process to end with the daemon")


@BOTH_MODES
def test_host_services_give_blobs_and_a_routed_tap(make_node, plugins, busybox, hosting):
    node = make_node(compute=plugins.scripted(hosting)).start()
    node.berth("image", "import", busybox, "busybox")
    script = 'sha256sum <"${LAYER#* }"; echo $MAC; ip -d link show type tun; ip neighbour; ip route'
    lines = node.sh(script, "--options", '{"tap": true, "blobs": true}').stdout
    assert lines.startswith(Image().layers[0].removeprefix("sha256:"))
    assert "type tap pi off vnet_hdr on" in lines
    assert f"10.77.0.2 dev bth0a4d0002 lladdr {lines.splitlines()[1]} PERMANENT" in lines
    assert "10.77.0.2 dev bth0a4d0002 proto static" in lines
    wait_until(lambda: "bth" not in node.namespace.run("ip", "link").stdout, "the tap to go")


def test_a_runner_that_is_killed_is_replaced_and_its_instances_found_again(make_node, plugins, folder):
    node = make_node(compute=plugins.scripted("process")).start()
    job = node.detach(f"{until(folder / 'go')}; exit 7")
    os.kill(plugins.calls("start")[0]["pid"], signal.SIGKILL)
    wait_until(lambda: len(plugins.calls("open")) == 2, "a new runner")
    assert node.job(job)["outcome"] == "running"
    (folder / "go").touch()
    assert node.wait(job)["exit_code"] == 7


def test_a_crash_after_starting_runs_the_job_once_and_a_crash_before_not_at_all(make_node, plugins, folder):
    node = make_node(compute=plugins.scripted("process")).start()
    script = f"echo x >>'{folder}/marks'; exit 4"
    plugins.tell("crash-started")
    assert node.sh(script, check=False).returncode == 4
    plugins.tell("crash-start")
    assert_one_line(node.sh(script, check=False), "the backend's process was killed by SIGABRT during start", code=125)
    assert [job["outcome"] for job in node.json("jobs")] == ["exited", "never_started"]
    assert (folder / "marks").read_text() == "x\n"


@pytest.mark.slow
def test_a_runner_that_hangs_is_replaced(make_node, plugins, folder):
    node = make_node(compute=plugins.scripted("process")).start()
    job = node.detach(f"{until(folder / 'go')}; exit 7")
    frozen = plugins.calls("start")[0]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    (folder / "go").touch()
    assert node.wait(job)["exit_code"] == 7
    assert not command_line(frozen)


@BOTH_MODES
@pytest.mark.slow
def test_a_stuck_backend_stalls_only_itself(make_node, plugins, busybox, hosting):
    node = make_node(compute=plugins.scripted(hosting)).start()
    node.berth("image", "import", busybox, "busybox")
    plugins.tell("block-start")
    stuck = [node.spawn("run", "busybox", "true") for _ in range(24)]
    wait_until(lambda: len(plugins.calls("start")) == 16, "the pool to fill")
    assert node.sh("echo free", "--backend", "native").stdout == "free\n"
    plugins.withdraw("block-start")
    assert [(client.communicate()[1], client.returncode) for client in stuck] == [(b"", 0)] * 24


def test_nothing_is_concluded_or_freed_while_the_backend_cannot_say(make_node, plugins):
    node = make_node(compute=plugins.scripted(subnet="10.9.0.0/30")).start()
    for order in ("fail-list", "fail-destroy"):
        plugins.tell(order)
    job = node.detach("exit 5")
    wait_until(lambda: len(plugins.calls("list")) >= 3, "listings to fail")
    assert node.job(job)["outcome"] == "running"

    plugins.withdraw("fail-list")
    assert node.wait(job)["exit_code"] == 5
    wait_until(lambda: plugins.calls("destroy"), "a destroy to fail")
    assert_one_line(node.sh("true", check=False), "every address in 10.9.0.0/30 is in use", code=125)
    plugins.withdraw("fail-destroy")
    wait_until(lambda: node.sh("true", check=False).returncode == 0, "the address to come free")


def test_a_failed_preflight_refuses_the_job_and_frees_its_address(make_node, plugins):
    node = make_node(compute=plugins.scripted(subnet="10.9.0.0/30")).start()
    plugins.tell("fail-preflight")
    assert_one_line(node.sh("true", check=False), "backend scripted: it was told to fail preflight", code=125)
    assert plugins.calls("start") == []
    plugins.withdraw("fail-preflight")
    node.sh("true")


def test_a_declared_exit_code_means_never_started(make_node, plugins):
    node = make_node(compute=plugins.scripted()).start()
    assert node.sh("exit 99", check=False).returncode == 99
    assert node.last_job()["outcome"] == "never_started"


def test_an_instance_whose_backend_is_gone_is_left_alone_until_it_returns(make_node, plugins, folder, busybox):
    node = make_node(compute=plugins.scripted()).start()
    node.berth("image", "import", busybox, "busybox")
    job = node.detach(f"{until(folder / 'go')}; exit 7")
    node.stop()
    (plugins.folder / "libbackend_scripted.so").unlink()
    node.start()
    assert_one_line(node.berth("abort", job, check=False), "scripted, is not loaded")
    assert "10.77.0.3" in node.sh("ip address").stdout
    (folder / "go").touch()
    node.stop()
    plugins.add("scripted")
    assert node.start().wait(job)["exit_code"] == 7


@pytest.mark.parametrize("order", ["crash-start", "fail-start"])
def test_a_start_that_the_backend_drops_is_tried_again_and_halts_no_update(make_node, plugins, busybox, order):
    node = make_node(compute=plugins.scripted("process")).start()
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    shop.apply({"app": service("exec sleep 601")})
    plugins.tell(order)
    began = time.monotonic()
    shop.apply({"app": service("exec sleep 602")}, wait=False)
    wait_until(lambda: len(plugins.calls("start")) >= 3, "a second attempt")
    assert time.monotonic() - began > 0.9
    (plugins.control / order).unlink(missing_ok=True)
    wait_until(lambda: shop.node.http("GET", "/api/compute/app")[1]["rollout"] == "settled", "the update to end")
    assert shop.one("app")["instance"] == plugins.calls("start")[-1]["request"]["id"]
