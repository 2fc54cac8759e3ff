# SPDX-License-Identifier: Apache-2.0
"""The network: what a change of rules costs on a crowded node, and how fast data moves between containers."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from harness.node import Node
from harness.processes import wait_until
from harness.projects import Project
from measuring import LONG, Figure, berth, family_of, milliseconds, name_of, sleepers

RESTARTS = 40


def cpu_milliseconds(node):
    """Of berthd, the programs that it has run, such as nft, and its resolver and relay."""
    fields = Path(f"/proc/{node.process.pid}/stat").read_text().rpartition(")")[2].split()
    own = (node.process.pid, node.helper("resolver"), node.helper("relay"))
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in own) * 1000 + (int(fields[13]) + int(fields[14])) * 10


def restarts(bench):
    """Each node has the same service, with a published port, in one project with all the others."""
    names = [f"s{number}" for number in range(200)]
    ported = {name: sleepers(1, networks=["default", name], ports=[f"{9000 + at}:80"]) for at, name in enumerate(names)}
    crowds = {
        "alone": ({}, {}),
        "among 200 networks": ({name: sleepers(1, networks=["default", name]) for name in names}, dict.fromkeys(names)),
        "among 200 with ports too": (ported, dict.fromkeys(names)),
        "beside 10,000 ports": ({"calls": sleepers(1, ports=["10000-19999:10000-19999/udp"])}, {}),
    }
    nodes = {}
    for name, (services, networks) in crowds.items():
        node = nodes[name] = bench.closing(Node(bench.folder / name)).start()
        node.berth("image", "import", bench.tar, "bench")
        Project(node, "bench").apply({"app": sleepers(1, ports=["8080:80"]), **services}, networks=networks)
    time.sleep(3)
    walls, before = {name: [] for name in nodes}, {name: cpu_milliseconds(node) for name, node in nodes.items()}
    for _ in range(RESTARTS):
        for name, node in nodes.items():
            walls[name].append(milliseconds(berth(node, "-p", "bench", "restart", "app")))
            time.sleep(0.1)
    cpu = {name: (cpu_milliseconds(node) - before[name]) / RESTARTS for name, node in nodes.items()}
    for name in list(nodes)[1:]:
        wall = [statistics.median(walls[it]) for it in (name, "alone")]
        yield Figure(f"a restart {name}, over one alone", "ms", *wall, most=2)
        yield Figure("its CPU time, likewise", "ms", cpu[name], cpu["alone"], most=2)


def gigabits(client, server, address):
    """The machine's iperf3, in the network namespaces of these two processes."""
    serve = ["nsenter", "--net", "--target", str(server), "iperf3", "--server", "--one-off"]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL):
        wait_until(
            lambda: ":1451 00000000000000000000000000000000:0000 0A" in Path(f"/proc/{server}/net/tcp6").read_text(),
            "iperf3",
            LONG,
        )
        send = ["nsenter", "--net", "--target", str(client), "iperf3", "--client", address, "--time", "2", "--json"]
        report = json.loads(subprocess.run(send, capture_output=True, check=True).stdout)
    return report["end"]["sum_received"]["bits_per_second"] / 1e9


def throughput(bench):
    node = bench.node()
    shop = Project(node, "bench")
    shop.apply({"app": sleepers(2)})
    pids = [pid for pid in family_of(node.process.pid) if name_of(pid) == "sleep"]
    address = next(
        row["ip"] for row in shop.ps() if f"{row['ip']}\n" in Path(f"/proc/{pids[1]}/net/fib_trie").read_text()
    )
    engine = bench.engine()
    engine.docker("network", "create", "bench")
    ids = [engine.docker("run", "-d", "--network", "bench", "bench", "sleep", "3600").stdout.strip() for _ in range(2)]
    theirs = engine.docker("inspect", "--format", "{{.State.Pid}}", *ids).stdout.split()
    theirs += engine.docker(
        "inspect", "--format", "{{.NetworkSettings.Networks.bench.IPAddress}}", ids[1]
    ).stdout.split()
    rounds = [(gigabits(*pids, address), gigabits(*theirs)) for _ in range(9)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("one TCP stream between two containers, over Docker", "Gb/s", *medians, least=1)
