# SPDX-License-Identifier: Apache-2.0
"""The routed network. The "outside" is a namespace on a link of the node's."""

import socket
import subprocess

import pytest

from harness.checks import assert_one_line
from harness.processes import PATIENCE, wait_until
from harness.projects import Project, service

NODE, OUTSIDE = "192.0.2.1", "192.0.2.2"


def echo_caller(request):
    return 200, {}, request.client_address[0].encode()


@pytest.fixture
def lan(own_node, peer):
    own_node.namespace.connect_to(peer, NODE, OUTSIDE)
    return own_node


def fetch(node, address, *flags):
    return node.sh(f"timeout 5 wget -qO- http://{address}/", *flags, check=False)


def start_server(node):
    job = node.detach("echo up >/tmp/index.html; httpd -h /tmp; wget -qO- 127.0.0.1 >/dev/null; hostname -i; sleep 600")
    node.await_log(job, "\n")
    return node.berth("logs", job).stdout.strip()


def test_outbound_traffic_leaves_with_the_nodes_address(lan, peer, serve):
    assert fetch(lan, serve(peer, 80, echo_caller, host=OUTSIDE).address).stdout == NODE


def test_network_none_has_only_loopback(lan, peer, serve):
    server = serve(peer, 80, echo_caller, host=OUTSIDE)
    assert lan.sh("ls /sys/class/net; ping -c 1 $(hostname) >/dev/null", "--network", "none").stdout == "lo\n"
    assert "unreachable" in fetch(lan, server.address, "--network", "none").stderr


def test_the_nodes_own_services_are_closed_except_on_the_host_network(lan, serve):
    server = serve(lan.namespace, 80, echo_caller, host="0.0.0.0")
    for address in ("10.77.0.1", NODE):
        assert fetch(lan, address).returncode != 0
    assert server.requests == []
    assert fetch(lan, "127.0.0.1", "--network", "host").stdout == "127.0.0.1"


def test_host_access_opens_the_node_to_that_service_alone_and_ps_tells_of_a_refusal(shop, peer, serve):
    shop.node.namespace.connect_to(peer, NODE, OUTSIDE)
    serve(shop.node.namespace, 9100, echo_caller, host="0.0.0.0")
    access = {"x-berth": {"host_access": True}}
    services = {
        "named": service(extra_hosts=["host.docker.internal:host-gateway"]),
        "granted": service(**access),
        "shut": service(networks=["back"], **access),
        "plain": service(),
    }
    shop.apply(services, networks={"back": {"internal": True}})
    assert shop.reaches("named", "host.docker.internal:9100")
    reached = {name: [shop.reaches(name, f"{host}:9100") for host in ("10.77.0.1", NODE)] for name in services}
    assert reached == {"named": [True, True], "granted": [True, True], "shut": [True, False], "plain": [False, False]}
    reason = wait_until(lambda: shop.one("plain")["reason"], "the refusal to show")
    assert all(word in reason for word in ("port 9100", "x-berth.host_access", "host-gateway"))
    assert [row["name"] for row in shop.ps() if row["reason"]] == ["plain"]
    shop.apply(services, networks={"back": {"internal": True}})


def test_only_the_node_reaches_a_job(lan, peer):
    address = start_server(lan)
    assert lan.namespace.answers(address, 80)
    assert "can't connect" in fetch(lan, address).stderr
    peer.run("ip", "route", "add", "10.77.0.0/20", "via", NODE)
    assert not peer.answers(address, 80)


def test_link_local_addresses_are_not_forwarded_to(lan, peer, serve):
    peer.run("ip", "address", "add", "169.254.7.7/32", "dev", "lan")
    lan.namespace.run("ip", "route", "add", "169.254.7.7", "dev", "lan")
    server = serve(peer, 80, echo_caller, host="169.254.7.7")
    assert lan.namespace.answers("169.254.7.7", 80)
    assert fetch(lan, server.address).returncode != 0
    assert server.requests == []


