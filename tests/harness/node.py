# SPDX-License-Identifier: Apache-2.0
"""A real berthd, and the CLI aimed at it."""

import contextlib
import functools
import http.client
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import yaml

from .clients import docker_cli
from .processes import BUILD, PATIENCE, Namespace, end, wait_until

BERTH = BUILD / "bin/berth"
BERTHD = BUILD / "bin/berthd"
GUESTS = {"patience_seconds": min(int(PATIENCE), 110), "default_memory_mib": 128}
UNENDED = ("queued", "running")


class Node:
    program = BERTHD

    def __init__(self, folder, docker_host=None, namespace=None, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        self.socket = self.folder / "berth.sock"
        self.docker_socket = self.folder / "docker.sock"
        self.file = self.folder / "berthd.yaml"
        self.log = self.folder / "berthd.log"
        self.env = {**os.environ, "BERTH_HOST": f"unix://{self.socket}", "DOCKER_CONFIG": str(self.folder)}
        # Nor the credentials of whoever runs the tests.
        self.env |= {"REGISTRY_AUTH_FILE": str(self.folder / "auth.json"), "DOCKER_AUTH_CONFIG": ""}
        # Never the machine's own engine.
        self.docker_host = docker_host or f"unix://{self.folder}/no-engine.sock"
        self.namespace, self.own_namespace = namespace or Namespace(), not namespace
        self.process = self.engine = None
        self.configure(**config)

    def configure(self, **config):
        """A section that is None is left out, and so is such a key of compute."""
        whole = {"data_dir": str(self.data), "compute": {}, **config}
        whole["api"] = {"socket": str(self.socket), **config.get("api", {})}
        if whole["compute"] is not None:
            backends = whole["compute"].get("backends", {})
            docker = {"host": self.docker_host, **backends.get("docker", {})}
            whole["compute"] = {
                **{key: value for key, value in whole["compute"].items() if value is not None},
                "backends": {**backends, "docker": docker, "vmm": {**GUESTS, **backends.get("vmm", {})}},
            }
        self.file.write_text(yaml.safe_dump({key: value for key, value in whole.items() if value is not None}))

    def berthd(self, *arguments):
        """Runs the daemon to its end."""
        return self.namespace.run(self.program, "--config", self.file, *arguments, check=False)

    def identity(self):
        return json.loads(self.berthd("--identity").stdout)

    @functools.cached_property
    def id(self):
        return self.identity()["id"]

    def start(self, *wrapper, program=None):
        no_proxies = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        command = (*wrapper, program or self.program, "--config", self.file)
        self.process = self.namespace.start(*command, log=self.log, env=no_proxies)

        def answering():
            assert self.process.poll() is None, self.log.read_text()
            return self.berth("backends", check=False).returncode == 0

        wait_until(answering, "berthd to answer")
        return self

    def stop(self, how=signal.SIGTERM):
        return end(self.process, how)

    def berth(self, *arguments, check=True, text=True, **options):
        options = {"env": self.env, "timeout": 3 * PATIENCE, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([BERTH, *map(str, arguments)], capture_output=True, text=text, check=False, **options)
        assert not check or done.returncode == 0, f"berth {arguments} exited {done.returncode}: {done.stderr}"
        return done

    def docker(self, *arguments, check=True, text=True, **options):
        """Runs the docker CLI against this node."""
        options = {"env": self.docker_env, "timeout": 3 * PATIENCE, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [docker_cli(), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=text, check=False, **options)
        assert not check or done.returncode == 0, f"docker {arguments} exited {done.returncode}: {done.stderr}"
        return done

    @property
    def docker_env(self):
        """For a client of Docker's API. It has none of the settings of whoever runs the tests."""
        others = {name: value for name, value in self.env.items() if not name.startswith("DOCKER_")}
        return {**others, "DOCKER_HOST": f"unix://{self.docker_socket}", "DOCKER_CONFIG": str(self.folder)}

    def spawn(self, *arguments, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([BERTH, *map(str, arguments)], env=self.env, **options)

    def json(self, *arguments):
        return json.loads(self.berth(*arguments, "--json").stdout)

    def sh(self, script, *flags, image="busybox", **options):
        """Runs a shell script as a job."""
        return self.berth("run", "--pull", "never", *flags, image, "sh", "-c", script, **options)

    def detach(self, script, *flags):
        return self.sh(script, "-d", *flags).stdout.strip()

    def job(self, job_id):
        return self.http("GET", f"/api/jobs/{job_id}")[1]

    def wait(self, job_id):
        return self.http("GET", f"/api/jobs/{job_id}?wait=true")[1]

    def last_job(self):
        return self.json("jobs")[-1]

    def backend(self, name):
        return next(backend for backend in self.json("backends") if backend["name"] == name)

    def await_backend(self, name, state):
        wait_until(lambda: self.backend(name)["state"] == state, f"backend {name} to be {state}")
        return self.backend(name)

    def await_log(self, job_id, text):
        wait_until(lambda: text in self.berth("logs", job_id).stdout, f"{text!r} in the log")

    def docker_http(self, method, path, body=None, headers=(), *, read_only=False, parse=True):
        """One request to Docker's API. A stream of JSON needs parse=False."""
        where = self.folder / "docker-read-only.sock" if read_only else self.docker_socket
        return self.http(method, path, body, headers, where=where, parse=parse)

    def http(self, method, path, body=None, headers=(), *, where=None, parse=True):
        connection = http.client.HTTPConnection("berth")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(3 * PATIENCE)
        connection.sock.connect(str(where or self.socket))
        try:
            sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method, path, sent, dict(headers))
            response = connection.getresponse()
            data = response.read()
        finally:
            connection.close()
        is_json = parse and response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(data) if is_json else data

    def resolver(self):
        return self.helper("resolver")

    def helper(self, name):
        """The pid of this node's resolver, relay or holder, by the name of the folder that it has open."""
        for held in Path("/proc").glob("[0-9]*/fd/4"):
            with contextlib.suppress(OSError):
                if held.readlink() == self.data / name:
                    return int(held.parts[2])
        return None

    def kill_keeper(self, instance):
        """One of this node's, even if an earlier daemon started it."""
        with socket.socket(socket.AF_UNIX) as probe:
            folder = os.open(next(self.data.glob(f"keepers/*/live/{instance}")), os.O_PATH)
            probe.connect(f"/proc/self/fd/{folder}/socket")
            os.close(folder)
            workload = json.loads(probe.recv(4096)[4:])["pid"]
        os.kill(int(Path(f"/proc/{workload}/stat").read_text().split()[3]), signal.SIGKILL)

    def kept_instances(self):
        return sorted(
            path.name for where in ("keepers/*", "backends/*/instances") for path in self.data.glob(f"{where}/live/*")
        )

    def end_work(self):
        if not self.kept_instances():
            return
        if self.process.poll() is not None:
            self.start()
        for project in {row["project"] for row in self.json("ps")}:
            self.berth("-p", project, "down")
        if "strays" in self.json("nodes")[0]:
            self.berth("nodes", "sweep", self.json("nodes")[0]["id"])
        for job in self.json("jobs"):
            if job["outcome"] in UNENDED:
                self.berth("abort", "-s", "KILL", job["id"])
        wait_until(lambda: not self.kept_instances(), "the node's instances to be destroyed")

    def close(self):
        try:
            self.end_work()
        finally:
            if self.own_namespace:
                self.namespace.close()
            elif self.process:
                self.stop()
            # One that outlived a killed daemon.
            for pid in filter(None, map(self.helper, ("resolver", "relay", "docker-api"))):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
