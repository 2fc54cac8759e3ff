# SPDX-License-Identifier: Apache-2.0
"""A small disk of a test's own."""

import contextlib
import errno
import os
import subprocess

from .processes import wait_until

MIB = 1 << 20


class Disk:
    """Real ext4 or btrfs, on a loop device."""

    def __init__(self, folder, mebibytes, kind="ext4"):
        self.folder, self.image = folder, folder.with_name(f"{folder.name}.img")
        folder.mkdir(parents=True)
        self.image.touch()
        os.truncate(self.image, mebibytes * MIB)
        make = {"ext4": ["mke2fs", "-t", "ext4", "-b", "4096"], "btrfs": ["mkfs.btrfs"]}[kind]
        subprocess.run([*make, "-q", self.image], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["mount", "-o", "loop", self.image, folder], check=True)

    def free(self):
        status = os.statvfs(self.folder)
        return status.f_bavail * status.f_frsize

    def fill(self, leaving=0):
        """With nothing left, not even the blocks that are kept for root."""
        with open(self.folder / "filler", "ab", buffering=0) as filler:
            if leaving:
                os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), self.free() - leaving)
            for size in () if leaving else (MIB, 4096):
                try:
                    while filler.write(bytes(size)):
                        continue
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                os.fsync(filler.fileno())

    def empty(self):
        (self.folder / "filler").unlink()

    def close(self):
        with contextlib.suppress(TimeoutError):
            wait_until(
                lambda: subprocess.run(["umount", self.folder], capture_output=True, check=False).returncode == 0,
                "the disk to be idle",
                3,
            )
            return
        subprocess.run(["umount", "--lazy", self.folder], check=True)
