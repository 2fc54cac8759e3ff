# SPDX-License-Identifier: Apache-2.0
"""Limits and isolation, from inside a container. test_cgroup_v2.py runs this file again on a host with only v2."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import job_specs
from harness.checks import cgroups_of
from harness.processes import PATIENCE, children_of, wait_until
from harness.projects import service

DOCKERS_CAPABILITIES = "00000000a80425fb"


@pytest.fixture
def disk(folder):
    """A block device of the host's."""
    (folder / "disk.img").write_bytes(b"secret".ljust(4096))
    device = subprocess.check_output(["losetup", "--find", "--show", folder / "disk.img"], text=True).strip()
    yield device
    subprocess.run(["losetup", "--detach", device], check=True)


def failure(node, script, *flags):
    done = node.sh(script, *flags, check=False)
    assert node.last_job()["outcome"] == "exited"
    assert done.returncode != 0
    return done.stderr


def test_the_memory_limit_kills_with_its_own_outcome(node):
    hog = "dd if=/dev/zero of=/dev/null bs={} count=1"
    node.sh(hog.format("16M"), "-m", "32m")
    done = node.sh(hog.format("64M"), "-m", "32m", check=False)
    assert (done.returncode, node.last_job()["outcome"]) == (137, "oom_killed")
    assert "out of memory" in done.stderr
    assert node.sh("kill -9 $$", "-m", "32m", check=False).returncode == 137
    assert node.last_job()["outcome"] == "exited"


def read_limit(node, job, name):
    (path,) = (file for cgroup in cgroups_of("berth") if job in cgroup and (file := Path(cgroup, name)).exists())
    return path.read_text().split()[-1]


def test_a_fork_bomb_is_contained_and_can_be_stopped(node):
    job = node.detach("bomb() { sleep 600 & bomb & bomb; }; (bomb) 2>/dev/null & exec sleep 600", "--pids-limit", 40)
    wait_until(lambda: int(read_limit(node, job, "pids.events")) > 0, "the bomb to hit its limit")
    assert int(read_limit(node, job, "pids.current")) <= 40
    assert node.sh("echo alive").stdout == "alive\n"
    node.berth("abort", "-s", "KILL", job)
    wait_until(lambda: not any(job in cgroup for cgroup in cgroups_of("berth")), "its cgroups to go")


def test_processes_are_limited_by_default_and_the_limit_cannot_be_raised(node):
    find = "limit=$(ls /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null)"
    assert node.sh(f"{find}; cat $limit").stdout == "4096\n"
    assert "Read-only" in failure(node, f"{find}; echo max >$limit")


def test_the_cpu_limit_throttles(node):
    stat = "cat /sys/fs/cgroup/cpu.stat /sys/fs/cgroup/cpu/cpu.stat 2>/dev/null"
    node.sh(f"until {stat} | grep -q 'nr_throttled [1-9]'; do :; done", "--cpus", "0.2", "--timeout", "30s")


def test_processors_weight_and_swap_are_set_and_only_a_cpuset_gets_its_cgroup(node):
    last = max(os.sched_getaffinity(0))
    files = "cpu/cpu.shares memory/memory.memsw.limit_in_bytes cpu.weight memory.swap.max"
    script = f"awk '/Cpus_allowed_list/ {{print $2}}' /proc/self/status; cd /sys/fs/cgroup; cat {files}; true"
    limits = {"cpuset": str(last), "cpu_shares": 512, "memory_bytes": 32 << 20, "swap_bytes": 16 << 20}
    seen = [int(number) for number in job_specs.output(node, script, **limits).split()]
    assert seen in ([last, 512, 48 << 20], [last, 50, 16 << 20])
    assert "this node lacks" in job_specs.refusal(node, cpuset="0-9999")
    assert "cpuset" in job_specs.refusal(node, cpuset="1-0")
    job = node.detach("echo up; sleep 600")
    node.await_log(job, "up")
    assert not list(Path("/sys/fs/cgroup/cpuset").glob(f"berth/{job}.*"))
    node.berth("abort", "-s", "KILL", job)


def test_the_cgroups_that_a_privileged_container_makes_go_with_it(node):
    script = "cd /sys/fs/cgroup; cd pids 2>/dev/null; mkdir -p own/deeper"
    job_specs.output(node, script, privileged=True)
    job = node.last_job()["id"]
    wait_until(lambda: not any(job in cgroup for cgroup in cgroups_of("berth")), "its cgroups to go")


def test_mounting_and_new_namespaces_are_refused(node):
    assert "permission denied" in failure(node, "mount -t tmpfs none /tmp")
    assert "not permitted" in failure(node, "umount /proc/sys")
    assert "not permitted" in failure(node, "unshare -U -r true")
    node.sh("mount -t tmpfs none /tmp", "--cap-add", "SYS_ADMIN")


