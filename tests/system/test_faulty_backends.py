# SPDX-License-Identifier: Apache-2.0
"""A stranger's bug never takes the node down, and never leaves the user waiting. See tests/plugins/unruly.cpp."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import assert_one_line
from harness.node import Node
from harness.processes import wait_until
from harness.projects import Project, service

FAULTS = ["crash", "throw", "exit", "hang", "nonsense"]
LONGEST_WAIT = 15


def on(backend, script="exec sleep 600"):
    return {"app": service(script, init=None, **{"x-berth": {"backend": backend}})}


def job(backend, *flags, script="true"):
    return ["run", "--backend", backend, *flags, "busybox", "sh", "-c", script]


def timed(node, *command):
    began = time.monotonic()
    done = node.berth(*command, check=False)
    return done, time.monotonic() - began


@pytest.fixture
def node_with(make_node, plugins, busybox):
    """Starts a node that has these unruly backends, and no settings for any of them but those given."""

    nodes = []

    def start(*names, manifest=None, allow=None, **settings):
        for name in names:
            plugins.unruly(name, **(manifest or {}))
        backends = dict.fromkeys(names, settings) if settings else {}
        allowed = {"allow": allow} if allow else {}
        node = make_node(compute=plugins.compute(allow_compute_exec=True, backends=backends, **allowed)).start()
        node.berth("image", "import", busybox, "busybox")
        nodes.append(node)
        return node

    yield start
    (plugins.folder / "armed").unlink(missing_ok=True)
    for node in filter(Node.kept_instances, nodes):
        wait_until(lambda node=node: not any("unanswered" in job for job in node.json("jobs")), "the jobs to be known")
        wait_until(
            lambda node=node: (
                "backend" not in "".join(row["reason"] for row in node.json("ps") if row["state"] != "running")
            ),
            "the replicas too",
        )


def commands_that_meet(fault):
    """By operation, what a user types. Those that need a running service name its project."""
    return {
        **{operation: job(f"{fault}-{operation}") for operation in ("open", "probe", "preflight", "start", "list")},
        "stop": job(f"{fault}-stop", "--timeout", "1s", script="exec sleep 600"),
        "destroy": ["-p", "destroy", "down"],
        "exec": ["-p", "exec", "exec", "app", "true"],
        "attach": ["-p", "attach", "attach", "app"],
        "stats": ["-p", "stats", "stats", "app"],
    }


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_any_operation_ends_the_command_soon_with_the_backends_name(node_with, plugins, fault):
    commands = commands_that_meet(fault)
    node = node_with(*(f"{fault}-{operation}" for operation in commands if operation not in ("open", "probe")))
    bystander = Project(node, "bystander")
    bystander.apply({"app": service()})
    before = bystander.one("app")["instance"]
    for operation, command in commands.items():
        if command[0] == "-p":
            Project(node, operation).apply(on(f"{fault}-{operation}"))
    node.stop()
    plugins.unruly(f"{fault}-open")
    plugins.unruly(f"{fault}-probe")
    plugins.arm()
    daemon = node.start().process
    wait_until(lambda: {row["state"] for row in node.json("ps")} == {"running"}, "the services to be adopted")

    with ThreadPoolExecutor(len(commands)) as pool:
        ends = {operation: pool.submit(timed, node, *command) for operation, command in commands.items()}
        assert node.sh("echo unharmed").stdout == "unharmed\n"
    for operation, end in ends.items():
        done, seconds = end.result()
        assert done.returncode != 0, operation
        assert f"backend {fault}-{operation}" in done.stderr
        assert seconds < LONGEST_WAIT, done.stderr
        shown = node.backend(f"{fault}-{operation}")
        assert shown["state"] == "unavailable" or shown["failing"]
        assert shown["reason"]
    assert daemon.poll() is None
    assert (bystander.one("app")["instance"], bystander.sh("app", "echo here").stdout) == (before, "here\n")


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_with_volumes_is_named_and_holds_up_no_other_project(node_with, plugins, fault):
    node = node_with(f"{fault}-volumes")
    plugins.arm()
    done, seconds = timed(node, "volume", "ls")
    assert_one_line(done, f"backend {fault}-volumes")
    assert seconds < LONGEST_WAIT
    Project(node, "shop").apply({"db": service(volumes=["own:/data"])}, volumes={"own": None})

    (plugins.folder / f"libbackend_{fault}-volumes.so").unlink()
    plugins.unruly(f"{fault}-remove")
    node.stop()
    done, seconds = timed(node.start(), "-p", "default", "volume", "rm", "data")
    assert_one_line(done, f"backend {fault}-remove")
    assert seconds < LONGEST_WAIT


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_with_images_logs_pauses_or_transfers_is_named_too(node_with, plugins, folder, fault):
    commands = {
        "prepare": job(f"{fault}-prepare"),
        "logs": ["logs", "app"],
        **{
            it: ["-p", "default", "volume", "export", "data", folder / f"{it}.tar"]
            for it in ("export", "pause", "unpause")
        },
        "import": ["-p", "default", "volume", "import", "data", folder / "empty.tar"],
    }
    (folder / "empty.tar").write_bytes(bytes(1024))
    # A node for each, since all of them claim to hold the one volume.
    nodes = {it: node_with(f"{fault}-{it}", allow=["native", f"{fault}-{it}"]) for it in commands}
    for operation in commands.keys() - {"prepare"}:
        services = on(f"{fault}-{operation}")
        services["app"]["volumes"] = ["data:/data"]
        Project(nodes[operation], "default").apply(services, volumes={"data": None})
    for operation in ("export", "import"):
        nodes[operation].berth("stop", "app")
    plugins.arm()
    with ThreadPoolExecutor(len(commands)) as pool:
        ends = {operation: pool.submit(timed, nodes[operation], *command) for operation, command in commands.items()}
    for operation, end in ends.items():
        done, seconds = end.result()
        assert (done.returncode != 0, seconds < LONGEST_WAIT) == (True, True), (operation, done.stderr)
        assert f"backend {fault}-{operation}" in done.stderr
        assert nodes[operation].sh("echo unharmed").stdout == "unharmed\n"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash", "SIGSEGV in start"),
        ("overflow", "SIGSEGV in start"),
        ("exit", "a call to exit in start"),
        ("thread", "SIGABRT in a thread of its own"),
    ],
)
def test_a_backend_that_ends_the_daemon_is_named_and_then_hosted_in_a_runner(node_with, plugins, fault, words):
    name = f"{fault}-start"
    node = node_with(name, manifest={"hosting": "daemon"})
    assert node.backend(name)["hosting"] == "daemon"
    plugins.arm()
    Project(node, "shop").apply(on(name), wait=False, check=False)
    assert node.process.wait(10) != 0
    assert f"backend {name} ended this process with {words}" in node.log.read_text()
    assert words in node.berthd("--check").stdout

    shown = node.start().await_backend(name, "ready")
    assert shown["hosting"] == "process"
    wait_until(lambda: f"backend {name}" in Project(node, "shop").one("app")["reason"], "ps to name the backend")
    assert node.sh("echo unharmed").stdout == "unharmed\n"
    plugins.disarm()
    Project(node, "shop").await_rows("app", state="running")
    wait_until(lambda: words in node.backend(name)["reason"], "the reason for the runner")

    plugins.unruly(name, hosting="daemon", version="2")
    node.berth("backends", "reload")
    assert (node.backend(name)["hosting"], node.backend(name)["reason"]) == ("daemon", "")


def test_a_daemon_that_is_killed_from_outside_blames_no_backend(node_with):
    node = node_with("hang-start", manifest={"hosting": "daemon"})
    node.stop(signal.SIGABRT)
    assert node.start().backend("hang-start")["hosting"] == "daemon"


def test_the_operator_has_the_last_word_on_hosting(node_with):
    node = node_with("fine-x", manifest={"hosting": "daemon"}, hosting="process")
    assert {row["name"]: row["hosting"] for row in node.json("backends")}.items() >= {
        ("fine-x", "process"),
        ("native", "daemon"),
    }


@pytest.mark.parametrize("fault", ["crash", "exit", "thread"])
def test_check_survives_a_backend_that_asks_for_the_daemon_and_dies_in_its_probe(make_node, plugins, fault):
    plugins.unruly(f"{fault}-probe", hosting="daemon")
    plugins.arm()
    node = make_node(compute=plugins.compute())
    checked = node.berthd("--check")
    assert checked.returncode == 0
    (row,) = (line for line in checked.stdout.splitlines() if line.startswith(fault))
    assert "unavailable" in row
    assert "during probe" in row


def test_an_exception_through_the_abi_is_only_a_failed_call_in_the_daemon_too(node_with, plugins):
    node = node_with("throw-start", hosting="daemon")
    plugins.arm()
    assert_one_line(node.berth(*job("throw-start"), check=False), "backend throw-start", "out of order", code=125)
    assert "failing" in node.berth("backends").stdout
    plugins.disarm()
    node.berth(*job("throw-start"))
    assert "failing" not in node.berth("backends").stdout


def test_timeout_and_abort_hold_on_a_hung_start_and_its_runner_is_killed(node_with, plugins):
    node = node_with("hang-start", stall_timeout=0)
    plugins.arm()
    done, seconds = timed(node, *job("hang-start", "--timeout", "1s"))
    assert_one_line(done, "backend hang-start", "ignored its cancellation", code=125)
    assert seconds < 6
    assert "the runner of backend hang-start was killed for hanging" in node.log.read_text()

    client = node.spawn(*job("hang-start"))
    wait_until(lambda: len(node.json("jobs")) == 2, "the second job")
    done, seconds = timed(node, "abort", node.last_job()["id"])
    assert (done.returncode, node.last_job()["outcome"]) == (0, "never_started")
    assert seconds < 5
    assert b"backend hang-start" in client.communicate()[1]


@pytest.mark.slow
def test_a_job_that_only_its_keeper_could_stop_is_soon_known_to_have_ended(node_with, plugins):
    node = node_with("hang-stop")
    job_id = node.detach("echo up; exec sleep 600", "--backend", "hang-stop")
    node.await_log(job_id, "up")
    plugins.arm()
    node.berth("abort", job_id, check=False)
    wait_until(lambda: node.job(job_id)["outcome"] == "aborted", "its end", 5)
    assert "backend hang-stop" in node.job(job_id)["reason"]


def test_a_slow_start_that_shows_signs_of_work_is_waited_for(node_with, plugins):
    node = node_with("slow-start", stall_timeout="2s")
    plugins.arm()
    assert node.berth(*job("slow-start", script="echo late")).stdout == "late\n"


def test_an_export_that_waits_for_its_client_has_not_stalled(node_with):
    with node_with("fine-x", stall_timeout="1s").spawn("-p", "default", "volume", "export", "data", "-") as client:
        time.sleep(2.5)
        assert (len(client.stdout.read()), client.wait()) == (4 << 20, 0)


@pytest.mark.slow
def test_work_on_a_backend_that_cannot_list_says_so_and_is_not_concluded(node_with, plugins):
    node = node_with("nonsense-list")
    plugins.arm()
    done = node.berth(*job("nonsense-list", script="exit 3"), check=False)
    assert_one_line(done, "may still be running", "backend nonsense-list", "malformed", code=125)
    assert (node.last_job()["outcome"], node.last_job()["unanswered"]) == ("running", True)
    assert "malformed" in node.berth("jobs").stdout
    assert_one_line(node.berth("abort", node.last_job()["id"], check=False), "backend nonsense-list")
    assert_one_line(node.berth(*job("nonsense-list"), check=False), "backend nonsense-list is unavailable")
    plugins.disarm()
    wait_until(lambda: node.json("jobs")[0]["exit_code"] == 3, "the job's real end")
    assert "unanswered" not in node.json("jobs")[0]
    node.await_backend("nonsense-list", "ready")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["crash-start", "hang-start", "hang-list"])
def test_waiting_for_a_service_on_a_failing_backend_ends_and_ps_says_why(node_with, plugins, name):
    node = node_with(name, stall_timeout="1s")
    shop = Project(node, "shop")
    plugins.arm()
    began = time.monotonic()
    applied = shop.apply(on(name, "exit 1"), check=False)
    assert applied.returncode == 1
    assert f"backend {name}" in applied.stderr
    assert time.monotonic() - began < LONGEST_WAIT
    wait_until(lambda: f"backend {name}" in shop.one("app")["reason"], "ps to name the backend")
    if name == "hang-list":
        assert_one_line(shop.berth("down", check=False), f"backend {name}", "keeps trying")


def test_a_backend_that_forgot_to_ask_for_a_keeper_is_told_so(node_with):
    node = node_with("fine-x", manifest={"services": []})
    done, seconds = timed(node, *job("fine-x"))
    assert_one_line(done, "backend fine-x", 'list "keeper" in the manifest', code=125)
    assert seconds < 6


def test_stats_of_the_others_are_shown_when_a_backend_has_none_or_fails(node_with, plugins):
    plugins.add("scripted")
    node = node_with("crash-stats")
    shop = Project(node, "shop")
    backends = {"a": "scripted", "b": "crash-stats", "c": "native"}
    shop.apply({name: on(backend)["app"] for name, backend in backends.items()})
    plugins.arm()
    done = shop.berth("stats", "--json")
    assert '"name": "c"' in done.stdout
    assert ["backend scripted" in done.stderr, "backend crash-stats" in done.stderr] == [True, True]
    assert_one_line(shop.berth("stats", "b", check=False), "backend crash-stats")


def test_a_mistake_in_a_backends_own_schema_or_a_missing_setting_rejects_only_that_backend(make_node, plugins):
    plugins.unruly("typo-x", settings_schema={"properties": {"a": {"type": "objekt"}}})
    plugins.unruly("needy-x", settings_schema={"required": ["host"]})
    node = make_node(compute=plugins.compute(backends={"typo-x": {"a": 1}})).start()
    assert (node.backend("typo-x")["state"], node.backend("needy-x")["state"]) == ("rejected", "rejected")
    assert 'settings_schema: properties: there is no type "objekt"' in node.backend("typo-x")["reason"]
    assert "compute.backends.needy-x" in node.backend("needy-x")["remedy"]


@pytest.mark.slow
def test_commands_through_a_controller_end_too_when_a_backend_cannot_list(cluster, plugins):
    plugins.unruly("nonsense-list")
    cluster.add_node(compute=plugins.compute(allow=["nonsense-list"]))
    cluster.start()
    shop = Project(cluster.controller, "shop")
    shop.apply(on("nonsense-list"))
    plugins.arm()
    for command, code in ((job("nonsense-list"), 125), (["-p", "shop", "down"], 1)):
        done, seconds = timed(cluster.controller, *command)
        assert_one_line(done, "backend nonsense-list", code=code)
        assert seconds < LONGEST_WAIT
    plugins.disarm()
    wait_until(lambda: not shop.ps(), "the removal to end")
