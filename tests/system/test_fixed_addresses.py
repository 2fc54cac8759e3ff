# SPDX-License-Identifier: Apache-2.0
"""Networks with subnets of their own, and containers with fixed addresses."""

import signal

import pytest

from harness.checks import assert_one_line
from harness.lans import NODE, OUTSIDE, seen_as, service_seen_as, who_server
from harness.projects import Project, service


def network(*subnets, **keys):
    return {"ipam": {"config": [it if isinstance(it, dict) else {"subnet": it} for it in subnets]}, **keys}


def at(address, name="default", **keys):
    return {"networks": {name: {"ipv4_address": address, **keys}}}


def test_fixed_addresses_last_through_updates_and_restarts_and_are_given_to_nobody_else(wired, peer):
    networks = {"default": network("172.28.0.0/24", "fd28::/64", enable_ipv6=True)}
    keys = {"ports": ["8080:80"], "mac_address": "02:42:AC:11:00:99", **at("172.28.0.2", ipv6_address="fd28::2a")}
    stack = {"client": service(), "web": who_server("172.28.0.2:80", depends_on=["client"], **keys)}
    wired.apply(stack, networks=networks)

    def check():
        assert wired.one("web")["addresses"] == ["172.28.0.2", "fd28::2a"]
        assert wired.sh("web", "cat /sys/class/net/eth0/address").stdout == "02:42:ac:11:00:99\n"
        assert service_seen_as(wired, "client", "172.28.0.2") == wired.one("client")["ip"] == "172.28.0.3"
        assert (seen_as(peer, NODE, 8080), seen_as(wired.node.namespace, "127.0.0.1", 8080)) == (OUTSIDE, "172.28.0.1")
        wired.sh("client", f"for host in 172.28.0.1 fd28::2a {OUTSIDE}; do ping -c 1 $host || exit; done")

    check()
    wired.node.stop(signal.SIGKILL)
    wired.node.start()
    wired.berth("restart", "web")
    wired.await_rows("web", health="healthy")
    stack["web"]["environment"] = {"VERSION": "2"}
    wired.apply(stack, networks=networks)
    check()
    wired.berth("down")
    assert "172.28" not in wired.node.namespace.run("sh", "-c", "ip address; ip route show type unreachable").stdout


def test_a_container_has_an_address_in_each_subnet_and_each_is_only_for_that_networks_members(shop):
    back = {
        "subnet": "172.29.0.0/16",
        "gateway": "172.29.0.254",
        "ip_range": "172.29.5.0/24",
        "aux_addresses": {"nas": "172.29.5.0"},
    }
    networks = {"front": network("172.28.0.0/24"), "back": network(back, internal=True)}
    joined = {"proxy": ["front"], "app": ["front", "back", "default"], "db": ["back"], "plain": ["default"]}
    stack = {name: who_server(networks=own) for name, own in joined.items()}
    shop.apply(stack, networks=networks)
    old = {address.split(".")[1]: address for address in shop.one("app")["addresses"]}
    assert (old.keys(), old["29"] in ("172.29.5.1", "172.29.5.2")) == ({"28", "29", "77"}, True)
    for name, own in {"proxy": "28", "db": "29", "plain": "77"}.items():
        assert shop.sh(name, "nslookup -type=a app. | tail -2").stdout.split() == ["Address:", old[own]]
        assert (service_seen_as(shop, "app", name), service_seen_as(shop, name, "app")) == (
            old[own],
            shop.one(name)["ip"],
        )
    assert (shop.reaches("proxy", old["29"]), shop.reaches("proxy", shop.one("db")["ip"])) == (False, False)
    stack["app"]["environment"] = {"VERSION": "2"}
    shop.apply(stack, networks=networks)
    assert (old["29"] in shop.one("app")["addresses"], shop.reaches("db", old["29"])) == (False, True)


@pytest.mark.parametrize("backend", ["native"])
def test_addresses_can_be_swapped_and_a_subnet_changed(shop):
    for subnet, hosts in (("172.28.0", (10, 11)), ("172.28.0", (11, 10)), ("172.30.0", (10, 11))):
        stack = {name: who_server(**at(f"{subnet}.{host}")) for name, host in zip("ab", hosts, strict=True)}
        shop.apply(stack, networks={"default": network(f"{subnet}.0/24")})
        assert service_seen_as(shop, "a", "b") == f"{subnet}.{hosts[0]}"
    assert "172.30.0.10/24" in shop.sh("a", "ip address").stdout


