# SPDX-License-Identifier: Apache-2.0
"""IPv6: for published ports, for containers, and for the node's own connections."""

import ipaddress
import shutil
import signal
import socket
import struct

import pytest

from harness.lans import NODE, NODE6, OUTSIDE, OUTSIDE6, add_lan, bracketed, get, seen_as, service_seen_as, who_server
from harness.node import BERTH
from harness.processes import BUILD, PATIENCE, SLOWNESS, wait_until
from harness.projects import Project, service
from harness.registries import Registry, make_certificate
from harness.upstream import Upstream

IPV6 = {"enable_ipv6": True}
STAND_INS = ipaddress.ip_network("240.128.0.0/10")


def address6(row):
    return row["addresses"][-1]


def answers(project, name, host, port):
    return project.sh(name, f"timeout {SLOWNESS} nc {host} {port} </dev/null", check=False).returncode == 0


@pytest.fixture
def outside(peer, closing):
    """Listens on port 80 of both families, and answers nothing."""
    listener = closing(peer.socket(family=socket.AF_INET6))
    listener.bind(("::", 80))
    listener.listen(64)
    listener.settimeout(PATIENCE)
    return listener


def pings(project, name, host):
    return project.sh(name, f"ping -c 1 -W {SLOWNESS} {host}", check=False).returncode == 0


def test_a_port_answers_on_ipv6_for_a_container_with_only_ipv4_and_hides_no_client_behind_a_trusted_address(
    wired, peer
):
    node = wired.node.namespace
    peer.run("ip", "address", "add", "2001:db8::3/64", "dev", "lan", "nodad")
    ports = ["8080:80", "0.0.0.0:8081:80", "[::]:8082:80", "[::1]:8083:80", f"[{NODE6}]:8084:80"]
    wired.apply({"web": who_server("0.0.0.0:80", ports=ports), "other": service(ports=["0.0.0.0:8082:80"])})
    wired.sh("web", "yes | head -c 20000000 >/www/big")
    wired.node.stop(signal.SIGKILL)
    clients = [seen_as(peer, NODE6, 8080, source) for source in (OUTSIDE6, OUTSIDE6, "2001:db8::3")]
    assert (clients[0] == clients[1] != clients[2], {ipaddress.ip_address(it) in STAND_INS for it in clients}) == (
        True,
        {True},
    )
    assert get(peer, NODE6, 8080, "/big") == b"y\n" * 10_000_000
    assert seen_as(node, "::1", 8080) == "10.77.0.1"
    places = [(peer, NODE), (peer, NODE6), (node, "127.0.0.1"), (node, "::1")]
    reach = {port: "".join("x" if seen_as(*place, port) else "-" for place in places) for port in range(8080, 8085)}
    assert reach == {8080: "xxxx", 8081: "x-x-", 8082: "-x-x", 8083: "---x", 8084: "-x--"}
    wired.node.start()
    assert "0.0.0.0:8081->80/tcp,[::]:8082->80/tcp,[::1]:8083->80/tcp" in wired.berth("ps").stdout


def test_udp_over_ipv6_is_answered_from_the_address_that_was_asked_and_follows_a_restart(wired, peer, closing):
    wired.node.namespace.run("ip", "address", "add", "2001:db8::9/64", "dev", "lan", "nodad")
    wired.apply({"echo": service("/udp-echo", ports=["5000:7/udp"], volumes=[f"{BUILD}/tests/udp-echo:/udp-echo:ro"])})
    client = closing(peer.socket(socket.SOCK_DGRAM, socket.AF_INET6))
    client.settimeout(PATIENCE)
    for started in (1, 2):
        wait_until(lambda: wired.berth("logs", "echo").stdout.count("listening") == started, "the server")  # noqa: B023
        for host in (NODE6, "2001:db8::9"):
            client.sendto(b"hello", (host, 5000))
            data, source = client.recvfrom(100)
            assert (data, source[0]) == (b"hello", host)
        wired.berth("restart", "echo")


@pytest.mark.parametrize("backend", ["native"])
def test_a_relay_of_another_build_is_replaced_and_no_connection_is_lost(wired, peer, folder):
    node = wired.node
    wired.apply({"web": who_server(ports=["8080:80"])})
    old = node.helper("relay")
    with peer.socket(family=socket.AF_INET6) as client:
        client.connect((NODE6, 8080))
        client.sendall(b"GET / HTTP/1.0\r\n")
        assert seen_as(peer, NODE6, 8080)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, folder / "copy" / part)
        node.stop()
        node.start(program=folder / "copy/bin/berthd")
        assert seen_as(peer, NODE6, 8080)
        client.sendall(b"\r\n")
        assert b" 200 " in client.makefile("rb").read()
    wait_until(lambda: node.helper("relay") != old, "the old relay to end")
    assert seen_as(peer, NODE6, 8080)


