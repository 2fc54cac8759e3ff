"""Times `berth run IMAGE true` on each backend, `crun run` and `docker run --rm`, interleaved. Fails on a miss."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from harness.engine import Engine
from harness.node import BERTH, Node
from harness.processes import wait_until

# Each runtime leaves the kernel some work, which the next one must not be charged for.
SETTLE_SECONDS = 0.05
ON_DOCKER = "berth run --backend docker"


def make_root(folder):
    (folder / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "bin")
    (folder / "bin/true").symlink_to("busybox")
    with tarfile.open(f"{folder}.tar", "w") as archive:
        archive.add(folder, ".")
    return f"{folder}.tar"


def make_bundle(folder):
    if os.path.ismount("/sys/fs/cgroup/unified"):
        subprocess.run(["umount", "/sys/fs/cgroup/unified"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "hidden", "/sys/fs/cgroup/unified"], check=True)
    subprocess.run(["crun", "spec"], cwd=folder, check=True)
    spec = json.loads((folder / "config.json").read_text())
    spec["process"].update(args=["/bin/true"], terminal=False)
    (folder / "config.json").write_text(json.dumps(spec))
    return [shutil.which("crun"), "--root", f"{folder}/crun", "run", "--bundle", str(folder), f"bench-{os.getpid()}"]


def milliseconds(argv):
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, os.environ), 0)
    if status != 0:
        sys.exit(f"{' '.join(argv)} failed")
    return (time.perf_counter() - started) * 1000


def measure(commands, runs, node):
    times = {name: [] for name in commands}
    for round_number in range(-3, runs):
        names = list(commands)
        turn = round_number % len(names)
        for name in names[turn:] + names[:turn]:
            wait_until(lambda: not node.kept_instances(), "the last job's container to go")
            time.sleep(SETTLE_SECONDS)
            taken = milliseconds(commands[name])
            if round_number >= 0:
                times[name].append(taken)
    return times


def report(times, in_a_row):
    ours = statistics.mean(times["berth run"])
    print(f"{'ms':28}{'mean':>8}{'median':>8}{'p95':>8}  berth's mean over this")
    for name, taken in {**times, "berth run, in a row": in_a_row}.items():
        mean, slow = statistics.mean(taken), statistics.quantiles(taken, n=20)[-1]
        ratio = f"  {ours / mean:.3f}" if name in times else ""
        print(f"{name:28}{mean:8.1f}{statistics.median(taken):8.1f}{slow:8.1f}{ratio}")
    misses = ["berth is slower than crun"] if ours > statistics.mean(times["crun run"]) else []
    if ON_DOCKER in times:
        ratio = statistics.mean(times[ON_DOCKER]) / statistics.mean(times["docker run --rm"])
        print(f"{ON_DOCKER} over docker run --rm: {ratio:.3f}")
        misses += [f"{ON_DOCKER} takes over 0.7 of Docker's time"] if ratio > 0.7 else []
    return "; ".join(misses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each command (default 100)")
    parser.add_argument("--no-docker", action="store_true", help="leave Docker out, which saves most of the time")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-bench-", dir="/var/tmp")))
        root = make_root(folder / "rootfs")
        engine = (
            None if options.no_docker else stack.enter_context(contextlib.closing(Engine(folder / "docker"))).start()
        )
        node = stack.enter_context(contextlib.closing(Node(folder / "node", engine and engine.host))).start()
        node.berth("image", "import", root, "bench")
        run = [str(BERTH), "-H", node.env["BERTH_HOST"], "run"]
        commands = {"berth run": [*run, "bench", "true"]}
        if engine:
            engine.docker("import", root, "bench")
            commands[ON_DOCKER] = [*run, "--backend", "docker", "bench", "true"]
            commands["docker run --rm"] = [*engine.client, "run", "--rm", "bench", "true"]
        commands["crun run"] = make_bundle(folder)
        times = measure(commands, options.runs, node)
        in_a_row = [milliseconds(commands["berth run"]) for _ in range(3 * options.runs)]
        return report(times, in_a_row) or 0


if __name__ == "__main__":
    sys.exit(main())
