# SPDX-License-Identifier: Apache-2.0
"""A machine on a LAN that runs Compose projects, with Docker or with berth, and has the same images either way."""

import contextlib
import io
import shutil
import signal
import struct
import tarfile

from oci_cases import entry, file, folder

from .builds import run
from .clients import compose_program, docker_cli
from .engine import Engine
from .images import Image
from .machine import Machine
from .node import Node
from .processes import Namespace
from .registries import ScriptedServer, make_certificate
from .roots import debian_root
from .runtimes import RUNTIMES, with_runtimes
from .stacks import BerthStack, ComposeOnBerthStack, DockerStack
from .upstream import Upstream

BOXES = {
    "box:1": {},
    "preset:1": {
        "Env": ["PATH=/bin", "BAKED=image"],
        "Entrypoint": ["echo", "entrypoint"],
        "Cmd": ["echo", "command"],
    },
    "data:1": {"Volumes": {"/seeded": {}}},
}
SEEDED = [folder("seeded", 0o700, uid=1000, gid=50), file("seeded/file", "from the image\n")]
NET_ADMIN = struct.pack("<5I", 0x02000001, 1 << 12, 0, 0, 0).decode()


def make_deb(path):
    """Debian's nginx, python3 and getent, a set-uid `id` and a `grep` with the file capability NET_ADMIN."""
    shutil.copy(debian_root("nginx-light", "python3", "libc-bin", "dash", "coreutils", "grep", "busybox"), path)
    with tarfile.open(path) as root:
        programs = {name: root.extractfile(f".{name}").read() for name in ("/usr/bin/id", "/bin/grep")}
    capable = {"SCHILY.xattr.security.capability": NET_ADMIN}
    with tarfile.open(path, "a") as root:
        for info, data in (
            entry("./setuid-id", tarfile.REGTYPE, 0o4755, programs["/usr/bin/id"]),
            entry("./capable-grep", tarfile.REGTYPE, 0o755, programs["/bin/grep"], pax_headers=capable),
        ):
            root.addfile(info, io.BytesIO(data))
    return path


class Site:
    """The LAN has a web server, and a DNS server that knows `nas.lan.test` and `printer.other.test`."""

    address, peer_address = "192.0.2.1", "192.0.2.2"

    def __init__(self, folder):
        self.folder, self.stacks, self.has_deb = folder, [], False
        self.closers = contextlib.ExitStack()

    def own(self, thing):
        return self.closers.enter_context(contextlib.closing(thing))

    def start(self):
        self.peer = self.own(Namespace())
        self.machine = self.own(Machine(self.folder, f"nameserver {self.peer_address}\nsearch lan.test\n"))
        self.machine.connect_to(self.peer, self.address, self.peer_address)
        self.own(
            Upstream(self.peer, (self.peer_address, 53), self.peer_address, ("nas.lan.test", "printer.other.test"))
        )
        self.own(ScriptedServer(self.peer, 80, lambda _: (200, {}, b"from the LAN\n"), "0.0.0.0"))
        self.own(ScriptedServer(self.machine, 9100, lambda _: (200, {}, b"from the node\n"), "0.0.0.0"))
        self.start_daemon()
        for name, config in BOXES.items():
            self.load_oci(Image(SEEDED, **config).save(self.folder / "image.tar"), name)
        return self

    def need_deb(self):
        if not self.has_deb:
            self.load_root(make_deb(self.folder / "image.tar"), "deb:1")
            self.has_deb = True

    def project(self, name):
        self.stacks.append(self.stack_type(self, name))
        return self.stacks[-1]

    def clear(self):
        """Removes what a case made."""
        while self.stacks:
            stack = self.stacks.pop()
            stack.env = {}
            stack.remove()
            shutil.rmtree(stack.folder)
        self.prune()

    def close(self):
        self.closers.close()


class DockerSite(Site):
    stack_type = DockerStack

    def start_daemon(self):
        self.compose = compose_program()
        self.engine = self.own(Engine(self.folder / "engine", self.machine)).start()
        self.client = self.engine.client
        self.env = {"DOCKER_HOST": self.engine.host, "DOCKER_CONFIG": str(self.folder), "HOME": str(self.folder)}

    def load_oci(self, tar, name):
        run("skopeo", "copy", "--dest-daemon-host", self.engine.host, f"oci-archive:{tar}", f"docker-daemon:{name}")

    def load_root(self, tar, name):
        self.engine.docker("import", tar, name)

    def prune(self):
        self.engine.docker("network", "prune", "--force")
        self.engine.docker("volume", "prune", "--force")

    def restart_daemon(self):
        self.engine.stop()
        self.engine.start()

    # An engine takes its containers down with it, and cannot tell the two apart.
    reboot = restart_daemon


class BerthSite(Site):
    stack_type = BerthStack

    def __init__(self, folder, backend):
        super().__init__(folder)
        self.backend = backend

    def start_daemon(self):
        self.certificate, key = make_certificate(self.folder, "node", self.address)
        self.engine = self.own(Engine(self.folder / "engine", self.machine)) if self.backend == "docker" else None
        api = {"listen": f"{self.address}:7410", "tls": {"cert": str(self.certificate), "key": str(key)}}
        compute = {"allow": [self.backend], "allow_compute_exec": True}
        if self.backend == "oci":
            compute = with_runtimes(backends={"oci": RUNTIMES["runc"]}, **compute)
        host = self.engine and self.engine.start().host
        self.node = self.own(Node(self.folder / "node", host, self.machine, api=api, compute=compute)).start()
        self.env = {name: self.node.env[name] for name in ("BERTH_HOST", "DOCKER_CONFIG")}

    def load_oci(self, tar, name):
        self.node.berth("image", "import", tar, name)

    load_root = load_oci

    def prune(self):
        for kind in ("volume", "network"):
            if names := {record["full_name"] for record in self.node.json(kind, "ls")} - {"bridge"}:
                self.node.berth(kind, "rm", *names)

    def restart_daemon(self):
        self.node.stop()
        self.node.start()

    def reboot(self):
        self.node.stop(signal.SIGKILL)
        if self.engine:
            self.engine.stop()
        self.machine.reboot()
        if self.engine:
            self.engine.start()
        self.node.start()


class ComposeOnBerthSite(BerthSite):
    stack_type = ComposeOnBerthStack

    def start_daemon(self):
        super().start_daemon()
        self.compose, self.client = compose_program(), [docker_cli()]
        self.env = {name: self.node.docker_env[name] for name in ("DOCKER_HOST", "DOCKER_CONFIG")}
        self.env["HOME"] = str(self.folder)

    def prune(self):
        self.node.docker("network", "prune", "--force")
        self.node.docker("volume", "prune", "--force", "--all")