def test_enable_ipv6_gives_addresses_names_a_way_out_and_the_clients_own_address(wired, peer, outside):
    stack = {"web": who_server(ports=["8080:80"]), "client": service()}
    wired.apply(stack, networks={"default": IPV6})
    web, client = address6(wired.one("web")), address6(wired.one("client"))
    assert {ipaddress.ip_address(it) in ipaddress.ip_network("fd00:77::/64") for it in (web, client)} == {True}
    assert web in wired.sh("client", "nslookup -type=aaaa web.").stdout
    assert "shop-web-1.shop_default" in wired.sh("client", f"nslookup {web}").stdout
    assert (service_seen_as(wired, "client", web), seen_as(peer, NODE6, 8080)) == (client, OUTSIDE6)
    assert (service_seen_as(wired, "web", NODE6, 8080), seen_as(wired.node.namespace, "::1", 8080)) == (
        "fd00:77::1",
        "10.77.0.1",
    )
    answers(wired, "client", OUTSIDE6, 80)
    assert outside.accept()[1][0] == NODE6

    wired.berth("restart", "web")
    assert address6(wired.one("web")) == web
    wired.apply({**stack, "web": who_server(environment={"VERSION": "2"})}, networks={"default": IPV6})
    assert (address6(wired.one("web")) != web, service_seen_as(wired, "client", web)) == (True, client)


def test_isolation_holds_over_ipv6(wired, peer, closing):
    node = wired.node.namespace
    listener = closing(node.socket(family=socket.AF_INET6))
    listener.bind(("::", 9100))
    listener.listen()
    networks = {"front": IPV6, "back": {**IPV6, "internal": True}}
    joined = {"proxy": ["front"], "app": ["front", "back"], "db": ["back"]}
    wired.apply({name: who_server(networks=own) for name, own in joined.items()}, networks=networks)
    other = Project(wired.node, "other")
    other.apply({"alone": who_server(networks=["front"])}, networks=networks)
    everyone = {row["name"]: (project, address6(row)) for project in (wired, other) for row in project.ps()}
    pairs = [{"proxy", "app"}, {"app", "db"}]
    for name, (project, _) in everyone.items():
        for target, (_, address) in everyone.items():
            assert project.reaches(name, bracketed(address)) == (name == target or {name, target} in pairs), (
                name,
                target,
            )
    assert (pings(wired, "app", OUTSIDE6), pings(wired, "db", OUTSIDE6)) == (True, False)
    assert get(peer, everyone["app"][1], 80) is None
    for host in (NODE6, "fd00:77::1", "fe80::1%eth0"):
        assert "can't connect" in wired.sh("app", f"nc -w {5 * SLOWNESS} {host} 9100", check=False).stderr
    wait_until(lambda: "port 9100" in wired.one("app")["reason"], "the refusal to show")
    # Where one cloud serves credentials. This one is the test's own.
    peer.run("ip", "address", "add", "fd00:ec2::7/128", "dev", "lan", "nodad")
    node.run("ip", "route", "add", "fd00:ec2::7", "via", OUTSIDE6)
    node.run("busybox", "ping", "-c1", "fd00:ec2::7")
    assert not pings(wired, "app", "fd00:ec2::7")


def test_a_forged_ipv6_source_is_dropped(wired, peer, closing):
    listener = closing(peer.socket(socket.SOCK_DGRAM, socket.AF_INET6))
    listener.bind((OUTSIDE6, 69))
    listener.settimeout(PATIENCE)
    wired.apply({"forger": service(cap_add=["NET_ADMIN"]), "victim": service()}, networks={"default": IPV6})
    own, theirs = (address6(wired.one(name)) for name in ("forger", "victim"))
    for old, new, word in ((own, theirs, "forged"), (theirs, own, "honest")):
        wired.sh("forger", f"ip address add {new}/128 dev eth0 && ip address del {old}/128 dev eth0")
        wait_until(lambda: "tentative" not in wired.sh("forger", "ip address").stdout, "the address")
        wired.sh("forger", f"timeout {SLOWNESS} tftp -g -l /dev/null -r {word} {OUTSIDE6}", check=False)
    assert b"honest" in listener.recv(100)


