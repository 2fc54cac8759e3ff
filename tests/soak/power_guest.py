# SPDX-License-Identifier: Apache-2.0
"""In the emulated host: checks the disk against what was acknowledged, and then writes until it is cut off."""

import hashlib
import itertools
import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import oci_cases
from harness.engine import Engine
from harness.images import Image
from harness.node import Node
from harness.processes import wait_until
from harness.projects import Project, service

DISK = Path(os.environ["TMPDIR"])
VOLUMES = {"native": "node/data/backends/native/volumes/shop/{}/*", "docker": "engine/data/volumes/*.shop.{}/_data"}
SLEEPER = ["sleep", "9000"]
SPEAKING = threading.Lock()


def content(number):
    return {f"{index}": random.Random(f"{number} {index}").randbytes(20_000) for index in range(20)}


def tar_of(files):
    return oci_cases.tar([oci_cases.entry(name, b"0", 0o644, data) for name, data in files.items()])


def violation(check, complaint):
    sys.exit(f"violation of {check}: {complaint}")


def start_engine():
    # Unmounting an overlay syncs the disk beneath it, which would hide a missing sync of ours.
    settings = {"storage-driver": "vfs", "exec-root": "/run/engine", "pidfile": "/run/engine.pid"}
    return Engine(DISK / "engine", bridge="none", iptables=False, **settings).start()


class Host:
    def __init__(self, backend, lines):
        self.asked, self.done = ({}, {})
        for word, kind, number in map(str.split, lines):
            (self.asked if word == "asked" else self.done).setdefault(kind, []).append(int(number))
        self.numbers = itertools.count(len(lines) + 1)
        self.backend = backend
        compute = {"allow": [backend], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
        self.node = Node(DISK / "node", start_engine().host if backend == "docker" else None, compute=compute).start()
        self.shop = Project(self.node, "shop")
        if not lines:
            self.node.berth("image", "import", Image().save(DISK / "busybox.tar"), "busybox")

    def in_volume(self, name, pattern):
        folder = VOLUMES[self.backend].format(name)
        return list(DISK.glob(f"{folder}/{pattern}"))

    def check_images(self):
        """Every layer on the disk counts, since a later pull would use one that has no name yet."""
        for layer in self.node.data.glob("images/layers/*/of-*"):
            if {file.name: file.read_bytes() for file in layer.iterdir()} != content(int(layer.name[3:])):
                violation("half-written layer", layer)
        for blob in self.node.data.glob("images/blobs/*"):
            if hashlib.sha256(blob.read_bytes()).hexdigest() != blob.name:
                violation("half-written layer", blob)
        names = {row["name"].split("/")[-1] for row in self.node.json("image", "ls")}
        for number in self.done.get("image", []):
            if f"image:{number}" not in names or not list(self.node.data.glob(f"images/layers/*/of-{number}")):
                violation("lost", f"image {number}")

    def check_volumes(self):
        names = [row["name"] for row in self.node.json("volume", "ls")]
        for name in names:
            files = {file.name: file.read_bytes() for file in self.in_volume(name, "*")}
            if name != "data" and files and files != content(int(name[1:])):
                violation("volume", f"{name} is half written")
        for number in self.done.get("volume", []):
            if f"v{number}" not in names or not self.in_volume(f"v{number}", "0"):
                violation("volume", f"v{number} is gone or empty")

    def check_services(self):
        if "apply" not in self.done:
            return

        def version():
            return self.shop.sh("db", "echo $VERSION", check=False).stdout

        try:
            wait_until(lambda: Counter(row["state"] for row in self.shop.ps()) == {"running": 2}, "the services", 60)
            wait_until(lambda: int(version() or 0) >= self.done["apply"][-1], "the last version", 60)
        except TimeoutError:
            violation("lost", f"version {self.done['apply'][-1]} did not return: {self.shop.ps()}")

    def check_jobs(self):
        counts = Counter(mark for runs in self.in_volume("data", "runs") for mark in runs.read_text().split())
        jobs = {}
        for job in self.node.json("jobs"):
            if job["command"] != SLEEPER:
                jobs[job["command"][-1].split()[1]] = job
            elif (ended := self.node.wait(job["id"]))["outcome"] != "unknown":
                violation("untruthful", f"a job that lost its power is {ended}")
        for number in map(str, self.asked.get("job", [])):
            job = self.node.wait(jobs[number]["id"]) if number in jobs else {"outcome": "refused"}
            told = (job["outcome"], job.get("exit_code"))
            if counts[number] > 1 or (counts[number] and told not in (("exited", 0), ("unknown", None))):
                violation("untruthful", f"job {number} ran {counts[number]} times, and is {job}")
            if int(number) in self.done.get("job", []) and (job["outcome"], counts[number]) != ("exited", 1):
                violation("lost", f"job {number} ran {counts[number]} times, and is {job}")

    def change(self, kind, number):
        if kind == "image":
            layer = tar_of({f"of-{number}/{name}": data for name, data in content(number).items()})
            self.node.berth("image", "import", "-", f"image:{number}", input=layer, text=False)
        elif kind == "volume":
            self.shop.berth("volume", "import", f"v{number}", input=tar_of(content(number)), text=False)
        elif kind == "job":
            self.shop.berth(
                "run", "-v", "data:/data", "busybox", "sh", "-c", f"echo {number} >>/data/runs; sync /data/runs /data"
            )
        else:
            keys = {"restart": "always", "environment": {"VERSION": number}}
            services = {"db": service(volumes=["data:/data"], **keys), "web": service(restart="always")}
            self.shop.apply(services, wait=False, volumes={"data": {}})

    def write_for_ever(self, kinds):
        for kind in itertools.cycle(kinds):
            number = next(self.numbers)
            say(f"asked {kind} {number}")
            self.change(kind, number)
            say(f"done {kind} {number}")


def say(line):
    with SPEAKING:
        print(line)


def main(told):
    subprocess.run(["modprobe", "-a", "dummy", "nf_tables"], check=True)
    host = Host(told["backend"], told["lines"])
    host.check_images()
    host.check_volumes()
    host.check_services()
    host.check_jobs()
    say("checked")
    if not told["last"]:
        host.shop.berth("run", "-d", "busybox", *SLEEPER)
        wait_until(lambda: any(job["outcome"] == "running" for job in host.node.json("jobs")), "a job to run")
        threading.Thread(target=host.write_for_ever, args=(["image", "volume"],), daemon=True).start()
        host.write_for_ever(["apply", "job"])
    os._exit(0)


if __name__ == "__main__":
    main(json.loads((Path(sys.argv[1]) / "told.json").read_text()))
