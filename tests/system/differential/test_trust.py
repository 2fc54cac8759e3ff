# SPDX-License-Identifier: Apache-2.0
"""Jobs, and callers that are less trusted than the administrator."""

from harness.node import BERTH
from harness.stacks import BerthStack, once


def test_a_job_and_pid_1(stack):
    pid = stack.admin("run", "--pull", "never", "box:1", "sh", "-c", "echo $$").stdout
    assert (int(pid) == 1) == stack.differs("Jobs have an init", docker=True, berth=False)


def test_new_privileges_for_whoever_deploys_one_project(site, stack):
    """On Docker that is anyone with the socket. On berth it is the holder of a project's token."""
    stack.write(
        "compose.yaml", {"services": {"app": once("echo $$; awk '/^NoNewPrivs/ {print $2}' /proc/self/status")}}
    )
    if isinstance(stack, BerthStack):
        token = stack.admin("token", "create", "--project", stack.name, "deployer").stdout.split()[0]
        remote = [f"BERTH_HOST=https://{site.address}:7410", f"BERTH_TOKEN={token}", f"BERTH_CA={site.certificate}"]
        stack.call(*site.peer.argv("env", *remote, BERTH, "apply"))
    else:
        stack.up(wait=False)
    assert stack.output("app").split() == [
        "1",
        stack.differs("Less trusted work gains no privileges", docker="0", berth="1"),
    ]