def test_an_egress_list_holds_over_ipv6(wired, peer, closing):
    for host in ("2001:db8::3", "2001:db8::4"):
        peer.run("ip", "address", "add", f"{host}/64", "dev", "lan", "nodad")
    closing(Upstream(wired.node.namespace, ("127.0.0.1", 5300), OUTSIDE6, ["listed.test"]))
    limited = service(**{"x-berth": {"egress": ["listed.test", "2001:db8::3"]}})
    wired.apply({"app": limited, "web": service()}, networks={"default": IPV6})
    targets = [OUTSIDE6, "2001:db8::3", "2001:db8::4", OUTSIDE, address6(wired.one("web"))]
    assert [pings(wired, "app", host) for host in targets] == [False, True, False, False, True]
    assert (pings(wired, "app", "-6 listed.test"), pings(wired, "app", OUTSIDE6)) == (True, True)


@pytest.mark.parametrize("backend", ["native"])
def test_the_uplink_keeps_its_route_and_goes_on_accepting_router_advertisements(wired, peer):
    def advertise(seconds):
        with peer.socket(socket.SOCK_RAW, socket.AF_INET6, socket.IPPROTO_ICMPV6) as router:
            router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
            link = int(peer.run("ip", "-o", "link", "show", "lan").stdout.split(":")[0])
            router.sendto(struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, seconds, 0, 0), ("ff02::1", 0, 0, link))

    def has_route():
        return "proto ra" in wired.node.namespace.run("ip", "-6", "route", "show", "default").stdout

    wait_until(lambda: "fe80" in peer.run("ip", "address", "show", "lan").stdout, "the router's address")
    wait_until(lambda: advertise(1800) or has_route(), "the route")
    wired.apply({"app": service()}, networks={"default": IPV6})
    assert (pings(wired, "app", OUTSIDE6), has_route()) == (True, True)
    wait_until(lambda: advertise(0) or not has_route(), "the route to be withdrawn")


def test_the_api_and_a_registry_may_be_ipv6(make_node, peer, folder, busybox):
    certificate, key = make_certificate(folder, "node", NODE6)
    tls = make_certificate(folder, "registry", OUTSIDE6)
    address = f"[{OUTSIDE6}]:5000"
    api = {"listen": "[::]:7410", "tls": {"cert": str(certificate), "key": str(key)}}
    node = make_node(api=api, images={"registries": {address: {"ca": str(tls[0])}}})
    add_lan(node.namespace, peer)
    Registry(peer, folder, 5001).push(busybox, "box:1")
    Registry(peer, folder, 5000, OUTSIDE6, tls)
    token = node.start().berth("token", "create", "--admin", "remote").stdout.strip()
    client = [
        "env",
        f"BERTH_TOKEN={token}",
        f"BERTH_CA={certificate}",
        f"DOCKER_CONFIG={folder}",
        BERTH,
        "-H",
        f"https://[{NODE6}]:7410",
    ]
    done = peer.run(*client, "run", f"{address}/box:1", "echo", "pulled", check=False)
    assert (done.stdout, peer.answers(NODE, 7410)) == ("pulled\n", True), done.stderr


@pytest.mark.cluster
def test_a_cluster_works_on_a_lan_with_only_ipv6(cluster):
    nodes = [cluster.add_node(), cluster.add_node()]
    for number, daemon in enumerate([cluster.controller, *nodes], 1):
        daemon.namespace.run(
            "sh", "-ec", f"ip -4 address flush dev lan; ip address add 2001:db8::{number}/64 dev lan nodad"
        )
        daemon.address = f"[2001:db8::{number}]"
    for node in nodes:
        node.change()
    shop, (near, far) = cluster.start().shop, ({"x-berth": {"node": node.id}} for node in nodes)
    shop.apply({"web": who_server(ports=["8080:80"], **far), "client": service(**near)}, networks={"default": IPV6})
    assert service_seen_as(shop, "client", "web") == shop.one("client")["ip"]
    assert service_seen_as(shop, "client", "2001:db8::3", 8080) == "2001:db8::2"
    assert "mtu 1420" in nodes[0].namespace.run("ip", "link", "show", nodes[0].mesh_link()).stdout
    nodes[0].namespace.run("ip", "link", "set", "lan", "mtu", "1400")
    wait_until(
        lambda: "mtu 1320" in nodes[0].namespace.run("ip", "link", "show", nodes[0].mesh_link()).stdout, "the MTU"
    )
