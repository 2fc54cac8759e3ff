# SPDX-License-Identifier: Apache-2.0
"""The Docker backend in a runner with no node behind it, for tests that choose each call themselves."""

import itertools
import json
import secrets
import signal
import socket
import struct
import time

from .processes import BUILD, PATIENCE, end, wait_until

NOT_FOUND = 3


class RefusalError(Exception):
    pass


class Driver:
    """One call at a time. The image is the engine's, and the only host services are those that need no answer."""

    def __init__(self, engine, folder, image, **settings):
        self.engine, self.folder, self.image = engine, folder, image
        self.owner, self.settings = secrets.token_hex(6), {"host": engine.host, **settings}
        self.secrets = folder / "secrets"
        self.numbers, self.changed = itertools.count(1), []
        self.open()

    def open(self):
        self.socket, far = socket.socketpair()
        self.socket.settimeout(3 * PATIENCE)
        runner = [BUILD / "lib/berth/berth-plugin-runner", "serve", BUILD / "lib/berth/backends/libbackend_docker.so"]
        with far:
            self.runner = self.engine.namespace.start(
                *("bash", "-c", f'exec "$@" 3<&{far.fileno()}', "-", *runner),
                log=self.folder / "runner.log",
                pass_fds=[far.fileno()],
            )
        self.receive()
        settings = {**self.settings, "secrets_dir": str(self.secrets)}
        self.send({"settings": settings, "owner": self.owner, "folder": str(self.folder / "backend")})
        self.features = self.call("probe")["features"]

    def crash(self):
        end(self.runner, signal.SIGKILL)
        self.socket.close()
        self.open()

    def send(self, message, *descriptors):
        data = json.dumps(message).encode()
        socket.send_fds(self.socket, [struct.pack("I", len(data)) + data], descriptors)

    def receive(self):
        def read(size):
            data = b""
            while len(data) < size:
                data += (piece := self.socket.recv(size - len(data)))
                assert piece, (self.folder / "runner.log").read_text()
            return data

        return json.loads(read(*struct.unpack("I", read(4))))

    def begin(self, name, request, *descriptors):
        deadline = time.monotonic_ns() + int(2e9 * PATIENCE)
        self.send({"call": next(self.numbers), "name": name, "request": request, "deadline_ns": deadline}, *descriptors)

    def serve_one(self):
        """Answers a call of a host service, or else returns the reply that came."""
        message = self.receive()
        if "call" not in message:
            return message
        if message["name"] == "events.changed":
            self.changed.append(message["request"].get("id"))
        known = message["name"] in ("log", "events.changed")
        self.send({"reply": message["call"], "status": 0 if known else NOT_FOUND, "body": {} if known else "none"})
        return None

    def call(self, name, /, *descriptors, **request):
        self.begin(name, request, *descriptors)
        while not (reply := self.serve_one()):
            pass
        if reply["status"] != 0:
            raise RefusalError(reply["body"])
        return reply["body"]

    def request(self, name, script, **fields):
        image = {"name": "busybox", "digest": self.image}
        network = {} if {"network_of", "networks"} & set(fields) else {"network_none": True}
        return {"id": name, "image": image, "argv": ["sh", "-c", script], "env": ["PATH=/bin"], **network, **fields}

    def start(self, name, script, **fields):
        return self.call("start", **self.request(name, script, **fields))

    def listed(self):
        return {row["id"]: row for row in self.call("list")["instances"]}

    def exit_of(self, name):
        return wait_until(lambda: self.listed()[name].get("exit"), f"{name} to exit")

    def logs(self, name):
        near, far = socket.socketpair()
        with near, far, near.makefile("rb") as records:
            self.call("logs", far.fileno(), id=name, records={"$fd": 0})
            far.close()
            text = b""
            while (head := struct.unpack("IIq", records.read(16)))[0]:
                text += records.read(head[1])
        return text.decode()

    def run(self, name, script, **fields):
        """From start to destroy. Gives its exit code and its output."""
        try:
            self.start(name, script, **fields)
            return self.exit_of(name)["code"], self.logs(name)
        finally:
            self.call("destroy", id=name)

    def containers(self):
        return self.engine.docker("ps", "-aq", "--no-trunc", "-f", f"label=berth.owner={self.owner}").stdout.split()

    def close(self):
        self.socket.close()
        end(self.runner)
        if left := self.containers():
            self.engine.docker("rm", "-fv", *left)
