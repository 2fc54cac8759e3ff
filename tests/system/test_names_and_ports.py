# SPDX-License-Identifier: Apache-2.0
"""DNS, isolation and published ports."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, PATIENCE, SLOWNESS, wait_until
from harness.projects import WEB, Project, batches, check, service
from harness.upstream import Upstream

GATEWAY, NODE, OUTSIDE = "10.77.0.1", "192.0.2.1", "192.0.2.2"


@contextlib.contextmanager
def speaking_as(project, name):
    """Gives a dig that asks from the address of the service's first replica, or without one from the node's."""
    node = project.node.namespace
    row = project.ps(name)[0] if name else None
    if not row:
        yield node.argv("dig")
    elif row["backend"] == "vmm":
        # A guest's network cannot be entered, so the node borrows its address for a moment.
        node.run("ip", "address", "add", row["ip"], "dev", "lo")
        yield node.argv("dig", "-b", row["ip"])
        node.run("ip", "address", "delete", f"{row['ip']}/32", "dev", "lo")
    else:
        yield ["nsenter", f"--net={project.network_of(name)}", "dig"]


def dig(asker, *query):
    """The status, the flags and the addresses."""
    with speaking_as(*asker) as start:
        command = [*start, "-r", f"@{GATEWAY}", "+tries=1", "+time=5", *query]
        text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    status = re.search(r"status: (\w+).*\n;; flags: ([^;]*)", text)
    assert status, text
    return status[1], status[2].split(), sorted(re.findall(r"\tA\t([0-9.]+)", text))


def answer(asker, *query):
    status, _, addresses = dig(asker, *query)
    return addresses if status == "NOERROR" else status


def addresses_of(project, name):
    return sorted(row["ip"] for row in project.ps(name))


def test_each_dns_rule_from_two_projects_and_an_unknown_source(shop, closing):
    upstream = closing(Upstream(shop.node.namespace, ("127.0.0.1", 5300), "192.0.2.80"))
    closing(Upstream(shop.node.namespace, ("127.0.0.2", 53), "192.0.2.81"))
    other = Project(shop.node, "other")
    other.apply({"web": service(), "private": service(), "own": service(dns="127.0.0.2")})
    sickly = check("test ! -e /sick")
    shop.apply({
        "web": service(scale=2, healthcheck=sickly, networks={"default": {"aliases": ["www.example"]}}),
        "db": service(container_name="Store", healthcheck=sickly, **{"x-berth": {"traffic": "healthy"}}),
        "lax": service(healthcheck=sickly),
        "client": service(links=["db:base"]),
    })  # fmt: skip
    client, stranger, unknown = (shop, "client"), (other, "private"), (shop, None)

    for query in (["web"], ["WEB.Shop.berth.internal"], ["www.example"], ["web", "+tcp"]):
        assert answer(client, *query) == addresses_of(shop, "web")
    assert answer(client, "store") == answer(client, "base") == addresses_of(shop, "db")
    assert answer(stranger, "web") == addresses_of(other, "web")
    assert answer(client, "web", "AAAA") == []
    assert answer(client, "web.other.berth.internal") == answer(stranger, "absent.shop.berth.internal") == "REFUSED"
    assert answer(client, "private.shop.berth.internal") == answer(client, "absent.shop.berth.internal") == "NXDOMAIN"
    assert answer(unknown, "web.shop.berth.internal") == "REFUSED"
    assert answer(stranger, "-x", shop.one("db")["ip"]) == "NXDOMAIN"
    assert upstream.asked == []
    for asker, name in [(client, "example.test"), (client, "nas"), (client, "private"), (unknown, "web")]:
        assert answer(asker, name) == ["192.0.2.80"]
    assert answer((other, "own"), "example.test") == ["192.0.2.81"]

    for name in ("web", "db", "lax"):
        shop.sh(name, "touch /sick")
    shop.await_rows("lax", health="unhealthy")
    wait_until(
        lambda: answer(client, "db") == [] and answer(client, "web") == [shop.ps("web")[1]["ip"]], "sick replicas to go"
    )
    assert answer(client, "lax") == addresses_of(shop, "lax")
    assert answer(client, "shop-web-1") == [shop.ps("web")[0]["ip"]]
    assert answer((shop, "db"), "db") == addresses_of(shop, "db")
    assert answer((shop, "db"), "client") == addresses_of(shop, "client")


def test_every_name_that_docker_gives_a_container_resolves_also_at_its_resolvers_address(shop):
    mail = service(hostname="mail", domainname="example.test")
    shop.apply({"db": service(hostname="pg.example.test"), "mail": mail, "worker": service(scale=2), "app": service()})
    app, db, workers = (shop, "app"), addresses_of(shop, "db"), [row["ip"] for row in shop.ps("worker")]
    for name in ("pg.example.test", "shop-db-1", "db.shop_default", "shop-db-1.shop_default"):
        assert answer(app, name) == db
    assert answer(app, shop.sh("worker", "hostname").stdout.strip()) == workers[:1]
    assert answer(app, "shop-worker-2") == workers[1:]
    assert "name = shop-db-1.shop_default" in shop.sh("app", f"nslookup {db[0]} 127.0.0.11").stdout
    assert db[0] in shop.sh("app", "nslookup -type=a db. 127.0.0.11").stdout
    # Nothing listens there but the resolver, which hangs up on a message that is too short.
    assert shop.sh("app", "printf '\\0\\1x' | nc 127.0.0.11 53").returncode == 0
    assert shop.sh("mail", "hostname -f; grep -c ip6- /etc/hosts").stdout.split() == ["mail.example.test", "5"]


@pytest.mark.parametrize("backend", ["native"])
def test_short_names_of_the_lan_resolve_and_never_stand_in_for_a_service(shop, closing):
    node = shop.node
    nodes_own = node.folder / "resolv.conf"
    nodes_own.write_text("nameserver 127.0.0.1\nsearch lan.test\noptions edns0\n")
    node.stop()
    node.start("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/resolv.conf && exec "$@"', nodes_own)
    upstream = closing(Upstream(node.namespace, ("127.0.0.1", 5300), "192.0.2.80"))
    services = {
        "app": service(networks=["default", "back"]),
        "own": service(dns_search="corp.test", dns_opt=["ndots:2"]),
        "shut": service(networks=["back"]),
        "limited": service(**{"x-berth": {"egress": ["nas.lan.test"]}}),
        "down": service(),
    }
    shop.apply(services, networks={"back": {"internal": True}})
    shop.berth("stop", "down")
    files = {name: shop.sh(name, "cat /etc/resolv.conf").stdout for name in services if name != "down"}
    assert files["app"] == f"nameserver {GATEWAY}\nsearch shop.berth.internal lan.test\noptions edns0\n"
    assert files["own"] == f"nameserver {GATEWAY}\nsearch shop.berth.internal corp.test\noptions ndots:2\n"

    def glibc(asker, database, name):
        """The machine's own getent, with the replica's network and file."""
        (theirs := node.folder / "theirs.conf").write_text(files[asker])
        script = f'mount --bind "$0" /etc/resolv.conf && getent -s dns {database} {name}'
        command = ["nsenter", f"--net={shop.network_of(asker)}", "unshare", "--mount", "sh", "-c", script, theirs]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()[:1]

    # `getent hosts` asks for AAAA alone first.
    assert glibc("app", "hosts", "own") == glibc("app", "ahosts", "own") == addresses_of(shop, "own")
    assert glibc("app", "hosts", "down") == glibc("app", "ahosts", "down") == []
    assert glibc("shut", "ahostsv4", "nas") == glibc("limited", "ahostsv4", "printer") == []
    assert upstream.asked == []
    assert glibc("app", "ahostsv4", "nas") == glibc("limited", "ahostsv4", "nas") == ["192.0.2.80"]
    assert "192.0.2.80" in node.sh("ping -c 1 -W 1 nas", check=False).stdout
    assert {question[:-4] for question in upstream.asked} == {b"\3nas\3lan\4test\0"}


def test_a_long_answer_is_truncated_to_its_size_and_whole_over_tcp(shop):
    for some in batches(range(32)):
        shop.apply({"many": service(scale=len(some))})
    asker = (shop, "many")
    _, flags, addresses = dig(asker, "many", "+noedns", "+ignore")
    assert ("tc" in flags, len(addresses)) == (True, (512 - 12 - 10) // 16)
    assert (
        answer(asker, "many", "+noedns")
        == answer(asker, "many", "+bufsize=1232", "+ignore")
        == addresses_of(shop, "many")
    )


BURST = """
import os, random, signal, socket, sys
dice, resolver = random.Random(1), int(sys.argv[1])
clients = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
for client in clients:
    client.settimeout(20)
    client.connect((sys.argv[2], 53))
