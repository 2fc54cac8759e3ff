# SPDX-License-Identifier: Apache-2.0
"""The cluster whose data is frozen: a controller, two nodes and an engine, with one of everything that they store."""

import base64

from .engine import Engine

# The image holds only text, so that it is small. The machine lends it a shell.
SHELL = "/bin/busybox:/bin/busybox:ro"
LISTINGS = ("ps", "jobs", "image ls", "token ls", "volume ls", "scopes", "backends", "nodes")


def assemble(cluster, closing):
    """Makes it ready to start, on whatever is in its folders. Returns the node that has work of its own."""
    engine = closing(Engine(cluster.folder / "engine")).start()
    own, _ = cluster.add_node(), cluster.add_node()
    scopes = {"scopes": {"one": {"concurrency": 1, "daily_budget": 100}}}
    own.engine, own.docker_host = engine, engine.host
    own.change(compute={"allow": ["native", "docker"]}, jobs=scopes)
    cluster.controller.configure(peers=[node.peer() for node in cluster.nodes], jobs=scopes)
    return own


def listings_of(daemon):
    names = LISTINGS if daemon.program.name == "berthd" else (*LISTINGS, "audit")
    return {name: daemon.json(*name.split()) for name in names}


def etcd_entries(etcd):
    everything = {"key": base64.b64encode(b"\0").decode(), "range_end": base64.b64encode(b"\0").decode()}
    entries = [it for it in etcd.call(0, "kv/range", **everything)["kvs"] if "lease" not in it]
    return {base64.b64decode(it["key"]).decode(): base64.b64decode(it["value"]).decode() for it in entries}
