# SPDX-License-Identifier: Apache-2.0
"""The microVM backend from a machine whose KVM may not work."""

import subprocess
import time

import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, SOURCE


def test_work_that_asks_for_a_vm_never_runs_in_a_container(make_node, busybox, folder):
    node = make_node(compute={"backends": {"vmm": {"kernel": str(folder / "absent")}}}).start()
    started = time.monotonic()
    reason = node.await_backend("vmm", "unavailable")["reason"]
    assert time.monotonic() - started < 7
    kvm_works = subprocess.run([BUILD / "lib/berth/berth-vmm", "self-test"], check=False).returncode == 0
    assert ("absent" if kvm_works else "/dev/kvm") in reason
    node.berth("image", "import", busybox, "busybox")
    assert_one_line(node.sh("echo ran", "--isolation", "vm", check=False), reason, code=125)
    assert node.last_job()["outcome"] == "refused"


@pytest.mark.emulated
def test_a_vm_boots_on_real_kvm():
    done = subprocess.run([SOURCE / "tests/run-vms", "--quick"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("PASSED") >= 2
