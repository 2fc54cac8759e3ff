# SPDX-License-Identifier: Apache-2.0
"""The effect of each key, seen from a live replica; and exec, logs and volumes."""

import base64
import io
import random
import signal
import tarfile

import pytest

import oci_cases
from harness.checks import assert_one_line
from harness.images import Image
from harness.processes import PATIENCE, SLOWNESS, wait_until
from harness.projects import batches, check, ms, service
from harness.terminal import Terminal
from oci_cases import file, symlink

STATUS = "awk '/^{}:/ {{print $2}}' /proc/self/status"
LIMIT = "cat /sys/fs/cgroup/{} /sys/fs/cgroup/{} 2>/dev/null | cut -d ' ' -f 1"
MEMORY, CPU = (
    LIMIT.format("memory.max", "memory/memory.limit_in_bytes"),
    LIMIT.format("cpu.max", "cpu/cpu.cfs_quota_us"),
)
PIDS = LIMIT.format("pids.max", "pids/pids.max")
EFFECTS = {
    "environment": ({"environment": {"A": "1"}, "env_file": "vars"}, "echo $A $B", "1 2"),
    "user": ({"user": "app", "working_dir": "/w", "hostname": "box"}, "id -G; pwd; hostname", "1000 50 /w box"),
    "platform": ({"platform": "linux/amd64"}, "uname -m", "x86_64"),
    "extra_hosts": (
        {"extra_hosts": ["a:192.0.2.9", "g:host-gateway"]},
        "tail -n 3 /etc/hosts | head -n 2",
        "192.0.2.9 a 10.77.0.1 g",
    ),
    "tmpfs": ({"tmpfs": "/t:size=1m", "shm_size": "2m"}, "df -k /t /dev/shm | awk 'NR > 1 {print $2}'", "1024 2048"),
    "read_only": ({"read_only": True}, "touch /x 2>&1 | grep -c Read-only", "1"),
    "bind": ({"volumes": ["./made:/made"]}, "touch /made/x; ls /made", "x"),
    "read-only-bind": ({"volumes": ["./vars:/vars:ro"]}, "cat /vars; touch /vars 2>&- || echo ro", "A=0 B=2 ro"),
    "secrets": (
        {"secrets": ["key", {"source": "key", "target": "own", "uid": "1000", "mode": "0400"}]},
        "cd /run/secrets; cat key; stat -c ' %a %u' own; stat -f -c %T own; touch key 2>&- || echo ro",
        "hunter2 400 1000 tmpfs ro",
    ),
    "configs": ({"configs": ["page", {"source": "page", "target": "/etc/p"}]}, "cat /page /etc/p", "hi hi"),
    "init": ({"init": True}, "cat /proc/1/comm", "berth-init"),
    "no-init": ({"init": False, "stop_signal": "SIGKILL"}, "cat /proc/1/comm", "sh"),
    "limits": ({"mem_limit": "32m", "cpus": 0.5, "pids_limit": 50}, f"{MEMORY}; {CPU}; {PIDS}", "33554432 50000 50"),
    "resources": (
        {"deploy": {"resources": {"limits": {"memory": "16m", "cpus": "0.25", "pids": 9}}}},
        f"{MEMORY}; {CPU}; {PIDS}",
        "16777216 25000 9",
    ),
    "ulimits": (
        {"ulimits": {"nofile": {"soft": 50, "hard": 60}, "core": 0}},
        "ulimit -n; ulimit -Hn; ulimit -Hc",
        "50 60 0",
    ),
    "sysctls": (
        {"sysctls": {"net.core.somaxconn": 777, "kernel.msgmax": 999, "net.ipv4.ip_unprivileged_port_start": 50}},
        "sysctl -n net.core.somaxconn kernel.msgmax net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range",
        "777 999 50 0 2147483647",
    ),
    "caps": ({"cap_drop": ["ALL"], "cap_add": ["KILL"]}, STATUS.format("CapEff"), "0000000000000020"),
    "security_opt": (
        {"security_opt": ["seccomp=unconfined", "no-new-privileges:false"]},
        f"{STATUS.format('Seccomp')}; {STATUS.format('NoNewPrivs')}",
        "0 0",
    ),
    "privileged": (
        {"privileged": True},
        "mount -t tmpfs none /tmp && ls /dev/net/tun && true </dev/net/tun",
        "/dev/net/tun",
    ),
    "devices": ({"devices": ["/dev/net/tun:/dev/mine"]}, "true </dev/mine && echo opened", "opened"),
    "host-network": ({"network_mode": "host"}, "ls /sys/class/net | grep berth", "berth0"),
    "no-network": ({"network_mode": "none"}, "ls /sys/class/net", "lo"),
    "tty": ({"tty": True}, "readlink /proc/$$/fd/1", "/dev/pts/0"),
    "stdin_open": ({"stdin_open": True}, f"timeout {SLOWNESS / 10} cat 2>&-; echo $?", "143"),
}
NOT_IN_A_VM = {"bind": "binds", "privileged": "privileged", "devices": "devices", "host-network": "network_host"}


