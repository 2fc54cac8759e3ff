# SPDX-License-Identifier: Apache-2.0
"""The same steps on a Compose project, taken with Docker Compose or with berth."""

import http.client
import json
import os
import subprocess
import tarfile
import time

import yaml

from .node import BERTH
from .processes import PATIENCE

# A shell that is PID 1 ignores SIGTERM unless it has a trap. A shell that loses its `sleep` fails.
IDLE = "sleep 900 & wait $! 2>/dev/null"
TRAP = "trap 'exit 0' TERM"


def box(script="", **keys):
    """A service that runs a script, and then stays."""
    return once(f"{TRAP}\n{script}\n{IDLE}", **keys)


def once(script, **keys):
    """A service that runs a script and ends. The script is the shell's, so Compose interpolates nothing in it."""
    command = ["sh", "-c", script.replace("$", "$$")]
    return {"image": "box:1", "pull_policy": "never", "stop_grace_period": "1s", "command": command, **keys}


def serve(text="hello", port=80):
    """A script that leaves a web server behind."""
    return f"mkdir -p /www; echo {text} >/www/index.html; httpd -p {port} -h /www"


def healthy_if(script, **keys):
    return {"test": script, "interval": "200ms", "retries": 100, **keys}


def eventually(observe, expected):
    deadline = time.monotonic() + PATIENCE
    while (seen := observe()) != expected and time.monotonic() < deadline:
        time.sleep(0.1)
    assert seen == expected


def http_get(namespace, host, port, path="/", seconds=3):
    """The status and the text of the answer, or None and the error."""
    connection = http.client.HTTPConnection(host)
    try:
        connection.sock = namespace.socket()
        connection.sock.settimeout(seconds)
        connection.sock.connect((host, port))
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode().strip()
    except (OSError, http.client.HTTPException) as error:
        return None, repr(error)
    finally:
        connection.close()


class Stack:
    """A project in a folder of its own, on a Site. Each step is what a user would type there."""

    def __init__(self, site, name):
        self.site, self.name = site, name
        self.folder = site.folder / name
        self.folder.mkdir()
        self.env = {}

    def write(self, name, content):
        """A dictionary is written as YAML."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))

    def call(self, *command, check=True):
        """Its `stdout` holds both streams."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "PWD": str(self.folder), **self.site.env, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3 * PATIENCE,
            check=False,
        )
        assert not check or done.returncode == 0, f"{command} exited {done.returncode}: {done.stdout}"
        return done

    def do(self, *arguments, **options):
        """A command that both spell alike, such as `restart app` or `down -v`."""
        return self.call(*self.program, *arguments, **options)

    def up(self, services=None, *flags, wait=True, check=True, **sections):
        """With no services, it uses the files that are there."""
        if services:
            self.write("compose.yaml", {"services": services, **sections})
        return self.do(*self.up_command, *(["--wait"] if wait else []), *flags, check=check)

    def sh(self, service, script, *flags, replica=None):
        picked = [self.replica_flag, replica] if replica else []
        return self.do(*self.exec_command, *picked, *flags, service, "sh", "-c", script).stdout.strip()

    def crash(self, service):
        """Makes a `box` fail. The exec may end with it."""
        self.do(*self.exec_command, service, "sh", "-c", "until killall -9 sleep; do usleep 50000; done", check=False)

    def fetch(self, service, address):
        """What a service gets from a web server."""
        return self.sh(service, f"timeout 2 wget -qO- http://{address}/ 2>/dev/null || echo no answer").strip()

    def get(self, port):
        """What another machine on the LAN gets from a published port."""
        status, text = http_get(self.site.peer, self.site.address, port)
        return text if status == 200 else status or "no answer"

    def await_logs(self, service, count):
        eventually(lambda: min(len(self.logs(service)), count), count)
        return self.logs(service)

    def states(self):
        """By service: `running`, with its health if it has a check, `exited CODE` or `waiting`, for each replica."""
        found = {}
        for service, state in self.replicas():
            found.setdefault(service, []).append(state)
        return {service: ", ".join(sorted(states)) for service, states in found.items()}

    def await_states(self, **expected):
        eventually(lambda: {name: state for name, state in self.states().items() if name in expected}, expected)

    def output(self, service, code=0):
        """The log of one that ends."""
        eventually(lambda: self.states().get(service, "").startswith("exited"), True)
        text = "\n".join(self.logs(service))
        assert self.states()[service] == f"exited {code}", text
        return text

    def differs(self, entry, *, docker, berth, of_the_node=False):
        """The value that is right here, for a difference with this heading in docs/reference/docker-differences.md.

        One that is `of_the_node` shows with Compose as berth's client too."""
        assert docker != berth, entry
        is_berths = isinstance(self, BerthStack) or (isinstance(self, ComposeOnBerthStack) and of_the_node)
        return berth if is_berths else docker


