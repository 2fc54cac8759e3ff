# SPDX-License-Identifier: Apache-2.0
"""berth beside the machine's other software: its routing, its firewall, its programs and its uplink."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import time

import pytest

from harness.checks import assert_one_line
from harness.engine import Engine
from harness.lans import (
    NODE,
    NODE6,
    OUTSIDE,
    OUTSIDE6,
    SECOND_LAN,
    add_lan,
    can_bind,
    seen_as,
    service_seen_as,
    who_server,
)
from harness.processes import BUILD, PATIENCE, SLOWNESS, Namespace, socket_in, wait_until
from harness.projects import Project, service
from harness.records import edit_records
from harness.upstream import Upstream

pytestmark = pytest.mark.parametrize("backend", ["native"])

IPV6 = {"default": {"enable_ipv6": True}}


def echo(*ports, **keys):
    return service("/udp-echo", ports=list(ports), volumes=[f"{BUILD}/tests/udp-echo:/udp-echo:ro"], **keys)


def sysctl(node, name):
    return node.namespace.run("cat", f"/proc/sys/net/{name}").stdout.strip()


@pytest.fixture
def lans_meet(wired, peer, closing):
    """Gives the node a second LAN. Tells whether the first reaches it, over IPv4 and over IPv6."""
    far = closing(Namespace())
    add_lan(wired.node.namespace, far, "lan2", SECOND_LAN)
    return lambda: [
        peer.run("busybox", "ping", "-c1", "-W1", it, check=False).returncode == 0 for it in SECOND_LAN[1::2]
    ]


def test_two_lans_stay_apart_until_something_else_needs_forwarding(wired, peer, lans_meet):
    node = wired.node
    wired.apply({"web": who_server(ports=["8080:80"])}, networks=IPV6)
    assert (seen_as(peer, NODE, 8080), seen_as(peer, NODE6, 8080)) == (OUTSIDE, OUTSIDE6)
    assert lans_meet() == [False, False]
    node.stop(signal.SIGKILL)
    assert lans_meet() == [False, False]
    node.start()
    assert lans_meet() == [False, False]
    node.namespace.run("sysctl", "net.ipv4.conf.lan.forwarding=1", "net.ipv4.conf.lan2.forwarding=1")
    wait_until(lambda: lans_meet() == [True, False], "the links that were set to forward")
    node.namespace.run("sysctl", "net.ipv6.conf.all.forwarding=1", "net.ipv4.ip_forward=1")
    wait_until(lambda: lans_meet() == [True, True], "the machine to be a router")
    node.end_work()
    node.stop()
    assert lans_meet() == [True, True]


def test_forwarding_comes_back_if_it_is_turned_off_and_ends_with_the_node(wired, peer, lans_meet):
    node = wired.node
    wired.apply({"web": who_server(ports=["8080:80"])}, networks=IPV6)
    node.namespace.run("sysctl", "net.ipv4.ip_forward=0")
    wait_until(lambda: seen_as(peer, NODE, 8080), "forwarding")
    assert lans_meet() == [False, False]
    node.end_work()
    node.stop()
    assert (sysctl(node, "ipv4/ip_forward"), sysctl(node, "ipv6/conf/all/forwarding")) == ("0", "0")


def test_a_bridge_of_the_machines_goes_on_bridging(shop, closing):
    node, ends = shop.node.namespace, [closing(Namespace()) for _ in range(2)]
    node.run("sh", "-ec", "ip link add vmbr up type bridge; sysctl net.bridge.bridge-nf-call-iptables=1")
    for number, end in enumerate(ends, 1):
        node.run(*f"ip link add vm{number} up master vmbr type veth peer name lan netns {end.holder.pid}".split())
        end.run("sh", "-ec", f"ip address add 192.0.2.{number}/24 dev lan; ip link set lan up")
    wait_until(lambda: ends[0].run("busybox", "ping", "-c1", "-W1", OUTSIDE, check=False).returncode == 0, "a reply")


def test_docker_that_starts_later_can_forward_and_sets_its_own_policy(wired, peer, lans_meet, folder, closing):
    wired.apply({"web": who_server(ports=["8080:80"])})
    engine = closing(Engine(folder / "engine", wired.node.namespace)).start()
    engine.docker("import", shutil.make_archive(folder / "root", "tar", "/", "usr/bin/busybox"), "theirs")
    engine.docker("run", "-d", "-p", "8082:80", "theirs", "busybox", "httpd", "-f")
    wait_until(lambda: peer.answers(NODE, 8082), "Docker's port")
    assert (seen_as(peer, NODE, 8080), lans_meet()[0]) == (OUTSIDE, False)


def test_podmans_rule_for_its_mark_hides_no_address(wired, peer, folder, closing):
    wired.apply({"web": who_server(ports=["8080:80"]), "client": service()})
    subnets = [{"subnet": "10.88.0.0/16", "gateway": "10.88.0.1"}]
    network = {"name": "podman", "id": "2" * 64, "driver": "bridge", "network_interface": "podman0", "subnets": subnets}
    order = {
        "container_id": "1" * 64,
        "container_name": "theirs",
        "port_mappings": [{"container_port": 80, "host_port": 8082, "host_ip": "", "protocol": "tcp", "range": 1}],
        "networks": {"podman": {"interface_name": "eth0", "static_ips": ["10.88.0.2"]}},
        "network_info": {"podman": network | dict.fromkeys(("ipv6_enabled", "internal", "dns_enabled"), False)},
    }
    (folder / "order").write_text(json.dumps(order))
    netavark = [
        "env",
        "NETAVARK_FW=iptables",
        "/usr/lib/podman/netavark",
        "--config",
        folder,
        "--file",
        folder / "order",
    ]
    wired.node.namespace.run(*netavark, "setup", closing(Namespace()).path)
    assert "0x2000/0x2000 -j MASQUERADE" in wired.node.namespace.run("iptables", "-t", "nat", "-S").stdout
    assert (seen_as(peer, NODE, 8080), service_seen_as(wired, "client", "web")) == (OUTSIDE, wired.one("client")["ip"])


def iptables_wall(flavour):
    rules = ["-A INPUT -i lo -j ACCEPT", "-A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT"]
    rules += ["-A INPUT -p ipv6-icmp -j ACCEPT", "-P INPUT DROP", "-A FORWARD -j REJECT"]
    return "; ".join(f"{family}tables-{flavour} {rule}" for family in ("ip", "ip6") for rule in rules)


NFT_WALL = """nft 'table inet wall {
  chain in { type filter hook input priority 0; policy drop; iif lo accept; ct state established accept
    meta l4proto ipv6-icmp accept; }
  chain through { type filter hook forward priority 0; policy drop; }
}'"""
WALLS = {"nftables": NFT_WALL, "iptables-nft": iptables_wall("nft"), "iptables-legacy": iptables_wall("legacy")}


