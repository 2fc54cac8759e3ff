# SPDX-License-Identifier: Apache-2.0
"""Real nodes and controllers, each in its own network namespace, on one LAN."""

import itertools
import json
import signal

import yaml

from .node import Node
from .processes import BUILD, Namespace, wait_until
from .projects import Project

PORT = 7420


class Lan:
    def __init__(self):
        self.switch, self.ports = Namespace(), {}
        self.switch.run("ip", "link", "add", "switch", "up", "type", "bridge")

    def join(self, namespace):
        """Returns its address."""
        number = len(self.ports) + 1
        port = self.ports[namespace] = f"port{number}"
        other_end = ["type", "veth", "peer", "name", "lan", "netns", namespace.holder.pid]
        self.switch.run("ip", "link", "add", port, "up", "master", "switch", *other_end)
        namespace.run("sh", "-c", f"ip address add 192.0.2.{number}/24 dev lan && ip link set lan up")
        return f"192.0.2.{number}"

    def cut(self, daemon):
        """Its packets vanish, and nobody is told."""
        self.switch.run("ip", "link", "set", self.ports[daemon.namespace], "nomaster")

    def heal(self, daemon):
        self.switch.run("ip", "link", "set", self.ports[daemon.namespace], "master", "switch")

    def close(self):
        self.switch.close()


class Controller(Node):
    program = BUILD / "bin/berth-controller"

    def configure(self, **config):
        self.config = {"data_dir": str(self.data), "lifecycle": {"dead_after": "60s"}, **config}
        self.config["api"] = {"socket": str(self.socket), **config.get("api", {})}
        self.file.write_text(yaml.safe_dump(self.config))

    def change(self, **config):
        self.configure(**{**self.config, **config})

    def reload(self, **config):
        before = self.log.read_text().count("reloaded")
        self.change(**config)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.read_text().count("reloaded") > before, "the controller to reload")

    def row_of(self, node):
        return next(row for row in self.json("nodes") if row["id"] == node.id)

    def await_node(self, node, **wanted):
        wait_until(lambda: self.row_of(node).items() >= wanted.items(), f"a node to be {wanted}")
        return self.row_of(node)

    def leader(self):
        """The id of the controller that answers for this one."""
        return self.http("GET", "/healthz")[1].get("id")

    def events(self, name):
        return [entry for entry in self.json("audit") if entry["event"] == name]


class Member(Node):
    """A node that knows its controllers."""

    def join(self, lan, controllers, **config):
        self.address = lan.join(self.namespace)
        self.controllers = [controller.key for controller in controllers]
        self.change(**config)
        self.id, self.key = self.identity().values()
        return self

    def change(self, compute=(), cluster=(), **config):
        self.last_compute = compute
        usual = {"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
        cluster = {"listen": f"{self.address}:{PORT}", "controllers": self.controllers, **dict(cluster)}
        self.configure(compute={**usual, **dict(compute)}, cluster=cluster, **config)

    def peer(self, **keys):
        return {"address": f"{self.address}:{PORT}", "key": self.key, "tier": "trusted", **keys}

    def running(self, name=None):
        return [row for row in self.json("ps") if row["state"] == "running" and name in (None, row["name"])]

    def end_work(self):
        """It leaves the cluster, so that what was placed on it can be removed."""
        if self.kept_instances():
            self.stop()
            self.controllers = []
            self.change(self.last_compute)
        super().end_work()

    def mesh_link(self):
        names = [link["ifname"] for link in json.loads(self.namespace.run("ip", "-j", "link").stdout)]
        return next((name for name in names if name.startswith("bmesh")), None)

    def close(self):
        try:
            self.end_work()
        finally:
            if self.process:
                self.stop()
            # wireguard-go ends with its link.
            if link := self.mesh_link():
                self.namespace.run("ip", "link", "delete", link)
            super().close()


class Cluster:
    def __init__(self, folder, closing, busybox):
        self.folder, self.closing, self.busybox = folder, closing, busybox
        self.numbers = itertools.count()
        self.lan = closing(Lan())
        self.nodes, self.controllers = [], []
        self.controller = self.add_controller()
        self.shop = Project(self.controller, "shop")

    def add_controller(self):
        controller = self.closing(Controller(self.folder / f"controller{next(self.numbers)}"))
        controller.address = self.lan.join(controller.namespace)
        controller.id, controller.key = controller.identity().values()
        self.controllers.append(controller)
        return controller

    def add_node(self, **config):
        node = self.closing(Member(self.folder / f"node{next(self.numbers)}"))
        self.nodes.append(node.join(self.lan, self.controllers, **config))
        return node

    def start(self, nodes=0, dead_after="60s", **config):
        """Adds that many nodes, and starts all that there are, as the controller's peers unless it is given others."""
        for _ in range(nodes):
            self.add_node()
        for node in self.nodes:
            if not node.process:
                node.start()
        peers = [node.peer() for node in self.nodes]
        self.controller.configure(**{"peers": peers, "lifecycle": {"dead_after": dead_after}, **config})
        self.controller.start().berth("image", "import", self.busybox, "busybox")
        return self

    def start_on_etcd(self, etcd, lease="3s", **config):
        """Every controller in turn, so that the first leads."""
        for node in self.nodes:
            if not node.process:
                node.start()
        keys = [controller.key for controller in self.controllers]
        for controller in self.controllers:
            controller.configure(
                peers=[node.peer() for node in self.nodes],
                store={**etcd.store, "lease": lease},
                cluster={"listen": controller.address, "controllers": keys},
                **config,
            )
            controller.start()
        return self

    def node_of(self, row):
        return next(node for node in self.nodes if node.id == row["node"])

    def instances(self):
        """How many each node's keepers hold."""
        return [len(node.kept_instances()) for node in self.nodes]

    def await_instances(self, total):
        wait_until(lambda: sum(self.instances()) == total, f"{total} instances in all")
        return self.instances()

    def close(self):
        for controller in self.controllers:
            if controller.process:
                controller.stop(signal.SIGKILL)
