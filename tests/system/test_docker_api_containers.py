# SPDX-License-Identifier: Apache-2.0
"""A container's life through Docker's API, with the real CLI."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import await_footprint, resting_footprint
from harness.clients import docker_cli
from harness.processes import PATIENCE, wait_until
from harness.projects import Project, service, web_server
from harness.terminal import Terminal

STAY = "trap 'exit 0' TERM; sleep 600 & wait"
native_only = pytest.mark.parametrize("backend", ["native"])


class Docker:
    def __init__(self, node):
        self.node = node

    def __call__(self, *arguments, **options):
        return self.node.docker(*arguments, **options).stdout.strip()

    def refused(self, *arguments):
        done = self.node.docker(*arguments, check=False)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def run(self, name, *flags, script=STAY):
        return self("run", "-d", "--name", name, *flags, "busybox", "sh", "-c", script)

    def sh(self, name, script):
        return self("exec", name, "sh", "-c", script)

    def inspect(self, name):
        return json.loads(self("inspect", name))[0]

    def await_state(self, name, **wanted):
        wait_until(lambda: wanted.items() <= self.inspect(name)["State"].items(), f"{name} to be {wanted}")

    def events(self, *filters):
        until = f"--until={time.time():.6f}"
        lines = self("events", "--since=0", until, "--format=json", *(f"--filter={it}" for it in filters))
        return [json.loads(line) for line in lines.splitlines()]

    def on_terminal(self, terminal, *arguments):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device)
        return subprocess.Popen([docker_cli(), *arguments], env=self.node.docker_env, **streams)


@pytest.fixture
def docker(make_shop):
    return Docker(make_shop({"allow_compute_exec": None}).node)


def test_run_carries_input_both_outputs_and_the_exit_code_and_leaves_nothing(docker):
    node = docker.node
    docker("run", "--rm", "busybox", "true")
    data = bytes(range(256)) * 20_000
    script = "cat; echo aside >&2; exit 7"
    for flags in ([], ["--log-driver=none"]):
        done = node.docker(
            "run",
            "--rm",
            "-i",
            "-v",
            "/anonymous",
            *flags,
            "busybox",
            "sh",
            "-c",
            script,
            input=data,
            text=False,
            check=False,
        )
        assert (done.returncode, done.stderr, done.stdout == data) == (7, b"aside\n", True)
    assert (docker("ps", "-aq"), docker("volume", "ls", "-q")) == ("", "")
    assert node.kept_instances() == []
    assert list(node.data.glob("logs/*")) == []


@native_only
def test_many_containers_come_and_go_without_a_trace(docker):
    docker("run", "--rm", "busybox", "true")
    clean = resting_footprint(docker.node)
    command = [docker_cli(), "run", "--rm", "busybox", "sh", "-c"]
    clients = [
        subprocess.Popen([*command, f"echo {it}; exit {it}"], env=docker.node.docker_env, stdout=subprocess.PIPE)
        for it in range(20)
    ]
    assert [(int(client.communicate()[0]), client.returncode) for client in clients] == [(it, it) for it in range(20)]
    docker.run("app")
    docker("exec", "-d", "app", "sleep", "600")
    docker("rm", "-f", "app")
    await_footprint(docker.node, clean)


def test_input_that_is_left_unread_changes_no_exit_code(docker):
    docker.run("app")
    for command in (["run", "--rm", "-i", "busybox"], ["exec", "-i", "app"]) * 3:
        done = docker.node.docker(*command, "sh", "-c", "head -c1; exit 7", input="y" * 3_000_000, check=False)
        assert (done.returncode, done.stdout, done.stderr) == (7, "y", "")


@native_only
def test_an_exec_gives_its_childrens_last_output_and_says_when_it_cannot_run(docker):
    docker.run("app")
    assert docker.sh("app", "(sleep 0.2; echo late) & echo early").split() == ["early", "late"]
    assert docker.sh("app", "sleep 600 & echo left") == "left"
    wait_until(
        lambda: "no such command" in docker.node.docker("exec", "-d", "app", "absent", check=False).stderr, "a refusal"
    )
    assert docker.node.docker("exec", "--user=absent", "app", "true", check=False).returncode == 126
    docker("exec", "-d", "app", "sh", "-c", "absent")


@native_only
def test_a_copy_that_races_with_a_removal_leaves_no_volume(docker):
    node = docker.node
    with ThreadPoolExecutor(1) as other:
        for _ in range(20):
            made = node.docker_http("POST", "/containers/create", {"Image": "busybox", "Volumes": {"/v": {}}})[1]["Id"]
            copy = other.submit(node.docker_http, "GET", f"/containers/{made}/archive?path=/etc")
            assert node.docker_http("DELETE", f"/containers/{made}?v=1")[0] == 204
            assert copy.result()[0] in (200, 404, 409)
    assert (docker("volume", "ls", "-q"), list(node.data.glob("backends/native/roots/*"))) == ("", [])


def test_a_start_that_fails_says_why_and_is_not_tried_again(docker):
    done = docker.node.docker("run", "--name=bad", "--restart=always", "busybox", "absent", check=False)
    assert (done.returncode, "absent" in done.stderr) == (127, True), done.stderr
    assert docker.node.docker("run", "--rm", "busybox", "/etc", check=False).returncode == 126
    state = docker.inspect("bad")["State"]
    assert (state["Status"], state["ExitCode"], "absent" in state["Error"]) == ("created", 127, True)
    assert docker("ps", "-a", "--format={{.Names}}") == "bad"


def test_files_and_names_last_through_stops_and_renames(docker):
    own = docker.run("app", script=f"echo run >>/runs; echo started; {STAY}")
    assert docker.sh("app", "hostname") == own[:12]
    wait_until(lambda: docker("logs", "app") == "started", "the first run")
    docker("restart", "app")
    wait_until(lambda: docker("logs", "app").count("started") == 2, "the second run")
    docker("stop", "app")
    assert docker("ps", "-a", "--format={{.Status}}").startswith("Exited (")
    docker("rename", "app", "renamed")
    docker("start", own[:4])
    wait_until(lambda: docker.sh("renamed", "cat /runs").split() == ["run"] * 3, "the third run")
    assert "already in use" in docker.refused("create", "--name=renamed", "busybox", "true")
    assert "No such container" in docker.refused("stop", "app")
    assert "container is running" in docker.refused("rm", "renamed")


@native_only
def test_stop_and_kill_send_the_signals_that_are_asked_for(docker):
    docker.run(
        "app",
        "--restart=always",
        script="trap 'echo hup' HUP; trap 'exit 5' USR1; echo up; while :; do sleep 0.02; done",
    )
    wait_until(lambda: docker("logs", "app") == "up", "its traps")
    docker("kill", "-s", "HUP", "app")
    wait_until(lambda: "hup" in docker("logs", "app"), "the signal")
    docker("stop", "-s", "USR1", "app")
    assert docker("wait", "app") == "5"
    for command in (["stop", "-t", "0"], ["kill"]):
        docker("start", "app")
        began = time.monotonic()
        docker(*command, "app")
        assert time.monotonic() - began < 9
        assert docker("inspect", "--format={{.State.Status}} {{.State.ExitCode}}", "app") == "exited 137"
    assert "is not running" in docker.refused("kill", "app")


@native_only
def test_restart_policies_and_health_checks(docker):
    docker.run("fails", "--restart=on-failure:2", script="exit 3")
    docker.run("checked", "--health-cmd=cat /well", "--health-interval=50ms", "--health-retries=2")
    docker.await_state("fails", Status="exited", ExitCode=3)
    assert docker.inspect("fails")["RestartCount"] == 2
    # A new policy is for its next run.
    docker("update", "--restart=always", "fails")
    wait_until(lambda: docker("ps", "--filter=health=unhealthy", "--format={{.Names}}") == "checked", "a failure")
    assert "No such file" in docker.inspect("checked")["State"]["Health"]["Log"][-1]["Output"]
    docker.sh("checked", "touch /well")
    wait_until(lambda: "(healthy)" in docker("ps", "--format={{.Status}}"), "a recovery")
    assert docker.inspect("fails")["State"]["Status"] == "exited"


def test_containers_outlive_the_daemon_in_every_state(docker):
    node = docker.node
    docker.run("runs", "-p", "8080:80", "--restart=always", script="httpd -f")
    docker.run("paused", "-v", "data:/data")
    docker.run("ends", "--rm", "-v", "/anonymous", script="sleep 1")
    docker("pause", "paused")
    docker("create", "--name=created", "busybox", "cat", "/note")
    (node.folder / "note").write_text("early")
    docker("cp", node.folder / "note", "created:/")
    started = docker.inspect("runs")["State"]["StartedAt"]
    node.stop(signal.SIGKILL)
    node.start()
    states = ["created created", "paused paused", "runs running"]
    wait_until(
        lambda: sorted(docker("ps", "-a", "--format={{.Names}} {{.State}}").splitlines()) == states, "the adoption"
    )
    assert docker.inspect("runs")["State"]["StartedAt"] == started
    assert node.namespace.answers("127.0.0.1", 8080)
    assert docker("volume", "ls", "-q") == "data"
    assert "paused" in docker.refused("exec", "paused", "true")
    docker("unpause", "paused")
    assert (docker.sh("paused", "echo awake"), docker("start", "-a", "created")) == ("awake", "early")


def test_a_terminal_is_resized_detached_and_attached_again(docker, closing):
    terminal = closing(Terminal())
    terminal.resize(30, 100)
    client = docker.on_terminal(terminal, "run", "-it", "--name=shell", "busybox", "sh")
    terminal.expect(b"# ")
    terminal.expect(b"30 100", b"stty size\n")
    terminal.expect(b"yes!", b"kept=yes; echo $kept!\n")
    os.write(terminal.master, b"\x10\x11")
    client.wait(PATIENCE)
    assert docker.inspect("shell")["State"]["Running"]

    terminal.resize(40, 120)
    client = docker.on_terminal(terminal, "exec", "-it", "shell", "sh", "-c", "stty size; read code; exit $code")
    terminal.expect(b"40 120")
    terminal.expect(b"4", b"4\n")
    assert client.wait(PATIENCE) == 4
    client = docker.on_terminal(terminal, "attach", "shell")
    terminal.expect(
        b"yes40 120", b"until [ \"$(stty size)\" = '40 120' ]; do :; done; echo $kept$(stty size); exit 9\n"
    )
    assert client.wait(PATIENCE) == 9


@native_only
def test_several_clients_attach_at_once_and_none_ends_the_input_by_leaving(docker):
    docker.run("cat", "-i", script="exec cat")
    options = {"env": docker.node.docker_env, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    first = subprocess.Popen([docker_cli(), "attach", "cat"], **options)
    first.stdin.write(b"one\n")
    assert first.stdout.readline() == b"one\n"
    second = subprocess.Popen([docker_cli(), "attach", "cat"], **options)
    second.stdin.write(b"two\n")
    assert (first.stdout.readline(), second.stdout.readline()) == (b"two\n", b"two\n")
    for client in (first, second):
        client.kill()
        client.communicate()
    assert docker.sh("cat", "pidof cat") == "1"


@native_only
def test_logs_by_stream_tail_and_time(docker):
    docker(
        "run",
        "--name=app",
        "busybox",
        "sh",
        "-c",
        "echo one; sleep 0.05; echo two >&2; sleep 0.05; printf 'three\\nfour'",
    )
    both = docker.node.docker("logs", "app")
    assert (both.stdout, both.stderr) == ("one\nthree\nfour", "two\n")
    assert docker("logs", "--tail=2", "app") == "three\nfour"
    stamps = dict(reversed(line.split()) for line in docker("logs", "-t", "app").splitlines())
    assert docker("logs", f"--since={stamps['three']}", "app") == "three\nfour"
    assert docker("logs", f"--until={stamps['one']}", "app") == "one"
    docker(
        "run",
        "--name=detailed",
        "-l",
        "k=v",
        "-e",
        "E=1",
        "--log-opt=labels=k",
        "--log-opt=env=E",
        "busybox",
        "echo",
        "hi",
    )
    assert docker("logs", "--details", "detailed") == "E=1,k=v hi"
    docker.run("slow", script="echo first; sleep 0.3; echo last")
    assert docker("logs", "-f", "slow").split() == ["first", "last"]


def test_files_go_in_and_out_and_into_an_image(docker, folder):
    (folder / "tree/inner").mkdir(parents=True)
    (folder / "tree/inner/file").write_text("text")
    docker("create", "--name=app", "-v", "data:/data", "busybox", "sh", "-c", f"ln -s /tree /link; rm /bin/yes; {STAY}")
    docker("cp", folder / "tree", "app:/")
    docker("cp", f"{folder}/tree/.", "app:/data")
    docker("start", "app")
    wait_until(lambda: "D /bin/yes" in docker("diff", "app").splitlines(), "its changes")
    assert docker.sh("app", "cat /tree/inner/file /data/inner/file") == "texttext"
    docker("commit", "-c", "ENV ADDED=yes", "app", "copy")
    assert (
        docker("run", "--rm", "copy", "sh", "-c", "cat /link/inner/file; echo $ADDED; ls /data; test ! -e /bin/yes")
        == "textyes"
    )
    docker("stop", "-t", "0", "app")
    docker("cp", "app:/link/", folder / "out")
    assert (folder / "out/inner/file").read_text() == "text"
    assert "Could not find the file" in docker.refused("cp", "app:/absent", folder)
    docker("export", "-o", folder / "root.tar", "app")
    names = subprocess.check_output(["tar", "tf", folder / "root.tar"], text=True).split()
    assert ("tree/inner/file" in names, "data/inner/file" in names) == (True, False)


@pytest.mark.parametrize("backend", ["docker"])
def test_files_can_be_read_while_the_last_run_is_cleared_away(docker):
    docker.run("app")

    def statuses(stop):
        seen, until = set(), None
        while until is None or time.monotonic() < until:
            seen.add(docker.node.docker_http("HEAD", "/containers/app/archive?path=/bin/sh", parse=False)[0])
            until = until or (time.monotonic() + 0.4 if stop.done() else None)
        return seen

    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            stop = pool.submit(docker, "stop", "-t", "0", "app")
            assert list(pool.map(statuses, [stop] * 3)) == [{200}] * 3
            docker("start", "app")


def test_top_and_stats(docker):
    docker.run("app", "--memory=64m", script="while :; do :; done")
    assert [line.split()[-1] for line in docker("top", "app").splitlines()] == ["CMD", "done"]
    stats = json.loads(docker("stats", "--no-stream", "--format=json", "app"))
    assert (stats["PIDs"], stats["MemUsage"].endswith("/ 64MiB")) == ("1", True)
    assert 0 < float(stats["CPUPerc"].rstrip("%")) < 150


@native_only
def test_events_are_replayed_and_filtered(docker):
    docker("network", "create", "net")
    own = docker.run("app", "--label=team=a")
    docker("network", "connect", "net", "app")
    docker.sh("app", "true")
    wait_until(lambda: docker.events("event=exec_die"), "the end of the exec")
    docker("kill", "app")
    docker("rm", "app")
    docker("run", "--rm", "busybox", "true")
    events = docker.events("container=app")
    actions = [
        "create",
        "start",
        "exec_create: sh -c true",
        "exec_start: sh -c true",
        "exec_die",
        "kill",
        "die",
        "destroy",
    ]
    assert [event["Action"] for event in events] == actions
    assert events[-2]["Actor"] == {
        "ID": own,
        "Attributes": {"exitCode": "137", "image": "busybox", "name": "app", "team": "a"},
    }
    assert docker.events("label=team=a") == events
    assert [event["Action"] for event in docker.events("type=network")] == ["create", "connect"]
    assert len(docker.events("event=die", "image=busybox")) == 2


@native_only
def test_a_port_is_held_only_while_its_container_runs(docker):
    for name in ("first", "second"):
        docker("create", "--name", name, "-p", "8080:80", "-P", "--expose=81", "busybox", "httpd", "-f")
    docker("start", "first")
    assert docker("port", "first", "80").split() == ["0.0.0.0:8080", "[::]:8080"]
    assert docker("port", "first", "81") != ""
    assert "8080" in docker.refused("start", "second")
    assert docker("wait", "second") == "128"
    docker("kill", "first")
    docker("start", "second")
    wait_until(lambda: docker.node.namespace.answers("127.0.0.1", 8080), "the port")
    assert docker("ps", "--filter=publish=8080", "--format={{.Names}}") == "second"


@pytest.mark.parametrize("subnet", [[], ["--subnet=172.30.0.0/24"]])
def test_a_running_container_joins_and_leaves_a_network(docker, subnet):
    def fetch(address):
        return docker.sh("client", f"timeout 1 wget -qO- {address} 2>/dev/null || echo no answer")

    docker("network", "create", *subnet, "net")
    docker.run(
        "web", "--network=net", "--network-alias=www", "--hostname=other", script="echo page >/index.html; httpd -f"
    )
    docker.run("client")
    short_id = docker("ps", "-q", "--filter=name=web")
    address = docker.inspect("web")["NetworkSettings"]["Networks"]["net"]["IPAddress"]
    assert fetch(address) == "no answer"
    docker("network", "connect", *(["--ip=172.30.0.9"] if subnet else []), "--alias=asker", "net", "client")
    wait_until(lambda: [fetch(it) for it in (address, "web", "www", short_id)] == ["page"] * 4, "the connection")
    own = docker.inspect("client")["NetworkSettings"]["Networks"]["net"]["IPAddress"]
    assert own in docker.sh("web", "nslookup asker")
    assert "active endpoints" in docker.refused("network", "rm", "net")
    docker.node.stop(signal.SIGKILL)
    docker.node.start()
    wait_until(lambda: fetch("web") == "page", "the adoption")
    docker("network", "disconnect", "net", "client")
    assert fetch(address) == "no answer"
    docker("kill", "web")
    docker("network", "rm", "net")
    assert "network net not found" in docker.refused("start", "web")


@native_only
def test_a_stopped_container_holds_no_address_and_gets_its_own_back(docker):
    def address_of(name):
        return docker.inspect(name)["NetworkSettings"]["Networks"]["small"]["IPAddress"]

    docker("network", "create", "--subnet=172.30.0.0/29", "small")
    for name in ("stays", "stops"):
        docker.run(name, "--network=small")
    before = address_of("stops")
    docker("kill", "stops")
    docker("run", "--network=small", "busybox", "true")
    docker("start", "stops")
    assert address_of("stops") == before
    for _ in range(8):
        docker("run", "--network=small", "busybox", "true")
    docker("kill", "stays", "stops")
    docker("network", "rm", "small")
    docker("network", "create", "--subnet=172.30.0.0/24", "--gateway=172.30.0.254", "small")
    docker("start", "stops")
    assert address_of("stops").startswith("172.30.0.")


@native_only
def test_volumes_go_only_when_that_is_asked_for(docker):
    docker(
        "run", "--name=first", "-v", "named:/named", "-v", "/anonymous", "busybox", "sh", "-c", "echo a >/anonymous/f"
    )
    assert docker("run", "--rm", "--volumes-from=first", "busybox", "cat", "/anonymous/f") == "a"
    assert "in use" in docker.refused("volume", "rm", "-f", "named")
    docker("rm", "first")
    assert len(docker("volume", "ls", "-q", "--filter=dangling=true").split()) == 2
    docker("volume", "prune", "-f")
    docker("create", "--name=second", "-v", "named:/named", "-v", "/anonymous", "busybox", "true")
    docker("rm", "-v", "second")
    assert docker("volume", "ls", "-q") == "named"


@native_only
def test_services_and_containers_are_one_world(docker):
    node, shop = docker.node, Project(docker.node, "shop")
    shop.apply({"web": web_server(ports=["8080:80"], labels={"team": "a"}), "app": service("echo hello; sleep 600")})
    shown = '--format={{.Names}} {{.Label "com.docker.compose.service"}} {{.Networks}}'
    assert (
        docker("ps", "--filter=label=com.docker.compose.project=shop", "--filter=label=team", shown)
        == "shop-web-1 web shop_default"
    )
    assert docker("port", "shop-web-1", "80").split()[0] == "0.0.0.0:8080"
    assert (docker("logs", "shop-app-1"), docker.sh("shop-app-1", "echo in")) == ("hello", "in")
    assert "belongs to service app" in docker.refused("rm", "-f", "shop-app-1")
    docker("stop", "shop-app-1")
    docker("system", "prune", "-f")
    assert shop.one("app")["state"] == "stopped"
    docker("start", "shop-app-1")
    assert shop.one("app")["state"] == "running"

    docker.run("lone", "--network=shop_default", "-p", "8081:80", script=f"wget -qO- web; {STAY}")
    assert [row["state"] for row in node.json("ps") if row["name"] == "lone"] == ["running"]
    wait_until(lambda: shop.one("web")["ip"] in node.berth("logs", "lone").stdout, "its log")
    assert node.berth("exec", "lone", "echo", "in").stdout == "in\n"
    node.berth("stop", "lone")
    node.berth("start", "lone")
    assert docker("port", "lone", "80").split()[0] == "0.0.0.0:8081"
    node.berth("rm", "lone")
    assert "lone" not in docker("ps", "-a")


@native_only
def test_the_runtime_picks_the_backend(make_shop):
    docker = Docker(make_shop({"backends": {"other": {"library": "native"}}, "default_backend": "native"}).node)
    docker.node.await_backend("other", "ready")
    info = json.loads(docker("info", "--format=json"))
    assert (sorted(info["Runtimes"]), info["DefaultRuntime"]) == (["native", "other"], "native")
    docker.run("app", "--runtime=other")
    assert [row["backend"] for row in docker.node.json("ps")] == ["other"]
    assert "absent" in docker.refused("run", "--runtime=absent", "busybox", "true")


@native_only
def test_revocations_capacity_and_the_exec_rule_hold(make_shop):
    docker = Docker(make_shop({"capacity": {"memory": "100m"}, "allow_compute_exec": False}).node)
    docker.run("first", "--memory-reservation=60m", "--restart=always")
    assert "memory" in docker.refused("run", "-d", "--memory-reservation=60m", "busybox", "true")
    assert "allow_compute_exec" in docker.refused("exec", "first", "true")
    assert docker("run", "-i", "--rm", "busybox", "cat", input="its own input") == "its own input"
    docker.node.berth("revoke", "busybox")
    docker.await_state("first", Running=False)
    assert "revoked" in docker.refused("run", "busybox", "true")
    docker("stop", "first")
    assert "revoked" in docker.refused("start", "first")
    docker("rm", "first")