@pytest.mark.parametrize("wall", WALLS)
def test_under_a_firewall_services_work_and_only_allowed_ports_are_open(wired, peer, serve, closing, wall):
    node = wired.node.namespace
    serve(peer, 80, lambda _: (200, {}, b""), host=OUTSIDE)
    stack = {"web": who_server(ports=["8080:80", "8081:80"]), "client": service(), "echo": echo("5000:7/udp")}
    assert wired.apply(stack).stderr == ""
    node.run("sh", "-ec", f"sysctl net.ipv4.conf.all.rp_filter=1; {WALLS[wall]}")
    wait_until(lambda: wired.reaches("client", "web") and not seen_as(peer, NODE, 8080), "the node to notice")
    assert wired.reaches("client", OUTSIDE)
    assert (seen_as(peer, NODE6, 8080), seen_as(node, "127.0.0.1", 8080)) == (None, "10.77.0.1")

    advice = {
        line.split("port ")[1].split(",")[0]: line.split("run: ")[1] for line in wired.apply(stack).stderr.splitlines()
    }
    assert advice.keys() == {"8080/tcp", "8081/tcp", "5000/udp"}
    node.run("sh", "-ec", f"{advice['8080/tcp']}; {advice['5000/udp']}")
    assert ("8080" in wired.apply(stack).stderr, bool(seen_as(peer, NODE6, 8080))) == (False, True)
    wired.node.stop(signal.SIGKILL)
    assert (seen_as(peer, NODE, 8080), seen_as(peer, NODE, 8081)) == (OUTSIDE, None)
    client = closing(peer.socket(socket.SOCK_DGRAM))
    client.settimeout(PATIENCE)
    for data in (b"x" * 4000, b"again"):
        client.sendto(data, (NODE, 5000))
        assert client.recv(9000) == data

    wired.node.end_work()
    wired.node.stop()
    assert "berth" not in node.run("sh", "-c", "nft list ruleset; iptables-legacy -S; ip6tables-legacy -S").stdout


