# SPDX-License-Identifier: Apache-2.0
"""Crashes, restarts, stops, reboots, and `up` again."""

import time

import pytest

from harness.stacks import box, eventually, healthy_if, once

# At each start it says whether its files are still there, and its host name and address.
WITNESS = """
    echo $(cat /etc/mark 2>/dev/null || echo first) $(hostname) $(ip -4 -o address show eth0 | awk '{print $4}')
    echo kept >/etc/mark; sync /etc/mark /etc"""
COUNT = "echo run >>/runs; echo $(wc -l </runs)"


def stop_and(stack, *command):
    stack.do("stop", "app")
    stack.await_states(app="exited 0")
    stack.do(*command)


INTERRUPTIONS = {
    "a crash": lambda stack: stack.crash("app"),
    "restart": lambda stack: stack.do("restart", "app"),
    "stop and start": lambda stack: stop_and(stack, "start", "app"),
    "stop and up": lambda stack: stop_and(stack, *stack.up_command),
    "a reboot": lambda stack: stack.site.reboot(),
}


@pytest.mark.parametrize("event", INTERRUPTIONS)
def test_files_host_name_and_address_outlast(stack, event):
    stack.up({"app": box(WITNESS, restart="always")})
    (first,) = stack.await_logs("app", 1)
    mark, hostname, address = first.split()
    INTERRUPTIONS[event](stack)
    assert mark == "first"
    assert stack.await_logs("app", 2) == [first, f"kept {hostname} {address}"]


def test_an_update_makes_a_new_container(stack):
    stack.up({"app": box(WITNESS)})
    (old,) = stack.await_logs("app", 1)
    stack.up({"app": box(WITNESS, environment={"VERSION": 2})})
    eventually(lambda: any(line != old for line in stack.logs("app")), True)
    *earlier, new = stack.logs("app")
    assert new.split()[0] == "first"
    assert new.split()[1] != old.split()[1]
    assert earlier == stack.differs("An update keeps the logs", docker=[], berth=[old])


def test_down_removes_the_files_and_the_logs(stack):
    stack.up({"app": box(COUNT)})
    stack.await_logs("app", 1)
    stack.do("down")
    assert stack.states() == {}
    stack.up()
    assert stack.await_logs("app", 1) == ["1"]


def test_up_again_leaves_what_runs_alone(stack):
    stack.up({"app": box(COUNT)})
    stack.await_logs("app", 1)
    before = stack.sh("app", "hostname; cut -d ' ' -f 22 /proc/1/stat")
    stack.up()
    assert (stack.sh("app", "hostname; cut -d ' ' -f 22 /proc/1/stat"), stack.logs("app")) == (before, ["1"])


def test_up_again_starts_what_is_stopped_failed_or_complete(stack):
    flaky = box(f"{COUNT}; test $(wc -l </runs) = 2 || exit 1")
    stack.up({"web": box(COUNT), "flaky": flaky, "seed": once(COUNT)}, wait=False)
    stack.await_logs("web", 1)
    stack.do("stop", "web")
    stack.await_states(web="exited 0", flaky="exited 1", seed="exited 0")
    stack.up(wait=False)
    assert [stack.await_logs(name, 2) for name in ("web", "flaky", "seed")] == [["1", "2"]] * 3
    stack.await_states(web="running", flaky="running", seed="exited 0")


def test_up_again_retries_a_failed_migration_and_then_starts_its_dependant(stack):
    migrate = once("echo run >>/work/count; test $(wc -l </work/count) = 2", volumes=["work:/work"])
    app = box(volumes=["work:/work"], depends_on={"migrate": {"condition": "service_completed_successfully"}})
    assert stack.up({"migrate": migrate, "app": app}, volumes={"work": {}}, check=False).returncode == 1
    assert stack.states() == {"migrate": "exited 1", "app": "waiting"}
    stack.up()
    assert stack.states() == {"migrate": "exited 0", "app": "running"}
    assert stack.sh("app", "cat /work/count") == "run\nrun"


def test_wait_and_a_one_shot_that_nothing_depends_on(stack):
    done = stack.up(
        {"seed": once("true"), "app": box("sleep 1; touch /up", healthcheck=healthy_if("test -e /up"))}, check=False
    )
    assert done.returncode == stack.differs("`--wait` accepts a service that has completed", docker=1, berth=0)
    assert stack.states()["seed"] == "exited 0"


