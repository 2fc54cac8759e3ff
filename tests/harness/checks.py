# SPDX-License-Identifier: Apache-2.0
"""Assertions that several test files share."""

import contextlib
import os
import re
import time
from pathlib import Path

from .processes import SOURCE, children_of, idle_keepers, wait_until


def assert_one_line(done, *phrases, code=None):
    """A failure is a non-zero exit, nothing on standard output, and one line that names the cause."""
    assert done.returncode != 0 if code is None else done.returncode == code, done.stderr
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1, done.stderr
    for phrase in phrases:
        assert phrase in done.stderr


def cgroups_of(parent):
    top = Path("/sys/fs/cgroup")
    return sorted(str(path) for pattern in (f"{parent}/*/", f"*/{parent}/*/") for path in top.glob(pattern))


def footprint(node, cgroup_parent="berth"):
    """All that a job could leave behind, as the kernel sees it."""
    pid = node.process.pid
    idle = idle_keepers(children_of(pid))  # The daemon holds two descriptors for each.
    children = sorted(set(children_of(pid)) - set(idle))
    descriptors = [len(os.listdir(f"/proc/{each}/fd")) for each in (pid, *children)]
    descriptors[0] -= 2 * len(idle)
    return {
        "mounts": Path(f"/proc/{pid}/mountinfo").read_text(),
        "cgroups": [path for path in cgroups_of(cgroup_parent) if node.id in path],
        "links": [line.split(":")[0].strip() for line in Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:]],
        "routes": Path(f"/proc/{pid}/net/route").read_text(),
        "processes": sorted(set(children) - {node.resolver()}),
        "descriptors": descriptors,
        "folders": node.kept_instances(),
        "containers": node.engine.containers() if node.engine else {},
    }


def resting_footprint(node, cgroup_parent="berth"):
    """Once no probe or request holds anything."""
    wait_until(lambda: all(row["state"] != "probing" for row in node.json("backends")), "every probe")

    def steady():
        before = footprint(node, cgroup_parent)
        time.sleep(0.2)
        return before if footprint(node, cgroup_parent) == before else None

    return wait_until(steady, "the node to rest")


def await_footprint(node, clean, cgroup_parent="berth"):
    with contextlib.suppress(TimeoutError):
        wait_until(lambda: footprint(node, cgroup_parent) == clean, "nothing to be left")
        return
    left = footprint(node, cgroup_parent)
    assert left == clean, {kind: (left[kind], clean[kind]) for kind in clean if left[kind] != clean[kind]}


def stored_content(node):
    return sorted(str(path.relative_to(node.data)) for path in node.data.glob("images/*/*"))


def assert_manual_lists_features(backend, column):
    """In that column of the table of Compose keys by backend."""
    table = (SOURCE / "docs/reference/compose.md").read_text().split("## Keys by backend")[1]
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines() if line.startswith("| ")][1:]
    said = {name: row[column] == "yes" for row in rows for name in re.findall(r"`(\w+)`", row[1])}
    assert len(said) > 30
    assert said == {name: name in backend["features"] for name in said}