@pytest.mark.parametrize("iptables", ["iptables-nft", "iptables-legacy"])
def test_berths_exceptions_move_so_as_to_override_only_a_chains_default(wired, peer, serve, iptables):
    node = wired.node.namespace
    serve(peer, 80, lambda _: (200, {}, b""), host=OUTSIDE)
    wired.apply({"web": who_server(), "client": service()})

    def await_targets(change, *targets):
        node.run("sh", "-ec", "; ".join(f"{iptables} -w {rule}" for rule in change))
        listed = lambda: re.findall(r"-j (\w+)", node.run(iptables, "-w", "-S", "FORWARD").stdout)  # noqa: E731
        wait_until(lambda: tuple(listed()) == targets, f"the order {targets}")

    await_targets(["-P FORWARD DROP"], "ACCEPT", "ACCEPT")
    await_targets([f"-A FORWARD -d {OUTSIDE} -j DROP"], "DROP", "ACCEPT", "ACCEPT")
    assert (wired.reaches("client", "web"), wired.reaches("client", OUTSIDE)) == (True, False)
    await_targets(["-I FORWARD 2 -j REJECT"], "DROP", "ACCEPT", "ACCEPT", "REJECT")
    assert wired.reaches("client", "web")


def test_only_another_engines_bridge_is_left_to_the_forward_policy(shop, closing):
    node = shop.node.namespace
    # By name: its port, if it is a bridge, and whether a container gets out by it.
    links = {
        "br-wan": (None, True),
        "docker1": (None, True),
        "br-lan": ("eth1", True),
        "virbr-lan": ("eth2", True),
        "br0": ("veth3", True),
        "br-0123456789ab": ("eth4", False),
        "docker0": ("veth5", False),
        "br-mailcow": ("veth6", False),
        "virbr0": ("eth7", False),
    }
    shop.apply({"client": service()})
    far = closing(Namespace())
    for number, (name, (port, _)) in enumerate(links.items()):
        script = f"ip link add {port or name} up type veth peer name far{number} netns {far.holder.pid}; "
        script += f"ip link add {name} up type bridge; ip link set {port} master {name}; " if port else ""
        node.run("sh", "-ec", f"{script} ip address add 10.99.{number}.1/24 dev {name}")
        far.run("sh", "-ec", f"ip address add 10.99.{number}.2/24 dev far{number}; ip link set far{number} up")
    pings = [
        f"(ping -c1 -W{SLOWNESS} 10.99.{number}.2 >/dev/null && echo {name}) &" for number, name in enumerate(links)
    ]

    def await_reach(names):
        wait_until(lambda: set(shop.sh("client", f"{' '.join(pings)} wait").stdout.split()) == names, f"only {names}")

    await_reach(set(links))
    node.run("iptables-nft", "-P", "FORWARD", "DROP")
    ways_out = {name for name, (_, passes) in links.items() if passes}
    await_reach(ways_out)
    node.run("ip", "route", "add", "default", "dev", "virbr0")
    await_reach(ways_out | {"virbr0"})


