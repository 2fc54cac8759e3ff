# SPDX-License-Identifier: Apache-2.0
"""What the benchmarks share."""

import contextlib
import os
import re
import shutil
import socket
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.engine import Engine
from harness.node import BERTH, Node
from harness.processes import children_of
from harness.projects import Project

LONG = 900


@dataclass
class Figure:
    """berth's number, the one that it is held against, and the bound on the first over the second."""

    what: str
    unit: str
    ours: float
    theirs: float | None = None
    most: float | None = None
    least: float | None = None

    @property
    def missed(self):
        ratio = self.ours / self.theirs if self.theirs else None
        return ratio is not None and not (self.least or 0) <= ratio <= (self.most or ratio)

    def __str__(self):
        text = f"{self.what:58}{self.ours:10.2f}"
        if self.theirs is None:
            return f"{text} {self.unit}"
        bound = f"at most {self.most:.3g}" if self.most else f"at least {self.least:.3g}" if self.least else ""
        verdict = f"({bound}: {'MISSED' if self.missed else 'met'})" if bound else ""
        return f"{text} /{self.theirs:10.2f} {self.unit:5} = {self.ours / self.theirs:.3f} {verdict}"


class Bench:
    """One benchmark's folder, and all that it starts."""

    def __init__(self, folder, stack, alone):
        self.folder, self.stack, self.alone = folder, stack, alone
        self.root = folder / "rootfs"
        (self.root / "bin").mkdir(parents=True)
        shutil.copy("/bin/busybox", self.root / "bin")
        for applet in ("true", "sleep", "sh"):
            (self.root / "bin" / applet).symlink_to("busybox")
        self.tar = folder / "rootfs.tar"
        with tarfile.open(self.tar, "w") as archive:
            archive.add(self.root, ".")

    def closing(self, thing):
        return self.stack.enter_context(contextlib.closing(thing))

    def engine(self, namespace=None):
        engine = self.closing(Engine(self.folder / "docker", namespace)).start()
        engine.docker("import", self.tar, "bench")
        return engine

    def node(self, engine=None, **more):
        compute = {"allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300", **more}
        node = self.closing(Node(self.folder / "node", engine and engine.host, compute=compute)).start()
        node.berth("image", "import", self.tar, "bench")
        return node


def sleepers(count, **keys):
    return {"image": "bench", "command": ["sleep", "3600"], "stop_signal": "KILL", "scale": count, **keys}


def start(node, count):
    """Returns when the node has said of each replica that it runs. `apply --wait` would then watch them for 250 ms."""
    with socket.socket(socket.AF_UNIX) as events:
        events.settimeout(LONG)
        events.connect(str(node.socket))
        events.sendall(b"GET /api/events HTTP/1.1\r\nHost: berth\r\n\r\n")
        lines = events.makefile("rb")
        lines.readline()
        Project(node, "bench").apply({"app": sleepers(count)}, wait=False)
        while count:
            count -= b"replica.running" in lines.readline()


def berth(node, *arguments):
    return [str(BERTH), "-H", node.env["BERTH_HOST"], *map(str, arguments)]


def milliseconds(argv):
    """Of a whole command."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(argv[0], argv, os.environ, file_actions=quiet), 0)
    if status != 0:
        sys.exit(f"{' '.join(argv)} failed")
    return (time.perf_counter() - started) * 1000


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def kibibytes(file, *keys):
    text = Path(file).read_text()
    return sum(int(re.search(rf"^{key}:\s+(\d+)", text, re.MULTILINE)[1]) for key in keys)


def pss(processes):
    return sum(kibibytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in processes)


def kernel_memory():
    return kibibytes("/proc/meminfo", "Slab", "KernelStack", "PageTables", "Percpu")


def family_of(pid):
    return [pid, *(each for child in children_of(pid) for each in family_of(child))]


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


def percent_of_a_core(processes, over):
    """From the kernel's count for each whole process, which includes threads that have ended."""

    def used():
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in processes)

    before = used()
    time.sleep(over)
    return (used() - before) / over * 100
