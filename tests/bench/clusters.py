# SPDX-License-Identifier: Apache-2.0
"""The controller. Its nodes are real, and their one backend runs nothing."""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import time

import yaml

from harness.cluster import Controller
from harness.node import BERTHD
from harness.processes import BUILD, wait_until
from measuring import LONG, Bench, Figure, percent_of_a_core, pss, seconds, start
from nomad import Nomad


def start_cluster(bench, count, **config):
    """All on the loopback of the controller's namespace, since that backend has no network."""
    controller = bench.closing(Controller(bench.folder / "controller"))
    key, peers = controller.identity()["key"], []
    for number in range(count):
        (folder := bench.folder / f"node{number}").mkdir()
        address, file = f"127.0.0.1:{10000 + number}", folder / "berthd.yaml"
        compute = {"plugin_dirs": [str(BUILD / "tests/bench")], "allow": ["idle"]}
        whole = {"data_dir": "data", "api": {"socket": "socket"}, "compute": compute}
        file.write_text(yaml.safe_dump({**whole, "cluster": {"listen": address, "controllers": [key]}}))
        identity = json.loads(subprocess.check_output([BERTHD, "--config", file, "--identity"]))
        peers.append({"address": address, "key": identity["key"], "tier": "trusted"})
        controller.namespace.start(BERTHD, "--config", file, log=folder / "log")
        wait_until((folder / "socket").exists, "a node to listen")
    controller.configure(peers=peers, **config)
    controller.start().berth("image", "import", bench.tar, "bench")
    bench.stack.callback(controller.stop, signal.SIGKILL)
    wait_until(lambda: all(row["backends"] for row in controller.json("nodes")), "every node's facts", LONG)
    return controller


def place(controller, count):
    taken = seconds(lambda: start(controller, count))
    assert [row["state"] for row in controller.json("ps")] == ["running"] * count
    return taken


def a_thousand_instances(bench):
    """The means of several runs in turn, each on fresh daemons, since one is too short to be steady."""
    ours, theirs = [], []
    for turn in range(5):
        with contextlib.ExitStack() as stack:
            (folder := bench.folder / str(turn)).mkdir()
            controller = start_cluster(Bench(folder, stack, bench.alone), 1)
            os.sync()
            ours.append(place(controller, 1000))
            controller.berth("audit", "verify")
        if not bench.alone:
            with contextlib.closing(Nomad(folder)) as agent:
                theirs.append(seconds(lambda: agent.run(1000, "mock_driver", {"run_for": "1h"}, logs=False)))
    means = statistics.mean(ours), statistics.mean(theirs) if theirs else None
    yield Figure("1,000 no-op instances, over Nomad's mock_driver", "s", *means, most=0.1)


def engine_growth(_):
    few, many = (float(subprocess.check_output([BUILD / "tests/bench/placement-time", str(n)])) for n in (500, 5000))
    yield Figure("100,000 replicas on 5,000 nodes, over 10,000 on 500", "ms", many, few, most=15)


def a_thousand_nodes(bench):
    controller = start_cluster(bench, 1000, lifecycle={"dead_after": "30s"})
    complaints = controller.log.read_text().count("unreachable")
    busy = percent_of_a_core([controller.process.pid], 45)
    # A node whose facts are over 30 s old gets no work, so an even spread shows that all are fresh.
    taken = place(controller, 1000)
    time.sleep(15)
    fresh = [row for row in controller.json("nodes") if row["alive"] and row["placements"] == 1]
    lapses = [line for line in controller.log.read_text().splitlines() if "unreachable" in line][complaints:]
    oddities = [*lapses, *(entry for name in ("refused", "forgotten", "adopted") for entry in controller.events(name))]
    sys.stderr.writelines(f"{line}\n" for line in oddities[:3])
    yield Figure("nodes that stayed fresh for a minute, over all", "", len(fresh) - len(lapses), 1000, least=1)
    yield Figure("the controller's share of a core meanwhile", "%", busy)
    yield Figure("its PSS", "MiB", pss([controller.process.pid]) / 1024)
    yield Figure("a replica on each of them", "s", taken)