def test_the_administrators_own_rules_decide_by_source_and_family_and_come_before_berths_exceptions(wired, peer, serve):
    node = wired.node.namespace
    serve(peer, 80, lambda _: (200, {}, b""), host=OUTSIDE)
    peer.run("sh", "-ec", "ip address add 192.0.2.3/24 dev lan; ip address add 2001:db8::3/64 dev lan nodad")
    node.run("sh", "-ec", NFT_WALL)
    for source in (f"ip saddr {OUTSIDE}", f"ip6 saddr {OUTSIDE6}"):
        node.run("nft", f"add rule inet wall in {source} tcp dport 8080 accept")
    node.run("nft", f"insert rule inet wall through ip daddr {OUTSIDE} tcp dport 80 reject")
    wired.apply({"web": who_server(ports=["8080:80"])}, networks=IPV6)
    wait_until(lambda: seen_as(peer, NODE, 8080, OUTSIDE) == OUTSIDE, "the allowed client")
    assert seen_as(peer, NODE6, 8080, OUTSIDE6) == OUTSIDE6
    assert (seen_as(peer, NODE, 8080, "192.0.2.3"), seen_as(peer, NODE6, 8080, "2001:db8::3")) == (None, None)
    assert not wired.reaches("web", OUTSIDE)


@pytest.mark.parametrize("was_open", [True, False])
def test_a_port_of_release_0_1_0_keeps_its_reach_until_it_is_applied_again(wired, peer, was_open):
    node, stack = wired.node, {"web": who_server(ports=["8080:80"])}
    wired.apply(stack)
    node.stop()
    edit_records(node, "service", policy={"replicas": 1, "ports": [{"target": 80, "published": 8080}]})
    node.namespace.run("sh", "-ec", NFT_WALL)
    node.namespace.run("nft", "add rule inet wall in meta nfproto ipv6 accept")
    if was_open:
        node.namespace.run("nft", "insert rule inet wall through meta mark and 0x2000 == 0x2000 accept")
    node.start()
    assert (seen_as(peer, NODE, 8080), seen_as(peer, NODE6, 8080)) == (OUTSIDE if was_open else None, None)
    assert "stay as open as they were until the project is applied again" in node.log.read_text()
    assert "nft insert rule inet wall in tcp dport 8080 accept" in wired.apply(stack).stderr
    assert (seen_as(peer, NODE, 8080), bool(seen_as(peer, NODE6, 8080))) == (None, True)


def test_a_published_port_is_held_while_its_service_is_meant_to_run(shop, closing):
    node = shop.node
    shop.apply({"web": who_server(ports=["8080:80", "127.0.0.1:5000:7/udp"])})

    def free():
        places = [("0.0.0.0", 8080), ("127.0.0.1", 8080), ("::", 8080), ("0.0.0.0", 5000, socket.SOCK_DGRAM)]
        return {can_bind(node.namespace, *place) for place in places}

    node.stop(signal.SIGKILL)
    assert free() == {False}
    node.start()
    os.kill(node.helper("relay"), signal.SIGKILL)
    wait_until(lambda: seen_as(node.namespace, "::1", 8080), "another relay")
    shop.berth("stop", "web")
    assert free() == {True}
    with node.namespace.socket() as program:
        program.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        program.bind(("0.0.0.0", 8080))
        program.listen()
        shop.berth("start", "web", check=False)
        wait_until(lambda: "port 8080/tcp is in use by a program" in shop.one("web")["reason"], "the reason")
        assert node.namespace.answers("127.0.0.1", 8080)
    wait_until(lambda: shop.one("web")["health"] == "healthy", "it to start")
    shop.berth("down")
    assert free() == {True}


