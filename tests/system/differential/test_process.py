# SPDX-License-Identifier: Apache-2.0
"""What a service's process sees of itself and of its container."""

import pytest

from harness.stacks import IDLE, box, eventually, once

STATUS = "awk '/^%s:/ {print $2}' /proc/self/status"
CGROUP = "cat /sys/fs/cgroup/%s/%s 2>/dev/null || cat /sys/fs/cgroup/%s"
SWAP = "cd /sys/fs/cgroup; cat memory.swap.max 2>/dev/null || "
SWAP += "expr $(cat memory/memory.memsw.limit_in_bytes) - $(cat memory/memory.limit_in_bytes) || true"
PRESET = {"image": "preset:1"}

# A service that runs once, and what it prints.
CASES = {
    "it is pid 1": (once("echo $$"), "1"),
    "init true makes it a child": (once("test $$ != 1 && echo $PPID", init=True), "1"),
    "new privileges are allowed": (once(STATUS % "NoNewPrivs"), "0"),
    "no-new-privileges": (once(STATUS % "NoNewPrivs", security_opt=["no-new-privileges:true"]), "1"),
    "default capabilities": (once(STATUS % "CapEff"), "00000000a80425fb"),
    "cap_add and cap_drop": (once(STATUS % "CapEff", cap_drop=["ALL"], cap_add=["NET_ADMIN"]), "0000000000001000"),
    "user and groups": (
        once("id; echo $HOME", user="app"),
        "uid=1000(app) gid=1000(app) groups=50(staff),1000(app)\n/home/app",
    ),
    "group_add": (once("id -G | tr ' ' '\\n' | sort -n | xargs", user="7:8", group_add=["44", "staff"]), "8 44 50"),
    "hostname and domainname": (
        once(
            "hostname; echo $HOSTNAME; cat /etc/hostname /proc/sys/kernel/domainname; hostname -f",
            hostname="mail",
            domainname="example.test",
        ),
        "mail\nmail\nmail\nexample.test\nmail.example.test",
    ),
    "the files that Docker adds": (
        once("ls /.dockerenv /etc/hostname /etc/hosts /etc/resolv.conf | wc -l; readlink /etc/mtab"),
        "4\n/proc/mounts",
    ),
    "devices": (
        once("ls /dev | grep -v '^core$' | xargs"),
        "fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero",
    ),
    "a terminal is the console": (once("test -t 1 && test -c /dev/console && echo $TERM", tty=True), "xterm"),
    "name files are writable": (
        once("for name in hosts resolv.conf hostname; do echo '# mine' >>/etc/$name; tail -1 /etc/$name; done"),
        "# mine\n# mine\n# mine",
    ),
    "processes are not limited": (once(CGROUP % ("pids", "pids.max", "pids.max")), "max"),
    "pids_limit": (once(CGROUP % ("pids", "pids.max", "pids.max"), pids_limit=50), "50"),
    "mem_limit": (once(CGROUP % ("memory", "memory.limit_in_bytes", "memory.max"), mem_limit="64m"), "67108864"),
    "swap": (once(SWAP, mem_limit="64m"), "67108864"),
    "no-swap": (once(SWAP, mem_limit="64m", memswap_limit="64m"), "0"),
    "cpu_shares": (
        once(
            "grep -qsx 512 /sys/fs/cgroup/cpu/cpu.shares || test $(cat /sys/fs/cgroup/cpu.weight) -lt 100 && echo less",
            cpu_shares=512,
        ),
        "less",
    ),
    "cpuset": (once(STATUS % "Cpus_allowed_list", cpuset="0"), "0"),
    "oom_score_adj": (once("cat /proc/self/oom_score_adj", oom_score_adj=500), "500"),
    "ulimits": (once("ulimit -Sn; ulimit -Hn", ulimits={"nofile": {"soft": 100, "hard": 200}}), "100\n200"),
    "sysctls": (once("cat /proc/sys/net/core/somaxconn", sysctls={"net.core.somaxconn": 77}), "77"),
    "any user binds a low port": (once("httpd -p 80 && echo bound", user="app"), "bound"),
    "a missing working_dir is made": (once("pwd", working_dir="/made/here"), "/made/here"),
    "a variable with no value is unset": (
        once("echo ${BAKED-unset}", **PRESET, entrypoint=[], environment=["BAKED"]),
        "unset",
    ),
    "an empty variable is empty": (
        once("echo [${BAKED-unset}]", **PRESET, entrypoint=[], environment=["BAKED="]),
        "[]",
    ),
    "the image's entrypoint and command": (once("", **PRESET, command=None), "entrypoint echo command"),
    "an entrypoint drops the image's command": (once("", **PRESET, command=None, entrypoint=["echo", "mine"]), "mine"),
    "an empty entrypoint is cleared": (once("", **PRESET, entrypoint="", command="echo mine"), "mine"),
    "a command follows the image's entrypoint": (once("", **PRESET, command="mine"), "entrypoint mine"),
    "an empty command": (once("", **PRESET, command=[]), "entrypoint echo command"),
    "an empty entrypoint alone": (once("", **PRESET, command=None, entrypoint=[]), "command"),
    "a string command ends at an operator": (once("", command="echo one && echo two"), "one"),
    "a string command ends at a redirection": (once("", command="echo one > /tmp/file"), "one"),
    "a string command has escapes": (once("", command="echo \"one\\ntwo\" 'a  b'"), "one\ntwo a  b"),
    "platform alias": (once("echo ran", platform="linux/x86_64"), "ran"),
    "deploy labels": (once("echo ran", deploy={"labels": ["a=b"]}), "ran"),
    "logging tag": (
        once("echo ran", logging={"driver": "json-file", "options": {"max-size": "10m", "tag": "x"}}),
        "ran",
    ),
    "pid host": (once("test $$ != 1 && pidof berthd dockerd >/dev/null && echo seen", pid="host"), "seen"),
}