# The policy, the exit code of each run but the third, which stays, and then the state and the restart count.
POLICIES = {
    "no": ({"restart": "no"}, 1, "exited 1", 0),
    "always": ({"restart": "always"}, 0, "running", 2),
    "unless-stopped": ({"restart": "unless-stopped"}, 0, "running", 2),
    "on-failure after a failure": ({"restart": "on-failure"}, 1, "running", 2),
    "on-failure after success": ({"restart": "on-failure"}, 0, "exited 0", 0),
    "on-failure:1": ({"restart": "on-failure:1"}, 1, "exited 1", 1),
    "deploy's unless-stopped": ({"deploy": {"restart_policy": {"condition": "unless-stopped"}}}, 0, "running", 2),
    "deploy's max_attempts": (
        {"deploy": {"restart_policy": {"condition": "on-failure", "max_attempts": 1}}},
        1,
        "exited 1",
        1,
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_restart_policy(stack, name):
    keys, code, state, restarts = POLICIES[name]
    stack.up({"app": box(f"{COUNT}; test $(wc -l </runs) = 3 || exit {code}", **keys)}, wait=False)
    stack.await_logs("app", restarts + 1)
    stack.await_states(app=state)
    assert (stack.restarts("app"), len(stack.logs("app"))) == (restarts, restarts + 1)


def test_a_start_by_hand_clears_the_restart_count_and_gives_all_attempts_back(stack):
    stack.up({"app": once(f"{COUNT}; exit 1", restart="on-failure:2")}, wait=False)
    for runs in (3, 6):
        stack.await_logs("app", runs)
        stack.await_states(app="exited 1")
        assert (stack.restarts("app"), len(stack.logs("app"))) == (2, runs)
        if runs == 3:
            stack.do("start", "app")


def test_restart_by_hand_is_not_counted(stack):
    stack.up({"app": box(f"{COUNT}; test $(wc -l </runs) != 1 || exit 1", restart="always")}, wait=False)
    stack.await_logs("app", 2)
    assert stack.restarts("app") == 1
    stack.do("restart", "app")
    stack.await_logs("app", 3)
    assert stack.restarts("app") == 0


def start_all_and_stop_two(stack):
    policies = {
        "always": "always",
        "unless": "unless-stopped",
        "stopped-always": "always",
        "stopped-unless": "unless-stopped",
    }
    stack.up({name: box(COUNT, restart=policy) for name, policy in policies.items()})
    for name in policies:
        stack.await_logs(name, 1)
    stack.do("stop", "stopped-always", "stopped-unless")
    stack.await_states(**{"stopped-always": "exited 0", "stopped-unless": "exited 0"})


def test_a_reboot_undoes_a_stop_for_always_and_not_for_unless_stopped(stack):
    start_all_and_stop_two(stack)
    stack.site.reboot()
    assert [stack.await_logs(name, 2) for name in ("always", "unless", "stopped-always")] == [["1", "2"]] * 3
    assert (stack.states()["stopped-unless"], stack.logs("stopped-unless")) == ("exited 0", ["1"])


def test_a_restart_of_the_daemon(stack):
    start_all_and_stop_two(stack)
    stack.site.restart_daemon()
    state, runs = stack.differs(
        "A restart of the daemon restarts nothing", of_the_node=True, docker=("running", 2), berth=("exited 0", 1)
    )
    time.sleep(0.5)
    stack.await_states(always="running", **{"stopped-always": state, "stopped-unless": "exited 0"})
    assert [len(stack.await_logs(name, runs)) for name in ("always", "stopped-always")] == [runs, runs]


def test_a_service_in_anothers_network_when_that_one_restarts(stack):
    stack.up({"vpn": box(COUNT, restart="always"), "app": box(COUNT, network_mode="service:vpn")})
    assert stack.await_logs("vpn", 1) == stack.await_logs("app", 1) == ["1"]
    assert stack.fetch("app", stack.site.peer_address) == "from the LAN"
    stack.crash("vpn")
    stack.await_logs("vpn", 2)
    runs, answer = stack.differs(
        "Services that share a namespace restart together",
        of_the_node=True,
        docker=(1, "no answer"),
        berth=(2, "from the LAN"),
    )
    assert len(stack.await_logs("app", runs)) == runs
    stack.await_states(app="running", vpn="running")
    assert stack.fetch("app", stack.site.peer_address) == answer


def test_logs_are_rotated_by_default(stack):
    line = "x" * 9999
    stack.up({"app": once(f"echo first; yes {line} | head -n 4000; echo last")}, wait=False)
    stack.await_states(app="exited 0")
    lines = stack.logs("app")
    assert lines[-1] == "last"
    assert (lines[0] == "first") == stack.differs(
        "Logs are rotated by default", of_the_node=True, docker=True, berth=False
    )
