# SPDX-License-Identifier: Apache-2.0
"""Prints a tar of a volume that a microVM has written, for freeze.py. It needs a KVM that works."""

import base64
import contextlib
import subprocess

from harness.images import Image
from harness.node import Node
from harness.processes import scratch_folder

SMALL = {"backends": {"vmm": {"volume_gib": 1}}}

with scratch_folder() as scratch, contextlib.closing(Node(scratch, compute=SMALL)) as node:
    node.start().berth("image", "import", Image().save(scratch / "busybox.tar"), "busybox")
    node.sh("echo precious >/data/file; chown 7:8 /data/file", "--backend", "vmm", "-v", "old:/data")
    pack = ["tar", "--sparse", "--numeric-owner", "-cJ", "backends/vmm/volumes"]
    # An emulated host has only its output to give.
    print(base64.b64encode(subprocess.check_output(pack, cwd=node.data)).decode())
