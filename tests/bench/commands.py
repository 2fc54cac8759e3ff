# SPDX-License-Identifier: Apache-2.0
"""Whole commands, timed from outside."""

import contextlib
import json
import os
import statistics
import subprocess
import time

from harness.processes import wait_until
from harness.projects import Project
from harness.runtimes import with_runtimes
from measuring import Figure, berth, milliseconds, seconds, sleepers

# Each runtime leaves the kernel some work, which the next one must not be charged for.
SETTLE_SECONDS = 0.05


@contextlib.contextmanager
def without_hybrid_cgroups():
    """crun does not support them."""
    hybrid = os.path.ismount("/sys/fs/cgroup/unified")
    if hybrid:
        subprocess.run(["mount", "-t", "tmpfs", "hidden", "/sys/fs/cgroup/unified"], check=True)
    yield
    if hybrid:
        subprocess.run(["umount", "/sys/fs/cgroup/unified"], check=True)


def crun(folder):
    subprocess.run(["crun", "spec"], cwd=folder, check=True)
    spec = json.loads((folder / "config.json").read_text())
    spec["process"].update(args=["/bin/true"], terminal=False)
    (folder / "config.json").write_text(json.dumps(spec))
    return ["crun", "--root", f"{folder}/crun", "run", "--bundle", str(folder), f"bench-{os.getpid()}"]


def interleaved(commands, runs, is_quiet=lambda: True):
    """The mean of each, run in rotating order after three rounds that do not count."""
    times = [[] for _ in commands]
    for turn in range(runs + 3):
        for place in range(turn, turn + len(commands)):
            wait_until(is_quiet, "the last command's clean-up")
            time.sleep(SETTLE_SECONDS)
            times[place % len(commands)].append(milliseconds(commands[place % len(commands)]))
    return [statistics.mean(taken[3:]) for taken in times]


def one_job(bench):
    engine = None if bench.alone else bench.engine()
    node = bench.node(engine)

    def is_quiet():
        return not node.kept_instances()

    if engine:
        on_docker = berth(node, "run", "--backend", "docker", "bench", "true")
        means = interleaved([on_docker, [*engine.client, "run", "--rm", "bench", "true"]], 30, is_quiet)
        yield Figure("berth run --backend docker, over docker run --rm", "ms", *means, most=0.7)
    with without_hybrid_cgroups():
        means = interleaved([berth(node, "run", "bench", "true"), crun(bench.folder)], 100, is_quiet)
    yield Figure("berth run, over crun run", "ms", *means, most=0.7)


def one_job_on_crun(bench):
    with without_hybrid_cgroups():
        node = bench.node(**with_runtimes("crun", allow=["crun"]))
        node.await_backend("crun", "ready")
        commands = [berth(node, "run", "--backend", "crun", "bench", "true"), crun(bench.folder)]
        means = interleaved(commands, 100, lambda: not node.kept_instances())
    yield Figure("berth run through oci and crun, over crun run", "ms", *means, most=2)


def jobs_in_a_row(bench):
    node = bench.node()

    def ours():
        for _ in range(300):
            milliseconds(berth(node, "run", "bench", "true"))
        wait_until(lambda: not node.kept_instances(), "the clean-up")

    taken, theirs = seconds(ours), None
    if not bench.alone:
        engine = bench.engine()
        theirs = sum(milliseconds([*engine.client, "run", "--rm", "bench", "true"]) for _ in range(300)) / 1000
    yield Figure("300 jobs and their clean-up, over docker run --rm", "s", taken, theirs, most=1 / 20)


def one_exec(bench):
    node = bench.node()
    Project(node, "bench").apply({"app": sleepers(1)})
    commands = [berth(node, "exec", "app", "true")]
    if not bench.alone:
        engine = bench.engine()
        engine.docker("run", "-d", "--name", "app", "bench", "sleep", "3600")
        commands.append([*engine.client, "exec", "app", "true"])
    yield Figure("berth exec, over docker exec", "ms", *interleaved(commands, 100), most=1 / 15)
