# SPDX-License-Identifier: Apache-2.0
"""Docker's API inside a container that binds its socket."""

import grp
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, wait_until
from harness.projects import Project, service
from harness.runtimes import WITHOUT_HYBRID_CGROUPS, with_runtimes

USUAL, READ_ONLY = "/var/run/docker.sock", "/run/berth/docker-read-only.sock"
CLIENT = f"{BUILD}/tests/unix-http:/unix-http:ro"
# The read-only form refuses the second without looking for the container.
PING, CHANGE = "/unix-http /s GET /_ping", "/unix-http /s POST /containers/nonesuch/stop"


def client(source, *options, script="sleep 600", **keys):
    return service(script, volumes=[":".join([str(source), "/s", *options]), CLIENT], **keys)


def form_in(shop, name):
    assert shop.sh(name, PING).stdout.endswith("\nOK")
    return {"404": "full", "403": "read-only"}[shop.sh(name, CHANGE).stdout.split()[1]]


def start(node):
    """With a /run of its own, so that the machine's Docker, if it has one, is out of sight."""
    (node.folder / "run").mkdir(exist_ok=True)
    return node.start("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', node.folder / "run")


@pytest.fixture
def make_alone(make_node, busybox):
    def make(**config):
        node = start(make_node(compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"}, **config))
        node.berth("image", "import", busybox, "busybox")
        return Project(node, "shop")

    return make


@pytest.fixture
def alone(make_alone):
    """A project on a node that has no Docker."""
    return make_alone()


def holder(node):
    return node.helper("docker-api")


def test_each_path_gives_its_form_with_the_usual_owner_and_mode(alone):
    node = alone.node
    (node.folder / "link.sock").symlink_to("docker-read-only.sock")
    wanted = {
        "usual": (client(USUAL), "full"),
        "ro": (client("//run/docker.sock", "ro"), "full"),
        "long": (service(volumes=[{"type": "bind", "source": USUAL, "target": "/s"}, CLIENT]), "full"),
        "own": (client(node.docker_socket), "full"),
        "sibling": (client(node.folder / "docker-read-only.sock"), "read-only"),
        "linked": (client(node.folder / "link.sock"), "read-only"),
        "viewer": (client(READ_ONLY, user="1000"), "read-only"),
        "borrower": (service(volumes_from=["viewer"]), "read-only"),
    }
    alone.apply({name: keys for name, (keys, _) in wanted.items()})
    assert {name: form_in(alone, name) for name in wanted} == {name: form for name, (_, form) in wanted.items()}
    assert os.listdir(node.folder / "run") == []

    docker = next((group.gr_gid for group in grp.getgrall() if group.gr_name == "docker"), 0)
    assert alone.sh("usual", "stat -c '%F %u %g %a' /s").stdout == f"socket 0 {docker} 660\n"
    assert "Permission denied" in alone.sh("usual", PING, "--user", "1000:4242", check=False).stderr
    assert alone.sh("sibling", "chmod 0 /s; stat -c %a /s").stdout == "666\n"
    assert (node.data / "docker-api").stat().st_mode & 0o077 == 0
    assert "docker-api" not in json.dumps(node.http("GET", "/api/compute/usual?project=shop"))

    answer = node.sh("/unix-http /s GET /version", "-v", f"{USUAL}:/s", "-v", CLIENT).stdout
    assert json.loads(answer.partition("\n\n")[2])["ApiVersion"] == "1.44"


def test_a_real_socket_is_left_alone_but_not_a_link_to_berths_or_a_folder(alone, closing):
    usual = alone.node.folder / "run/docker.sock"
    flags = ("-v", f"{USUAL}:/s", "-v", CLIENT)
    closing(socket.socket(socket.AF_UNIX)).bind(str(usual))
    assert alone.node.sh("stat -c %i /s", *flags).stdout == f"{usual.stat().st_ino}\n"
    assert holder(alone.node) is None
    usual.unlink()
    usual.mkdir()
    assert alone.node.sh(PING, *flags).stdout.endswith("OK")
    usual.rmdir()
    usual.symlink_to(alone.node.docker_socket)
    alone.apply({"app": client(USUAL)})
    alone.node.stop()
    start(alone.node)
    assert form_in(alone, "app") == "full"


def test_the_socket_outlasts_the_daemon_and_the_holder_and_requests_wait_meanwhile(alone, folder):
    node = alone.node
    script = f"until [ -e /work/go ]; do usleep 20000; done; {PING} >/work/answer 2>/work/said; sleep 600"
    waiter = client(USUAL, script=script)
    waiter["volumes"].append(f"{folder}:/work")
    alone.apply({"app": waiter, "viewer": client(READ_ONLY)})
    before, first = alone.ps(), holder(node)
    status = Path(f"/proc/{first}/status").read_text()
    assert "Uid:\t0" not in status
    assert f"CapEff:\t{0:016}" in status

    node.stop(signal.SIGKILL)
    (folder / "go").touch()
    wait_until(lambda: (folder / "said").exists() and (folder / "said").read_text(), "the request")
    assert ((folder / "said").read_text(), (folder / "answer").read_text()) == ("sent\n", "")
    start(node)
    wait_until(lambda: (folder / "answer").read_text().endswith("OK"), "the answer")
    assert holder(node) == first

    os.kill(first, signal.SIGKILL)
    wait_until(lambda: holder(node) not in (None, first), "another holder")
    for how in (signal.SIGTERM, signal.SIGKILL):
        node.stop(how)
        start(node)
        assert (form_in(alone, "app"), form_in(alone, "viewer")) == ("full", "read-only")
    assert [row["instance"] for row in alone.ps()] == [row["instance"] for row in before]


def test_the_loss_of_both_is_reported_and_a_restart_mends_it(alone):
    alone.apply({"app": client(USUAL)})
    alone.node.stop(signal.SIGKILL)
    os.kill(holder(alone.node), signal.SIGKILL)
    wait_until(lambda: holder(alone.node) is None, "the holder to end")
    assert "must be restarted" in start(alone.node).log.read_text()
    assert "Connection refused" in alone.sh("app", PING, check=False).stderr
    alone.berth("restart", "app")
    wait_until(lambda: alone.sh("app", PING, check=False).returncode == 0, "the new instance")


@pytest.mark.parametrize("ending", ["down", "shutdown"])
def test_the_holder_comes_with_the_first_bind_and_goes_with_the_node(alone, ending):
    node = alone.node
    alone.apply({"plain": service()})
    alone.apply({"app": client(USUAL)}, "--dry-run", wait=False)
    assert (holder(node), (node.data / "docker-api").exists()) == (None, False)
    alone.apply({"app": client(USUAL)})
    pid = holder(node)
    if ending == "down":
        node.end_work()
    node.stop()
    if ending == "shutdown":
        assert node.berthd("--stop-workloads").returncode == 0
    wait_until(lambda: not Path(f"/proc/{pid}/fd/4").exists(), "the holder to end")
    assert not (node.data / "docker-api").exists()


def test_with_the_api_off_a_bind_is_refused_and_an_old_one_stops_working(alone):
    node = alone.node
    alone.apply({"app": client(USUAL)})
    node.stop()
    node.configure(api={"docker_socket": False}, compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"})
    start(node)
    wait_until(lambda: "Connection refused" in alone.sh("app", PING, check=False).stderr, "the socket to close")
    for source in (USUAL, READ_ONLY, node.docker_socket):
        assert_one_line(alone.apply({"other": client(source)}, check=False), str(source), "api.docker_socket")
        assert_one_line(node.sh("true", "-v", f"{source}:/s:ro", check=False), str(source), "api.docker_socket")
    assert (os.listdir(node.folder / "run"), node.docker_socket.exists(), holder(node)) == ([], False, None)


def test_it_works_on_each_backend_that_shares_the_nodes_kernel(shop, backend):
    app = {"app": service(volumes=[f"{shop.node.docker_socket}:/s:ro", CLIENT])}
    if backend == "vmm":
        assert_one_line(shop.apply(app, check=False), "backend vmm cannot pass a socket")
        return
    shop.apply(app)
    shop.node.stop(signal.SIGKILL)
    shop.node.start()
    wait_until(lambda: shop.sh("app", PING, check=False).stdout.endswith("OK"), "an answer")


@pytest.mark.other_backend
def test_runc_takes_it_and_a_sandbox_refuses_it(make_node, busybox):
    node = make_node(compute=with_runtimes("runc", "runsc")).start(*WITHOUT_HYBRID_CGROUPS)
    node.berth("image", "import", busybox, "busybox")
    flags = ("-v", f"{node.docker_socket}:/s", "-v", CLIENT, "--backend")
    assert node.sh(PING, *flags, "runc").stdout.endswith("OK")
    assert_one_line(node.sh(PING, *flags, "runsc", check=False), "backend runsc cannot pass a socket")


def test_through_a_controller_each_node_serves_its_own(cluster):
    shop = cluster.start(2).shop
    pinned = {f"on{index}": node for index, node in enumerate(cluster.nodes)}
    shop.apply({name: client(node.docker_socket, **{"x-berth": {"node": node.id}}) for name, node in pinned.items()})
    for name, node in pinned.items():
        assert form_in(shop, name) == "full"
        assert int(shop.sh(name, "stat -c %i /s").stdout) == (node.data / "docker-api/docker.sock").stat().st_ino
