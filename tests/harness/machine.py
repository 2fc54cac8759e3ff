# SPDX-License-Identifier: Apache-2.0
"""A stand-in for a whole machine, which can be rebooted."""

import contextlib
import os
import signal
import uuid
from pathlib import Path

from .processes import Namespace, children_of, command_line, wait_until


class Machine(Namespace):
    """Its own network and mounts, with its own boot id and resolv.conf. Mounts below `folder` propagate."""

    kinds = ("--net", "--mount")

    def __init__(self, folder, resolv_conf="nameserver 127.0.0.1\n"):
        super().__init__()
        self.boot_id = folder / "boot_id"
        self.boot_id.write_text(f"{uuid.uuid4()}\n")
        (folder / "resolv.conf").write_text(resolv_conf)
        self.run("mount", "--bind", self.boot_id, "/proc/sys/kernel/random/boot_id")
        self.run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
        self.run("mount", "--bind", "--make-shared", folder, folder)

    def argv(self, *command):
        return super().argv(f"--mount=/proc/{self.holder.pid}/ns/mnt", *command)

    def processes(self):
        """All that was started on it, and all that those started, even if their parents have gone."""
        mounts, found = os.readlink(f"/proc/{self.holder.pid}/ns/mnt"), []
        for link in Path("/proc").glob("[0-9]*/ns/mnt"):
            with contextlib.suppress(OSError):
                if os.readlink(link) == mounts and int(link.parts[2]) != self.holder.pid:
                    found.append(int(link.parts[2]))
        for pid in found:
            found += [child for child in children_of(pid) if child not in found]
        return found

    def reboot(self):
        """Ends everything with no warning, and forgets what only the kernel knew. It starts nothing again."""
        # All are stopped first, so that none sees another end and makes a note of it.
        stopped = set()
        while more := set(self.processes()) - stopped:
            send(more, signal.SIGSTOP)
            stopped |= more
        send(stopped, signal.SIGKILL)
        wait_until(lambda: not any(map(command_line, stopped)), "everything to end")
        self.run("sh", "-c", "nft flush ruleset; ip link delete berth0; ip route flush type unreachable", check=False)
        self.boot_id.write_text(f"{uuid.uuid4()}\n")


def send(pids, how):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)
