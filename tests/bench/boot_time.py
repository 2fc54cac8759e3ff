# SPDX-License-Identifier: Apache-2.0
"""Boots one kernel to a workload's first output under berth and under QEMU's microvm, and weighs berth's monitor."""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness.images import Image
from harness.node import BERTH, Node
from harness.processes import PATIENCE, children_of, wait_until

# The least that runs a command from the image under a writable layer, with the modules that berth's guests load.
QEMU_INIT = """#!/busybox sh
/busybox mkdir -p /dev /image /scratch /new
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t ext4 -o ro /dev/vda /image
/busybox mount -t ext4 /dev/vdb /scratch
/busybox mkdir -p /scratch/upper /scratch/work
/busybox mount -t overlay -o lowerdir=/image/data,upperdir=/scratch/upper,workdir=/scratch/work root /new
exec /busybox chroot /new /bin/sh -c 'echo booted; sleep 99'
"""
BERTH_RUN, QEMU, QEMU_UNPACKED = "berth run", "QEMU microvm", "QEMU microvm, given berth's unpacked kernel"


def qemu_commands(node, folder, arguments):
    cache = node.data / "backends/vmm"
    root = folder / "initramfs"
    root.mkdir()
    subprocess.run(["cpio", "--quiet", "-idF", next(cache.glob("kernel/initramfs-*"))], cwd=root, check=True)
    shutil.copy("/bin/busybox", root)
    (root / "init").write_text(QEMU_INIT)
    subprocess.run("find . | cpio --quiet -o -H newc >../initramfs.cpio", shell=True, cwd=root, check=True)
    subprocess.run(
        ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", folder / "scratch", "1G"], check=True, capture_output=True
    )
    command = [
        "qemu-system-x86_64",
        "-M",
        "microvm",
        "-enable-kvm",
        "-cpu",
        "host",
        "-m",
        "246",
    ]
    command += [
        "-nodefaults",
        "-no-user-config",
        "-display",
        "none",
        "-serial",
        "stdio",
        "-no-reboot",
        "-device",
        "virtio-rng-device",
    ]
    for name, path in [
        ("image", f"{next(cache.glob('images/sha256:*'))},readonly=on"),
        ("scratch", f"{folder}/scratch,snapshot=on"),
    ]:
        command += ["-drive", f"id={name},if=none,format=raw,file={path}", "-device", f"virtio-blk-device,drive={name}"]
    shared = [word for word in arguments.split() if not word.startswith(("earlycon", "keep_bootcon", "8250"))]
    command += ["-initrd", folder / "initramfs.cpio", "-append", " ".join(["console=ttyS0", *shared]), "-kernel"]
    return {
        QEMU: [*command, max(Path("/boot").glob("vmlinuz-*"))],
        QEMU_UNPACKED: [*command, next(cache.glob("kernel/vmlinux-*"))],
    }


def seconds_to_output(command):
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        booted = any(line.strip().endswith(b"booted") for line in process.stdout)
        taken = time.perf_counter() - started
        watchdog.cancel()
        process.terminate()
    return taken if booted else sys.exit(f"{command[0]} did not boot")


def monitor_kib(node):
    """All that is resident, but for the guest's RAM, after some work on every device."""
    work = "seq 200000 | tee /d/file; sync; ping -c 1 10.77.0.1; echo worked; sleep 600"
    job = node.detach(work, "--backend", "vmm", "-v", "data:/d")
    wait_until(lambda: "worked" in node.berth("logs", "--tail", 1, job).stdout, "the work")
    (pid,) = (pid for keeper in children_of(node.process.pid) for pid in children_of(keeper))
    mappings = re.findall(r"^Size: +(\d+).*?^Rss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S)
    return sum(rss for _, rss in sorted((int(size), int(rss)) for size, rss in mappings)[:-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each command (default 5)")
    runs = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as path,
        contextlib.closing(Node(Path(path) / "node")) as node,
    ):
        node.start().berth("image", "import", Image().save(Path(path) / "image.tar"), "busybox")
        arguments = node.sh("cat /proc/cmdline", "--backend", "vmm").stdout
        run = [BERTH, "-H", node.env["BERTH_HOST"], "run", "--backend", "vmm", "busybox", "sh", "-c", "echo booted"]
        commands = {BERTH_RUN: run, **qemu_commands(node, Path(path), arguments)}
        times = {name: [] for name in commands}
        for _ in range(runs + 1):
            for name, command in commands.items():
                wait_until(lambda: not node.kept_instances(), "the last VM to go")
                times[name].append(seconds_to_output(command))
                print(f"{name}: {times[name][-1]:.2f} s", file=sys.stderr)
        means = {name: statistics.mean(taken[1:]) for name, taken in times.items()}
        for name, mean in means.items():
            print(f"{name:46}{mean:7.2f} s   berth's over this: {means[BERTH_RUN] / mean:.2f}")
        memory = monitor_kib(node)
        print(f"the monitor's own memory: {memory} KiB")
    return "a target is missed" if means[BERTH_RUN] > 0.7 * means[QEMU] or memory > 5 * 1024 else 0


if __name__ == "__main__":
    sys.exit(main())
