# SPDX-License-Identifier: Apache-2.0
"""Who reaches whom, and published ports."""

import pytest

from harness.lans import NODE6, OUTSIDE6, WHO, seen_as
from harness.processes import wait_until
from harness.stacks import box, eventually, healthy_if, http_get, once, serve


def test_a_port_is_published_before_its_service_is_healthy(stack):
    check = healthy_if("test -e /configured", start_period="10m")
    stack.up({"web": box(serve("setup-page"), healthcheck=check, ports=["8080:80"])}, wait=False)
    eventually(lambda: stack.get(8080), "setup-page")
    assert stack.states() == {"web": "running starting"}


def test_an_only_replica_that_is_unhealthy_keeps_its_name_and_port_and_shows_why(stack):
    web = box(serve(), healthcheck=healthy_if("curl -f http://localhost/", retries=1), ports=["8080:80"])
    stack.up({"web": web, "client": box()}, wait=False)
    stack.await_states(web="running unhealthy", client="running")
    assert (stack.get(8080), stack.fetch("client", "web")) == ("hello", "hello")
    assert "curl: not found" in stack.details("web")


# The ports of a web server, and what the LAN gets at 8080.
PORTS = {
    "on every address": (["8080:80"], "hello"),
    "given twice": (["8080:80", "8080:80"], "hello"),
    "in a range": (["8079-8081:79-81"], "hello"),
    "on loopback": (["127.0.0.1:8080:80"], "no answer"),
}


@pytest.mark.parametrize("name", PORTS)
def test_a_published_port(stack, name):
    ports, expected = PORTS[name]
    stack.up({"web": box(serve(), ports=ports)})
    eventually(lambda: http_get(stack.site.machine, "127.0.0.1", 8080), (200, "hello"))
    assert stack.get(8080) == expected


def test_a_sibling_reaches_a_published_port_at_the_machines_address(stack):
    stack.up({"web": box(serve(), ports=["8080:80"]), "client": box()})
    eventually(lambda: stack.fetch("client", f"{stack.site.address}:8080"), "hello")


def test_ports_mean_nothing_on_the_hosts_network(stack):
    stack.up({"web": box(serve(port=8081), network_mode="host", ports=["8080:8081"])})
    eventually(lambda: stack.get(8081), "hello")
    assert stack.get(8080) == "no answer"


def test_an_internal_network_has_no_ports_and_no_way_out(stack):
    stack.up({"web": box(serve(), ports=["8080:80"]), "client": box()}, networks={"default": {"internal": True}})
    eventually(lambda: stack.fetch("client", "web"), "hello")
    assert (stack.get(8080), stack.fetch("client", stack.site.peer_address)) == ("no answer", "no answer")


def test_several_replicas_on_one_published_port(stack):
    done = stack.up({"web": box(serve("$(hostname)"), scale=2, ports=["8080:80"])}, check=False)
    code, answers = stack.differs("Several replicas can share a published port", docker=(1, 1), berth=(0, 2))
    assert done.returncode == code
    eventually(lambda: len({stack.get(8080) for _ in range(8)} - {"no answer"}), answers)


def test_only_services_that_share_a_network_reach_each_other(stack):
    services = {
        "db": box(serve(), networks=["back"]),
        "app": box(networks=["back", "front"]),
        "web": box(networks=["front"]),
    }
    stack.up(services, networks={"back": {}, "front": {}})
    eventually(lambda: stack.fetch("app", "db"), "hello")
    assert [stack.fetch("web", it) for it in ("db", stack.sh("db", "hostname -i"))] == ["no answer"] * 2


@pytest.mark.parametrize(
    "declared",
    [{"edge": {"external": True}}, {"mine": {"name": "edge", "external": True}}, {"mine": {"name": "edge"}}],
    ids=["external", "external by name", "by name"],
)
def test_a_named_network_is_shared_across_projects(site, stack, declared):
    stack.up({"proxy": box(networks=["front"])}, networks={"front": {"name": "edge"}})
    site.project("second").up({"site": box(serve(), networks=list(declared))}, networks=declared)
    eventually(lambda: stack.fetch("proxy", "site"), "hello")
    assert stack.fetch("proxy", "site.edge") == "hello"


def test_another_project_joins_a_default_network_by_its_full_name(site, stack):
    stack.up({"web": box(serve())})
    second = site.project("second")
    second.up({"client": box()}, networks={"default": {"name": "shop_default", "external": True}})
    eventually(lambda: second.fetch("client", "web"), "hello")


def test_an_external_network_must_exist_and_outlasts_down(stack):
    refused = stack.up({"web": box(networks=["edge"])}, networks={"edge": {"external": True}}, check=False)
    assert (refused.returncode != 0, "edge" in refused.stdout, stack.states()) == (True, True, {})
    stack.admin("network", "create", "edge")
    stack.up()
    assert stack.admin("network", "rm", "edge", check=False).returncode != 0
    stack.do("down")
    assert "edge" in stack.admin("network", "ls").stdout.split()
    stack.admin("network", "rm", "edge")
    assert "edge" not in stack.admin("network", "ls").stdout.split()


def test_down_removes_the_projects_own_network(stack):
    stack.up({"web": box()})
    assert "shop_default" in stack.admin("network", "ls").stdout.split()
    stack.do("down")
    assert "shop_default" not in stack.admin("network", "ls").stdout.split()


def test_network_mode_service_shares_loopback_the_name_and_the_port(stack):
    app = box(serve(), network_mode="service:vpn")
    stack.up({"vpn": box(ports=["8080:80"]), "app": app, "db": box(serve("rows"))})
    eventually(lambda: (stack.fetch("vpn", "127.0.0.1"), stack.fetch("app", "db")), ("hello", "rows"))
    assert (stack.fetch("db", "vpn"), stack.get(8080)) == ("hello", "hello")
    assert stack.sh("app", "hostname") == stack.sh("vpn", "hostname")


