# SPDX-License-Identifier: Apache-2.0
"""`berth doctor`, on machines with one fault each."""

import json
import socket

import pytest

from harness.node import BERTH

TRAFFIC = ["forward policy", "names"]


def doctor(node, *wrapper):
    done = node.namespace.run(*wrapper, BERTH, "doctor", "--config", node.file, "--json", check=False)
    found = {row["check"]: row for row in json.loads(done.stdout)}
    assert done.returncode == any(row["status"] == "problem" for row in found.values())
    assert all(row["remedy"] for row in found.values() if row["status"] in ("warning", "problem"))
    return found


@pytest.fixture
def machine(make_node):
    return make_node(compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"})


def test_a_sound_machine_is_sound_with_and_without_a_node_at_work(machine, busybox):
    checks, found = ["file", "backend native", "port 53", "subnet", *TRAFFIC], doctor(machine)
    assert [found[check]["status"] for check in checks] == ["ok"] * 4 + ["skipped"] * 2
    assert not machine.data.exists()
    assert machine.namespace.run("nft", "list", "ruleset").stdout == ""
    machine.start().berth("image", "import", busybox, "busybox")
    machine.detach("sleep 100")
    found = doctor(machine)
    assert [found[check]["status"] for check in checks] == ["ok"] * 6
    assert found["disk"]["detail"].endswith(" free")


def test_a_backend_that_is_away_is_a_problem_only_if_the_node_relies_on_it(machine):
    machine.configure(compute={"allow": ["native", "docker"]})
    assert doctor(machine)["backend docker"]["status"] == "warning"
    machine.configure(compute={"allow": ["native", "docker"], "default_backend": "docker"})
    assert doctor(machine)["backend docker"]["status"] == "problem"
    assert "remedy: start dockerd" in machine.namespace.run(BERTH, "doctor", "-c", machine.file, check=False).stdout


def test_a_file_that_stops_the_node_is_named(machine):
    machine.configure(compute={"subnt": "10.1.0.0/24"})
    assert 'did you mean "subnet"' in doctor(machine)["file"]["detail"]
    machine.configure(compute={"allow": ["absent"]})
    assert 'no backend "absent"' in doctor(machine)["start-up"]["detail"]


@pytest.mark.parametrize("flavour", ["nft", "legacy"])
@pytest.mark.parametrize(("chain", "check"), [("FORWARD", "forward policy"), ("INPUT", "names")])
def test_real_packets_pass_a_policy_of_drop_and_find_a_rule_that_drops_them(machine, flavour, chain, check):
    machine.namespace.run(f"iptables-{flavour}", "-P", chain, "DROP")
    machine.start()
    assert doctor(machine)[check]["status"] == "ok"
    machine.namespace.run(f"iptables-{flavour}", "-I", chain, "-s", "10.0.0.0/8", "-j", "DROP")
    found = doctor(machine)
    assert [name for name in TRAFFIC if found[name]["status"] == "problem"] == [check]
    machine.namespace.run("sh", "-c", found[check]["remedy"])
    assert doctor(machine)[check]["status"] == "ok"


@pytest.mark.parametrize(("address", "status"), [("0.0.0.0", "warning"), ("127.0.0.53", "ok")])
def test_another_resolver_matters_only_on_every_address(machine, address, status):
    with machine.namespace.socket(socket.SOCK_DGRAM) as other:
        other.bind((address, 53))
        assert doctor(machine)["port 53"]["status"] == status


@pytest.mark.parametrize(
    ("own", "status"), [("10.77.3.1/24", "problem"), ("10.0.0.1/8", "problem"), ("10.77.16.1/24", "ok")]
)
def test_a_subnet_that_the_machine_uses_is_a_clash(machine, own, status):
    script = f"ip link add lan type veth peer name far; ip address add {own} dev lan; ip link set lan up"
    machine.namespace.run("sh", "-ec", script + "; ip link set far up; ip route add default dev lan")
    found = doctor(machine)["subnet"]
    assert (found["status"], "on lan" in found["detail"]) == (status, status == "problem")


@pytest.mark.parametrize(
    ("options", "status", "detail"),
    [
        ("size=10m", "problem", "10.0 MiB free"),
        ("size=1g", "warning", "free"),
        ("size=3g,nr_inodes=100", "problem", "more files"),
        ("ro", "problem", "read-only"),
    ],
)
def test_a_disk_with_little_room(machine, options, status, detail):
    machine.data.mkdir()
    mount = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o {options} small "$0" && exec "$@"', machine.data]
    found = doctor(machine, *mount)["disk"]
    assert (found["status"], detail in found["detail"]) == (status, True), found
