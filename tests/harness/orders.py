# SPDX-License-Identifier: Apache-2.0
"""The project in tests/system/orders, and customers for it."""

import collections
import json
import shutil
import threading
import time

from .processes import PATIENCE, SOURCE, wait_until
from .roots import debian_root
from .stacks import http_get

PACKAGES = "nginx-light postgresql rabbitmq-server python3-psycopg2 python3-pika busybox dash coreutils grep sed"
# RabbitMQ takes this long to start on a busy machine.
START_SECONDS = 6 * PATIENCE


class Orders:
    """It is applied through `project`, and its proxy is on the node whose network is `entrance`."""

    def __init__(self, project, entrance):
        self.project, self.entrance, self.variables = project, entrance, {}
        shutil.copytree(SOURCE / "tests/system/orders", project.folder, dirs_exist_ok=True)
        project.node.berth("image", "import", debian_root(*PACKAGES.split()), "orders", timeout=START_SECONDS)

    def apply(self, **variables):
        self.variables |= {name: str(value) for name, value in variables.items()}
        env = {**self.project.node.env, **self.variables}
        self.project.berth("apply", "--wait", cwd=self.project.folder, env=env, timeout=2 * START_SECONDS)

    def open(self, **variables):
        """The virtual host is made only here, so the application fails if RabbitMQ ever loses its data."""
        self.apply(**variables)
        control = "/usr/lib/rabbitmq/bin/rabbitmqctl"
        for step in ("await_startup", "add_vhost orders", "set_permissions -p orders guest '.*' '.*' '.*'"):
            self.project.sh("mq", f"{control} {step}", timeout=START_SECONDS)
        return self

    def get(self, path):
        return http_get(self.entrance, "127.0.0.1", 8080, path, PATIENCE)

    def count(self):
        """How many rows and messages there are, as soon as it answers."""
        deadline = time.monotonic() + START_SECONDS
        while (answer := self.get("/count"))[0] != 200:
            assert time.monotonic() < deadline, f"{answer}\n{self.project.berth('ps').stdout}"
            time.sleep(0.3)
        counts = json.loads(answer[1])
        return counts["rows"], counts["messages"]


class Customers:
    """Constant load: quick requests, orders, and slow orders of which some are always in flight."""

    def __init__(self, orders):
        self.orders, self.over = orders, threading.Event()
        self.served, self.lost = [], []
        pauses = [("/", 0.01), ("/order", 0.2), ("/slow", 0), ("/slow", 0.3)]
        self.threads = [threading.Thread(target=self.keep_asking, args=pair) for pair in pauses]
        for thread in self.threads:
            thread.start()

    def keep_asking(self, path, pause):
        while not self.over.wait(pause):
            status, text = self.orders.get(path)
            if status == 200:
                self.served.append((path, json.loads(text)["version"]))
            else:
                self.lost.append((time.strftime("%T"), self.orders.variables.get("VERSION"), path, status or text))

    def await_version(self, version):
        wait_until(lambda: self.lost or ("/", version) in self.served, f"version {version} to answer")

    def by_path(self):
        return collections.Counter(path for path, _ in self.served)

    def close(self):
        self.over.set()
        for thread in self.threads:
            thread.join()
