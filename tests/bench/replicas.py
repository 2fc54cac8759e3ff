# SPDX-License-Identifier: Apache-2.0
"""Many instances on one node: their time and their memory."""

import contextlib
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.processes import wait_until
from measuring import (
    LONG,
    Figure,
    family_of,
    kernel_memory,
    name_of,
    percent_of_a_core,
    pss,
    seconds,
    start,
)
from nomad import Nomad


def own_processes(node):
    return [pid for pid in family_of(node.process.pid) if name_of(pid) != "sleep"]


def remove(node):
    node.berth("-p", "bench", "down", timeout=LONG)
    wait_until(lambda: not node.kept_instances(), "every instance to be destroyed", LONG)


def settle():
    """The kernel frees namespaces and links for a while after their processes have gone."""
    time.sleep(3)


def a_hundred(bench):
    node = bench.node()
    memory, kernel = pss(own_processes(node)), kernel_memory()
    ours = seconds(lambda: start(node, 100))
    settle()
    memory, kernel = (pss(own_processes(node)) - memory) / 100, (kernel_memory() - kernel) / 100
    remove(node)
    settle()
    docker = nomad = shim = their_kernel = None
    if not bench.alone:
        engine, their_kernel = bench.engine(), kernel_memory()
        with ThreadPoolExecutor(8) as clients:
            command = ["run", "-d", "bench", "sleep", "3600"]
            docker = seconds(lambda: list(clients.map(lambda _: engine.docker(*command), range(100))))
        settle()
        ids = engine.docker("ps", "-q").stdout.split()
        workloads = engine.docker("inspect", "--format", "{{.State.Pid}}", *ids).stdout.split()
        shim = pss(Path(f"/proc/{pid}/stat").read_text().split()[3] for pid in workloads) / 100
        their_kernel = (kernel_memory() - their_kernel) / 100
        engine.docker("rm", "-f", *ids)
        settle()
        with contextlib.closing(Nomad(bench.folder)) as agent:
            nomad = seconds(lambda: agent.run(100, "raw_exec", {"command": "/bin/sleep", "args": ["3600"]}, logs=True))
    yield Figure("100 replicas to running, over Docker", "s", ours, docker, most=1 / 20)
    yield Figure("100 replicas to running, over Nomad's raw_exec", "s", ours, nomad, most=1 / 20)
    yield Figure("PSS for each instance, over containerd's shim", "KiB", memory, shim, most=0.1)
    yield Figure("kernel memory for each instance, over Docker's", "KiB", kernel, their_kernel)


def idle_memory(bench):
    node = bench.node(bench.engine())
    node.await_backend("docker", "ready")
    assert len([row for row in node.json("backends") if row["hosting"]]) == 3
    agent = None if bench.alone else bench.closing(Nomad(bench.folder))
    node.berth("run", "bench", "true")
    time.sleep(45)  # Past a round of probes.
    theirs = agent and pss(family_of(agent.process.pid)) / 1024
    ours = pss(own_processes(node)) / 1024
    yield Figure("PSS of an idle node that has run a job, over Nomad's agent", "MiB", ours, theirs)


def adopt(node, count):
    node.start()
    wait_until(lambda: node.http("GET", "/api/compute/app")[1]["rollout"] == "settled", "every instance", LONG)
    assert [row["state"] for row in node.http("GET", "/api/compute/app")[1]["replicas"]] == ["running"] * count


def life_of(node, count, idle=None):
    times = [seconds(lambda: start(node, count))]
    settle()
    if idle is not None:
        idle.append(percent_of_a_core(own_processes(node), 30))
    node.stop(signal.SIGKILL)
    times += [seconds(lambda: adopt(node, count)), seconds(lambda: remove(node))]
    settle()
    return times


def growth(bench):
    node, idle = bench.node(), []
    rounds = [(life_of(node, 100), life_of(node, 1000, None if idle else idle)) for _ in range(3)]
    few, many = (map(statistics.median, zip(*lives, strict=True)) for lives in zip(*rounds, strict=True))
    for step, *times in zip(("start", "adopt", "remove"), many, few, strict=True):
        yield Figure(f"to {step} 1,000 instances, over 100", "s", *times, most=15)
    yield Figure("an idle node with 1,000, over one core", "%", idle[0], 100, most=0.01)
