# SPDX-License-Identifier: Apache-2.0
"""A Docker engine on another machine, over TLS."""

import io
import tarfile

import pytest

import oci_cases
from harness.checks import assert_one_line
from harness.engine import Engine
from harness.processes import wait_until
from harness.projects import WEB, Project, check, service
from harness.registries import make_certificate

pytestmark = pytest.mark.other_backend

NODE, FAR = "192.0.2.1", "192.0.2.7"


@pytest.fixture
def shop(make_node, peer, folder, closing, busybox):
    node = make_node(docker_host=f"tcp://{FAR}")
    node.namespace.connect_to(peer, NODE, FAR)
    server, client = (list(map(str, make_certificate(folder, name, FAR))) for name in ("server", "client"))
    tls = {"tlsverify": True, "tlscacert": client[0], "tlscert": server[0], "tlskey": server[1]}
    node.engine = closing(Engine(folder / "engine", peer, hosts=[f"tcp://{FAR}:2376"], **tls)).start()
    node.tls = {"ca": server[0], "cert": client[0], "key": client[1]}
    node.configure(compute={"allow": ["docker"], "allow_compute_exec": True, "backends": {"docker": {"tls": node.tls}}})
    node.start().berth("image", "import", busybox, "busybox")
    yield Project(node, "shop")
    node.end_work()


def test_services_use_the_engines_networks_and_ports(shop):
    def web(*ports, **keys):
        return {
            "web": service(WEB, ports=list(ports), healthcheck=check("true", interval="1s"), **keys),
            "client": service(),
        }

    shop.apply(web("8080:80", "81:80"))
    other = Project(shop.node, "other")
    other.apply({"stranger": service()})
    row = shop.one("web")
    assert row["ip"] in shop.node.namespace.run("busybox", "wget", "-qO-", f"http://{FAR}:8080/").stdout
    assert not shop.node.namespace.answers("127.0.0.1", 8080)
    assert (shop.reaches("client", "web"), other.reaches("stranger", "web"), other.reaches("stranger", row["ip"])) == (
        True,
        False,
        False,
    )

    assert "web: update" in shop.apply(web("8080:80", "80")).stdout
    assert [shop.node.namespace.answers(FAR, port["published"]) for port in shop.one("web")["ports"]] == [True, True]
    assert not shop.node.namespace.answers(FAR, 81)
    assert_one_line(shop.apply(web("8080:80", scale=2), check=False), "replicas cannot share")
    for keys, feature in [
        ({"volumes": [".:/m"]}, "binds"),
        ({"volumes": [f"{shop.node.docker_socket}:/s:ro"]}, "read_only_binds"),
        ({"network_mode": "host"}, "network_host"),
        ({"dns": "192.0.2.9"}, "resolv_conf"),
    ]:
        assert_one_line(shop.apply(web(**keys), check=False), feature)

    client = shop.node.spawn("exec", "client", "sh", "-c", "sleep 777 & echo up; wait")
    client.stdout.readline()
    client.kill()
    client.communicate()
    wait_until(lambda: "777" not in shop.berth("exec", "client", "ps").stdout, "the command to be killed")
    shop.node.end_work()
    wait_until(lambda: "berth" not in shop.node.engine.docker("network", "ls").stdout, "the networks to go")


def test_jobs_and_volumes_work_and_both_ends_are_authenticated(shop, make_node):
    node = shop.node
    data = bytes(range(256)) * 4000
    done = node.sh("cat; exit 3", "-i", input=data, text=False, check=False)
    assert (done.stdout == data, done.returncode) == (True, 3)
    shop.berth("volume", "import", "data", input=oci_cases.tar([oci_cases.file("a", "1")]), text=False)
    shop.berth("run", "-v", "data:/d", "busybox", "cp", "/d/a", "/d/b")
    with tarfile.open(fileobj=io.BytesIO(shop.berth("volume", "export", "data", text=False).stdout)) as exported:
        assert exported.extractfile("./b").read() == b"1"

    writer = "while :; do echo >>/d/a; echo >>/d/z; usleep 500; done"
    shop.berth(
        "run", "-d", "-v", "data:/d", "busybox", "sh", "-c", f"rm /d/a; head -c 9000000 /dev/zero >/d/m; {writer}"
    )
    wait_until(
        lambda: shop.berth("run", "-v", "data:/d", "busybox", "ls", "/d/z", check=False).returncode == 0, "writes"
    )
    with tarfile.open(fileobj=io.BytesIO(shop.berth("volume", "export", "data", text=False).stdout)) as exported:
        assert exported.getmember("./a").size - exported.getmember("./z").size in (0, 1)

    node.end_work()
    node.stop()
    for tls, reason in [({"ca": node.tls["ca"]}, "certificate"), ({**node.tls, "ca": node.tls["cert"]}, "not trusted")]:
        node.configure(compute={"backends": {"docker": {"tls": tls}}})
        assert reason in node.start().await_backend("docker", "unavailable")["reason"]
        node.stop()
    assert "set tls" in make_node(docker_host=f"tcp://{FAR}").start().await_backend("docker", "unavailable")["reason"]
