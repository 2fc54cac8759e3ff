# SPDX-License-Identifier: Apache-2.0
"""A Compose project on a node."""

import contextlib
import threading
import time
from pathlib import Path

import yaml

from .processes import SLOWNESS, wait_until

SLEEP = "sleep 600"
# Serves its revision and address on port 80.
WEB = "mkdir -p /www; echo $$VERSION $$(hostname -i) >/www/index.html; exec httpd -f -h /www"


def ms(milliseconds):
    return f"{milliseconds * SLOWNESS}ms"


def batches(items):
    """Ever more of them, up to all. An emulated host cannot boot many guests at once."""
    step = len(items) if SLOWNESS == 1 else 4
    return [items[: start + step] for start in range(0, len(items), step)]


def service(script=SLEEP, **keys):
    """It has an init, so that it ends at SIGTERM, unless it is given `init=None`."""
    whole = {"image": "busybox", "pull_policy": "never", "command": ["sh", "-c", script], "init": True, **keys}
    return {key: value for key, value in whole.items() if value is not None}


def check(script, **keys):
    return {"test": script, "interval": ms(50), "timeout": ms(5000), "retries": 2, **keys}


def web_server(**keys):
    """It counts as up only once it answers."""
    return service(WEB, healthcheck=check("wget -qO- 127.0.0.1", retries=999, interval=ms(500)), **keys)


class Traffic(threading.Thread):
    """Fetches a published port from the node, over and over."""

    def __init__(self, namespace, port):
        super().__init__(daemon=True)
        self.namespace, self.port, self.answers, self.wanted = namespace, port, [], True
        self.start()

    def run(self):
        while self.wanted:
            with self.namespace.socket() as client:
                try:
                    client.settimeout(5 * SLOWNESS)
                    client.connect(("127.0.0.1", self.port))
                    client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                    self.answers.append(client.makefile("rb").read().split(b"\r\n\r\n")[-1].split()[0].decode())
                except (OSError, IndexError) as error:
                    self.answers.append(repr(error))
            time.sleep(0.005 * SLOWNESS)

    def finish(self):
        self.wanted = False
        self.join()
        return set(self.answers)


class Project:
    def __init__(self, node, name):
        self.node, self.name = node, name
        self.folder = node.folder / name
        self.folder.mkdir(exist_ok=True)
        self.file = self.folder / "compose.yaml"

    def berth(self, *arguments, **options):
        return self.node.berth("-p", self.name, *arguments, **options)

    def apply(self, services, *flags, wait=True, check=True, **sections):
        self.file.write_text(yaml.safe_dump({"services": services, **sections}))
        return self.berth("apply", "-f", self.file, *(["--wait"] if wait else []), *flags, check=check)

    def ps(self, name=None):
        return [row for row in self.node.json("-p", self.name, "ps") if name in (None, row["name"])]

    def one(self, name):
        (row,) = self.ps(name)
        return row

    def await_rows(self, name, **wanted):
        """Waits until every row of the service has these values."""

        def matching():
            rows = self.ps(name)
            return rows if all(row.items() >= wanted.items() for row in rows) else None

        return wait_until(matching, f"{name} to be {wanted}")

    def sh(self, name, script, *flags, **options):
        return self.berth("exec", *flags, name, "sh", "-c", script, **options)

    def network_of(self, name):
        """The path of the network namespace of a service's first replica. It must have no `hostname`, and be no VM."""
        variable = f"HOSTNAME={self.sh(name, 'hostname').stdout.strip()}\0".encode()
        for process in sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name)):
            with contextlib.suppress(OSError):
                if variable in (process / "environ").read_bytes():
                    return process / "ns/net"
        raise AssertionError(f"{name} has no process")

    def reaches(self, name, address):
        return self.sh(name, f"timeout {SLOWNESS} wget -qO- http://{address}/", check=False).returncode == 0
