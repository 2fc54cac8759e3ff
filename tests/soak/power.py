# SPDX-License-Identifier: Apache-2.0
"""Cuts an emulated host off in mid-write, boots it on the same disk, and checks that all it acknowledged is there."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import threading

from harness.processes import SOURCE, children_of, scratch_folder

BACKENDS = ["native", "docker"]
KINDS = ["image", "volume", "apply", "job"]


def boot(folder, backend, told, cut_after, delay):
    """Cuts it off that long after it acknowledges a change of that kind, if one is given, once each kind is under way.

    Adds to `told` what the host acknowledges, and returns its complaints.
    """
    last = cut_after is None
    (folder / "told.json").write_text(json.dumps({"backend": backend, "lines": told, "last": last}))
    ours = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("BERTH_")]
    inside = ["env", *ours, "BERTH_TEST_PATIENCE=120", "PYTHONPATH=tests:tests/tools", sys.executable, "-B", "-u"]
    command = ["tests/tools/kvm-host", *inside, "tests/soak/power_guest.py", folder]
    env = {**os.environ, "KVM_HOST_DISK": str(folder / "disk"), "KVM_HOST_MIB": "1024"}
    other, begun, cutter = [], set(), None
    with subprocess.Popen(
        command, cwd=SOURCE, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as host:

        def cut():
            for timeout in children_of(host.pid):
                for qemu in children_of(timeout):
                    os.kill(qemu, signal.SIGKILL)

        for line in host.stdout:
            if not line.endswith("\n"):
                break
            (told if line.startswith(("asked ", "done ")) else other).append(line.strip())
            begun |= set(line.split()[1:2]) if line.startswith("asked ") else set()
            if line.startswith(f"done {cut_after} ") and begun == set(KINDS) and not cutter:
                (cutter := threading.Timer(delay, cut)).start()
    ended_well = host.returncode == 0 if last else cutter is not None
    return [] if ended_well and other == ["checked"] else other or ["it ended without a word"]


def survives(backend, options):
    told, dice = [], random.Random(options.seed)
    with scratch_folder() as folder:
        for cuts in range(options.cuts + 1):
            kind = KINDS[(KINDS.index(options.first) + cuts) % len(KINDS)] if cuts < options.cuts else None
            # At once, before any later sync can hide a missing one; and then at any moment.
            if complaints := boot(folder, backend, told, kind, 0 if cuts < len(KINDS) else 2 * dice.random()):
                print(*told[-12:], f"{backend}, after {cuts} power cuts:", *complaints, sep="\n")
                return False
    acknowledged = sum(line.startswith("done") for line in told)
    print(f"{backend}: {options.cuts} power cuts, {acknowledged} acknowledged changes, 0 violations")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=10, help="for each backend (default 10)")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--first", choices=KINDS, default=KINDS[0], help="the change that the first cut follows")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    return 0 if all(survives(backend, options) for backend in options.backends) else 1


if __name__ == "__main__":
    sys.exit(main())