@pytest.mark.parametrize("name", CASES)
def test_process(stack, name):
    service, expected = CASES[name]
    stack.up({"app": {key: value for key, value in service.items() if value is not None}}, wait=False)
    assert stack.output("app") == expected


def test_set_id_bits_and_file_capabilities_work_unless_the_file_says_not(stack, deb):
    script = "/setuid-id -u; /capable-grep CapEff /proc/self/status"
    keys = {**deb, "user": "1000", "cap_add": ["NET_ADMIN"]}
    stack.up({"app": box(script, **keys), "strict": box(**keys, security_opt=["no-new-privileges"])})
    assert stack.await_logs("app", 2) == ["0", "CapEff:\t0000000000001000"]
    assert stack.sh("app", script).split() == ["0", "CapEff:", "0000000000001000"]
    assert stack.sh("strict", "/setuid-id -u") == "1000"


PROBE = """
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
for name, number in ("bpf", 321), ("perf_event_open", 298), ("sethostname", 170):
    libc.syscall(number, 0, 0, 0, 0, 0)
    print(name, "refused" if ctypes.get_errno() in (errno.EPERM, errno.ENOSYS) else "allowed")
    ctypes.set_errno(0)
for name, family in ("KEY", 15), ("CAN", 29), ("BLUETOOTH", 31), ("XDP", 44):
    libc.socket(family, socket.SOCK_RAW, 0)
    print(name, "refused" if ctypes.get_errno() == errno.ENOSYS else "allowed")
    ctypes.set_errno(0)
"""


def test_a_capability_brings_its_system_calls(stack, deb):
    probe = once("", **deb, command=["python3", "-c", PROBE])
    stack.up({"plain": probe, "admin": {**probe, "cap_add": ["SYS_ADMIN"]}}, wait=False)
    assert stack.output("admin").split()[1::2] == ["allowed"] * 7
    assert stack.output("plain").split()[1::2] == ["refused"] * 3 + ["allowed"] * 4


def test_pid_1_gets_only_the_signals_that_it_handles(stack):
    deaf = once("echo up; exec sleep 900")
    stack.up(
        {
            "deaf": deaf,
            "init": {**deaf, "init": True},
            "usr1": once(f"trap 'exit 7' USR1; echo up; {IDLE}", stop_signal="SIGUSR1"),
        }
    )
    for name in ("deaf", "init", "usr1"):
        stack.await_logs(name, 1)
    stack.do("stop", "deaf", "init", "usr1")
    stack.await_states(deaf="exited 137", init="exited 143", usr1="exited 7")


def test_an_exec_has_the_services_user_groups_folder_and_environment(stack):
    keys = {"user": "7:8", "group_add": ["44"], "working_dir": "/tmp", "environment": ["A=1", "BAKED"]}
    stack.up({"app": box(**PRESET, entrypoint=[], **keys)})
    assert stack.sh("app", "id -u; id -G; pwd; echo $A ${BAKED-unset}") == "7\n8 44\n/tmp\n1 unset"


def test_limits_are_ceilings_that_hold_no_room(stack):
    stack.up({name: box(mem_limit="900g") for name in "ab"})
    assert stack.states() == {"a": "running", "b": "running"}


def test_a_memory_limit_of_minus_one(stack):
    done = stack.up({"app": box(mem_limit=-1)}, check=False)
    outcome = stack.differs("`mem_limit: -1` means no limit", docker=(1, {}), berth=(0, {"app": "running"}))
    assert (done.returncode, stack.states()) == outcome


def test_logging_none_keeps_nothing(stack):
    stack.up({"app": once("echo chatter; exit 3", logging={"driver": "none"})}, wait=False)
    stack.await_states(app="exited 3")
    assert "chatter" not in stack.logs("app", check=False)


def test_pid_and_ipc_of_another_service(stack):
    owner = box("echo shared >/dev/shm/file; echo up", ipc="shareable")
    stack.up({"owner": owner, "guest": box(pid="service:owner", ipc="service:owner"), "apart": box()})
    stack.await_logs("owner", 1)
    spaces = "readlink /proc/self/ns/pid; readlink /proc/self/ns/ipc"
    assert stack.sh("guest", spaces) == stack.sh("owner", spaces) != stack.sh("apart", spaces)
    assert stack.sh("guest", "cat /dev/shm/file; grep -c 'echo shared' /proc/1/cmdline") == "shared\n1"


def test_hooks_run_after_each_start_and_before_a_stop(stack):
    def hook(name, **keys):
        return [{"command": ["sh", "-c", f"echo {name} $(id -u) $$PWD $$WHO >>/seeded/hooks"], **keys}]

    keys = {"user": "1000", "working_dir": "/etc", "environment": {"WHO": "hook"}}
    stack.up({"app": box(user="1000", post_start=hook("started", **keys), pre_stop=hook("stopping", user="0"))})
    started = "started 1000 /etc hook"
    eventually(lambda: stack.sh("app", "cat /seeded/hooks || true"), started)
    stack.do("stop", "app")
    stack.await_states(app="exited 0")
    stack.up()
    eventually(lambda: stack.sh("app", "cat /seeded/hooks").splitlines(), [started, "stopping 0 /", started])


def test_a_hook_that_fails_fails_the_up(stack):
    done = stack.up({"app": box(post_start=[{"command": ["sh", "-c", "exit 42"]}])}, check=False)
    assert done.returncode == 1
    assert "42" in done.stdout
