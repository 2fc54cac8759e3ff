# SPDX-License-Identifier: Apache-2.0
"""Names that the resolver has to ask other servers about."""

import socket
import struct
import time

import pytest

from harness.machine import Machine
from harness.processes import PATIENCE, socket_in, wait_until
from harness.projects import Project, service
from harness.upstream import SO_RCVBUFFORCE, Upstream

FIRST, SECOND = ("127.0.0.2", 53), ("127.0.0.3", 53)
NO_ERROR, FAILURE, NO_NAME = 0, 2, 3


@pytest.fixture
def machine(folder, closing):
    return closing(Machine(folder, f"nameserver {FIRST[0]}\nnameserver {SECOND[0]}\n"))


@pytest.fixture
def client(machine, make_node, busybox, closing):
    """A socket of a container's, connected to the resolver."""
    node = make_node(namespace=machine, compute={"allow_compute_exec": True}).start()
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    shop.apply({"app": service()})
    made = closing(socket_in(shop.network_of("app"), socket.SOCK_DGRAM))
    made.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
    made.settimeout(PATIENCE)
    made.connect(("10.77.0.1", 53))
    return made


def query(name, number=0, kind=1):
    labels = b"".join(bytes([len(it)]) + it.encode() for it in f"{name}.".split("."))
    return struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + labels + struct.pack("!2H", kind, 1)


def look_up(client, name):
    """The code, the address if there is one, and the seconds that it took."""
    began = time.monotonic()
    client.send(query(name))
    reply = client.recv(4096)
    return reply[3] & 15, socket.inet_ntoa(reply[-4:]) if reply[7] else None, time.monotonic() - began


@pytest.mark.parametrize("same", [False, True])
def test_a_thousand_lookups_at_once_are_all_answered_and_the_same_ones_share_a_query(machine, client, closing, same):
    upstream = closing(Upstream(machine, FIRST, "192.0.2.80", delay=0.2))
    asked = [query(f"n{0 if same else number // 2}.test", number, (1, 28)[number % 2]) for number in range(2000)]
    for packet in asked:
        client.send(packet)
    replies = sorted(client.recv(4096) for _ in asked)
    assert [(reply[:2], reply[3] & 15, reply[12:-16]) for reply in replies] == [
        (it[:2], NO_ERROR, it[12:]) for it in asked
    ]
    assert len(upstream.asked) < 50 if same else len(set(upstream.asked)) == len(asked)


def test_a_dead_first_upstream_costs_little_and_is_used_again_when_it_is_back(machine, client, closing):
    closing(Upstream(machine, SECOND, "192.0.2.81", ["known.test"]))
    with machine.socket(socket.SOCK_DGRAM) as deaf:
        deaf.bind(FIRST)
        code, address, seconds = look_up(client, "known.test")
        assert (code, address, seconds < 1) == (NO_ERROR, "192.0.2.81", True)
        assert look_up(client, "unknown.test")[0] == NO_NAME
        wait_until(lambda: look_up(client, "unknown.test")[2] < 0.1, "it to be passed over")
    closing(Upstream(machine, FIRST, "192.0.2.80"))
    wait_until(lambda: look_up(client, "known.test")[1] == "192.0.2.80", "the first server's answer")


def test_a_slow_first_upstream_is_not_overruled_by_one_that_lacks_the_name(machine, client, closing):
    closing(Upstream(machine, FIRST, "192.0.2.80", delay=0.6))
    second = closing(Upstream(machine, SECOND, "192.0.2.81", ["public.test"]))
    assert (look_up(client, "intranet.test")[1], len(second.asked)) == ("192.0.2.80", 1)


def test_an_ipv6_upstream_that_comes_late_is_used(machine, client, closing, folder):
    assert look_up(client, "example.test")[0] == FAILURE
    closing(Upstream(machine, ("::1", 53), "192.0.2.82"))
    (folder / "resolv.conf").write_text("nameserver ::1\n")
    wait_until(lambda: look_up(client, "example.test")[1] == "192.0.2.82", "the new server")
