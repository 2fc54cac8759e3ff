# SPDX-License-Identifier: Apache-2.0
"""Processes, network namespaces, and waiting."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERTH_BUILD", SOURCE / "build")).resolve()
# An emulated host is that much slower.
PATIENCE = float(os.environ.get("BERTH_TEST_PATIENCE", "20"))
# And a guest inside it needs this many times a workload's own short time limits.
SLOWNESS = int(os.environ.get("BERTH_TEST_SLOWNESS", "1"))
# tests/sanitize sets this, since time and memory are then no measure of anything.
SANITIZED = "BERTH_TEST_SANITIZED" in os.environ
CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def scratch_folder():
    # /tmp may be a tmpfs, which older kernels cannot use as an overlay's upper layer.
    with tempfile.TemporaryDirectory(prefix="berth-test-", dir=os.environ.get("TMPDIR", "/var/tmp")) as path:
        yield Path(path)


def wait_until(condition, what, seconds=PATIENCE):
    """Returns the first true value of condition()."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"gave up waiting for {what}")
        # Most conditions start a program, so a long wait would otherwise take a core from the other tests.
        time.sleep(min(0.01 + waited / 5, 0.2))
    return value


def end(process, how=signal.SIGTERM):
    if process.poll() is None:
        process.send_signal(how)
    try:
        return process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


def idle_keepers(pids):
    """The last exec's keeper stays for the next, and a spare one waits for the next instance."""
    idle = {title: pid for pid in pids for title in command_line(pid)[1:2] if not children_of(pid)}
    return [idle[title] for title in ("execs", "spare-for-a-start") if title in idle]


def children_of(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        try:
            found += map(int, (task / "children").read_text().split())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    except (FileNotFoundError, ProcessLookupError):
        return []


def socket_in(network, kind=socket.SOCK_STREAM, family=socket.AF_INET, protocol=0):
    """`network` is the path of a network namespace."""

    def make():
        with open(network) as target:
            assert ctypes.CDLL(None).setns(target.fileno(), CLONE_NEWNET) == 0
        return socket.socket(family, kind, protocol)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


class Namespace:
    """A network namespace with loopback up, and the processes started in it."""

    kinds = ("--net",)

    def __init__(self):
        hold = ["unshare", *self.kinds, "sh", "-c", "ip link set lo up && echo && exec cat"]
        self.holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline(), "cannot make a network namespace"
        self.path = f"/proc/{self.holder.pid}/ns/net"
        self.started = []

    def argv(self, *command):
        return ["nsenter", f"--net={self.path}", *map(str, command)]

    def run(self, *command, check=True):
        return subprocess.run(self.argv(*command), check=check, capture_output=True, text=True, timeout=PATIENCE)

    def start(self, *command, log, **options):
        with open(log, "ab") as output:
            process = subprocess.Popen(
                self.argv(*command), stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
            )
        self.started.append(process)
        return process

    def socket(self, kind=socket.SOCK_STREAM, family=socket.AF_INET, protocol=0):
        return socket_in(self.path, kind, family, protocol)

    def answers(self, host, port):
        with self.socket(family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.settimeout(1)
            return probe.connect_ex((host, port)) == 0

    def connect_to(self, other, own_address, other_address):
        """Joins two namespaces by a link, on a /24."""
        self.run("ip", "link", "add", "lan", "type", "veth", "peer", "name", "lan", "netns", other.holder.pid)
        for side, address in ((self, own_address), (other, other_address)):
            side.run("ip", "address", "add", f"{address}/24", "dev", "lan")
            side.run("ip", "link", "set", "lan", "up")

    def close(self):
        for process in reversed(self.started):
            end(process)
        self.holder.communicate()
