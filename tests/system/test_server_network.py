# SPDX-License-Identifier: Apache-2.0
"""One project on a server with two LANs, under each firewall and beside each engine. tests/run-systems runs this."""

import ipaddress
import json
import shutil

import pytest

from harness.builds import run
from harness.guest import SECONDS
from harness.lans import NODE, NODE6, OUTSIDE, OUTSIDE6, SECOND_LAN, bracketed, plain, who_server
from harness.processes import wait_until
from harness.projects import service
from harness.public_projects import NAMES, PROJECTS, external_volumes, with_stand_ins
from harness.server import unbooted_server

pytestmark = [pytest.mark.packaging, pytest.mark.emulated, pytest.mark.xdist_group("packages")]

LAN = """
ip netns add {0}; ip link add {0} up type veth peer name lan netns {0}
ip address add {1}/24 dev {0}; ip address add {3}/64 dev {0} nodad
ip -n {0} address add {2}/24 dev lan; ip -n {0} address add {4}/64 dev lan nodad; ip -n {0} link set lan up
ip -n {0} route add default via {1}; ip -n {0} route add default via {3}
"""
UNCHECKED = {"healthcheck": {"disable": True}}
SHOP = {
    "name": "shop",
    "services": {
        "web": who_server(ports=["8080:80", "8081:80"], networks=["default", "six"]) | UNCHECKED,
        "old": who_server("0.0.0.0:80", ports=["8082:80"]) | UNCHECKED,
        "client": service(),
    },
    "networks": {"six": {"enable_ipv6": True}},
}
THEIRS = "{0} import /root/theirs.tar theirs; {0} run -d --name theirs -p 8090:80 theirs /bin/busybox httpd -f"
# What each starts and stops, and the command that allows a port.
NEIGHBOURS = {
    "nothing": ("true", "true", None),
    "ufw": ("ufw --force enable", "ufw --force reset", "ufw allow 8080/tcp"),
    "firewalld": ("systemctl start firewalld", "rm /etc/firewalld/zones/*", "firewall-cmd --add-port=8080/tcp"),
    "docker": ("systemctl start docker; " + THEIRS.format("docker"), "docker rm -f theirs", None),
    "podman": (THEIRS.format("podman"), "podman rm -f -t 0 theirs", None),
}


@pytest.fixture(scope="module")
def server(packages, busybox):
    own = [packages[name] for name in ("berth", "berth-node", "berth-backend-native")]
    tools = ["ufw", "firewalld", "docker.io", "docker-cli", "podman", "netavark", "procps"]
    with unbooted_server(own, tools, {"busybox": busybox}) as guest:
        run("systemctl", "--root", guest.root, "disable", "firewalld", "docker.socket", "docker", "containerd")
        run("tar", "-C", guest.root, "-cf", guest.root / "root/theirs.tar", "bin", "usr/bin/busybox")
        guest.write("/root/compose.yaml", json.dumps(SHOP))
        if NAMES:
            shutil.copytree(PROJECTS, guest.root / "root/projects")
        guest.boot("systemd.getty_auto=no").sh("dpkg --install /root/*.deb")
        guest.sh("echo 'compute: {allow_compute_exec: true}' >/etc/berth/berthd.yaml; systemctl restart berthd")
        yield guest


def client_seen(server, asker, host, port):
    url = f"http://{bracketed(host)}:{port}/cgi-bin/who"
    text = server.sh(f"{asker} timeout 6 busybox wget -qO- {url} 2>/dev/null || true")
    return plain(text) if text else None


def from_lan(server, host, port):
    return client_seen(server, "ip netns exec near", host, port)


def lans_meet(server):
    ping = "ip netns exec near busybox ping -c 1 -W 3 {} >/dev/null && echo yes || echo no"
    return [server.sh(ping.format(host)) == "yes\n" for host in SECOND_LAN[1::2]]


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("first", ["berth", "neighbour"])
def test_the_project_works_and_only_what_is_allowed_is_open(server, neighbour, first):
    start, stop, allow = NEIGHBOURS[neighbour]
    server.reboot()
    server.sh(
        LAN.format("near", NODE, OUTSIDE, NODE6, OUTSIDE6) + LAN.format("far", *SECOND_LAN) + "systemctl stop berthd"
    )
    own = "systemctl start berthd; berth apply -f /root/compose.yaml --wait"
    try:
        server.sh(f"{own}; {start}" if first == "berth" else f"{start}; {own}")
        client = json.loads(server.sh("berth -p shop ps --json"))[0]["ip"]
        wait_until(lambda: client_seen(server, "berth -p shop exec client", "web", 80) == client, "names", SECONDS)
        for name, host in (("client", SECOND_LAN[1]), ("web", SECOND_LAN[3])):
            server.sh(f"berth -p shop exec {name} ping -c 1 -W 9 {host}")
        found = {row["check"]: row["status"] for row in json.loads(server.sh("berth doctor --json"))}
        assert (found["forward policy"], found["names"]) == ("ok", "ok")

        advice = [line.split("run: ")[1] for line in server.sh(own).splitlines() if "run: " in line]
        assert len(advice) == (3 if allow else 0)
        if allow:
            assert from_lan(server, NODE, 8080) is None
            assert advice[1].startswith(allow)
            server.sh(
                f"{advice[0]}; {advice[1]}; {'firewall-cmd --reload' if neighbour == 'firewalld' else 'ufw reload'}"
            )
            assert ["8081" in line for line in server.sh(own).splitlines() if "run: " in line] == [True]
            assert client_seen(server, "berth -p shop exec client", "web", 80) == client
        assert [from_lan(server, host, 8080) for host in (NODE, NODE6)] == [OUTSIDE, OUTSIDE6]
        assert [from_lan(server, host, 8081) for host in (NODE, NODE6)] == (
            [None] * 2 if allow else [OUTSIDE, OUTSIDE6]
        )
        assert ipaddress.ip_address(from_lan(server, NODE6, 8082)) in ipaddress.ip_network("240.128.0.0/10")
        assert [client_seen(server, "", host, 8081) for host in ("127.0.0.1", "::1")] == ["10.77.0.1"] * 2
        if neighbour in ("docker", "podman"):
            for asker in ("ip netns exec near", "berth -p shop exec client"):
                assert "404" in server.sh(f"{asker} timeout 9 busybox wget -qO- http://{NODE}:8090/ || true")
        # Podman turns forwarding on and drops nothing, with or without berth.
        assert lans_meet(server) == [neighbour == "podman", False]
    finally:
        server.sh(f"berth -p shop down; {stop} || true")


@pytest.mark.parametrize("name", NAMES)
def test_a_well_known_project_starts_with_stand_in_images(server, name):
    config = json.loads(server.sh(f"cd /root/projects/{name}; berth config --json 2>/dev/null"))
    for volume in external_volumes(config):
        server.sh(f"berth volume create {volume}")
    server.sh(f"cat >/root/projects/{name}/changed.json <<'END'\n{json.dumps(with_stand_ins(config))}\nEND")
    try:
        server.sh(f"berth -p {name} apply -f /root/projects/{name}/changed.json --wait")
        rows = json.loads(server.sh(f"berth -p {name} ps --json"))
        assert {row["name"] for row in rows if row["state"] == "running" or row["exit_code"] == 0} == config[
            "services"
        ].keys()
    finally:
        server.sh(f"berth -p {name} down")
