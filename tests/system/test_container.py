"""What a native container looks like from inside."""

import errno
import subprocess

import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, SOURCE


def test_seccomp_answers_enosys_to_what_it_does_not_allow(node):
    lines = node.sh("/probe", "-v", f"{BUILD}/tests/syscalls:/probe:ro").stdout.splitlines()
    absent = dict.fromkeys(("clone3", "unknown", "keyctl", "io_uring", "vsock"), errno.ENOSYS)
    answers = {name: int(code) for name, code in map(str.split, lines)}
    assert answers == {**absent, "user-namespace": errno.EPERM, "inet": 0}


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
