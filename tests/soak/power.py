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


def boot(folder, told, last, dice):
    """Adds to `told` what the host acknowledges. Returns its complaints."""
    (folder / "told.json").write_text(json.dumps({"lines": told, "last": last}))
    inside = ["env", "BERTH_TEST_PATIENCE=120", "PYTHONPATH=tests:tests/tools", sys.executable, "-B", "-u"]
    command = ["tests/tools/kvm-host", *inside, "tests/soak/power_guest.py", folder]
    env = {**os.environ, "KVM_HOST_DISK": str(folder / "disk"), "KVM_HOST_MIB": "1024"}
    # It is cut off right after one of its next few acknowledgements, or a moment later.
    steps, delay, other = dice.randint(4, 8), dice.choice([0, dice.random()]), []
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
            if line.startswith("done ") and (steps := steps - 1) == 0:
                threading.Timer(delay, cut).start()
    ended_well = host.returncode == 0 if last else steps <= 0
    return [] if ended_well and other == ["checked"] else other or ["it ended without a word"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    told, dice = [], random.Random(options.seed)
    with scratch_folder() as folder:
        for cuts in range(options.cuts + 1):
            if complaints := boot(folder, told, cuts == options.cuts, dice):
                print(*told[-12:], f"after {cuts} power cuts:", *complaints, sep="\n")
                return 1
    print(
        f"{options.cuts} power cuts, {sum(line.startswith('done') for line in told)} acknowledged changes, 0 violations"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
