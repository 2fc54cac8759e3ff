# SPDX-License-Identifier: Apache-2.0
"""The resolver. Each server is asked from the far end of a veth pair; only berth's has a firewall in between."""

import re
import statistics
import subprocess

from harness.processes import Namespace, wait_until
from harness.projects import Project
from measuring import Figure, family_of, name_of, sleepers

NAMES = [f"name-{number}" for number in range(1000)]


def rate(network, server, queries):
    command = ["nsenter", f"--net={network}", "dnsperf", "-s", server, "-d", queries, "-l", "3"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"Response codes: +NOERROR \d+ \(100.00%\)", report), report
    return float(re.search(r"Queries per second: +([\d.]+)", report)[1]) / 1000


def answers(bench):
    queries, hosts = bench.folder / "queries", bench.folder / "hosts"
    queries.write_text("".join(f"{name}.bench.berth.internal A\n" for name in NAMES))
    hosts.write_text("".join(f"192.0.2.9 {name}.bench.berth.internal\n" for name in NAMES))

    node = bench.node()
    Project(node, "bench").apply({"app": sleepers(1, networks={"default": {"aliases": NAMES}})})
    (workload,) = (pid for pid in family_of(node.process.pid) if name_of(pid) == "sleep")

    server, client = bench.closing(Namespace()), bench.closing(Namespace())
    server.connect_to(client, "192.0.2.1", "192.0.2.2")
    flags = ["--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--user=root", "--pid-file="]
    server.start("dnsmasq", *flags, f"--addn-hosts={hosts}", log=bench.folder / "dnsmasq.log")
    wait_until(lambda: client.answers("192.0.2.1", 53), "dnsmasq")

    places = [(f"/proc/{workload}/ns/net", "10.77.0.1"), (client.path, "192.0.2.1")]
    rounds = [[rate(*place, queries) for place in places] for _ in range(5)]
    yield Figure("answers a second, over dnsmasq", "k", *map(statistics.mean, zip(*rounds, strict=True)), least=1.2)
