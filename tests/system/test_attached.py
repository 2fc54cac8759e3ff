# SPDX-License-Identifier: Apache-2.0
"""An attached job's output and input arrive whole across a restart of a daemon, or `berth run` fails."""

import hashlib
import signal
import subprocess
import time

import pytest

from harness.processes import PATIENCE, wait_until
from harness.projects import service

MIB = 1 << 20


@pytest.fixture(params=["a node", "a controller", "a controller's node"])
def daemons(request):
    """The daemon that the client talks to, and the one to restart."""
    if request.param == "a node":
        return (request.getfixturevalue("own_node"),) * 2
    cluster = request.getfixturevalue("cluster").start(1)
    return cluster.controller, cluster.controller if request.param == "a controller" else cluster.nodes[0]


def restart(daemon, how=signal.SIGTERM, away=0.3):
    daemon.stop(how)
    time.sleep(away)
    daemon.start()


def test_output_far_beyond_the_logs_limit_arrives_whole(daemons):
    front, victim = daemons
    script = "dd if=/dev/urandom of=/block bs=1000003 count=1 2>/dev/null; "
    script += "all() { for n in $(seq 120); do echo $n; cat /block; done; }; all; all | md5sum >&2"
    with front.spawn("run", "busybox", "sh", "-c", script) as client:
        digest = hashlib.md5(client.stdout.read(5 * MIB))
        restart(victim)
        digest.update(client.stdout.read(45 * MIB))
        time.sleep(0.5)  # Every buffer on the way fills.
        restart(victim, signal.SIGKILL)
        digest.update(client.stdout.read())
        assert (client.wait(PATIENCE), client.stderr.read().decode()) == (0, f"{digest.hexdigest()}  -\n")


def test_output_that_is_lost_all_the_same_fails_the_run(shop):
    """The log is smaller than what is on its way to the client."""
    script = "seq 100000 | while read n; do echo $n; done"
    with shop.node.spawn("run", "--log-size", "4k", "busybox", "sh", "-c", script) as client:
        client.stdout.readline()
        time.sleep(1)
        restart(shop.node)
        output = client.stdout.read()
        assert (client.wait(PATIENCE), output.endswith(b"100000\n")) == (125, False)
        assert "lost" in client.stderr.read().decode()


def test_a_job_does_not_wait_for_a_client_that_was_killed(daemons):
    front, _ = daemons
    with front.spawn("run", "busybox", "head", "-c", 60 * MIB, "/dev/zero") as client:
        client.stdout.read(MIB)
        client.kill()
    wait_until(lambda: front.last_job()["outcome"] == "exited", "the job to end", 20)


def test_nor_for_one_that_left_the_controller_before_the_job_had_started(cluster):
    controller = cluster.start(1).controller
    cluster.nodes[0].process.send_signal(signal.SIGSTOP)
    with controller.spawn("run", "busybox", "head", "-c", 60 * MIB, "/dev/zero") as client:
        wait_until(lambda: controller.json("jobs"), "the job to be accepted")
        client.kill()
    cluster.nodes[0].process.send_signal(signal.SIGCONT)
    wait_until(lambda: controller.last_job()["outcome"] == "exited", "the job to end", 20)


def test_input_that_is_cut_short_is_never_taken_for_all_of_it(daemons):
    front, victim = daemons
    script = "head -c 1; cat >/dev/null && echo complete"
    with front.spawn("run", "-i", "busybox", "sh", "-c", script, stdin=subprocess.PIPE, bufsize=0) as client:
        client.stdin.write(b"x" * 1000)
        client.stdout.read(1)
        restart(victim, signal.SIGKILL)
        assert client.wait(PATIENCE) == 125
        assert "all of its input" in client.stderr.read().decode()
    job = front.wait(front.last_job()["id"])
    assert (job["outcome"], front.berth("logs", job["id"]).stdout) == ("aborted", "x")


def test_a_job_that_has_had_all_its_input_goes_on(daemons):
    front, victim = daemons
    with front.spawn("run", "-i", "busybox", "sh", "-c", "cat; sleep 2; echo late", stdin=subprocess.PIPE) as client:
        client.stdin.write(b"early\n")
        client.stdin.close()
        client.stdout.readline()
        wait_until(lambda: not front.last_job().get("awaits_input"), "the end of its input")
        restart(victim, away=0)
        assert (client.stdout.read(), client.wait(PATIENCE)) == (b"late\n", 0)


def test_a_follower_is_told_of_a_gap(own_node):
    job = own_node.detach("echo begun; sleep 1; seq 1500000", "--log-size", "256k")
    with own_node.spawn("logs", "-f", job) as follower:
        follower.stdout.readline()
        own_node.wait(job)
        output, errors = follower.communicate()
    missing = sum(int(line.split()[1]) for line in errors.decode().splitlines() if "bytes are missing" in line)
    assert missing > 0
    assert len(output) + missing == sum(len(str(number)) + 1 for number in range(1, 1_500_001))


def test_followed_replicas_keep_their_lines_whole(shop):
    halves = "for n in $$(seq 20); do printf first-; usleep 20000; echo second; usleep $$((RANDOM % 9000)); done"
    shop.apply({"app": service(f"sleep 0.5; {halves}", scale=3)}, wait=False)
    assert shop.berth("logs", "-f", "app").stdout.split() == ["first-second"] * 60


def test_the_history_of_jobs_is_bounded_by_the_size_of_its_logs(make_node, busybox):
    node = make_node(jobs={"history_size": "3m"}).start()
    node.berth("image", "import", busybox, "busybox")
    jobs = [node.wait(node.detach("head -c 1300000 /dev/zero"))["id"] for _ in range(4)]
    wait_until(lambda: sorted(path.name for path in node.data.glob("logs/*")) == sorted(jobs[2:]), "two logs")
    assert [job["id"] for job in node.json("jobs")] == jobs[2:]