@pytest.mark.parametrize("backend", ["native"])
def test_an_update_in_a_full_range_takes_over_the_old_address(shop):
    networks = {"default": network({"subnet": "172.28.0.0/24", "ip_range": "172.28.0.8/31"})}
    for version in "123":
        stack = {"web": who_server(ports=["8080:80"], environment={"VERSION": version}), "client": service()}
        shop.apply(stack, networks=networks)
        assert sorted(row["ip"] for row in shop.ps()) == ["172.28.0.8", "172.28.0.9"]
        assert (shop.sh("web", "echo $VERSION").stdout, shop.reaches("client", "web")) == (f"{version}\n", True)
    assert "172.28.0.0/24" in shop.berth("network", "ls").stdout


@pytest.mark.parametrize("backend", ["native"])
def test_each_clash_is_named_and_changes_nothing(wired):
    wired.node.berth("network", "create", "--subnet", "172.28.0.0/24", "--gateway", "172.28.0.100", "shared")
    shared, other = {"default": {"name": "shared", "external": True}}, Project(wired.node, "other")
    wired.apply(
        {"web": service(mac_address="02:00:00:00:00:01", **at("172.28.0.10")), "any": service()}, networks=shared
    )
    own = {"default": network("172.30.0.0/24")}
    for services, networks, message in [
        ({"a": service(**at("172.28.0.10"))}, shared, "service shop/web already has the address 172.28.0.10"),
        ({"a": service(**at("172.28.0.1"))}, shared, "service shop/any already has the address 172.28.0.1"),
        ({"a": service(**at("172.28.0.100"))}, shared, "the gateway's or otherwise reserved"),
        ({"a": service(mac_address="02:00:00:00:00:01")}, shared, "shop/web already has mac_address"),
        (dict.fromkeys("ab", service(**at("172.30.0.5"))), own, "service other/a already has the address 172.30.0.5"),
        ({"a": service(**at("172.31.0.5"))}, own, "172.31.0.5 is in none of the subnets"),
        ({"a": service(**at("10.77.0.9"))}, {}, "is in none of the subnets"),
        ({"a": service(scale=2, **at("172.30.0.5"))}, own, "ipv4_address allows only one replica"),
        ({"a": service(**at("172.30.0.5", ipv6_address="fd30::5"))}, own, "needs enable_ipv6"),
        ({"a": service(mac_address="01:00:00:00:00:01")}, {}, "a group's address"),
        ({"a": service()}, {"default": network("172.28.0.0/16")}, "overlaps 172.28.0.0/24 of network shared"),
        ({"a": service()}, {"default": network("10.77.1.0/24")}, "overlaps the node's compute.subnet"),
        ({"a": service()}, {"default": network("192.0.2.0/24")}, "overlaps the route to 192.0.2.0/24 on lan"),
        ({"a": service()}, {"default": network("172.30.0.1/24")}, "did you mean 172.30.0.0/24"),
    ]:
        for flags in (["--dry-run"], []):
            assert_one_line(other.apply(services, *flags, networks=networks, wait=False, check=False), message)
    assert (other.ps(), other.node.json("-p", "other", "network", "ls")) == ([], [])
    refused = wired.node.berth("network", "create", "--subnet", "172.28.0.128/25", "second", check=False)
    assert_one_line(refused, "overlaps 172.28.0.0/24 of network shared")


@pytest.mark.cluster
def test_a_cluster_refuses_subnets_and_fixed_addresses_by_name_and_honours_a_mac_address(cluster):
    shop, networks = cluster.start(1).shop, {"default": network("172.28.0.0/24")}
    for keys, name in (({}, "ipam"), (at("172.28.0.5"), "ipv4_address")):
        assert_one_line(
            shop.apply({"a": service(**keys)}, networks=networks, check=False), f"{name} is not supported in a cluster"
        )
    shop.apply({"a": service(mac_address="02:00:00:00:00:01")})
    assert shop.sh("a", "cat /sys/class/net/eth0/address").stdout == "02:00:00:00:00:01\n"