def test_a_port_with_no_replica_refuses_connections_and_one_on_the_hosts_network_is_its_own(wired, peer):
    wired.apply(
        {"web": service("true", ports=["8080:80"]), "own": who_server("8081", network_mode="host", ports=["8081:8081"])}
    )
    wired.await_rows("web", state="exited")
    places = [(peer, NODE), (peer, NODE6), (wired.node.namespace, "127.0.0.1"), (wired.node.namespace, "::1")]
    assert [seen_as(*place, 8080) for place in places] == [None] * 4
    assert seen_as(peer, NODE, 8081) == OUTSIDE
    wired.apply({"own": who_server("8081", ports=["8081:8081"])})
    assert seen_as(peer, NODE, 8081) == OUTSIDE
    wired.apply({"own": who_server("8081", network_mode="host", ports=["8081:8081"])})


def test_publishing_a_udp_port_leaves_flows_to_that_port_of_other_machines_alone(wired, peer, closing):
    server = closing(peer.socket(socket.SOCK_DGRAM))
    server.bind((OUTSIDE, 5000))
    wired.apply({"client": service()})
    client = closing(socket_of(wired, "client"))
    client.sendto(b"subscribe", (OUTSIDE, 5000))
    source = server.recvfrom(100)[1]
    for change in (
        lambda: Project(wired.node, "other").apply({"echo": echo("5000:7/udp")}),
        lambda: wired.node.stop() or wired.node.start(),
    ):
        change()
        server.sendto(b"news", source)
        assert client.recv(100) == b"news"


def socket_of(project, name):
    made = socket_in(project.network_of(name), socket.SOCK_DGRAM)
    made.settimeout(PATIENCE)
    return made


def test_a_flow_does_not_reach_the_next_holder_of_its_address(make_shop, peer, closing):
    shop = make_shop({"subnet": "10.9.0.0/30"})
    add_lan(shop.node.namespace, peer)
    server = closing(peer.socket(socket.SOCK_DGRAM))
    server.bind((OUTSIDE, 5000))
    shop.apply({"first": service()})
    with socket_of(shop, "first") as client:
        client.bind(("", 6000))
        client.sendto(b"subscribe", (OUTSIDE, 5000))
    source = server.recvfrom(100)[1]
    shop.berth("down")
    shop.apply({"second": service()})
    with socket_of(shop, "second") as heir:
        heir.bind(("", 6000))
        server.sendto(b"for the first", source)
        shop.node.namespace.run("bash", "-c", "echo fence >/dev/udp/10.9.0.2/6000")
        assert heir.recv(100) == b"fence\n"


def test_port_53_can_be_published_beside_our_resolver_and_systemds(wired, peer, closing):
    node = wired.node.namespace
    resolved = closing(Upstream(node, ("127.0.0.53", 53), "192.0.2.80"))
    closing(node.socket()).bind(("127.0.0.53", 53))
    wired.apply({"echo": echo("53:7/udp"), "web": who_server(ports=["53:80"])})
    for side, host in ((peer, NODE), (peer, NODE6), (node, "127.0.0.1")):
        with side.socket(socket.SOCK_DGRAM, socket.AF_INET6 if ":" in host else socket.AF_INET) as client:
            client.settimeout(PATIENCE)
            client.sendto(b"hello", (host, 53))
            assert client.recv(100) == b"hello"
    assert (seen_as(peer, NODE, 53), can_bind(node, "0.0.0.0", 53, socket.SOCK_DGRAM)) == (OUTSIDE, False)
    assert wired.reaches("echo", "web")
    assert node.run("dig", "+short", "@127.0.0.53", "example.test").stdout == "192.0.2.80\n"
    assert len(resolved.asked) == 1
    wired.berth("down")
    closing(Upstream(node, (NODE, 53), "192.0.2.80"))
    assert_one_line(wired.apply({"echo": echo("53:7/udp")}, check=False), "port 53/udp is in use by a program")


