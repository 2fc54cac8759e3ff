# SPDX-License-Identifier: Apache-2.0
import subprocess
import sys

import pytest

from harness.processes import SOURCE

pytestmark = pytest.mark.emulated


def test_confinement_holds_on_a_host_with_only_cgroup_v2():
    inside = (
        "test -e /sys/fs/cgroup/cgroup.controllers && modprobe -a dummy loop nf_tables && BERTH_TEST_PATIENCE=120 "
        f"{sys.executable} -B -m pytest -q -k 'not process]' tests/system/test_confinement.py "
        "tests/system/test_volume_transfers.py::test_a_short_pause_fails_no_exec_and_no_health_check_and_delays_a_start[native]"
    )
    done = subprocess.run(
        ["tests/tools/kvm-host", "sh", "-c", inside], cwd=SOURCE, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
