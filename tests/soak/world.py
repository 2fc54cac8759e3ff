# SPDX-License-Identifier: Apache-2.0
"""Two nodes, their controller, an engine and a registry, and the ways to kill them."""

import contextlib
import hashlib
import os
import random
import signal
import threading
import uuid
from collections import Counter

import kernel
import oci_cases
from harness.cluster import Cluster
from harness.engine import Engine
from harness.images import Image
from harness.processes import PATIENCE, Namespace, command_line, wait_until
from harness.registries import Registry


def payload_image(number):
    """It is in two layers of many files, so that there is time to be killed in. Returns it, and their digest."""
    texts = [random.Random(f"{number} {index}").randbytes(2000).hex() for index in range(200)]
    files = [oci_cases.file(f"payload/{index:03}", text) for index, text in enumerate(texts)]
    return Image(files[:100], files[100:]), hashlib.sha256("".join(texts).encode()).hexdigest()


CHECK_PAYLOAD = "cat /payload/* | sha256sum"


class World:
    def __init__(self, folder, stack):
        def closing(thing):
            return stack.enter_context(contextlib.closing(thing))

        self.folder, self.campaign, self.counts = folder, uuid.uuid4().hex, Counter()
        self.clients, self.lock = set(), threading.Lock()
        self.lost_keepers = set()
        self.engine = closing(Engine(folder / "engine")).start()
        cluster = Cluster(folder, closing, Image().save(folder / "busybox.tar"))
        shelf = closing(Namespace())
        self.registry = Registry(shelf, folder, 5000, cluster.lan.join(shelf))
        self.payloads = {}
        for number in range(2):
            image, digest = payload_image(number)
            self.registry.push(image.save(folder / "payload.tar"), f"payload:{number}")
            self.payloads[f"{self.registry.address}/payload:{number}"] = digest

        images = {"registries": {self.registry.address: {"insecure": True}}}
        # Each backend is in a runner on one node, and in the daemon on the other.
        for apart in ("native", "docker"):
            node = cluster.add_node()
            node.docker_host = self.engine.host
            settings = {"compute": {"allow": ["native", "docker"], "backends": {apart: {"hosting": "process"}}}}
            node.change(**settings, images=images, jobs={"history": 50})
            node.end_work = lambda node=node, usual=node.end_work: self.end_work(node, usual)
        closing(cluster).start(images=images, jobs={"history": 50})
        self.nodes, self.controller = cluster.nodes, cluster.controller
        self.daemons = [*self.nodes, self.controller]
        for node in self.nodes:
            node.berth("image", "import", cluster.busybox, "busybox")
        wait_until(self.is_whole, "the cluster to form")

    def is_whole(self):
        rows = self.controller.json("nodes")
        return all(row["alive"] and len(row["backends"]) == 2 and row.get("subnet") for row in rows)

    def command(self, daemon, *arguments):
        """Runs the CLI where it can be killed. Returns its exit code, output and errors."""
        with daemon.spawn(*arguments, text=True) as client:
            with self.lock:
                self.clients.add(client)
            watchdog = threading.Timer(3 * PATIENCE, client.terminate)
            watchdog.start()
            output, errors = client.communicate()
            watchdog.cancel()
        with self.lock:
            self.clients.remove(client)
        return client.returncode, output, errors

    def kill(self, kind, daemon, dice):
        """Returns whether there was such a process."""
        if kind in ("berthd", "controller"):
            daemon.stop(signal.SIGKILL)
            daemon.start()
            return True
        if kind == "CLI":
            with self.lock:
                running = [client for client in self.clients if client.poll() is None]
                if running:
                    dice.choice(running).kill()
                return bool(running)
        name = {"runner": "berth-plugin-ru", "keeper": "berth-keeper"}[kind]
        found = [pid for pid, its_name in kernel.residents(daemon.namespace).items() if its_name == name]
        for pid in dice.sample(found, len(found)):
            with contextlib.suppress(*kernel.GONE), contextlib.ExitStack() as stack:
                stack.callback(os.close, held := os.pidfd_open(pid))
                argv = command_line(pid)
                if kernel.residents(daemon.namespace).get(pid) == name and (
                    kind == "runner" or kernel.keeps_an_init(pid)
                ):
                    signal.pidfd_send_signal(held, signal.SIGKILL)
                    self.lost_keepers |= {argv[1]} if kind == "keeper" else set()
                    return True
        return False

    def end_work(self, node, usual):
        """After a violation, berth cannot be relied on to clean up."""
        with contextlib.suppress(TimeoutError, AssertionError):
            if not self.counts["violations"]:
                usual()
        if node.process:
            node.stop(signal.SIGKILL)
        for pid, name in kernel.residents(node.namespace).items():
            if name == "berth-keeper":
                os.kill(pid, signal.SIGKILL)

        def remove_cgroups():
            for path in kernel.cgroups(node):
                with contextlib.suppress(OSError):
                    os.rmdir(path)
            return not kernel.cgroups(node)

        wait_until(remove_cgroups, "the node's cgroups to empty")
