# SPDX-License-Identifier: Apache-2.0
"""An emulated Debian 13 with systemd, and berth's packages in /root, not yet installed."""

import contextlib
import shutil

from .builds import run
from .guest import Guest
from .node import Node
from .packages import needs
from .processes import SOURCE, scratch_folder

# For packages that were built on Debian 12.
RENAMED = {name: f"{name}t64" for name in ("libssl3", "libarchive13", "libcurl4")}
BASE = ["systemd-sysv", "udev", "dbus", "kmod", "iproute2", "busybox-static"]


@contextlib.contextmanager
def unbooted_server(packages, tools, images):
    """`packages` are the files of berth's, `tools` the names of Debian's, and `images` are archives by their names."""
    theirs = {RENAMED.get(it, it) for file in packages for it in needs(file) if not it.startswith("berth")}
    with scratch_folder() as path, contextlib.closing(Guest(path)) as guest:
        options = ["--configured", "--suite", "trixie", "--mixed"]
        run(SOURCE / "packaging/debian-root", *options, guest.root, *BASE, *tools, *theirs)
        guest.add_kernel("--suite", "trixie")
        for file in packages:
            shutil.copy(file, guest.root / "root")
        # An emulated processor would take minutes to unpack the images.
        with contextlib.closing(Node(path / "importer")) as importer:
            importer.start()
            for name, archive in images.items():
                importer.berth("image", "import", archive, name)
        importer.data.rename(guest.root / "var/lib/berth")
        guest.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
        guest.write(
            "/etc/systemd/system/agent.service", "[Service]\nExecStart=/agent\n[Install]\nWantedBy=multi-user.target"
        )
        run("systemctl", "--root", guest.root, "enable", "agent")
        run("systemctl", "--root", guest.root, "mask", "systemd-networkd-wait-online", "getty.target", "timers.target")
        yield guest
