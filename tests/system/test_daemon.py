# SPDX-License-Identifier: Apache-2.0
"""berthd's start-up, API and recovery."""

import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import time

import pytest

from harness.checks import assert_one_line, await_footprint, footprint, resting_footprint
from harness.node import BERTH, BERTHD, UNENDED
from harness.processes import BUILD, SANITIZED, children_of, command_line, wait_until

WAIT = "until [ -e /in/go ]; do sleep 0.01; done"


def test_every_program_has_a_version():
    for program in (BERTH, BERTHD, *(BUILD / "lib/berth").glob("berth-*")):
        if program.name == "berth-check-workload":  # It is an image's content, and takes only steps.
            continue
        assert (
            subprocess.check_output([program, "--version"], text=True) == f"{program.name.removesuffix('-cli')} 0.1.0\n"
        )


def test_a_bad_or_missing_file_is_one_line_and_makes_nothing(make_node):
    node = make_node()
    node.file.write_text(f"data_dir: {node.data}\ncompute:\n  subnett: 10.0.0.0/24\n")
    assert_one_line(node.berthd(), f"{node.file}:3:3:", 'did you mean "subnet"')
    node.file.unlink()
    assert_one_line(node.berthd(), str(node.file), "--config")
    assert list(node.folder.iterdir()) == []


def test_check_changes_nothing_even_beside_a_running_daemon(own_node):
    job = own_node.detach("sleep 600")
    before = sorted(own_node.data.iterdir())
    checked = own_node.berthd("--check")
    assert checked.returncode == 0
    assert ["native", "ready"] in [line.split()[:2] for line in checked.stdout.splitlines()]
    assert sorted(own_node.data.iterdir()) == before
    assert own_node.job(job)["outcome"] == "running"


def test_a_second_daemon_is_refused_and_the_first_unharmed(own_node, make_node):
    same_data = make_node(data_dir=str(own_node.data))
    assert_one_line(same_data.berthd(), "another berthd is already using", str(own_node.data))
    same_socket = make_node(api={"socket": str(own_node.socket)})
    assert_one_line(same_socket.berthd(), "another program is listening")
    own_node.sh("true")


def test_a_file_in_the_sockets_place_is_not_removed(make_node):
    node = make_node()
    node.socket.write_text("precious")
    assert_one_line(node.berthd(), "is not a socket")
    assert node.socket.read_text() == "precious"


@pytest.mark.parametrize("damage", ["newer", "garbage", "record"])
def test_a_bad_database_is_refused_and_its_images_kept(own_node, damage):
    own_node.sh("true")
    own_node.stop()
    database = own_node.data / "state.db"
    connection = sqlite3.connect(database, isolation_level=None)
    connection.execute("PRAGMA user_version = 99" if damage == "newer" else "UPDATE records SET value = '{'")
    connection.close()
    if damage == "garbage":
        database.write_bytes(b"garbage" * 1000)
    before = database.read_bytes()
    assert_one_line(own_node.berthd(), "state.db", "newer berth" if damage == "newer" else "damaged")
    assert database.read_bytes() == before
    assert list(own_node.data.glob("images/layers/*"))


def test_no_daemon_and_not_root_each_name_the_remedy(own_node, folder):
    prefix = folder / "prefix"
    for part in ("bin", "lib/berth"):
        shutil.copytree(BUILD / part, prefix / part)
    folder.chmod(0o755)

    def as_nobody(program, *arguments):
        command = [prefix / "bin" / program, *arguments]
        return subprocess.run(command, env=own_node.env, user=65534, capture_output=True, text=True, check=False)

    assert_one_line(as_nobody("berth", "jobs"), "Permission denied", "as root")
    assert_one_line(as_nobody("berthd", "--config", own_node.file), "Permission denied", "run berthd as root")
    checked = as_nobody("berthd", "--config", own_node.file, "--check")
    assert checked.returncode == 1
    assert "containers need root; run berthd as root" in checked.stdout
    own_node.stop()
    assert_one_line(own_node.berth("jobs", check=False), str(own_node.socket), "start berthd")
    assert_one_line(own_node.sh("true", check=False), "start berthd", code=125)


def test_the_api_runs_a_job_and_explains_its_refusals(own_node):
    status, job = own_node.http("POST", "/api/jobs?wait=true", {"image": "busybox", "command": ["false"]})
    assert (status, job["outcome"], job["exit_code"]) == (201, "exited", 1)
    assert own_node.http("GET", "/healthz")[0] == 200
    for request, expected, message in [
        (("POST", "/api/jobs", {"image": "busybox", "memory": 1}), 400, 'unknown field "memory"'),
        (("POST", "/api/jobs", {"image": "busybox", "command": ["a\0b"]}), 400, "zero byte"),
        (("POST", "/api/jobs", b"{nope"), 400, "not JSON"),
        (("POST", "/api/jobs", {"image": "absent"}), 404, "no image"),
        (("POST", "/api/jobs?project=../x", {"image": "busybox"}), 400, "not a project name"),
        (("GET", "/api/jobs?projcet=x"), 400, "unknown parameter"),
        (("PUT", "/api/jobs"), 405, "does not take PUT"),
        (("GET", "/api/nothing"), 404, "no route"),
    ]:
        status, body = own_node.http(*request)
        assert (status, body["error"].keys()) == (expected, {"code", "message"})
        assert message in body["error"]["message"]


