# SPDX-License-Identifier: Apache-2.0
"""Scopes, budgets, refunds, retries, idempotency keys and reaping."""

import contextlib
import itertools
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import assert_one_line
from harness.engine import Engine, Proxy
from harness.node import UNENDED
from harness.processes import BUILD, wait_until

CI = {"scopes": {"ci": {"concurrency": 3, "daily_budget": 1000}}}


@pytest.fixture
def make_metered(make_node, busybox):
    def make(jobs=CI, **config):
        node = make_node(jobs=jobs, **config).start()
        node.berth("image", "import", busybox, "busybox")
        return node

    return make


@pytest.fixture
def own_engine(folder, closing):
    return closing(Engine(folder / "engine"))


def scope(node, name="ci"):
    return next(row for row in node.json("scopes") if row["name"] == name)


def await_all_ended(node, seconds=60):
    wait_until(lambda: all(job["outcome"] not in UNENDED for job in node.json("jobs")), "every job to end", seconds)


def forget(node, *kinds):
    """Makes strays of a stopped node's instances."""
    with contextlib.closing(sqlite3.connect(node.data / "state.db")) as database, database:
        for kind, key in kinds:
            database.execute("DELETE FROM records WHERE kind = ? AND key = ?", (kind, key))


@pytest.mark.soak
def test_two_hundred_jobs_through_twenty_kills_run_once_three_at_a_time(make_metered, folder):
    node = make_metered()

    def submit(number):
        script = f"echo +{number} >>/m/marks; sleep 0.1; echo -{number} >>/m/marks"
        flags = ["-d", "--scope", "ci", "--idempotency-key", number, "-v", f"{folder}:/m"]
        return wait_until(lambda: node.sh(script, *flags, check=False).stdout.strip(), "the job to be taken", 60)

    dice = random.Random(1)
    with ThreadPoolExecutor(200) as threads:
        ids = threads.map(submit, range(200))
        for _ in range(20):
            time.sleep(dice.uniform(0.05, 0.35))
            node.stop(signal.SIGKILL)
            node.start()
        assert len(set(ids)) == 200
    await_all_ended(node)
    marks = (folder / "marks").read_text().split()
    assert sorted(marks) == sorted(f"{sign}{number}" for number in range(200) for sign in "+-")
    assert max(itertools.accumulate(1 if mark[0] == "+" else -1 for mark in marks)) == 3
    assert [job["outcome"] for job in node.json("jobs")] == ["exited"] * 200
    assert [(row["daily_spent"], row["monthly_spent"], row["running"]) for row in node.json("scopes")] == [
        (200, 200, 0)
    ] * 2


def test_the_queue_keeps_its_order_and_image_and_other_scopes_pass(make_metered, folder):
    node = make_metered({"concurrency": 2, "scopes": {"ci": {"concurrency": 1}, "other": None}})
    flags = ["--scope", "ci", "-v", f"{folder}:/m"]
    first = node.detach("until [ -e /m/go ]; do sleep 0.01; done", *flags)
    queued = [node.detach(f"echo {number} >>/m/order", *flags) for number in range(5)]
    attached = node.spawn("run", *flags, "busybox", "echo", "last")
    wait_until(lambda: scope(node)["queued"] == 6, "the attached job to queue")
    assert node.job(queued[0])["reason"] == "the job waits for a slot in scope ci"
    assert node.sh("echo passed", "--scope", "other").stdout == "passed\n"
    node.detach("sleep 600")
    assert node.job(node.detach("true"))["reason"] == "the job waits for a slot in the node"
    node.berth("abort", queued[2])
    assert (node.job(queued[2])["outcome"], node.job(queued[2])["charged_ms"]) == ("aborted", 0)
    node.berth("image", "prune", "--all")
    node.stop(signal.SIGKILL)
    node.start()
    assert node.job(first)["outcome"] == "running"
    (folder / "go").touch()
    assert attached.communicate()[0] == b"last\n"
    assert (folder / "order").read_text().split() == ["0", "1", "3", "4"]