@pytest.mark.engine_beside_node
def test_each_key_takes_effect(shop, backend):
    effects = dict(EFFECTS)
    for name, feature in NOT_IN_A_VM.items() if backend == "vmm" else ():
        assert_one_line(shop.apply({name: service(**effects.pop(name)[0])}, check=False), feature)
    (shop.folder / "vars").write_text("A=0\nB=2\n")
    (shop.folder / "key").write_text("hunter2")
    services = {
        name: service(f"{{ {script}; }} 2>/dev/null; echo END; while :; do sleep 99; done".replace("$", "$$"), **keys)
        for name, (keys, script, _) in effects.items()
    }
    services["entrypoint"] = service(entrypoint="printf '<%s>'", command='"a  b" $$HOME END')
    for some in batches(list(services.items())):
        shop.apply(dict(some), secrets={"key": {"file": "key"}}, configs={"page": {"content": "hi\n"}})
    wait_until(lambda: all("END" in shop.berth("logs", name).stdout for name in services), "every service to print")
    seen = {name: " ".join(shop.berth("logs", name).stdout.split()[:-1]) for name in effects}
    assert seen == {name: expected for name, (_, _, expected) in effects.items()}
    assert shop.berth("logs", "entrypoint").stdout == "<a  b><$HOME><END>"
    assert "hunter2" not in shop.node.log.read_text() + str(shop.node.http("GET", "/api/compute"))


def test_a_secret_for_another_user_is_not_to_be_had_from_the_init(shop, backend):
    grants = [{"source": "key", "mode": "0400"}]
    shop.apply({"app": service(user="app", secrets=grants)}, secrets={"key": {"environment": "PATH"}})
    # On Docker the init never holds one.
    for path in ("/run/secrets/key", *([] if backend == "docker" else ["/proc/1/mem"])):
        assert "denied" in shop.sh("app", f"true <{path}", check=False).stderr


def test_the_stop_signal_is_sent_and_the_grace_period_ends_in_a_kill(shop):
    stubborn = "trap 'echo asked' USR1; while :; do sleep 0.01; done"
    shop.apply({"app": service(stubborn, stop_signal="SIGUSR1", stop_grace_period=ms(300))})
    shop.berth("stop", "app", timeout=5 * SLOWNESS)
    assert (shop.berth("logs", "app").stdout, shop.one("app")["exit_code"]) == ("asked\n", 137)


def test_logs_are_capped_followed_across_rotation_and_kept_across_restarts(shop):
    script = "echo begin; until [ -e /go ]; do sleep 0.01; done; "
    script += "for n in $$(seq 40); do printf %17000s $$n; echo; sleep 0.01; done"
    shop.apply(
        {
            "app": service(script, logging={"options": {"max-size": "100k", "max-file": "3"}}),
            "again": service("echo once; sleep 600"),
        }
    )
    follower = shop.node.spawn("logs", "-f", "app")
    assert follower.stdout.readline() == b"begin\n"
    shop.sh("app", "touch /go", check=False)
    assert follower.communicate(timeout=PATIENCE)[0] == "".join(f"{n + 1:17000}\n" for n in range(40)).encode()
    assert 200_000 < len(shop.berth("logs", "app").stdout) < 360_000
    shop.berth("restart", "again")
    wait_until(lambda: shop.berth("logs", "--tail", 2, "again").stdout == "once\nonce\n", "both instances' logs")
    assert shop.berth("logs", "--tail", 1, "again").stdout == "once\n"


