# SPDX-License-Identifier: Apache-2.0
"""An emulated machine with no network card, which boots a root folder and runs the scripts that it is sent."""

import base64
import shutil
import socket
import subprocess

from .builds import run
from .processes import SOURCE, end, wait_until

SECONDS = 240
AGENT = """#!/bin/sh
until [ -e /dev/vport0p1 ] || [ -e /dev/vport1p1 ]; do sleep 0.1; done
exec 3<>"$(echo /dev/vport?p1)"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root DEBIAN_FRONTEND=noninteractive
echo ready >&3
while read -r script <&3; do
  echo "$script" | base64 -d >/run/script
  timeout $SECONDS sh -e /run/script </dev/null >/run/script.out 2>&1 3>&-
  echo "$? $(base64 -w 0 /run/script.out)" >&3
done
"""
MACHINES = {
    "amd64": ("qemu-system-x86_64 -M q35 -cpu Nehalem", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt -cpu cortex-a57", "ttyAMA0"),
}


class Guest:
    def __init__(self, folder, architecture="amd64"):
        self.folder, self.root, self.architecture = folder, folder / "root", architecture
        self.process = self.link = None

    def add_kernel(self, *options):
        """Debian's cloud kernel, which can mount an NVMe disk with no initramfs. The options are for debian-root."""
        unpacked = self.folder / "kernel"
        package = f"linux-image-cloud-{self.architecture}"
        run(SOURCE / "packaging/debian-root", *options, "--arch", self.architecture, unpacked, package)
        (modules,) = unpacked.glob("lib/modules/*")
        shutil.copytree(modules, self.root / "lib/modules" / modules.name, symlinks=True)
        run("depmod", "--basedir", self.root, modules.name)

    def write(self, path, text, mode=0o644):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def boot(self, *arguments):
        """Something in the root must start /agent."""
        self.write("/agent", AGENT.replace("$SECONDS", str(SECONDS)), 0o755)
        run("mke2fs", "-q", "-t", "ext4", "-d", self.root, self.folder / "disk", "8G")
        machine, console = MACHINES[self.architecture]
        (kernel,) = self.folder.glob("kernel/boot/vmlinuz-*")
        line = f"root=/dev/nvme0n1 rootwait rw console={console} quiet mitigations=off {' '.join(arguments)}"
        devices = ["nvme,drive=disk,serial=1", "virtio-serial-pci", "virtserialport,chardev=agent"]
        command = [*machine.split(), "-accel", "tcg", "-m", "2048", "-nodefaults", "-display", "none"]
        command += ["-kernel", kernel, "-append", line, "-serial", "file:console"]
        command += ["-drive", "file=disk,id=disk,format=raw,if=none,cache=unsafe"]
        command += ["-chardev", "socket,id=agent,path=agent,server=on"]
        command += [word for device in devices for word in ("-device", device)]
        self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        link = socket.socket(socket.AF_UNIX)
        wait_until(lambda: link.connect_ex(str(self.folder / "agent")) == 0, "the emulator")
        link.settimeout(2 * SECONDS)
        self.link = link.makefile("rw")
        return self.await_boot()

    def await_boot(self):
        assert self.hear() == "ready"
        return self

    def hear(self):
        try:
            return self.link.readline().rstrip("\n")
        except TimeoutError:
            raise TimeoutError((self.folder / "console").read_text(errors="replace")[-4000:]) from None

    def send(self, script):
        print(base64.b64encode(script.encode()).decode(), file=self.link, flush=True)

    def sh(self, script):
        """Returns both of its streams. It must succeed."""
        self.send(script)
        code, _, output = self.hear().partition(" ")
        text = base64.b64decode(output).decode(errors="replace")
        assert code == "0", f"{script}: {text}\n{self.sh('journalctl --lines 40 2>&1 || true')}"
        return text

    def reboot(self):
        self.send("systemctl reboot; sleep 600")
        while self.hear() != "ready":
            continue

    def close(self):
        if self.process:
            end(self.process)
