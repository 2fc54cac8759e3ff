# SPDX-License-Identifier: Apache-2.0
"""Each row of the registry's table, with real libraries."""

import json
import subprocess

import jsonschema
import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, SOURCE, wait_until

NATIVE = BUILD / "lib/berth/backends/libbackend_native.so"
FAULTS = {
    "no_entry": "does not export berth_backend_v1",
    "wrong_abi": "built for ABI 2",
    "future_host": "needs a host with ABI 1.2",
    "no_name": '"name" is missing',
    "bad_codes": "never_started_codes: item 1: expected an integer",
    "no_destroy": 'lacks the required operation "destroy"',
    "crash_on_load": "crashed while loading: its process was killed by SIGABRT",
    "hang_on_load": "hung while loading",
    "unresolved": "undefined symbol: a_function_that_nobody_defines",
}


@pytest.mark.slow
def test_each_broken_library_is_rejected_with_its_reason_and_the_rest_load(make_node, plugins, busybox):
    for fault in FAULTS:
        plugins.add(fault)
    (plugins.folder / "libbackend_garbage.so").write_bytes(b"not a library" * 100)
    (plugins.folder / "libbackend_cut.so").write_bytes(NATIVE.read_bytes()[:9000])
    (plugins.folder / "libbackend_folder.so").mkdir()
    (plugins.folder / "libbackend_dangling.so").symlink_to("nowhere")
    (plugins.folder / "README").write_text("not a plugin")
    plugins.add("scripted", "open").chmod(0o757)
    node = make_node(compute=plugins.compute()).start()

    expected = {
        **FAULTS,
        "garbage": "invalid ELF header",
        "cut": "",
        "folder": "not a regular file",
        "dangling": "No such file",
        "open": "writable by others",
    }
    rejected = {row["name"]: row for row in node.json("backends") if row["state"] == "rejected"}
    assert rejected.keys() == expected.keys()
    for name, reason in expected.items():
        assert reason in rejected[name]["reason"]
        assert rejected[name]["path"] == str(plugins.folder / f"libbackend_{name}.so")
    node.berth("image", "import", busybox, "busybox")
    assert node.sh("echo ran").stdout == "ran\n"
    assert_one_line(
        node.sh("true", "--backend", "garbage", check=False), "rejected", "this node has docker, native", code=125
    )


def test_a_folder_that_anyone_can_write_to_is_not_loaded_from(make_node, plugins):
    plugins.add("scripted")
    plugins.folder.chmod(0o777)
    assert "the library's folder is writable by others" in make_node(compute=plugins.compute()).berthd("--check").stdout


def test_without_a_compute_section_the_node_says_so_and_idles(make_node):
    node = make_node(compute=None).start()
    assert node.json("backends") == []
    assert "no compute section" in node.log.read_text()
    assert "berth0" not in node.namespace.run("ip", "link").stdout
    assert_one_line(node.sh("true", check=False), "no compute section", code=125)


def test_a_backend_outside_allow_is_disabled_and_never_opened(make_node, plugins):
    node = make_node(compute=plugins.scripted(allow=["native"])).start()
    assert node.backend("scripted")["state"] == "disabled"
    assert_one_line(node.sh("true", "--backend", "scripted", check=False), "disabled", "this node has native", code=125)
    assert_one_line(node.sh("true", "--backend", "nope", check=False), 'no backend "nope"', "has native", code=125)
    assert [job["outcome"] for job in node.json("jobs")] == ["refused", "refused"]
    assert plugins.calls() == []


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        ({"allow": []}, "no allowed backend loaded"),
        ({"allow": ["native", "wrong_abi"]}, "compute.allow: backend wrong_abi is rejected"),
        ({"default_backend": "absent"}, 'compute.default_backend: there is no backend "absent"'),
        ({"backends": {"native": {"cgroup_parnet": "x"}}}, 'did you mean "cgroup_parent"'),
        ({"backends": {"native": {"hostng": "process"}}}, 'did you mean "hosting"'),
        ({"backends": {"native": {"default_pids_limit": -1}}}, "minimum: 0"),
        ({"plugin_dirs": ["/no/such/folder"]}, "/no/such/folder"),
    ],
)
def test_the_daemon_refuses_to_start_on(make_node, plugins, compute, message):
    plugins.add("wrong_abi")
    node = make_node(compute=plugins.compute(**compute))
    for flags in ([], ["--check"]):
        assert_one_line(node.berthd(*flags), message)
    assert not node.socket.exists()


