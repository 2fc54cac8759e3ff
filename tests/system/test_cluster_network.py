# SPDX-License-Identifier: Apache-2.0
"""One network across nodes."""

import ipaddress
import signal
import socket
import subprocess
import sys
import threading

import pytest

from harness.processes import SOURCE, wait_until
from harness.projects import WEB, Project, check, service, web_server

pytestmark = pytest.mark.cluster

MARKER = b"attack-at-dawn"
ALL_PROTOCOLS = 3


def on(node, **keys):
    return {"x-berth": {"node": node.id, **keys}}


def addresses_of(project, asker, name):
    answer = project.sh(asker, f"nslookup -type=a {name}.{project.name}.berth.internal", check=False).stdout
    return {
        line.split()[1]
        for line in answer.split("Name:", 1)[-1].splitlines()[1:]
        if line.startswith("Address") and ":53" not in line
    }


class Capture:
    """All that crosses a node's link to the LAN."""

    def __init__(self, node):
        self.socket = node.namespace.socket(socket.SOCK_DGRAM, socket.AF_PACKET)
        self.socket.bind(("lan", ALL_PROTOCOLS))
        self.socket.settimeout(0.1)
        self.bytes, self.plain, self.fragments, self.over = 0, 0, 0, False
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        while not self.over:
            try:
                packet, (_, protocol, *_) = self.socket.recvfrom(1 << 17)
            except TimeoutError:
                continue
            self.bytes += len(packet)
            self.plain += MARKER in packet
            self.fragments += protocol == 0x0800 and int.from_bytes(packet[6:8], "big") & 0x3FFF != 0

    def close(self):
        self.over = True
        self.thread.join()
        self.socket.close()


def test_100_mb_reach_a_service_on_another_node_by_name_encrypted_and_only_from_its_project(cluster, closing):
    near, far, _ = (cluster.add_node() for _ in range(3))
    for node in cluster.nodes:
        node.namespace.run("ip", "link", "set", "lan", "mtu", "1400")
    shop, controller = cluster.start().shop, cluster.controller
    size = 100_000_000
    fill = f"mkdir /www; yes {MARKER.decode()} | head -c {size} >/www/big; echo {MARKER.decode()} >/www/index.html"
    db = service(
        f"{fill}; exec httpd -f -h /www",
        ports=["8080:80"],
        healthcheck=check("wget -qO- 127.0.0.1", retries=999),
        **on(far),
    )
    shop.apply({"db": db, "client": service(**on(near))})
    capture = closing(Capture(far))
    fetched = shop.sh("client", "wget -qO- http://db/big | md5sum", timeout=300).stdout
    assert fetched == shop.sh("db", "md5sum </www/big").stdout
    assert shop.sh("client", "ping -c 1 -s 4000 db.shop.berth.internal", check=False).returncode == 0
    assert (capture.bytes > size / 100, capture.plain, capture.fragments) == (True, 0, 0)
    assert "mtu 1340" in near.namespace.run("ip", "link", "show", near.mesh_link()).stdout
    # The capture does see text that is plain.
    wait_until(
        lambda: controller.namespace.run("busybox", "wget", "-qO-", f"{far.address}:8080") and capture.plain, "it"
    )

    other = Project(controller, "other")
    other.apply({"near": service(**on(near)), "far": service(**on(far)), "third": service(**on(cluster.nodes[2]))})
    address = shop.one("db")["ip"]
    assert shop.reaches("client", address)
    for name in ("near", "far", "third"):
        assert not other.reaches(name, address)
        assert not other.reaches(name, "db.shop.berth.internal")
    assert controller.sh(f"timeout 2 wget -qO- {address}", "--node", near.id, check=False).returncode != 0