@pytest.mark.parametrize("hosting", ["daemon", "process"])
def test_exec_is_binary_safe_and_keeps_the_exit_code(make_shop, backend, hosting):
    shop = make_shop({"backends": {backend: {"hosting": hosting}}})
    shop.apply(
        {
            "app": service(
                scale=2,
                user="app",
                environment={"A": "1"},
                working_dir="/tmp",
                healthcheck=check("test $$(id -u) = 1000"),
            )
        }
    )
    data = random.Random(1).randbytes(3_000_000)
    done = shop.sh("app", "cat; echo err >&2; exit 9", "-i", input=data, text=False, check=False)
    assert (done.stdout == data, done.stderr, done.returncode) == (True, b"err\n", 9)
    assert shop.sh("app", "echo $(id -G) $A $HOME $PWD").stdout == "1000 50 1 /home/app /tmp\n"
    assert shop.sh("app", "echo $(id -u) $A $PWD", "-u", "0", "-e", "A=2", "-w", "/etc").stdout == "0 2 /etc\n"
    assert shop.sh("app", "hostname -i", "--replica", 2).stdout.strip() == shop.ps()[1]["ip"]
    assert_one_line(shop.berth("exec", "app", "absent", check=False), "no such command", code=127)
    body = {"argv": ["cat"], "stdin_b64": base64.b64encode(data[:500_000]).decode()}
    assert shop.node.http("POST", "/api/compute/app/exec", body) == (
        200,
        {"stdout_b64": body["stdin_b64"], "stderr_b64": "", "exit_code": 0},
    )
    shop.berth("stop", "app")
    assert shop.node.http("POST", "/api/compute/app/exec", body)[0] == 409


def test_exec_has_a_terminal_and_ends_with_its_client(shop, closing):
    shop.apply({"app": service()})
    terminal = closing(Terminal())
    terminal.resize(31, 99)
    client = shop.node.spawn(
        "exec", "-it", "app", "sh", **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device)
    )
    terminal.expect(b"# ")
    terminal.expect(b"/dev/pts/0\r\n31 99", b"tty; stty size\n")
    terminal.resize(40, 120)
    client.send_signal(signal.SIGWINCH)
    terminal.expect(
        b"resized\r\n", b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; echo re''sized; exit 6\n"
    )
    assert client.wait(PATIENCE) == 6
    client = shop.node.spawn("exec", "app", "sh", "-c", "sleep 777 & echo up; wait")
    client.stdout.readline()
    client.kill()
    client.communicate()
    wait_until(lambda: "777" not in shop.berth("exec", "app", "ps").stdout, "the command to be killed")


def test_attach_carries_a_replicas_own_streams(shop):
    shop.apply({"app": service("while read line; do echo got $$line; done; echo end >&2", stdin_open=True)})
    done = shop.berth("attach", "-i", "app", input="a\nb\n")
    assert (done.stdout, done.stderr) == ("got a\ngot b\n", "end\n")
    shop.await_rows("app", state="exited")
    assert shop.berth("logs", "app").stdout == done.stdout


def test_stats_show_what_each_replica_uses(shop):
    script = "head -c 20000000 /dev/urandom >/dev/shm/held; sleep 600 & sleep 600 & echo full; wait"
    shop.apply({"big": service(script), "small": service("exec sleep 600", scale=2)})
    wait_until(lambda: shop.berth("logs", "big").stdout, "its memory to fill")
    big, *small = shop.node.json("stats")
    assert [(row["name"], row["replica"]) for row in small] == [("small", 1), ("small", 2)]
    assert big["memory_bytes"] > 19_000_000 + min(row["memory_bytes"] for row in small)
    assert big["cpu_ns"] > 10_000_000
    assert big["pids"] == small[0]["pids"] + 2
    assert len(shop.berth("stats", "small").stdout.splitlines()) == 3


def test_exec_can_be_forbidden_to_the_administrator_but_health_checks_go_on(make_shop):
    shop = make_shop({"allow_compute_exec": False})
    shop.apply({"app": service(healthcheck=check("true"))})
    assert_one_line(shop.sh("app", "true", check=False), "allow_compute_exec")
    assert shop.node.http("POST", "/api/compute/app/exec", {"argv": ["true"]})[0] == 403