def test_two_libraries_with_one_name_stop_the_daemon(make_node, plugins):
    first, second = plugins.add("scripted"), plugins.add("scripted", "twin")
    assert_one_line(make_node(compute=plugins.compute()).berthd(), "both called scripted", str(first), str(second))


def test_one_library_reached_twice_is_not_a_duplicate(make_node):
    assert make_node(compute={"plugin_dirs": [str(NATIVE.parent)]}).berthd("--check").returncode == 0


@pytest.mark.parametrize("step", ["open", "probe"])
def test_a_probe_that_hangs_holds_up_only_work_that_might_go_there(make_node, plugins, busybox, step):
    plugins.tell(f"block-{step}")
    node = make_node(compute=plugins.scripted()).start()
    node.berth("image", "import", busybox, "busybox")
    waiting = node.spawn("run", "busybox", "echo", "waited")
    assert node.sh("echo ran", "--backend", "native").stdout == "ran\n"
    assert node.backend("scripted")["state"] == "probing"
    assert waiting.poll() is None

    plugins.withdraw(f"block-{step}")
    assert waiting.communicate()[0] == b"waited\n"
    assert {job["backend"] for job in node.json("jobs")} == {"native", "scripted"}


@pytest.mark.slow
def test_a_probe_that_never_returns_ends_as_unavailable_and_does_not_block_stopping(make_node, plugins):
    plugins.tell("block-probe")
    node = make_node(compute=plugins.scripted()).start()
    checked = node.berthd("--check")
    assert checked.returncode == 0
    assert "probing" in checked.stdout
    assert "did not answer probe" in node.await_backend("scripted", "unavailable")["reason"]
    assert node.stop() == 0


@pytest.mark.parametrize("order", ["fail-probe", "throw-probe", "fail-open"])
def test_an_unavailable_backend_says_why_and_joins_when_it_passes(make_node, plugins, order):
    plugins.tell(order)
    node = make_node(compute=plugins.scripted(allow=["scripted"]))
    checked = node.berthd("--check")
    assert checked.returncode == 1
    assert "it was told to" in checked.stdout
    assert not node.data.exists()

    node.start().await_backend("scripted", "unavailable")
    assert_one_line(node.sh("true", check=False), "backend scripted is unavailable: it was told to", code=125)
    plugins.withdraw(order)
    node.await_backend("scripted", "ready")
    assert node.sh("echo joined").stdout == "joined\n"


def test_work_goes_to_the_default_backend_unless_that_is_too_weak(make_node, plugins, busybox):
    node = make_node(compute=plugins.scripted(default_backend="native")).start()
    node.berth("image", "import", busybox, "busybox")
    node.sh("true")
    node.sh("true", "--isolation", "sandbox")
    assert [job["backend"] for job in node.json("jobs")] == ["native", "scripted"]
    assert_one_line(node.sh("true", "--isolation", "vm", check=False), "weaker than vm", code=125)


def test_a_setting_that_the_backend_lacks_is_refused_not_ignored(make_node, plugins):
    node = make_node(compute=plugins.scripted(allow=["scripted"])).start()
    assert_one_line(node.sh("true", "-m", "64m", "--read-only", check=False), "memory_bytes, read_only_root", code=125)
    assert_one_line(node.sh("true", "--options", '{"tap": 3}', check=False), '"tap" breaks the rule type', code=125)
    assert plugins.calls("start") == []


def test_what_the_host_sends_obeys_the_published_schemas(make_node, plugins):
    node = make_node(compute=plugins.scripted()).start()
    node.berth("abort", node.detach("sleep 60"))
    wait_until(lambda: plugins.calls("destroy"), "the destroy")
    calls = [call for call in plugins.calls() if call["step"] != "started"]
    assert {call["step"] for call in calls} == {
        "open",
        "probe",
        "prepare",
        "preflight",
        "start",
        "stop",
        "list",
        "destroy",
    }
    for call in calls:
        schema = json.loads((SOURCE / f"sdk/schemas/operations/{call['step']}.json").read_text())
        jsonschema.validate({"request": call["request"]}, schema)


def test_a_plugin_exports_one_symbol():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--just-symbols", NATIVE], text=True)
    assert symbols.split() == ["berth_backend_v1"]
