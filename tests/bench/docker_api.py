# SPDX-License-Identifier: Apache-2.0
"""Docker's API, with the same client on both engines."""

import http.client
import json
import socket
import statistics
import subprocess

import yaml

from harness.clients import compose_program
from measuring import Figure, seconds, sleepers


class Client:
    """It keeps its connection, as Docker's libraries do."""

    def __init__(self, path):
        self.connection = http.client.HTTPConnection("docker")
        self.connection.sock = socket.socket(socket.AF_UNIX)
        self.connection.sock.connect(str(path))

    def close(self):
        self.connection.close()

    def call(self, method, path, body=None):
        self.connection.request(
            method, f"/v1.41{path}", body and json.dumps(body), {"Content-Type": "application/json"}
        )
        response = self.connection.getresponse()
        data = response.read()
        assert response.status < 300, data
        return json.loads(data) if data else None

    def one_life(self):
        made = self.call("POST", "/containers/create", {"Image": "bench", "Cmd": ["true"]})["Id"]
        self.call("POST", f"/containers/{made}/start")
        assert self.call("POST", f"/containers/{made}/wait")["StatusCode"] == 0
        self.call("DELETE", f"/containers/{made}")


def sockets_of(bench):
    return [bench.node().docker_socket, *([] if bench.alone else [bench.engine().socket])]


def one_container(bench):
    clients = [bench.closing(Client(path)) for path in sockets_of(bench)]
    times = [[] for _ in clients]
    # Each engine's lives come back to back, so that what it leaves for later is charged to it.
    for _ in range(5):
        for client, taken in zip(clients, times, strict=True):
            client.one_life()
            taken.extend(seconds(client.one_life) * 1000 for _ in range(20))
    yield Figure("create, start, wait and remove, over Docker", "ms", *map(statistics.mean, times), most=1 / 15)


def twenty_services(bench):
    file = bench.folder / "compose.yaml"
    file.write_text(
        yaml.safe_dump({"services": {f"s{number}": sleepers(1, pull_policy="never") for number in range(20)}})
    )
    paths = sockets_of(bench)

    def compose(path, *arguments):
        env = {"DOCKER_HOST": f"unix://{path}", "DOCKER_CONFIG": str(bench.folder), "HOME": str(bench.folder)}
        command = [compose_program(), "-p", "bench", "-f", file, *arguments]
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    times = [[] for _ in paths]
    for _ in range(6):
        for path, taken in zip(paths, times, strict=True):
            taken.append(seconds(lambda path=path: compose(path, "up", "-d")) * 1000)
            assert len(compose(path, "ps", "-q").split()) == 20
            compose(path, "down")
    yield Figure(
        "docker compose up -d of 20 services, over Docker", "ms", *(statistics.mean(it[1:]) for it in times), most=1 / 5
    )
