# SPDX-License-Identifier: Apache-2.0
"""What a native container looks like from inside."""

import contextlib
import errno
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness import job_specs
from harness.checks import assert_one_line
from harness.processes import BUILD, SOURCE


def call_errors(node, **spec):
    probe = {"source": f"{BUILD}/tests/syscalls", "target": "/probe"}
    lines = job_specs.output(node, "/probe", read_only_binds=[probe], **spec).splitlines()
    return {name: int(code) for name, code in map(str.split, lines)}


def test_seccomp_answers_enosys_to_what_it_does_not_allow(node):
    answers = call_errors(node, new_privileges=True)
    wanted = dict.fromkeys(("clone3", "unknown", "keyctl", "io_uring", "vsock"), errno.ENOSYS)
    assert answers.items() >= {**wanted, "user-namespace": errno.EPERM, "bpf": errno.EPERM, "inet": 0}.items()


def test_seccomp_leaves_to_the_kernel_what_docker_allows(node):
    kernels = call_errors(node, no_seccomp=True, cap_add=["SYS_ADMIN"])
    filtered = call_errors(node, cap_add=["SYS_ADMIN"])
    for call in ("bpf", "statmount", "key-socket"):
        assert filtered[call] == kernels[call]
    assert call_errors(node, new_privileges=True)["key-socket"] == kernels["key-socket"] != errno.ENOSYS
    assert call_errors(node, no_new_privileges=True)["key-socket"] == errno.ENOSYS


def test_the_files_that_docker_adds_are_there(node):
    script = "stat -c '%a %s' /.dockerenv; readlink /etc/mtab; ls /dev/console 2>/dev/null; echo x >>/etc/hosts"
    assert node.sh(script).stdout == "755 0\n/proc/mounts\n"
    assert job_specs.output(node, "echo seen >/dev/console", tty={"rows": 24, "columns": 80}) == "seen\n"


def test_a_mount_on_etc_does_not_hide_the_name_files(node, folder):
    (folder / "hostname").write_text("stale\n")
    assert node.sh("cat /etc/hostname", "--hostname", "fresh", "-v", f"{folder}:/etc").stdout == "fresh\n"


def test_a_tmpfs_takes_the_mode_of_the_folder_that_it_covers(node):
    flags = ["--tmpfs", "/root", "--tmpfs", "/new", "--tmpfs", "/tmp:mode=700"]
    assert node.sh("stat -c %a /root /new /tmp", *flags).stdout == "755\n1777\n700\n"


def test_a_tmpfs_has_the_flags_that_it_asks_for(node):
    tmpfs = {"target": "/t", "flags": ["suid", "dev", "noatime", "nodiratime", "sync", "dirsync"]}
    flags = set(job_specs.output(node, "awk '$2 == \"/t\" {print $4}' /proc/mounts", tmpfs=[tmpfs]).strip().split(","))
    assert flags >= {"noexec", "noatime", "nodiratime", "sync", "dirsync"}
    assert not flags & {"nosuid", "nodev"}
    assert "remount" in job_specs.refusal(node, tmpfs=[{"target": "/t", "flags": ["remount"]}])


def test_a_folder_of_devices_gives_each_one_in_it(node, folder):
    (folder / "cards/deeper").mkdir(parents=True)
    assert "nor a folder that holds one" in node.sh("true", "--device", f"{folder}/cards:/dev/dri", check=False).stderr
    for name in ("first", "deeper/second"):
        os.mknod(folder / "cards" / name, stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev)
    (folder / "cards/note").touch()
    script = "find /dev/dri ! -type d | sort; head -c 3 /dev/dri/deeper/second | wc -c"
    done = node.sh(script, "--device", f"{folder}/cards:/dev/dri")
    assert done.stdout.split() == ["/dev/dri/deeper/second", "/dev/dri/first", "3"]


def test_a_shared_bind_passes_the_workloads_mounts_to_the_node(node, folder):
    bind = {"source": str(folder), "target": "/shared", "propagation": "rshared"}
    subprocess.run(["mount", "-t", "tmpfs", "--make-private", "tmpfs", folder], check=True)
    try:
        assert "not on a shared mount" in job_specs.refusal(node, binds=[bind])
        subprocess.run(["mount", "--make-shared", folder], check=True)
        script = "mkdir /shared/inner; mount -t tmpfs tmpfs /shared/inner; touch /shared/inner/made"
        job_specs.output(node, script, binds=[bind], cap_add=["SYS_ADMIN"])
        assert (folder / "inner/made").exists()
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_signal_just_after_the_start_waits_for_pid_1_to_handle_it(node):
    job = job_specs.start(node, "echo up; usleep 700000; trap 'exit 7' TERM; sleep 600 & wait", no_init=True)
    node.await_log(job, "up")
    node.berth("abort", job)
    assert node.wait(job)["exit_code"] == 7