def test_a_budget_refuses_with_its_reset_and_lasts_and_gates_spend_nothing(make_metered):
    node = make_metered({"scopes": {"ci": {"concurrency": 1, "weekly_budget": 2}}})
    for flags in (["--backend", "absent"], ["--cap-add", "NOTHING"], ["--isolation", "vm", "--network", "host"]):
        assert node.sh("true", "--scope", "ci", *flags, check=False).returncode == 125
    assert node.sh("true", "--scope", "ci", image="absent", check=False).returncode == 125
    assert_one_line(node.sh("true", "--scope", "cj", check=False), 'did you mean "ci"', code=125)
    assert node.sh("sleep 600", "--scope", "ci", "--timeout", "100ms", check=False).returncode == 124
    holder = node.detach("sleep 600", "--scope", "ci")
    node.stop(signal.SIGKILL)
    node.start()
    assert_one_line(
        node.sh("true", "--scope", "ci", check=False),
        "scope ci has spent its weekly budget of 2; it resets at",
        code=125,
    )
    node.berth("abort", holder)
    assert node.berth("scopes").stdout.splitlines()[2].split() == ["ci", "0/1", "0", "0", "2", "2/2", "2"]


def test_only_a_job_that_never_started_is_refunded(make_shop):
    node = make_shop(jobs=CI).node
    for spent, code in enumerate((125, 127), 1):
        assert node.sh(f"exit {code}", "--scope", "ci", check=False).returncode == code
        assert (node.last_job()["outcome"], scope(node)["daily_spent"]) == ("exited", spent)
    assert node.berth("run", "--scope", "ci", "busybox", "absent", check=False).returncode == 127
    node.stop(signal.SIGKILL)
    node.start()
    assert (node.last_job()["outcome"], scope(node)["daily_spent"], scope(node, "*")["daily_spent"]) == (
        "never_started",
        2,
        2,
    )


def test_a_declared_exit_code_is_refunded(make_metered, plugins):
    node = make_metered(compute=plugins.scripted())
    for code, outcome in [(98, "exited"), (99, "never_started")]:
        node.sh(f"exit {code}", "--scope", "ci", check=False)
        assert (node.last_job()["outcome"], scope(node)["daily_spent"]) == (outcome, 1)


def test_a_key_gives_one_run_even_after_the_history_has_dropped_it(make_metered, folder):
    node = make_metered({"history": 2})

    def run(script="echo ran >>/m/runs; sleep 0.2; echo out; exit 3"):
        return node.sh(script, "--idempotency-key", "k", "-v", f"{folder}:/m", check=False)

    with ThreadPoolExecutor(8) as threads:
        assert {(done.stdout, done.returncode) for done in threads.map(lambda _: run(), range(8))} == {("out\n", 3)}
    assert_one_line(run("true"), "different work", code=125)
    for _ in range(3):
        node.sh("true")
    node.stop()
    node.start()
    assert len(node.json("jobs")) == 2
    assert_one_line(run(), "has ended and left the history", code=125)
    assert (folder / "runs").read_text() == "ran\n"


def test_an_outage_is_retried_and_a_refusal_is_not(make_metered, own_engine, folder, closing):
    proxy = closing(Proxy(own_engine, folder / "proxy.sock"))
    node = make_metered(docker_host=proxy.host)
    on_docker = ["--backend", "docker", "--scope", "ci"]
    assert_one_line(node.sh("true", *on_docker, "--retries", 1, check=False), "unreachable", code=125)
    assert [node.last_job()[key] for key in ("outcome", "retried")] == ["refused", 1]
    assert node.sh("true", "--backend", "absent", "--retries", 5, check=False).returncode == 125
    assert node.last_job()["retried"] == 0

    client = node.spawn("run", *on_docker, "--retries", 20, "busybox", "echo", "late")
    wait_until(lambda: scope(node)["queued"] == 1, "the job to wait")
    own_engine.start()
    assert client.communicate()[0] == b"late\n"

    faults = [503, 503]
    proxy.script = lambda call: call.matches("/containers/create") and faults and call.answer(faults.pop())
    assert node.sh("echo third", *on_docker, "--retries", 2).stdout == "third\n"
    assert node.berth("logs", node.last_job()["id"]).stdout == "third\n"
    assert (node.last_job()["retried"], scope(node)["daily_spent"]) == (2, 2)
    node.end_work()


