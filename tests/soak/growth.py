# SPDX-License-Identifier: Apache-2.0
"""Runs no-op jobs through a controller, and fails if more of them leave more data behind."""

import argparse
import contextlib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.images import Image
from harness.processes import scratch_folder

MOST_GROWTH = 1.2
CLIENTS = 4


def kibibytes(*paths):
    listing = subprocess.run(["du", "-sck", *paths], capture_output=True, text=True, check=False).stdout
    return int(listing.splitlines()[-1].split()[0])


def run_jobs(controller, count):
    def run(_):
        status, job = controller.http("POST", "/api/jobs", {"image": "busybox", "command": ["true"]})
        assert status == 201, job
        assert (job := controller.wait(job["id"]))["exit_code"] == 0, job

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(run, range(count)))


def campaign(store, options):
    """Returns whether it passed."""
    with scratch_folder() as folder, contextlib.ExitStack() as stack:

        def closing(thing):
            return stack.enter_context(contextlib.closing(thing))

        cluster = closing(Cluster(folder, closing, Image().save(folder / "busybox.tar")))
        jobs = {"jobs": {"history": options.history}} if options.history else {}
        config = {**jobs, **({"audit": {"keep": options.keep}} if options.keep else {})}
        if store == "etcd":
            config["store"] = closing(Etcd(cluster.lan, folder, size=1)).store
        node = cluster.add_node(**jobs)
        controller, sizes, done = cluster.start(**config).controller, [], 0
        for total in (options.few, options.many):
            began = time.monotonic()
            run_jobs(controller, total - done)
            rate, done = (total - done) / (time.monotonic() - began), total
            cluster.await_instances(0)
            time.sleep(2)  # The archive is looked at once a second.
            files = [folder / "etcd0/member/snap/db"] if store == "etcd" else controller.data.glob("controller.db*")
            files = [path for path in files if path.suffix != ".reserve"]
            sizes.append({"the store": kibibytes(*files), "the node's data folder": kibibytes(node.data)})
            figures = {**sizes[-1], "the archive": kibibytes(controller.data / "audit")}
            print(f"{store}, {total} jobs at {rate:.0f}/s:", ", ".join(f"{k} {v} KiB" for k, v in figures.items()))
        print(controller.berth("audit", "verify", timeout=600).stdout, end="")
    grown = [name for name, size in sizes[1].items() if size > MOST_GROWTH * sizes[0][name]]
    for name in grown:
        print(f"{store}: {name} grew by {sizes[1][name] / sizes[0][name] - 1:.0%}", file=sys.stderr)
    return not grown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("few", type=int, nargs="?", default=5000)
    parser.add_argument("many", type=int, nargs="?", default=50_000)
    parser.add_argument("--store", choices=["sqlite", "etcd"], help="by default each in turn")
    parser.add_argument("--history", type=int, help="jobs.history, for a run too short to fill the default")
    parser.add_argument("--keep", type=int, help="audit.keep, likewise")
    options = parser.parse_args()
    passed = [campaign(store, options) for store in ([options.store] if options.store else ["sqlite", "etcd"])]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