def test_the_hosts_disks_cannot_be_opened_unless_given(node, disk):
    numbers = f"{os.major(os.stat(disk).st_rdev)} {os.minor(os.stat(disk).st_rdev)}"
    assert "not permitted" in failure(node, f"mknod /dev/disk b {numbers} && head -c 6 /dev/disk")
    assert "denied" in failure(node, f"mknod /disk b {numbers} && head -c 6 /disk")
    assert "not permitted" in failure(node, f"head -c 6 /node{disk}", "-v", f"{disk}:/node{disk}")
    given = ["--device", f"{disk}:/dev/given:r"]
    assert node.sh("head -c 6 /dev/given", *given).stdout == "secret"
    assert "not permitted" in failure(node, "true >>/dev/given", *given)


def test_the_hosts_processes_and_files_are_out_of_sight(node):
    assert node.berth("run", "busybox", "ps", "-o", "comm").stdout.split() == ["COMMAND", "berth-init", "ps"]
    assert "No such process" in failure(node, f"kill -0 {node.process.pid}")
    assert "No such file" in failure(node, f"ls '{node.data}' || ls '/proc/1/root{node.data}'")
    kinds = ("cgroup", "ipc", "mnt", "net", "pid", "uts")
    theirs = node.sh("; ".join(f"readlink /proc/self/ns/{kind}" for kind in kinds)).stdout.split()
    assert len(theirs) == len(kinds)
    assert not set(theirs) & {os.readlink(f"/proc/{node.process.pid}/ns/{kind}") for kind in kinds}


def test_the_workload_holds_no_descriptor_of_the_nodes(node):
    assert node.berth("run", "busybox", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    held = node.sh("for fd in /proc/1/fd/*; do readlink $fd; done; readlink /proc/1/exe").stdout.splitlines()
    kinds = [target.split(":")[0] for target in held if target != "anon_inode:[signalfd]"]
    assert kinds == ["pipe", "pipe", "pipe", "socket", "/memfd"]


def test_the_kernels_controls_are_masked_or_read_only(node):
    assert node.sh("cat /proc/keys /proc/timer_list /proc/interrupts; ls -A /sys/firmware").stdout == ""
    for path in ("/proc/sys/kernel/hostname", "/proc/sys/net/ipv4/ip_forward", "/sys/class/net/lo/mtu"):
        assert "Read-only" in failure(node, f"true >>{path}")


def status_of(node, *flags):
    lines = node.berth("run", *flags, "busybox", "cat", "/proc/self/status").stdout.splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def test_privileges_are_dockers_defaults(node):
    status = status_of(node)
    assert (status["CapEff"], status["CapBnd"]) == (DOCKERS_CAPABILITIES, DOCKERS_CAPABILITIES)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapInh"], 16)) == ("0", "2", 0)
    assert job_specs.output(node, "grep NoNewPrivs /proc/self/status", no_new_privileges=True).split()[1] == "1"
    assert int(status_of(node, "-u", "app")["CapPrm"], 16) == 0
    assert int(status_of(node, "--cap-drop", "all", "--cap-add", "cap_kill")["CapBnd"], 16) == 1 << 5


def test_a_node_works_where_sys_was_mounted_afresh(make_node, busybox):
    """As `ip netns exec` does, which hides the cgroups."""
    node = make_node().start("unshare", "--mount", "sh", "-c", 'mount -t sysfs sys /sys && exec "$@"', "sh")
    node.berth("image", "import", busybox, "busybox")
    assert node.sh("dd if=/dev/zero of=/dev/null bs=64M count=1", "-m", "16m", check=False).returncode == 137


@pytest.mark.parametrize("backend", ["native"])
def test_an_exec_is_confined_like_its_container(shop):
    keys = {"mem_limit": "32m", "user": "app", "cap_drop": ["NET_RAW"], "cpuset": "0", "group_add": ["77"]}
    shop.apply({"app": service(init=None, stop_grace_period="0s", **keys)})
    facts = "grep -E '^(Cap|NoNew|Seccomp:|Uid|Groups|Cpus_allowed:)' /proc/{0}/status; "
    facts += "cat /proc/{0}/cgroup; readlink /proc/{0}/ns/net"
    assert shop.sh("app", facts.format("self")).stdout == shop.sh("app", facts.format(1)).stdout
    assert shop.sh("app", "dd if=/dev/zero of=/dev/null bs=64M count=1", check=False).returncode == 137
    assert shop.berth("exec", "app", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


@pytest.mark.skipif(not Path("/proc/sys/vm/memfd_noexec").exists(), reason="the kernel has no vm.memfd_noexec")
def test_containers_run_where_files_in_memory_cannot_be_executed(make_node, busybox):
    node = make_node()
    # The setting belongs to the PID namespace, so the machine's own stays as it is.
    script = '[ $$ = 1 ] && echo 2 >/proc/sys/vm/memfd_noexec && exec "$@"'
    node.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, "sh")
    try:
        node.berth("image", "import", busybox, "busybox")
        done = node.sh("cat /proc/sys/vm/memfd_noexec; chmod u+r /proc/1/exe", "--cap-add", "SYS_PTRACE", check=False)
        assert (done.stdout, "Read-only file system" in done.stderr) == ("2\n", True), done.stderr
        wait_until(lambda: not node.kept_instances(), "the job to be destroyed")
    finally:
        # unshare passes on no signal.
        os.kill(children_of(node.process.pid)[0], signal.SIGTERM)
        node.process.wait(PATIENCE)
