# SPDX-License-Identifier: Apache-2.0
"""A real Docker engine, and a proxy before it for the faults that it cannot show."""

import contextlib
import json
import re
import signal
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

from .processes import PATIENCE, Namespace, command_line, end, wait_until

CLIENT = "/usr/bin/docker"


class Engine:
    """In the given network namespace, or else in one of its own. Settings are those of daemon.json."""

    def __init__(self, folder, namespace=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.namespace, self.own_namespace = namespace or Namespace(), not namespace
        self.socket = self.folder / "docker.sock"
        self.host = f"unix://{self.socket}"
        self.client = [CLIENT, "-H", self.host]
        places = {"data-root": "data", "exec-root": "exec", "pidfile": "pid"}
        whole = {key: str(self.folder / name) for key, name in places.items()}
        whole |= {**settings, "hosts": [self.host, *settings.get("hosts", [])], "shutdown-timeout": 1}
        (self.folder / "daemon.json").write_text(json.dumps(whole))
        # A mount namespace that outlasts restarts, and then takes the engine's mounts with it.
        hold = self.namespace.argv("unshare", "--mount", "--propagation", "slave", "sh", "-c", "echo; exec cat")
        self.mounts = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.mounts.stdout.readline()
        self.enter = ["nsenter", f"--mount=/proc/{self.mounts.pid}/ns/mnt"]
        self.process = None

    def start(self):
        self.process = self.namespace.start(
            *self.enter, "dockerd", "--config-file", self.folder / "daemon.json", log=self.folder / "log"
        )

        def answering():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
            return self.docker("version", check=False).returncode == 0

        wait_until(answering, "dockerd to answer", max(60, 3 * PATIENCE))
        return self

    def stop(self, how=signal.SIGTERM):
        containerd = self.folder / "exec/containerd/containerd.pid"
        pid = containerd.read_text()
        end(self.process, how)
        # It dies with a killed engine, and the next would wait on its zombie.
        wait_until(lambda: not command_line(pid), "containerd to end")
        containerd.unlink(missing_ok=True)

    def docker(self, *arguments, check=True):
        done = subprocess.run([*self.client, *map(str, arguments)], check=False, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def containers(self):
        """The state of each, by berth's id for it or else by its name."""
        rows = self.docker("ps", "-a", "--format", '{{.Label "berth.owner"}} {{.Names}} {{.State}}').stdout
        found = (row.split(" ") for row in rows.splitlines())
        return {name.removeprefix(f"berth-{owner}-"): state for owner, name, state in found}

    def close(self):
        if self.process:
            if self.process.poll() is not None:
                self.start()
            if left := self.docker("ps", "-aq").stdout.split():
                self.docker("rm", "-f", *left, check=False)
            self.stop()
        self.mounts.communicate()
        if self.own_namespace:
            self.namespace.close()


class Call:
    """One request to the proxy. A script may change it, answer it, or send it on more than once."""

    def __init__(self, client, engine_socket):
        self.client, self.engine_socket = client, engine_socket
        self.data = b""
        while b"\r\n\r\n" not in self.data and (piece := client.recv(65536)):
            self.data += piece
        self.line = self.data.split(b" HTTP/")[0].decode()
        self.edit = lambda piece: [piece]
        self.answered = False

    def matches(self, pattern):
        return re.search(pattern, self.line)

    def answer(self, status, body=b"", headers=""):
        self.client.sendall(f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        self.answered = True

    def rehearse(self):
        """Sends it to the engine, and keeps the answer from the client."""
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.engine_socket)
            engine.sendall(self.data)
            return int(engine.recv(65536).split()[1])

    def relay(self):
        def upstream():
            with contextlib.suppress(OSError):
                while piece := self.client.recv(65536):
                    engine.sendall(piece)
                engine.shutdown(socket.SHUT_WR)

        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.engine_socket)
            engine.sendall(self.data)
            threading.Thread(target=upstream, daemon=True).start()
            while piece := engine.recv(65536):
                for part in self.edit(piece):
                    self.client.sendall(part)


class Proxy:
    """Passes each request to `script(call)`, and then to the engine unless the script has answered it."""

    def __init__(self, engine, path):
        self.host, self.lines, self.script = f"unix://{path}", [], lambda _: None
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError):
                    call = Call(self.request, str(engine.socket))
                    proxy.lines.append(call.line)
                    proxy.script(call)
                    if not call.answered:
                        call.relay()

        class Server(socketserver.ThreadingUnixStreamServer):
            daemon_threads, request_queue_size = True, 64

        self.server = Server(str(path), Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