def test_with_the_engine_away_no_slot_is_freed_and_native_strays_are_still_found(make_metered, own_engine):
    node = make_metered(docker_host=own_engine.start().host)
    on_docker = [node.detach("sleep 600", "--backend", "docker", "--scope", "ci") for _ in range(2)]
    vanished = node.detach("sleep 600", "--scope", "ci")
    stray, docker_stray = node.detach("sleep 600"), node.detach("sleep 600", "--backend", "docker")
    waiting = node.detach("true", "--scope", "ci")
    node.stop()
    own_engine.stop()
    forget(node, *itertools.product(("job", "instance"), (stray, docker_stray)))
    node.start()
    wait_until(lambda: node.json("nodes")[0].get("strays", {}).get("instances") == [stray], "the native stray")
    wait_until(lambda: "not known to be clean: backend docker is unavailable" in node.log.read_text(), "the log's line")

    node.kill_keeper(vanished)
    assert node.wait(vanished)["outcome"] == "unknown"
    time.sleep(2.5)  # Past another sweep.
    assert [scope(node)[key] for key in ("running", "stale", "queued")] == [3, 1, 1]
    assert {node.job(job)["outcome"] for job in on_docker} == {"running"}

    own_engine.start()
    assert node.wait(waiting)["outcome"] == "exited"
    wait_until(lambda: docker_stray in node.log.read_text(), "the engine's stray to be found")
    node.berth("nodes", "sweep", node.id)
    wait_until(lambda: scope(node)["running"] == 0 and own_engine.containers() == {}, "every slot and container")
    assert scope(node)["daily_spent"] == 4


def test_a_backend_that_holds_instances_and_no_longer_loads_keeps_the_node_unclean(make_metered, plugins):
    node = make_metered(compute=plugins.scripted())
    job = node.detach("sleep 600", "--scope", "ci")
    node.stop()
    (plugins.folder / "libbackend_scripted.so").unlink()
    node.start()
    wait_until(lambda: "backend scripted holds instances, and is not loaded" in node.log.read_text(), "the log's line")
    assert (node.job(job)["outcome"], scope(node)["running"]) == ("running", 1)
    node.stop()
    plugins.add("scripted")


def test_a_backend_short_of_the_floor_stops_start_up(make_node, plugins):
    examples = {"plugin_dirs": [str(BUILD / "examples")], "require": ["memory_bytes"]}
    assert_one_line(make_node(compute={"require": ["memory_byte"]}).berthd(), 'did you mean "memory_bytes"')
    short = make_node(compute=examples).berthd()
    assert (short.returncode, "backend process: the backend lacks memory_bytes" in short.stderr) == (1, True)
    make_node(compute={**examples, "allow": ["native"]}).start().await_backend("native", "ready")

    plugins.tell("fail-probe")
    node = make_node(compute=plugins.scripted(require=["memory_bytes"])).start()
    plugins.withdraw("fail-probe")
    wait_until(lambda: "compute.require" in node.backend("scripted")["reason"], "the late backend to be held out")


def test_untrusted_work_never_runs_in_a_container(make_metered):
    node = make_metered(compute={"allow": ["native"]})
    for flags, message in [
        ([], "weaker than vm"),
        (["--isolation", "container"], "runs in a VM"),
        (["--egress", "all"], "only what --egress lists"),
    ]:
        assert_one_line(node.sh("echo ran", "--untrusted", *flags, check=False), message, code=125)