def query(number):
    name = dice.choice([b"\\3web", b"\\3web", b"\\3web\\4shop\\5berth\\10internal"])
    return bytes([0, number, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + name + bytes([0, 0, dice.choice([1, 1, 28]), 0, 1])
asked = [(clients[number // 7 % 2], query(number)) for number in range(80)]
singly = [client.send(packet) and client.recv(4096) for client, packet in asked]
os.kill(resolver, signal.SIGSTOP)
for client, packet in asked:
    client.send(packet)
    if dice.random() < 0.1:
        client.send(b"?")  # It gets no reply.
os.kill(resolver, signal.SIGCONT)
assert [client.recv(4096) for client, _ in asked] == singly
assert len(set(map(len, singly))) == 4
"""


def test_a_burst_of_queries_gets_the_answers_that_each_would_alone(make_node, busybox):
    node = make_node(compute={"allow_compute_exec": True}).start()
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    shop.apply({"web": service()})
    enter = ["nsenter", f"--net={shop.network_of('web')}"]
    subprocess.run([*enter, sys.executable, "-c", BURST, str(node.resolver()), GATEWAY], check=True)


def test_names_work_when_port_53_is_taken_and_after_the_resolver_dies(make_shop, closing):
    shop = make_shop({"dns_upstream": "127.0.0.1"})
    node = shop.node
    node.stop()
    closing(Upstream(node.namespace, ("0.0.0.0", 53), "192.0.2.80"))
    node.start()
    shop.apply({"web": service(WEB)})
    assert answer((shop, "web"), "web") == addresses_of(shop, "web")
    assert answer((shop, "web"), "example.test") == ["192.0.2.80"]
    assert "192.0.2.80" in node.sh("nslookup -type=a example.test").stdout
    os.kill(node.resolver(), signal.SIGKILL)
    wait_until(lambda: shop.reaches("web", "web"), "another resolver")


def test_dns_can_be_off_and_its_settings_are_checked(make_shop, make_node):
    shop = make_shop({"dns": False})
    shop.apply({"app": service(dns=["192.0.2.53"])})
    servers = shop.sh("app", "grep nameserver /etc/resolv.conf").stdout
    assert (shop.node.resolver(), servers) == (None, "nameserver 192.0.2.53\n")
    assert_one_line(make_node(compute={"dns_upstream": "nowhere:53"}).berthd(), "dns_upstream", "not an IP address")


def test_only_services_that_share_a_network_reach_each_other(shop, peer, serve):
    shop.node.namespace.connect_to(peer, NODE, OUTSIDE)
    serve(peer, 80, lambda _: (200, {}, b""), host=OUTSIDE)
    networks = {"front": None, "back": {"internal": True}, "shared": {"external": True}}
    shop.node.berth("network", "create", "shared")
    joined = {"proxy": ["front", "shared"], "app": ["front", "back"], "db": ["back"]}
    shop.apply({name: service(WEB, networks=own) for name, own in joined.items()}, networks=networks)
    other = Project(shop.node, "other")
    other.apply(
        {"guest": service(WEB, networks=["shared"]), "alone": service(WEB, networks=["front"])}, networks=networks
    )
    everyone = {row["name"]: (project, row["ip"]) for project in (shop, other) for row in project.ps()}
    pairs = {("proxy", "app"), ("app", "db"), ("proxy", "guest")}
    for name, (project, _) in everyone.items():
        for target, (_, address) in everyone.items():
            allowed = name == target or (name, target) in pairs or (target, name) in pairs
            assert (project.reaches(name, address), project.reaches(name, target)) == (allowed, allowed), (name, target)
    assert (shop.reaches("app", OUTSIDE), shop.reaches("db", OUTSIDE)) == (True, False)


def fetch(namespace, address):
    return namespace.run(
        "busybox", "timeout", 2 * SLOWNESS, "busybox", "wget", "-qO-", f"http://{address}/", check=False
    ).stdout.strip()


def test_a_published_port_works_from_everywhere_and_spreads_over_healthy_replicas(shop, peer):
    shop.node.namespace.connect_to(peer, NODE, OUTSIDE)
    ports = ["8080:80", "127.0.0.1:8081:80", "80"]
    shop.apply({"web": service(WEB, scale=3, ports=ports, healthcheck=check("test ! -e /sick"))})
    other = Project(shop.node, "other")
    other.apply({"sibling": service()})
    node = shop.node.namespace
    chosen = shop.ps()[0]["ports"][2]["published"]
    for namespace, address in [
        (peer, f"{NODE}:8080"),
        (node, "127.0.0.1:8080"),
        (node, f"{NODE}:{chosen}"),
        (node, "127.0.0.1:8081"),
    ]:
        assert sorted(fetch(namespace, address) for _ in range(3)) == addresses_of(shop, "web")
    assert all(
        project.reaches(name, f"{NODE}:8080") for project, name in [(shop, "web"), (other, "sibling")] for _ in range(3)
    )
    assert fetch(peer, f"{NODE}:8081") == ""

    shop.sh("web", "touch /sick")
    wait_until(lambda: shop.ps()[0]["health"] == "unhealthy", "a replica to sicken")
    node.run("nft", "flush", "ruleset")
    wait_until(lambda: fetch(peer, f"{NODE}:8080"), "the rules to be put back")
    assert {fetch(peer, f"{NODE}:8080") for _ in range(6)} == {row["ip"] for row in shop.ps()[1:]}
    assert not other.reaches("sibling", shop.ps()[1]["ip"])


def test_a_port_that_is_taken_is_refused(shop, closing):
    shop.apply({"web": service(ports=["8080:80"])})
    closing(shop.node.namespace.socket()).bind(("127.0.0.1", 9090))
    other = Project(shop.node, "other")
    for port, message in [(8080, "already published"), (9090, "in use by a program")]:
        assert_one_line(other.apply({"web": service(ports=[f"{port}:80"])}, check=False), message)


@pytest.mark.parametrize("early", [False, True])
def test_a_udp_flow_follows_its_port_to_a_new_replica(shop, closing, early):
    client = closing(shop.node.namespace.socket(socket.SOCK_DGRAM))
    if early:
        client.sendto(b"before anything listens", ("127.0.0.1", 5000))
    echo = service("/udp-echo", ports=["5000:7/udp"], volumes=[f"{BUILD}/tests/udp-echo:/udp-echo:ro"])
    shop.apply({"echo": echo})
    client.settimeout(PATIENCE)
    for started in range(1, 3):
        wait_until(lambda: shop.berth("logs", "echo").stdout.count("listening") == started, "the server")  # noqa: B023
        client.sendto(b"hello", ("127.0.0.1", 5000))
        assert client.recv(100) == b"hello"
        shop.berth("restart", "echo")