def test_stalled_and_garbled_clients_hold_up_nobody(own_node, closing):
    for opening in (b"", b"POST /api/jobs HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", b"\x16\x03\x01junk\r\n\r\n") * 30:
        client = closing(socket.socket(socket.AF_UNIX))
        client.connect(str(own_node.socket))
        client.sendall(opening)
    assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert own_node.sh("echo served").stdout == "served\n"
    assert own_node.stop() == 0


def test_the_environment_is_not_stored(own_node):
    own_node.sh("true", "-e", "TOKEN=hunter2")
    assert "hunter2" not in own_node.berth("jobs", "--json").stdout
    own_node.stop()
    assert not any(b"hunter2" in path.read_bytes() for path in (own_node.log, *own_node.data.glob("state.db*")))


def test_history_and_its_logs_are_capped(make_node, busybox):
    node = make_node(jobs={"history": 3}).start()
    node.berth("image", "import", busybox, "busybox")
    for number in range(6):
        node.sh(f"echo {number}")
    node.stop()
    assert [job["command"][-1] for job in node.start().json("jobs")] == ["echo 3", "echo 4", "echo 5"]
    assert len(list(node.data.glob("logs/*"))) == 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_and_its_client_outlive_the_daemon(own_node, folder, how):
    script = f"hostname -i; {WAIT}; seq 20000; touch /in/printed; until [ -e /in/end ]; do sleep 0.01; done; exit 7"
    client = own_node.spawn("run", "-v", f"{folder}:/in", "busybox", "sh", "-c", script)
    address = client.stdout.readline().decode()
    own_node.stop(how)
    (folder / "go").touch()
    wait_until((folder / "printed").exists, "the job to go on alone")
    assert own_node.start().sh("hostname -i").stdout != address
    (folder / "end").touch()
    assert client.communicate() == ("".join(f"{n}\n" for n in range(1, 20001)).encode(), b"")
    assert client.returncode == 7


def test_an_exit_and_a_timeout_while_the_daemon_is_away_are_both_honoured(own_node, folder):
    exits = own_node.detach(f"{WAIT}; exit 7", "-v", f"{folder}:/in", "--timeout", "1s")
    overstays = own_node.detach("sleep 600", "--timeout", "1s")
    own_node.stop(signal.SIGKILL)
    (folder / "go").touch()
    time.sleep(1)
    own_node.start()
    assert (own_node.wait(exits)["outcome"], own_node.wait(exits)["exit_code"]) == ("exited", 7)
    assert own_node.wait(overstays)["outcome"] == "timed_out"


def test_a_job_whose_keeper_is_killed_is_unknown_and_gone(own_node):
    job = own_node.detach("sleep 600", "-u", "app")
    (keeper,) = set(children_of(own_node.process.pid)) - {own_node.resolver()}
    (init,) = children_of(keeper)
    os.kill(keeper, signal.SIGKILL)
    assert (own_node.wait(job)["outcome"], own_node.wait(job)["exit_code"]) == ("unknown", None)
    wait_until(lambda: not command_line(init), "the container to end")


@pytest.mark.soak
def test_killing_the_daemon_at_any_moment_never_runs_a_job_twice_or_misreports_one(own_node, folder):
    dice = random.Random(1)
    own_node.stop(signal.SIGKILL)
    own_node.start().await_backend("native", "ready")
    clean = resting_footprint(own_node)
    for round_number in range(25):
        marks = [f"echo >>/in/{round_number}-{n}.mark" for n in range(4)]
        clients = [own_node.spawn("run", "-d", "-v", f"{folder}:/in", "busybox", "sh", "-c", mark) for mark in marks]
        time.sleep(dice.uniform(0, 0.5 if SANITIZED else 0.04))
        own_node.stop(signal.SIGKILL)
        for client in clients:
            client.communicate()
        own_node.start()
    wait_until(lambda: all(job["outcome"] not in UNENDED for job in own_node.json("jobs")), "every job to settle")
    outcomes = {job["command"][-1].split("/")[-1]: job["outcome"] for job in own_node.json("jobs")}
    assert set(outcomes.values()) <= {"exited", "never_started"}
    ran = {path.name: path.read_text() for path in folder.glob("*.mark")}
    assert ran == {name: "\n" for name, outcome in outcomes.items() if outcome == "exited"}
    assert ran
    await_footprint(own_node, clean)


@pytest.mark.parametrize("hosting", ["daemon", "process"])
@pytest.mark.soak
def test_two_hundred_runs_leave_nothing(make_node, busybox, hosting):
    parent = f"berth-test-{os.getpid()}"
    node = make_node(compute={"backends": {"native": {"hosting": hosting, "cgroup_parent": parent}}}).start()
    node.berth("image", "import", busybox, "busybox")
    node.await_backend("native", "ready")
    clean = resting_footprint(node, parent)
    job = node.detach("sleep 600")
    busy = footprint(node, parent)
    assert [kind for kind in clean if busy[kind] == clean[kind]] == ["mounts", "containers"]
    node.berth("abort", job)
    kinds = [[], ["-t"], ["-i"], ["-d"], ["-m", "32m"], ["--network", "none"], ["-u", "nobody"], ["--tmpfs", "/t"]]
    codes = [node.sh("(sleep 600 &); echo x >/f", *kinds[n % 8], check=False).returncode for n in range(200)]
    assert codes.count(0) == 175
    await_footprint(node, clean, parent)
