# SPDX-License-Identifier: Apache-2.0
"""Switches on each planted bug in turn, and fails unless the check that is meant for it catches it."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass

from harness.builds import flags_of_the_build, run
from harness.processes import SOURCE

# As deep in the tree as the usual build, so that ccache finds that one's objects.
PLANTED = SOURCE / "build-failpoints"
CRASHES = ["crashes.py", "--kills", "150", "--victims", "berthd"]


def one_cut(backend, after):
    return ["power.py", "--cuts", "1", "--backends", backend, "--first", after]


@dataclass
class Bug:
    """The check that must catch it, and the campaign in which it shows."""

    check: str
    campaign: list


# By the name of the failpoint.
BUGS = {
    "unstored_apply": Bug("lost", CRASHES),
    "unadopted": Bug("duplicate instance", CRASHES),
    "misaddressed": Bug("duplicate address", CRASHES),
    "emptied_volume": Bug("volume", CRASHES),
    "stopped_on_adoption": Bug("disturbed", CRASHES),
    "requeued_job": Bug("job run twice", CRASHES),
    "guessed_exit": Bug("untruthful", CRASHES),
    "kept_cgroup": Bug("leak", CRASHES),
    "unstored_pull": Bug("image", CRASHES),
    "unsynced_layer": Bug("half-written layer", one_cut("native", "image")),
    "unsynced_volume": Bug("volume", one_cut("native", "volume")),
    "unsynced_engine": Bug("volume", one_cut("docker", "volume")),
    "believed_engine": Bug("untruthful", one_cut("docker", "job")),
    "unsynced_commit": Bug("lost", one_cut("native", "apply")),
}


def build():
    flags = {"CFLAGS": flags_of_the_build("C"), "CXXFLAGS": flags_of_the_build("CXX")}
    options = ["-G", "Ninja", "-DBERTH_CCACHE=ON", "-DBERTH_TESTS=OFF", "-DBERTH_FAILPOINTS=ON"]
    run("cmake", "-B", PLANTED, *options, cwd=SOURCE, env={**os.environ, **flags})
    run("cmake", "--build", PLANTED, "--parallel", os.cpu_count())


def is_caught(name):
    script, *arguments = BUGS[name].campaign
    env = {**os.environ, "BERTH_BUILD": str(PLANTED), "BERTH_TEST_PATIENCE": "8", "BERTH_FAILPOINT": name}
    done = subprocess.run(
        [sys.executable, "-B", SOURCE / "tests/soak" / script, *arguments],
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    caught = f"violation of {BUGS[name].check}:" in done.stdout
    print(f"{name}: {'caught' if caught else 'MISSED'} by the check for {BUGS[name].check}", flush=True)
    if not caught:
        print(done.stdout[-2000:], done.stderr[-2000:])
    return caught


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="BUG", help=f"some of {', '.join(BUGS)} (default: all)")
    names = parser.parse_args().only or BUGS
    if unknown := set(names) - set(BUGS):
        parser.error(f"there is no bug {unknown.pop()}")
    build()
    return 0 if all([*map(is_caught, names)]) else 1


if __name__ == "__main__":
    sys.exit(main())
