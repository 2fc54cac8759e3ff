# SPDX-License-Identifier: Apache-2.0
"""What names resolve to."""

import pytest

from harness.stacks import box, eventually, healthy_if, once, serve

ADDRESS = "ip -4 -o address show eth0 | awk '{print $4}' | cut -d / -f 1"


def resolve(stack, asker, name):
    """The addresses that the C library gives."""
    return sorted(set(stack.sh(asker, f"getent ahostsv4 {name} | cut -d ' ' -f 1").split()))


def test_each_kind_of_name_leads_to_its_container(stack, deb):
    stack.up(
        {
            "db": box(hostname="pgmain", networks={"default": {"aliases": ["database"]}}),
            "mail": box(hostname="mail.example.test", container_name="postman"),
            "worker": box(scale=2),
            "client": box(**deb, links=["db:linked"]),
        }
    )
    db, mail = ([stack.sh(name, ADDRESS)] for name in ("db", "mail"))
    one, two = ([stack.sh("worker", ADDRESS, replica=number)] for number in (1, 2))
    expected = {
        **dict.fromkeys(["db", "DB", "db.", "pgmain", "database", "linked", "shop-db-1"], db),
        **dict.fromkeys(["db.shop_default", "database.shop_default", "shop-db-1.shop_default"], db),
        **dict.fromkeys(["mail", "mail.example.test", "postman"], mail),
        **dict.fromkeys(["shop-worker-1", stack.sh("worker", "hostname", replica=1)], one),
        **dict.fromkeys(["shop-worker-2", stack.sh("worker", "hostname", replica=2)], two),
        "worker": sorted(one + two),
        **{name: [] for name in ("absent", "shop-worker-3", "db.other_default")},
    }
    assert len({*db, *mail, *one, *two}) == 4
    assert {name: resolve(stack, "client", name) for name in expected} == expected


def test_a_reverse_lookup_gives_the_containers_name(stack, deb):
    stack.up({"db": box(), "client": box(**deb)})
    address = stack.sh("db", ADDRESS)
    assert stack.sh("client", f"getent hosts {address}").split() == [address, "shop-db-1.shop_default"]


LAN = "192.0.2.2"
# The keys of a service, a name, and its addresses there.
OUTSIDE = {
    "a full name of the LAN": ({}, "nas.lan.test", [LAN]),
    "a short name of the LAN": ({}, "nas", [LAN]),
    "dns_search": ({"dns_search": "other.test"}, "printer", [LAN]),
    "dns_search replaces the node's list": ({"dns_search": "other.test"}, "nas", []),
    "dns": ({"dns": [LAN]}, "nas.lan.test", [LAN]),
    "extra_hosts": ({"extra_hosts": ["nas.lan.test:192.0.2.9"]}, "nas.lan.test", ["192.0.2.9"]),
    "the host's network": ({"network_mode": "host"}, "nas", [LAN]),
    "network_mode bridge": ({"network_mode": "bridge"}, "nas", [LAN]),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_outside_name(stack, deb, name):
    keys, asked, expected = OUTSIDE[name]
    script = f"getent ahostsv4 localhost {asked} | cut -d ' ' -f 1 | uniq"
    stack.up({"app": once(script, **deb, **keys)}, wait=False)
    assert stack.output("app").split() == ["127.0.0.1", *expected]


def test_dns_opt_reaches_resolv_conf(stack):
    stack.up({"app": once("grep -o 'timeout:[0-9]*' /etc/resolv.conf", dns_opt=["timeout:3"])}, wait=False)
    assert stack.output("app") == "timeout:3"


def test_one_extra_host_may_have_two_addresses(stack):
    script = "awk '$2 == \"twice\" {print $1}' /etc/hosts"
    stack.up({"app": once(script, extra_hosts=["twice:host-gateway", "twice:192.0.2.9"])}, wait=False)
    addresses = set(stack.output("app").split())
    assert len(addresses) == 2
    assert "192.0.2.9" in addresses


def test_the_resolver_answers_at_127_0_0_11(stack):
    stack.up({"db": box(), "app": box()})
    assert f"Address: {stack.sh('db', ADDRESS)}" in stack.sh("app", "nslookup -type=a db. 127.0.0.11").splitlines()
    gateway = stack.sh("app", "ip route | awk '/^default/ {print $3}'")
    server = stack.differs("`resolv.conf` names the gateway", of_the_node=True, docker="127.0.0.11", berth=gateway)
    assert stack.sh("app", "awk '/^nameserver/ {print $2}' /etc/resolv.conf") == server


def test_peers_whose_checks_need_each_other_become_healthy(stack):
    def member(peer):
        script = f"{serve()}; until wget -qO /dev/null http://{peer}/; do sleep 0.2; done; touch /joined"
        return box(script, healthcheck=healthy_if("test -e /joined"))

    stack.up({"one": member("two"), "two": member("one")})
    assert stack.states() == {"one": "running healthy", "two": "running healthy"}


def test_a_name_when_only_some_replicas_are_healthy(stack, deb):
    web = box(scale=2, healthcheck=healthy_if("test ! -e /sick", retries=1))
    stack.up({"web": web, "client": box(**deb)})
    well, sick = (stack.sh("web", ADDRESS, replica=number) for number in (1, 2))
    stack.sh("web", "touch /sick", replica=2)
    stack.await_states(web="running healthy, running unhealthy")
    expected = stack.differs("Names and ports prefer healthy replicas", docker=sorted([well, sick]), berth=[well])
    eventually(lambda: resolve(stack, "client", "web"), expected)
    assert resolve(stack, "client", "shop-web-2") == [sick]


def test_a_stopped_service_has_no_name_until_it_starts(stack, deb):
    stack.up({"db": box(), "client": box(**deb)})
    address = stack.sh("db", ADDRESS)
    for command, expected in (("stop", []), ("start", [address])):
        stack.do(command, "db")
        eventually(lambda: resolve(stack, "client", "db"), expected)