@pytest.mark.emulated
def test_the_kernels_wireguard_is_used_where_there_is_one():
    inside = (
        "modprobe -a bridge dummy nf_tables wireguard && mount --bind /bin/false $(command -v wireguard-go) && "
        f"BERTH_TEST_PATIENCE=120 BERTH_TEST_SLOWNESS=10 {sys.executable} -B -m pytest -q -k two_nodes {__file__}"
    )
    done = subprocess.run(
        ["tests/tools/kvm-host", "sh", "-c", inside], cwd=SOURCE, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr


def test_two_nodes_talk_at_once_and_go_on_with_no_daemon(cluster):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    db = web_server(**on(far))
    client = service("wget -qO- db && exec sleep 600", depends_on={"db": {"condition": "service_healthy"}}, **on(near))
    shop.apply({"db": db, "client": client})
    wait_until(lambda: shop.one("db")["ip"] in shop.berth("logs", "client").stdout, "its very first request to succeed")
    for daemon in (cluster.controller, far, near):
        daemon.stop(signal.SIGKILL)
    local = Project(near.start(), "shop")
    local.await_rows("client", state="running")
    assert local.reaches("client", "db")
    near.namespace.run("ip", "link", "delete", near.mesh_link())
    wait_until(lambda: local.reaches("client", "db"), "the link to be put back")


def test_names_lead_to_the_healthy_replicas_of_every_node(cluster):
    shop, controller = cluster.start(3, dead_after="2s").shop, cluster.controller
    asker, _, lost = cluster.nodes
    web = service(WEB, scale=3, healthcheck=check("test ! -e /sick"), networks={"default": {"aliases": ["www"]}})
    shop.apply({"web": {**web, "x-berth": {"migratable": False}}, "client": service(restart="always", **on(asker))})
    by_node = {row["node"]: row for row in shop.ps("web")}
    addresses = {node: by_node[node.id]["ip"] for node in cluster.nodes}
    wait_until(lambda: addresses_of(shop, "client", "www") == set(addresses.values()), "all three")
    shop.sh("web", "touch /sick", "--replica", by_node[cluster.nodes[1].id]["replica"])
    wait_until(lambda: addresses_of(shop, "client", "web") == {addresses[asker], addresses[lost]}, "the healthy two")

    controller.stop(signal.SIGKILL)
    local = Project(asker, "shop")
    local.sh("client", "killall sleep", check=False)
    local.await_rows("client", state="running", restarts=1)
    assert addresses_of(local, "client", "web") == {addresses[asker], addresses[lost]}
    assert local.reaches("client", addresses[lost])
    cluster.lan.cut(lost)
    controller.start()
    wait_until(lambda: addresses_of(local, "client", "web") == {addresses[asker]}, "the lost one to go")


def test_networks_and_egress_rules_hold_across_nodes(cluster, peer):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    outside = cluster.lan.join(peer)
    with peer.socket() as listener:
        listener.bind((outside, 80))
        listener.listen()
        services = {
            "db": web_server(networks=["back"], **on(far)),
            "web": web_server(networks=["front"], **on(far)),
            "app": service(networks=["front", "back"], **on(near, egress="none")),
            "proxy": service(networks=["front"], **on(near)),
            "batch": service(networks=["back"], **on(near)),
        }
        shop.apply(services, networks={"front": {}, "back": {"internal": True}})
        db, web = shop.one("db")["ip"], shop.one("web")["ip"]
        wait_until(lambda: shop.reaches("app", "db"), "the first handshake")
        reach = {name: [shop.reaches(name, it) for it in ("db", db, "web", web)] for name in ("app", "proxy", "batch")}
        assert reach == {"app": [True] * 4, "proxy": [False, False, True, True], "batch": [True, True, False, False]}
        out = {name: shop.sh(name, f"nc -w 1 {outside} 80 -e true", check=False).returncode == 0 for name in reach}
        assert out == {"app": False, "proxy": True, "batch": False}
    gateway = next(ipaddress.ip_network(cluster.controller.row_of(far)["subnet"]).hosts())
    assert shop.sh("proxy", f"nc -w 1 {gateway} 53 -e true", check=False).returncode != 0


def test_a_node_lets_in_only_nodes_that_have_work_on_that_network(cluster):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    shop.apply({"web": web_server(scale=2)})
    secret = Project(cluster.controller, "secret")
    secret.apply({"db": web_server(**on(far))})
    (web,) = (row["ip"] for row in shop.ps() if row["node"] == far.id)
    wait_until(lambda: near.namespace.answers(web, 80), "a shared network to be reached")
    assert not near.namespace.answers(secret.one("db")["ip"], 80)


def test_an_address_that_other_nodes_know_goes_to_no_other_project(cluster):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    shop.apply({"db": web_server(**on(far)), "client": service(**on(near))})
    Project(cluster.controller, "other").apply({"web": web_server(scale=2, restart="always")})
    address = shop.one("db")["ip"]
    cluster.controller.stop()
    Project(far, "shop").sh("db", "killall httpd", check=False)
    wait_until(lambda: len(far.kept_instances()) == 1 and address not in far.namespace.run("ip", "route").stdout, "it")
    far.stop()
    other = Project(far.start(), "other")
    other.await_rows("web", state="running")
    other.sh("web", "killall httpd", check=False)
    assert other.await_rows("web", state="running", restarts=1)[0]["ip"] != address
    assert not Project(near, "shop").reaches("client", "db")


def test_a_former_peers_subnet_never_takes_the_default_route(cluster):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    near.namespace.run("ip", "route", "add", "default", "via", cluster.controller.address)
    shop.apply({"db": service(**on(far)), "client": service(**on(near))})
    address = shop.one("db")["ip"]
    assert near.mesh_link() in near.namespace.run("ip", "route", "get", address).stdout
    shop.berth("rm", "db")
    wait_until(lambda: near.namespace.run("ip", "route", "get", address, check=False).returncode != 0, "no route")


def test_subnets_never_overlap_and_a_busy_node_keeps_its_own(cluster):
    idle, busy, late = (cluster.add_node() for _ in range(3))
    given, clashing = (cluster.add_node(compute={"subnet": subnet}) for subnet in ("10.112.0.0/16", "10.112.8.0/24"))
    projects = {}
    for node in (busy, late):
        node.start().berth("image", "import", cluster.busybox, "busybox")
        projects[node] = Project(node, "own")
        projects[node].apply({"web": service()})
    before = projects[busy].one("web")
    controller = cluster.start(peers=[given.peer(), busy.peer()]).controller
    controller.await_node(given, subnet="10.112.0.0/16")
    controller.await_node(busy, subnet="10.77.0.0/20", reason="")
    controller.reload(peers=[node.peer() for node in cluster.nodes])
    wait_until(lambda: controller.row_of(idle)["subnet"] and not controller.row_of(idle)["reason"], "it to move")
    assert projects[busy].one("web") == before

    wait_until(lambda: controller.events("refused"), "the overlap to be refused")
    (refusal,) = controller.events("refused")
    assert (refusal["node"], f"overlaps 10.112.0.0/16 of node {given.id}" in refusal["detail"]) == (clashing.id, True)
    cluster.shop.apply({"web": service(**on(clashing))}, wait=False)
    wait_until(lambda: given.id in cluster.shop.one("web")["reason"], "its work to wait")

    wait_until(lambda: f"overlaps 10.77.0.0/20 of node {busy.id}" in controller.row_of(late)["reason"], "it to wait")
    projects[late].berth("stop", "web")
    subnet = ipaddress.ip_network(controller.await_node(late, reason="")["subnet"])
    late.stop()
    late.start()
    projects[late].berth("start", "web")
    assert ipaddress.ip_address(projects[late].one("web")["ip"]) in subnet
    assert projects[late].sh("web", "nslookup -type=a web.own.berth.internal").returncode == 0
    subnets = sorted(row["subnet"] for row in controller.json("nodes") if row["subnet"])
    assert subnets == ["10.112.0.0/16", "10.113.0.0/20", "10.113.16.0/20", "10.77.0.0/20"]


def test_a_node_that_cannot_join_the_mesh_says_so_and_gets_no_work(cluster):
    blocked, whole = cluster.add_node(), cluster.add_node()
    with blocked.namespace.socket(socket.SOCK_DGRAM) as squatter:
        squatter.bind(("0.0.0.0", 7420))
        controller = cluster.start().controller
        wait_until(lambda: "cannot join the mesh" in controller.row_of(blocked)["reason"], "it to say so")
        cluster.shop.apply({"web": service(scale=2)})
        assert {row["node"] for row in cluster.shop.ps()} == {whole.id}
    controller.await_node(blocked, reason="")


def test_a_controller_shows_what_a_node_refused_and_containers_have_their_names_across_nodes(cluster):
    shop, (near, far) = cluster.start(2).shop, cluster.nodes
    services = {"app": service(**on(near)), "db": service(hostname="pg", **on(far))}
    shop.apply(services)
    address = shop.one("db")["ip"]
    wait_until(lambda: addresses_of(shop, "app", "pg") == {address}, "the host name")
    assert "name = shop-db-1.shop_default" in shop.sh("app", f"nslookup {address}").stdout
    assert not shop.reaches("app", f"{near.address}:9100")
    wait_until(lambda: "port 9100" in shop.one("app")["reason"], "the refusal to show")
    shop.apply(services)


def test_a_controller_names_the_node_whose_firewall_does_not_allow_a_port(cluster):
    walled, bare = cluster.add_node(), cluster.add_node()
    rules = "iif lo accept; ct state established accept; meta l4proto { tcp, udp } th dport 7420 accept"
    walled.namespace.run(
        "nft", f"table inet wall {{ chain in {{ type filter hook input priority 0; policy drop; {rules}; }}; }}"
    )
    shop, lan = cluster.start().shop, cluster.controller.namespace
    stack = {"web": web_server(ports=["8080:80"], scale=2)}
    (warning,) = shop.apply(stack).stderr.splitlines()
    assert (walled.id in warning, bare.id in warning) == (True, False)
    assert (lan.answers(walled.address, 8080), lan.answers(bare.address, 8080)) == (False, True)
    walled.namespace.run("sh", "-c", warning.split("run: ")[1])
    assert lan.answers(walled.address, 8080)
    wait_until(lambda: shop.apply(stack).stderr == "", "the controller to hear of it")