@pytest.mark.parametrize("no_init", [False, True])
def test_a_workload_among_the_nodes_processes_takes_its_own_with_it(node, no_init):
    script = "setsid su app -c 'exec sleep 600' & until [ $(cat /proc/$!/comm) = sleep ]; do :; done; echo $!"
    pid = int(job_specs.output(node, script, pid_host=True, no_init=no_init))
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        assert Path(f"/proc/{pid}/cmdline").read_text() == ""


def test_a_namespace_of_the_nodes_takes_no_sysctl_or_name(node):
    assert "belongs to the node" in job_specs.refusal(
        node, ipc_host=True, sysctls={"kernel.shmmni": Path("/proc/sys/kernel/shmmni").read_text().strip()}
    )
    assert job_specs.output(node, "hostname", uts_host=True).strip() == socket.gethostname()


def test_the_init_reaps_orphans_and_ends_stragglers(node):
    script = "(true &); (sleep 600 &); while ps -o comm,stat | grep -q Z; do sleep 0.01; done; echo done"
    assert node.sh(script, "--timeout", "20s").stdout == "done\n"


def test_the_usual_devices_and_streams_work_after_dropping_root(node):
    script = "echo a >/dev/stdout; echo b >/dev/fd/1; touch /dev/shm/x; head -c 1 /dev/urandom >/dev/null; ls /dev/pts"
    assert node.sh(f"su app -c '{script}'; echo c >/proc/1/fd/1").stdout == "a\nb\nptmx\nc\n"
    assert node.sh("echo c >/proc/1/fd/1", "-u", "app").stdout == "c\n"


def test_users_and_groups_come_from_the_image(node):
    for user, identity in {"app:staff": "1000 50 /home/app", "4242": "4242 0 /", "4242:7": "4242 7 /"}.items():
        assert node.sh("echo $(id -u) $(id -G) $HOME", "-u", user).stdout == f"{identity}\n"


def test_writes_stay_in_their_own_job(node):
    node.sh("rm /etc/group; echo x >/new")
    assert node.sh("ls /etc/group /new 2>/dev/null; true").stdout == "/etc/group\n"


def test_a_read_only_root_leaves_tmpfs_writable(node):
    flags = ["--read-only", "--tmpfs", "/run/app:size=1m,mode=750,uid=1000", "--shm-size", "2m", "-w", "/new"]
    script = "touch /x /etc/hosts; stat -c '%a %u' /run/app; df -k /run/app /dev/shm | awk 'NR > 1 {print $2}'"
    done = node.sh(script, *flags)
    assert done.stderr.count("Read-only") == 2
    assert done.stdout == "750 1000\n1024\n2048\n"
    assert "denied" in node.sh("cp /bin/busybox /t && /t/busybox true", "--tmpfs", "/t", check=False).stderr
    node.sh("cp /bin/busybox /t && /t/busybox true", "--tmpfs", "/t:exec")


def test_binds_nest_in_any_order_and_read_only_holds(node, folder):
    (folder / "a folder").mkdir()
    (folder / "note").write_text("note\n")
    flags = ["-v", "./note:/data/inner/note:ro", "-v", f"{folder}/a folder:/data"]
    done = node.sh("cat /data/inner/note >/data/copy; echo x >/data/inner/note", *flags, cwd=folder, check=False)
    assert "Read-only" in done.stderr
    assert (folder / "a folder/copy").read_text() == (folder / "note").read_text() == "note\n"
    assert_one_line(node.sh("true", "-v", "./absent:/x", cwd=folder, check=False), "./absent", code=125)


def test_the_daemons_raised_descriptor_limit_is_not_inherited(make_node, busybox):
    node = make_node().start("prlimit", "--nofile=777:4000")
    node.berth("image", "import", busybox, "busybox")
    with open(f"/proc/{node.process.pid}/limits") as limits:
        assert ["4000", "4000"] in [line.split()[3:5] for line in limits]
    assert node.sh("ulimit -n; umask").stdout == "777\n0022\n"
    assert node.sh("ulimit -n; ulimit -Hn", "--ulimit", "nofile=50:60").stdout == "50\n60\n"


@pytest.mark.real_software
def test_real_redis_serves_as_an_ordinary_user(own_node, folder):
    subprocess.run(
        [SOURCE / "packaging/debian-root", folder / "root.tar", "redis-server", "dash", "coreutils"], check=True
    )
    own_node.berth("image", "import", folder / "root.tar", "redis")
    script = """redis-server --port 80 --dir /data --daemonize yes >/dev/null
        until redis-cli -p 80 set key value 2>/dev/null; do sleep 0.05; done
        redis-cli -p 80 bgsave >/dev/null; until [ -e /data/dump.rdb ]; do sleep 0.05; done; redis-cli -p 80 get key"""
    flags = ["-u", "999", "--read-only", "--tmpfs", "/data", "-m", "128m", "--timeout", "20s"]
    assert own_node.sh(script, *flags, image="redis").stdout == "OK\nvalue\n"