def test_network_mode_bridge_has_a_way_out_and_no_names(stack):
    stack.up({"web": box(serve(), network_mode="bridge", ports=["8080:80"]), "app": box(network_mode="bridge")})
    eventually(lambda: stack.get(8080), "hello")
    answers = [stack.fetch("app", it) for it in (stack.site.peer_address, stack.sh("web", "hostname -i"), "web")]
    assert answers == ["from the LAN", "hello", "no answer"]


def test_network_mode_none_has_only_loopback(stack):
    stack.up({"app": once("ip -4 -o address | awk '{print $2}'", network_mode="none")}, wait=False)
    assert stack.output("app") == "lo"


def test_the_node_is_reached_by_those_that_ask(stack):
    gateway = box(extra_hosts=["host.docker.internal:host-gateway"])
    stack.up({"gateway": gateway, "allowed": box(**{"x-berth": {"host_access": True}}), "plain": box()})
    node = f"{stack.site.address}:9100"
    assert stack.fetch("gateway", "host.docker.internal:9100") == stack.fetch("allowed", node) == "from the node"
    assert stack.fetch("plain", node) == stack.differs(
        "The node is closed unless a service asks", docker="from the node", berth="no answer"
    )


def test_a_published_port_under_an_input_rule_that_drops_it(site, stack):
    site.machine.run(
        "nft", "table inet wall { chain in { type filter hook input priority 0; tcp dport 8080 reject; }; }"
    )
    try:
        stack.up({"web": box(serve(), ports=["8080:80", "8081:80"])})
        eventually(lambda: http_get(site.peer, site.address, 8081), (200, "hello"))
        status = stack.differs("Published ports obey the machine's firewall", of_the_node=True, docker=200, berth=None)
        eventually(lambda: http_get(site.peer, site.address, 8080)[0], status)
    finally:
        site.machine.run("nft", "delete table inet wall")


def test_an_ipv6_client_of_a_container_with_only_ipv4(site, stack):
    for side, address in ((site.machine, NODE6), (site.peer, OUTSIDE6)):
        side.run("ip", "address", "replace", f"{address}/64", "dev", "lan", "nodad")
    stack.up({"web": once(WHO.replace("$$", "$").replace("LISTEN", "0.0.0.0:80"), ports=["8080:80"])})
    eventually(lambda: stack.get(8080) != "no answer", True)
    client = wait_until(lambda: seen_as(site.peer, NODE6, 8080), "an answer")
    is_gateway = client == stack.sh("web", "ip route show default").split()[2]
    assert is_gateway == stack.differs(
        "An IPv6 client never looks like the gateway", of_the_node=True, docker=True, berth=False
    )


def test_each_side_of_a_container_on_two_subnets_sees_its_address_there(stack):
    networks = {
        name: {"ipam": {"config": [{"subnet": f"172.2{number}.0.0/24"}]}}
        for number, name in ((8, "front"), (9, "back"))
    }
    fixed = {"front": {"ipv4_address": "172.28.0.10"}, "back": {"ipv4_address": "172.29.0.10"}}
    server = WHO.replace("$$", "$").replace("LISTEN", "0.0.0.0:80")
    stack.up(
        {"app": box(networks=fixed), **{name: once(server, networks=[name]) for name in networks}}, networks=networks
    )
    eventually(
        lambda: [stack.fetch("app", f"{name}/cgi-bin/who?") for name in networks], ["172.28.0.10", "172.29.0.10"]
    )
    assert "172.29.0.10" in stack.sh("back", "nslookup -type=a app.")
    links = stack.differs(
        "A container has one link", of_the_node=True, docker=["eth0", "eth1", "lo"], berth=["eth0", "lo"]
    )
    assert stack.sh("app", "ls /sys/class/net").split() == links


def test_a_link_local_neighbour(site, stack):
    """The neighbour is the test's own web server, on the test's own LAN."""
    site.peer.run("ip", "address", "replace", "169.254.77.2/32", "dev", "lan")
    site.machine.run("ip", "route", "replace", "169.254.77.2/32", "dev", "lan")
    assert http_get(site.machine, "169.254.77.2", 80) == (200, "from the LAN")
    stack.up({"app": box()})
    assert stack.fetch("app", "169.254.77.2") == stack.differs(
        "Link-local addresses are refused", of_the_node=True, docker="from the LAN", berth="no answer"
    )


HEAR = """import socket
ear = socket.socket(type=socket.SOCK_DGRAM)
ear.bind(("", 5007))
ear.setsockopt(0, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("239.1.2.3") + bytes(4))
print("listening")
while True: print(ear.recv(99).decode())"""
SHOUT = """import contextlib, socket, time
mouth = socket.socket(type=socket.SOCK_DGRAM)
mouth.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
for to in "239.1.2.3", "255.255.255.255", "listener":
    with contextlib.suppress(OSError): mouth.sendto(to.encode(), (to, 5007))
    time.sleep(0.1)"""


def test_multicast_and_broadcast(stack, deb):
    stack.up({"listener": once("", **deb, init=True, command=["python3", "-uc", HEAR]), "sender": box(**deb)})
    stack.await_logs("listener", 1)
    stack.sh("sender", f"python3 -c '{SHOUT}'")
    heard = stack.differs(
        "There is no broadcast or multicast", of_the_node=True, docker=["239.1.2.3", "255.255.255.255"], berth=[]
    )
    eventually(lambda: stack.logs("listener"), ["listening", *heard, "listener"])
