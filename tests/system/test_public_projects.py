# SPDX-License-Identifier: Apache-2.0
"""Well-known products' Compose files, as they are. tests/run-systems starts them too."""

import contextlib
import json

import pytest

from harness.node import Node
from harness.processes import scratch_folder
from harness.public_projects import NAMES, PROJECTS, external_volumes, needs_images_at_hand, with_stand_ins


@pytest.fixture(scope="module")
def bare_node(busybox):
    with scratch_folder() as path, contextlib.closing(Node(path)) as node:
        node.start().berth("image", "import", busybox, "busybox")
        yield node


@pytest.mark.parametrize("name", NAMES or [pytest.param("", marks=pytest.mark.skip(f"there is no {PROJECTS}"))])
def test_a_dry_run_takes_the_file(bare_node, name):
    config = json.loads(bare_node.berth("config", "--json", cwd=PROJECTS / name).stdout)
    for volume in external_volumes(config):
        bare_node.berth("volume", "create", volume)
    flags = []
    if needs_images_at_hand(config):
        (changed := bare_node.folder / "changed.json").write_text(json.dumps(with_stand_ins(config)))
        flags = ["-f", changed]
    done = bare_node.berth("apply", "--dry-run", *flags, cwd=PROJECTS / name)
    assert {line.split(":")[0] for line in done.stdout.splitlines()} >= config["services"].keys()
