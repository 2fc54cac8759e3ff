# SPDX-License-Identifier: Apache-2.0
"""The checks that concern the whole machine. Each yields its name and a complaint."""

import itertools
from pathlib import Path

import kernel
from actors import SERVICES
from harness.processes import idle_keepers


def clashes(workloads):
    """These may not be so for even a moment."""
    for one, other in itertools.combinations(workloads, 2):
        same_volume = SERVICES[one.service][1] and (one.project, one.service) == (other.project, other.service)
        same_address = one.address and one.address == other.address
        # They were not looked at in the same instant.
        if (same_volume or same_address) and one.is_alive() and other.is_alive():
            yield "duplicate address" if same_address else "duplicate instance", f"{one} and {other}"


def leaks(world, workloads):
    """There must be one of each of these things for each instance that should have one, and no more."""
    everyone = sorted(it.instance for it in workloads)
    native = sorted(it.instance for it in workloads if SERVICES[it.service][0] == "native")
    # A stopped replica keeps its container, but one that is removed or replaced does not.
    stopped = {row["container"] for it in world.daemons for row in it.json("ps") if row["state"] == "stopped"}
    containers = [
        it
        for it in kernel.ask_engine(world.engine, "/containers/json?all=1")
        if it["Labels"].get("berth.root") not in stopped or it["State"] == "running"
    ]
    residents = []
    for node in world.nodes:
        names = kernel.residents(node.namespace)
        idle = idle_keepers(names)
        residents += [name for pid, name in names.items() if pid not in idle]
    for name in ["berthd", "berth-plugin-ru", "berth-resolver", "berth-relay", "wireguard-go"] * len(world.nodes):
        if name in residents:
            residents.remove(name)

    def on_nodes(find):
        return sorted(thing for node in world.nodes for thing in find(node))

    cgroups = on_nodes(lambda node: {Path(path).stem for path in kernel.cgroups(node)})
    found_and_wanted = {
        "containers": (
            sorted(kernel.instance_in(it) for it in containers),
            sorted(set(everyone) - set(native)),
        ),
        "cgroups": (cgroups, native),
        "processes": (residents, ["berth-keeper"] * len(native)),
        "instances' folders": (on_nodes(lambda node: node.kept_instances()), everyone),
        "links": (len(on_nodes(lambda node: kernel.instance_links(node.namespace))), len(everyone)),
        "routes": (len(on_nodes(lambda node: kernel.host_routes(node.namespace))), len(everyone)),
        "drafts": ([path for daemon in world.daemons for path in daemon.data.glob("images/scratch/*")], []),
        "mounts": (
            [line for line in Path("/proc/self/mounts").read_text().splitlines() if str(world.folder) in line],
            [],
        ),
    }
    for what, (found, wanted) in found_and_wanted.items():
        if found != wanted:
            yield "leak", f"{what}: there are {found}, and should be {wanted}"
    for container in containers:
        if container["State"] != "running":
            yield "leak", f"the container {container['Names'][0]} is {container['State']}"


def leftovers(world):
    """Once every project, volume and image has been removed."""
    if volumes := kernel.ask_engine(world.engine, "/volumes")["Volumes"]:
        yield "leak", f"the engine has {volumes}"
    for daemon in world.daemons:
        jobs = {name for job in daemon.json("jobs") for name in (job["id"], job.get("instance"))}
        logs = [path for path in daemon.data.glob("logs/*") if path.name not in jobs]
        patterns = ("images/*/*", "backends/native/volumes/*/*", "backends/native/roots/*")
        if left := [*logs, *(path for pattern in patterns for path in daemon.data.glob(pattern))]:
            yield "leak", f"these are left: {left}"
