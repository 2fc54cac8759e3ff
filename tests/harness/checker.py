# SPDX-License-Identifier: Apache-2.0
"""Running `berth plugin check`."""

import json
import subprocess

from .node import BERTH
from .processes import BUILD

BACKENDS = BUILD / "lib/berth/backends"
# A workload cannot see labels, and a busy machine cannot show a limit on processor time.
MAY_BE_SKIPPED = {"feature.labels", "feature.cpu_millis"}


def check(namespace, library, *flags, berth=BERTH, scratch=None, within=()):
    command = [*within, "env", *([f"TMPDIR={scratch}"] if scratch else []), berth, "plugin", "check", *flags, library]
    return subprocess.run(namespace.argv(*command), capture_output=True, text=True, check=False)


def results(done):
    return {finding["name"]: finding["result"] for finding in json.loads(done.stdout)}


def flagged(done):
    return {finding["name"] for finding in json.loads(done.stdout) if finding["result"] == "flagged"}


def assert_conforms(done, *must_pass):
    """Takes a run with --json. Nothing failed, and nothing that applies was skipped. Some may be flagged."""
    assert done.stdout, done.stderr
    findings = json.loads(done.stdout)
    excused = [it for it in findings if it["name"] in MAY_BE_SKIPPED and it["result"] == "skipped"]
    unmet = [it for it in findings if it["applies"] and it["result"] not in ("passed", "flagged")]
    assert [it for it in unmet if it not in excused] == []
    assert done.returncode == 0
    assert {it["hosting"] for it in findings} == {None, "daemon", "process"}
    assert {it["name"] for it in findings if it["result"] == "passed"} >= {"replies", *must_pass}
    return findings
