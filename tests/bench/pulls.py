# SPDX-License-Identifier: Apache-2.0
"""Pulling and unpacking."""

import os
import statistics
import subprocess

from harness.processes import SOURCE
from harness.registries import Registry
from measuring import Figure, berth, milliseconds


def one_image(bench):
    packages = (SOURCE / "docs/examples/shop/packages").read_text().split()
    subprocess.run([SOURCE / "packaging/debian-root", bench.folder / "shop.tar", *packages], check=True)
    node = bench.node()
    engine, registry = bench.engine(node.namespace), Registry(node.namespace, bench.folder, 5000)
    name = f"{registry.address}/shop"
    engine.docker("import", bench.folder / "shop.tar", name)
    engine.docker("push", name)
    engine.docker("rmi", name)
    ours, theirs = [], []
    for _ in range(5):
        os.sync()
        ours.append(milliseconds(berth(node, "image", "pull", "--quiet", name)) / 1000)
        size = next(image["bytes"] for image in node.json("image", "ls") if "shop" in image["name"])
        node.berth("image", "rm", name)
        os.sync()
        theirs.append(milliseconds([*engine.client, "pull", "--quiet", name]) / 1000)
        engine.docker("rmi", name)
    unpacked = (bench.folder / "shop.tar").stat().st_size
    what = f"pull of {size / 1e6:.0f} MB, {unpacked / 1e6:.0f} unpacked, over docker pull"
    yield Figure(what, "s", statistics.mean(ours), statistics.mean(theirs), most=0.5)
