# SPDX-License-Identifier: Apache-2.0
"""What the kernel and the Docker engine say is there. Nothing here asks berth."""

import contextlib
import http.client
import json
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path

from harness.checks import cgroups_of
from harness.processes import children_of

GONE = (FileNotFoundError, ProcessLookupError, PermissionError)


@dataclass(frozen=True)
class Workload:
    """A replica's process, by what is in its environment, its cgroup and its network namespace."""

    pid: int
    instance: str
    project: str
    service: str
    version: int
    address: str
    cgroups: str = field(repr=False)

    def is_alive(self):
        with contextlib.suppress(*GONE):
            return bool(Path(f"/proc/{self.pid}/environ").read_text()) and cgroups_text(self.pid) == self.cgroups
        return False


def processes():
    """The name of each, by its pid."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(*GONE), open(f"/proc/{pid}/comm") as name:
            found[int(pid)] = name.read().strip()
    return found


def cgroups_text(pid):
    return Path(f"/proc/{pid}/cgroup").read_text()


def instance_in(container):
    """Of an item in the engine's list."""
    return container["Names"][0].split("-", 2)[2]


def workloads(campaign, engine):
    """A cgroup is named after its instance, or after the engine's container."""
    found, on_docker = [], {it["Id"]: instance_in(it) for it in ask_engine(engine, "/containers/json?all=1")}
    for pid, name in processes().items():
        if name != "sleep":
            continue
        with contextlib.suppress(*GONE, OSError):
            env = dict(entry.partition("=")[::2] for entry in Path(f"/proc/{pid}/environ").read_text().split("\0"))
            if env.get("CAMPAIGN") == campaign:
                local = re.findall(r"(10\.[\d.]+)\n +/32 host LOCAL", Path(f"/proc/{pid}/net/fib_trie").read_text())
                marks = (env["PROJECT"], env["SERVICE"], int(env["VERSION"]))
                groups = cgroups_text(pid)
                name = re.search(r"(?:pids|^0:):.*/(?:docker-)?([0-9a-f]{16,})", groups, re.M)[1]
                found.append(Workload(pid, on_docker.get(name, name), *marks, local[0] if local else "", groups))
    return found


def residents(namespace):
    """The name of each process in a network namespace, by its pid."""
    ours, found = os.readlink(namespace.path), {}
    for pid, name in processes().items():
        with contextlib.suppress(*GONE):
            if os.readlink(f"/proc/{pid}/ns/net") == ours and pid != namespace.holder.pid:
                found[pid] = name
    return found


def keeps_an_init(keeper):
    """One that keeps an exec does not."""
    return any(re.search(r"NSpid:.*\t1\n", Path(f"/proc/{pid}/status").read_text()) for pid in children_of(keeper))


def instance_links(namespace):
    lines = Path(f"/proc/{namespace.holder.pid}/net/dev").read_text().splitlines()[2:]
    names = [line.split(":")[0].strip() for line in lines]
    return [name for name in names if name.startswith("bth")]


def host_routes(namespace):
    lines = Path(f"/proc/{namespace.holder.pid}/net/route").read_text().splitlines()[1:]
    return [line.split()[1] for line in lines if line.split()[7] == "FFFFFFFF"]


def cgroups(node):
    return [path for path in cgroups_of("berth") if node.id in path]


def ask_engine(engine, path):
    connection = http.client.HTTPConnection("docker")
    with contextlib.closing(connection):
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(engine.socket))
        connection.request("GET", path)
        return json.load(connection.getresponse())
