# SPDX-License-Identifier: Apache-2.0
"""A cross-built berth in an emulated arm64 machine. `tests/run-systems arm64` makes its root."""

import json
import os

import pytest

from harness.builds import run
from harness.guest import Guest
from harness.projects import service

pytestmark = pytest.mark.emulated

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /usr/local/bin
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin
for it in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup tmpfs:/run; do mount -t "${it%:*}" none "${it#*:}"; done
[ -e /dev/null ] && grep -q devtmpfs /proc/mounts || mount -t devtmpfs none /dev
mkdir -p /dev/pts && mount -t devpts none /dev/pts
modprobe -a virtio_pci virtio_console
for applet in /usr/local/bin/*; do [ -e "/bin/${applet##*/}" ] || ln -s busybox "/bin/${applet##*/}"; done
ip link set lo up
exec sh /agent
"""
IMAGE = """
mkdir -p /image/bin; cp /bin/busybox /image/bin
for applet in $(busybox --list); do [ $applet = busybox ] || ln -s busybox /image/bin/$applet; done
tar -C /image -cf /image.tar .
berthd >/berthd.log 2>&1 &
until berth backends >/dev/null 2>&1; do kill -0 $! || cat /berthd.log /nothing; sleep 1; done
berth image import /image.tar busybox
"""


def test_a_job_and_a_project_of_two_services_run(folder, closing):
    guest = closing(Guest(folder, "arm64"))
    run("cp", "-a", os.environ["BERTH_TEST_ARM64_ROOT"], guest.root)
    guest.add_kernel()
    for name in ("proc", "sys", "dev", "run", "tmp", "usr/local/bin"):
        (guest.root / name).mkdir(parents=True, exist_ok=True)
    check = {"test": "wget -qO- 127.0.0.1", "interval": "1s", "start_period": "5m"}
    web = service("uname -m >/index.html; exec httpd -f -h /", ports=["8080:80"], healthcheck=check, mem_limit="64m")
    client = service("wget -qO- http://web/; exec sleep 600", depends_on={"web": {"condition": "service_healthy"}})
    guest.write("/compose.yaml", json.dumps({"name": "shop", "services": {"web": web, "client": client}}))
    guest.write("/etc/berth/berthd.yaml", "compute: {dns_upstream: 127.0.0.1:5300}")
    guest.write("/init", INIT, 0o755)
    guest.boot("init=/init").sh(IMAGE)

    assert [row["name"] for row in json.loads(guest.sh("berth backends --json"))] == ["docker", "native", "oci"]
    facts = guest.sh("berth run busybox sh -c 'uname -m; grep Seccomp: /proc/self/status; exit 3' || echo $?")
    assert facts.split() == ["aarch64", "Seccomp:", "2", "3"]
    guest.sh("berth apply -f /compose.yaml --wait; until berth -p shop logs client | grep -q .; do sleep 1; done")
    assert guest.sh("berth -p shop logs client; wget -qO- http://127.0.0.1:8080/") == "aarch64\n" * 2
    guest.sh("berth -p shop down")