def test_a_range_of_ports_is_one_rule_and_one_entry(wired, peer, closing):
    wired.apply(
        {
            "echo": echo("20000-29999:20000-29999/udp", "5000-5009:1-10/udp"),
            "web": who_server(ports=["80-82:80-82", "83:83"]),
        }
    )
    assert "20000-29999->20000-29999/udp,5000-5009->1-10/udp" in wired.berth("ps").stdout
    assert [len(wired.one(name)["ports"]) for name in ("echo", "web")] == [2, 2]
    assert (
        len(
            [
                line
                for line in wired.node.namespace.run("nft", "list table inet berth").stdout.splitlines()
                if " jump ports_" in line
            ]
        )
        == 2
    )
    client = closing(peer.socket(socket.SOCK_DGRAM))
    client.settimeout(PATIENCE)
    client.sendto(b"hello", (NODE, 5006))
    assert (client.recv(100), seen_as(peer, NODE, 80)) == (b"hello", OUTSIDE)
    assert not can_bind(wired.node.namespace, "0.0.0.0", 29999, socket.SOCK_DGRAM)
    refused = Project(wired.node, "other").apply({"late": echo("19000-20000:19000-20000/udp")}, check=False)
    assert_one_line(refused, "port 19000-20000/udp is already published")


def test_a_restart_among_many_networks_changes_only_its_own_rules(shop):
    names = [f"s{number}" for number in range(30)]
    stack = {
        name: service(networks=["default", name], ports=[f"{9000 + number}:80"]) for number, name in enumerate(names)
    }
    shop.apply(stack, networks=dict.fromkeys(names))

    def rules():
        return set(shop.node.namespace.run("nft", "--handle", "list table inet berth").stdout.splitlines())

    before = rules()
    shop.berth("restart", "s7")
    assert (len(before) < 150 + 12 * len(names), len(before - rules())) == (True, 1)
    assert "put back" not in shop.node.log.read_text()
    shop.node.namespace.run("nft", "flush chain inet berth published")
    wait_until(lambda: "put back" in shop.node.log.read_text(), "the repair")
    assert sum(" jump ports_" in line for line in rules()) == len(names)


def test_a_narrow_uplink_needs_no_setting_and_both_settings_are_honoured(wired, peer, serve):
    node = wired.node
    serve(peer, 80, lambda _: (200, {}, b"x" * 200_000), host=OUTSIDE)
    # So the peer sends real packets of 1,500 bytes, unless it is told not to.
    peer.run("ip", "link", "set", "lan", "gso_max_segs", "1")
    node.namespace.run("ip", "link", "set", "lan", "mtu", "1400")
    assert node.sh(f"cat /sys/class/net/eth0/mtu; timeout 10 wget -qO- {OUTSIDE} | wc -c").stdout.split() == [
        "1500",
        "200000",
    ]
    node.namespace.run("ip", "route", "add", "default", "via", OUTSIDE)
    assert node.sh("cat /sys/class/net/eth0/mtu").stdout == "1400\n"
    node.stop()
    node.configure(compute={"mtu": 1350, "allow_compute_exec": True})
    node.start()
    narrow = {"narrow": {"driver_opts": {"com.docker.network.driver.mtu": 1300}}}
    wired.apply({"usual": service(), "own": service(networks=["default", "narrow"])}, networks=narrow)
    assert [wired.sh(name, "cat /sys/class/net/eth0/mtu").stdout for name in ("usual", "own")] == ["1350\n", "1300\n"]


def test_another_programs_lock_on_the_database_fails_a_change_at_once_and_holds_nothing_else_up(shop):
    with contextlib.closing(sqlite3.connect(shop.node.data / "state.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        assert_one_line(shop.apply({"web": service()}, check=False), "another program has locked the database")
        assert (shop.ps(), time.monotonic() - began < 4) == ([], True)
    shop.apply({"web": service()})
