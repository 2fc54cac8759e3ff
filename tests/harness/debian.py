# SPDX-License-Identifier: Apache-2.0
"""A clean Debian root, booted under systemd in a container."""

import shutil
import signal
import subprocess

from .builds import run
from .processes import PATIENCE, SOURCE, children_of, end, wait_until


class Debian:
    """It sees nothing of this machine's but `/given`, and has no network."""

    def __init__(self, folder, packages):
        self.root, self.given, self.log = folder / "root", folder / "given", folder / "console"
        self.given.mkdir()
        run(SOURCE / "packaging/debian-root", "--configured", self.root, "systemd-sysv", *packages)
        # The kernel is shared, and what these would set belongs to the machine.
        for unit in ("systemd-sysctl", "systemd-binfmt", "systemd-modules-load", "console-getty"):
            (self.root / f"etc/systemd/system/{unit}.service").symlink_to("/dev/null")
        self.process = self.pid = None

    def give(self, path):
        """Returns its path inside."""
        shutil.copy(path, self.given)
        return f"/given/{path.name}"

    def boot(self):
        with open(self.log, "ab") as log:
            command = [SOURCE / "tests/tools/boot-container", self.root, self.given]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def up():
            assert self.process.poll() is None, self.log.read_text()
            inits = [init for child in children_of(self.process.pid) for init in children_of(child)]
            self.pid = inits[0] if inits else None
            return self.pid and self.sh("systemctl is-system-running", check=False).stdout in (
                "running\n",
                "degraded\n",
            )

        wait_until(up, "systemd to boot", 3 * PATIENCE)
        return self

    def sh(self, script, check=True):
        enter = ["nsenter", "--target", str(self.pid), "--all", "--root", "--wd", "env", "-i"]
        env = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive", "HOME=/root"]
        done = subprocess.run([*enter, *env, "sh", "-ec", script], capture_output=True, text=True, check=False)
        assert not check or done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done

    def close(self):
        if self.process:
            end(self.process, signal.SIGTERM)
