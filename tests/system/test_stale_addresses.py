# SPDX-License-Identifier: Apache-2.0
"""An address that a name once gave keeps leading to that service."""

import socket

import pytest

from harness.processes import BUILD, PATIENCE, socket_in, wait_until
from harness.projects import WEB, Project, service

NODE, OUTSIDE = "192.0.2.1", "192.0.2.2"
# The tests' own sockets are inside the clients, which a guest does not allow.
pytestmark = pytest.mark.parametrize("backend", ["native"])


def server(version, **keys):
    """It says its version over HTTP, and echoes UDP on port 7."""
    echo = [f"{BUILD}/tests/udp-echo:/udp-echo:ro"]
    return service(f"/udp-echo & {WEB}", environment={"VERSION": version}, volumes=echo, **keys)


def page(project, name, address):
    return project.sh(name, f"timeout 5 wget -qO- http://{address}/", check=False).stdout.split()


def flow_to(project, name, address):
    flow = socket_in(project.network_of(name), socket.SOCK_DGRAM)
    flow.settimeout(0.2)
    flow.connect((address, 7))
    return flow


def echoes(flow):
    try:
        flow.send(b"hello")
        return flow.recv(100) == b"hello"
    except OSError:
        return False


def test_tcp_and_udp_follow_a_service_through_updates_and_a_scale_down(shop, closing):
    client = service(**{"x-berth": {"egress": "none"}})
    shop.apply({"web": server("1", scale=2), "client": client})
    given = [row["ip"] for row in shop.ps("web")]
    flows = [closing(flow_to(shop, "client", address)) for address in given]
    wait_until(lambda: all(map(echoes, flows)), "the first echoes")
    # The second update brings addresses back into use.
    for version, scale in [("2", 2), ("3", 2), ("3", 1)]:
        shop.apply({"web": server(version, scale=scale), "client": client})
        serving = {row["ip"] for row in shop.ps("web")}
        for address in given:
            told, replica = page(shop, "client", address)
            assert (told, replica in serving) == (version, True)
        wait_until(lambda: all(map(echoes, flows)), "the flows to follow")
        given = sorted({*given, *serving})
    assert [page(shop, "web", address) for address in given] == [["3", shop.one("web")["ip"]]] * len(given)


def test_a_stale_address_shares_out_its_connections_and_lets_no_stranger_in(shop, peer, closing):
    shop.node.namespace.connect_to(peer, NODE, OUTSIDE)
    peer.run("ip", "route", "add", "10.77.0.0/20", "via", NODE)
    shop.apply({"web": server("1", scale=3, ports=["8080:80"]), "client": service()})
    *kept, stale = (row["ip"] for row in shop.ps("web"))
    shop.apply({"web": server("1", scale=2, ports=["8080:80"]), "client": service()})
    other = Project(shop.node, "other")
    other.apply({"stranger": service()})
    assert {page(shop, "client", stale)[1] for _ in kept} == set(kept)
    assert other.reaches("stranger", f"{NODE}:8080")
    assert not other.reaches("stranger", stale)
    assert not echoes(closing(flow_to(other, "stranger", stale)))
    assert shop.node.sh(f"timeout 5 wget -qO- {stale}", check=False).returncode != 0
    assert not peer.answers(stale, 80)


def test_a_redirected_connection_outlasts_changes_to_the_rules(shop, closing):
    shop.apply({"web": server("1", scale=2), "client": service()})
    kept, stale = (row["ip"] for row in shop.ps("web"))
    shop.apply({"web": server("1"), "client": service()})
    connection = closing(socket_in(shop.network_of("client")))
    connection.settimeout(PATIENCE)
    connection.connect((stale, 80))
    connection.send(b"GET / HTTP/1.0\r\n")
    shop.apply({"web": server("1", scale=2), "client": service(), "more": service(ports=["8080:80"])})
    connection.send(b"\r\n")
    with connection.makefile() as reply:
        assert reply.read().split()[-1] == kept


def test_a_container_starts_again_while_its_last_link_is_still_there(shop):
    shop.apply({"web": server("1"), "client": service()})
    before = shop.one("web")
    with open(shop.network_of("web")):
        shop.berth("restart", "web")
        after = shop.await_rows("web", state="running")[0]
        assert (after["ip"], after["instance"] != before["instance"]) == (before["ip"], True)
        wait_until(lambda: shop.reaches("client", before["ip"]), "the server")