def test_a_spoofed_source_is_dropped(lan, peer):
    with peer.socket(socket.SOCK_DGRAM) as listener:
        listener.bind((OUTSIDE, 69))
        listener.settimeout(PATIENCE)
        send = f"timeout 0.3 tftp -g -l /dev/null -r {{}} {OUTSIDE}"
        spoof = "ip address add 10.77.0.99/32 dev eth0 && ip route replace default via 10.77.0.1 src 10.77.0.99"
        lan.sh(f"{spoof} && {{ {send.format('spoofed')}; true; }}", "--cap-add", "NET_ADMIN")
        lan.sh(f"{send.format('honest')}; true")
        assert b"honest" in listener.recv(100)


def test_a_link_is_routed_with_fixed_neighbours_and_no_ipv6(make_node, busybox):
    node = make_node(compute={"subnet": "172.30.8.0/24"}).start()
    node.berth("image", "import", busybox, "busybox")
    assert start_server(node) == "172.30.8.2"
    routes = node.namespace.run("ip", "route").stdout
    assert "unreachable 172.30.8.0/24" in routes
    assert "172.30.8.2 dev bth" in routes
    assert "PERMANENT" in node.namespace.run("ip", "neighbour").stdout
    assert "bth" not in node.namespace.run("ip", "-6", "address").stdout
    assert "inet6" not in node.sh("ip address show eth0").stdout


def test_addresses_are_reused_once_their_links_have_gone(make_node, busybox):
    node = make_node(compute={"subnet": "10.9.0.0/29"}).start()
    node.berth("image", "import", busybox, "busybox")
    for _ in range(20):
        wait_until(lambda: node.namespace.run("ip", "link").stdout.count("bth") < 3, "links to go")
        node.sh("ping -c 1 10.9.0.1")


def test_a_node_with_no_instances_takes_its_network_down_when_it_stops(own_node):
    own_node.sh("true")
    assert own_node.stop() == 0
    assert "berth" not in own_node.namespace.run("sh", "-c", "ip link; nft list ruleset").stdout
    assert own_node.namespace.run("ip", "route").stdout == ""


def test_a_second_node_in_one_namespace_leaves_the_firsts_network_alone(own_node, make_node, busybox):
    second = make_node(compute={"subnet": "10.9.0.0/24"})
    second.start("nsenter", f"--net={own_node.namespace.path}").berth("image", "import", busybox, "busybox")
    assert_one_line(second.sh("true", check=False), "another berthd has this network namespace", code=125)
    second.sh("true", "--network", "none")
    second.stop()
    own_node.sh("true")


def test_a_node_with_more_descriptors_than_select_can_name_still_changes_its_firewall(make_node, busybox):
    hold = 'ulimit -Sn 2048; for fd in {3..1100}; do eval "exec $fd</dev/null"; done; exec "$@"'
    node = make_node().start("bash", "-c", hold, "-")
    node.berth("image", "import", busybox, "busybox")
    node.detach("sleep 100", "--egress", "192.0.2.0/24")
    assert "table inet berth_egress" in node.namespace.run("nft", "list", "tables").stdout


def test_a_firewall_that_could_not_be_set_up_at_first_is_set_up_once_it_can_be(make_node, busybox):
    node = make_node()
    # Nobody else can change this table until its owner has gone.
    with subprocess.Popen(node.namespace.argv("nft", "-i"), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as owner:
        owner.stdin.write(b"add table inet berth { flags owner; }\n")
        owner.stdin.flush()
        wait_until(lambda: "berth" in node.namespace.run("nft", "list tables").stdout, "the table to be taken")
        node.start().berth("image", "import", busybox, "busybox")
        assert_one_line(node.sh("true", check=False), "network is unavailable")
        Project(node, "shop").apply({"alone": service(network_mode="none")})
    wait_until(lambda: node.sh("true", check=False).returncode == 0, "the network to come up")
    assert "hook forward" in node.namespace.run("nft", "list table inet berth").stdout
    assert node.namespace.run("cat", "/proc/sys/net/ipv4/ip_forward").stdout == "2\n"