def test_volumes_take_the_images_folder_and_outlast_updates_and_down(shop, folder, backend):
    seeded = [oci_cases.folder(name, 0o750, uid=1000) for name in ("named", "own", "bare")]
    image = Image(
        [*seeded, file("named/seed"), file("bare/seed")],
        Volumes={"/own": {}},
        Healthcheck={"Test": ["CMD", "true"], "Interval": 200_000_000},
    )
    shop.node.berth("image", "import", image.save(folder / "db.tar"), "db")

    def apply(version):
        shared = {"image": "db", "environment": {"V": version}}
        services = {
            "db": service(volumes=["data:/named", "bare:/bare:nocopy"], **shared),
            "pair": service(scale=2, volumes=["/anonymous"], **shared),
        }
        shop.apply(services, volumes={"data": None, "bare": None})

    apply("1")
    assert shop.ps()[0]["health"] == "healthy"
    assert (
        shop.sh("db", "stat -c '%a %u' /named /own; ls -A /named; ls -A /bare").stdout == "750 1000\n750 1000\nseed\n"
    )
    shop.sh("db", "touch /named/a")
    shop.sh("pair", "touch /own/b /anonymous/c")
    apply("2")
    listing = "echo $(ls /own) $(ls /anonymous)"
    assert [shop.sh("pair", listing, "--replica", n).stdout for n in (1, 2)] == ["b c\n", "\n"]
    shop.berth("down")
    assert {row["in_use"] for row in shop.node.json("volume", "ls")} == {False}
    apply("3")
    assert shop.sh("db", "ls /named").stdout == "a\nseed\n"
    assert shop.sh("pair", listing).stdout == "\n"
    # Two named volumes, five anonymous ones, and the five orphans of the containers that were removed.
    volumes = sorted((row["project"], row["backend"], row["in_use"]) for row in shop.node.json("volume", "ls"))
    assert volumes == [("shop", backend, False)] * 5 + [("shop", backend, True)] * 7


def test_a_volume_has_several_writers_except_where_it_is_a_disk(shop, backend):
    shop.apply({"db": service(volumes=["data:/data"])}, volumes={"data": None})
    done = shop.berth("run", "-v", "data:/d", "busybox", "touch", "/d/a", check=False)
    if backend == "vmm":
        assert_one_line(done, "volume data is a disk that another VM has", code=125)
    else:
        assert shop.sh("db", "ls /data").stdout == "a\n"


def test_a_volume_in_use_is_removed_only_by_force_or_after_its_service(shop):
    shop.apply({"db": service(volumes=["a:/a", "b:/b"])}, volumes={"a": None, "b": None})
    shop.berth("stop", "db")
    assert_one_line(shop.berth("volume", "rm", "a", check=False), "in use")
    assert shop.node.http("DELETE", "/api/compute/volumes/a")[0] == 409
    assert shop.node.http("DELETE", "/api/compute/volumes/a?force=true")[0] == 204
    shop.berth("rm", "db")
    shop.berth("volume", "rm", "b")
    assert shop.node.http("DELETE", "/api/compute/volumes/b")[0] == 404


def test_a_volume_travels_as_a_tar_whole_or_not_at_all(shop, folder):
    entries = [
        file("é/.wh.kept", "x" * 100_000, 0o640, uid=7),
        symlink("out", str(folder)),
        oci_cases.hardlink("twin", "é/.wh.kept"),
    ]
    tar = oci_cases.tar(entries)
    external = {"services": {"db": service(volumes=["data:/data"])}, "volumes": {"data": {"external": True}}}
    assert "does not exist" in shop.apply(**external, check=False).stderr
    assert shop.berth("volume", "import", "data", input=tar[:50_000], text=False, check=False).returncode == 1
    assert shop.node.json("volume", "ls") == []
    shop.berth("volume", "import", "data", input=tar, text=False)
    assert b"already has data" in shop.berth("volume", "import", "data", input=tar, text=False, check=False).stderr
    shop.apply(**external)
    assert shop.sh("db", "stat -c '%s %a %u %h' /data/twin").stdout == "100000 640 7 2\n"
    shop.berth("stop", "db")
    assert shop.berth("run", "-v", "data:/d:ro", "busybox", "ls", "-A", "/d/é").stdout == ".wh.kept\n"
    with tarfile.open(fileobj=io.BytesIO(shop.berth("volume", "export", "data", text=False).stdout)) as exported:
        assert exported.getnames() == [".", "./out", "./twin", "./é", "./é/.wh.kept"]
        assert exported.extractfile("./é/.wh.kept").read() == b"x" * 100_000