class DockerStack(Stack):
    up_command = ("up", "--detach")
    exec_command = ("exec", "-T")
    replica_flag = "--index"

    @property
    def program(self):
        """Given `-p`, Compose would not read the file for `stop` and `down`. The folder has the project's name."""
        return self.site.compose, "--ansi", "never"

    def admin(self, *arguments, **options):
        """A command of `docker` itself."""
        return self.call(*self.site.client, *arguments, **options)

    def logs(self, service, **options):
        """Not Compose's own command, which mixes its warnings in."""
        return self.admin("logs", f"{self.name}-{service}-1", **options).stdout.splitlines()

    def containers(self, service=None):
        labels = [f"project={self.name}", *([f"service={service}"] if service else [])]
        ids = self.admin("ps", "-aq", *(f"--filter=label=com.docker.compose.{it}" for it in labels)).stdout.split()
        return json.loads(self.admin("inspect", *ids).stdout) if ids else []

    def replicas(self):
        for container in self.containers():
            state = container["State"]
            health = state.get("Health", {}).get("Status", "")
            words = {"running": f"running {health}".strip(), "exited": f"exited {state['ExitCode']}"}
            yield container["Config"]["Labels"]["com.docker.compose.service"], words.get(state["Status"], "waiting")

    def restarts(self, service):
        return self.containers(service)[0]["RestartCount"]

    def details(self, service):
        """All that a user is shown about a service."""
        return json.dumps([container["State"] for container in self.containers(service)])

    def volumes(self):
        return self.admin("volume", "ls", "-q").stdout.split()

    def read_volume(self, volume, name):
        return self.admin("run", "--rm", "--pull=never", "-v", f"{volume}:/v", "box:1", "cat", f"/v/{name}").stdout

    def remove(self):
        if ids := [container["Id"] for container in self.containers()]:
            self.admin("rm", "--force", "--volumes", *ids)


class ComposeOnBerthStack(DockerStack):
    """Docker's own tools, with berth as their engine."""


class BerthStack(Stack):
    up_command = ("apply",)
    exec_command = ("exec",)
    replica_flag = "--replica"

    @property
    def program(self):
        return BERTH, "-p", self.name

    def admin(self, *arguments, **options):
        return self.call(BERTH, *arguments, **options)

    def logs(self, service, **options):
        return self.do("logs", service, **options).stdout.splitlines()

    def rows(self, service=None):
        return [row for row in self.site.node.json("-p", self.name, "ps") if service in (None, row["name"])]

    def replicas(self):
        for row in self.rows():
            if row["state"] == "running":
                yield row["name"], f"running {row['health']}".removesuffix(" none")
            elif row["state"] in ("exited", "failed", "stopped"):
                yield row["name"], f"exited {row['exit_code']}"
            else:
                yield row["name"], "waiting"

    def restarts(self, service):
        return self.rows(service)[0]["restarts"]

    def details(self, service):
        return json.dumps(self.rows(service))

    def volumes(self):
        return [volume["full_name"] for volume in self.site.node.json("volume", "ls")]

    def read_volume(self, volume, name):
        self.admin("volume", "export", volume, "volume.tar")
        with tarfile.open(self.folder / "volume.tar") as tar:
            return next(tar.extractfile(it).read().decode() for it in tar if it.name.removeprefix("./") == name)

    def remove(self):
        if self.rows():
            self.do("down")
