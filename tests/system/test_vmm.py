# SPDX-License-Identifier: Apache-2.0
"""What is particular to microVMs. It needs a KVM that works: see tests/run-vms."""

import hashlib
import json
import os
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import checker
from harness.checks import assert_manual_lists_features, assert_one_line, await_footprint, resting_footprint
from harness.node import GUESTS
from harness.processes import PATIENCE, SOURCE, children_of, wait_until
from harness.projects import Project, check, service
from harness.terminal import Terminal

IN_A_VM = {"x-berth": {"isolation": "vm"}}


@pytest.fixture
def make_host(make_node, busybox):
    """A node with both backends, and these settings for its guests."""

    def make(**settings):
        node = make_node(
            compute={"allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300", "backends": {"vmm": settings}}
        )
        node.start().berth("image", "import", busybox, "busybox")
        return node

    return make


def installed_kernel():
    return max(Path("/boot").glob("vmlinuz-*"))


def run(node, script, *flags, **options):
    return node.sh(script, "--isolation", "vm", *flags, **options)


def monitor_of(node):
    (pid,) = (
        pid
        for keeper in children_of(node.process.pid)
        for pid in children_of(keeper)
        if "vmm" in Path(f"/proc/{pid}/comm").read_text()
    )
    return pid


def await_nothing_left(node, clean):
    wait_until(lambda: not node.kept_instances(), "the instance to go")
    await_footprint(node, clean)


def test_smoke_a_service_runs_in_a_confined_monitor_and_outlives_the_daemon(make_host):
    node = make_host()
    shop = Project(node, "shop")
    web = "echo $$(nproc) >/data/index.html; echo up; exec httpd -f -h /data"
    shop.apply(
        {
            "web": service(web, cpus=2, volumes=["/data"], healthcheck=check("wget -qO- 127.0.0.1"), **IN_A_VM),
            "client": service(),
        }
    )
    assert [row["backend"] for row in shop.ps()] == ["native", "vmm"]
    assert (shop.sh("client", "wget -qO- web").stdout, shop.berth("logs", "web").stdout) == ("2\n", "up\n")

    monitor = Path(f"/proc/{monitor_of(node)}")
    for thread in monitor.glob("task/*"):
        status = dict(line.split(":\t", 1) for line in (thread / "status").read_text().splitlines() if ":\t" in line)
        assert (set(status["Uid"].split()), status["Seccomp"], status["NoNewPrivs"]) == ({"65534"}, "2", "1")
        assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}
    assert os.listdir(monitor / "root") == []
    assert shop.one("web")["instance"] in (monitor / "cgroup").read_text()

    node.stop(signal.SIGKILL)
    node.start()
    assert shop.sh("web", "cat; exit 3", "-i", input="in", check=False).stdout == "in"
    shop.berth("stop", "web")
    (disk,) = node.data.glob("backends/vmm/volumes/*/*")
    subprocess.run(["e2fsck", "-fn", disk], check=True)
    assert subprocess.check_output(["debugfs", "-R", "cat /data/index.html", disk]) == b"2\n"


@pytest.mark.parametrize(
    "packed", sorted(SOURCE.glob("tests/frozen/*/guest-volume.tar.xz")), ids=lambda it: it.parent.name
)
def test_smoke_a_volume_of_each_release_opens_whole(make_host, packed):
    node = make_host()
    subprocess.run(["tar", "--numeric-owner", "-xf", packed], cwd=node.data, check=True)
    script = "echo more >>/data/file; cat /data/file; stat -c %u:%g /data/file"
    assert run(node, script, "-v", "old:/data").stdout == "precious\nmore\n7:8\n"


def test_redis_is_reached_by_name_keeps_its_data_and_keeps_its_connections(make_host, root_tar):
    node = make_host()
    node.berth("image", "import", root_tar, "shop")
    shop = Project(node, "shop")
    server = "exec redis-server --dir /data --appendonly yes --appendfsync always --protected-mode no"
    healthy = check("redis-cli ping", start_period="10m")
    shop.apply(
        {
            "redis": service(server, image="shop", cpus=2, volumes=["/data"], healthcheck=healthy, **IN_A_VM),
            "client": service(image="shop"),
        }
    )
    assert shop.sh("redis", "busybox nproc").stdout == "2\n"
    assert shop.sh("client", "redis-cli -h redis set kept anchor").stdout == "OK\n"

    with node.namespace.socket() as held, held.makefile("rwb", 0) as talk:
        held.settimeout(PATIENCE)
        held.connect((shop.one("redis")["ip"], 6379))
        before = shop.one("redis")["instance"]
        for number, step in enumerate((lambda: None, lambda: node.stop(signal.SIGKILL), node.start), 1):
            step()
            talk.write(b"INCR count\r\n")
            assert talk.readline() == f":{number}\r\n".encode()
    shop.await_rows("redis", state="running", instance=before)

    # What it had synced survives even the loss of the whole VM.
    for restart in (lambda: shop.berth("restart", "redis"), lambda: os.kill(monitor_of(node), signal.SIGKILL)):
        before = shop.one("redis")["instance"]
        restart()
        wait_until(lambda: (row := shop.one("redis"))["instance"] != before or row["state"] == "failed", "its end")  # noqa: B023
        shop.berth("start", "redis")
        shop.await_rows("redis", health="healthy")
        assert shop.sh("client", "redis-cli -h redis mget kept count").stdout == "anchor\n3\n"


def test_a_services_root_keeps_what_was_synced_through_the_loss_of_its_vm(make_host):
    node = make_host()
    shop = Project(node, "shop")
    (shop.folder / "given").write_text("old\n")
    keys = {"volumes": ["./given:/given:ro", "data:/data"], "stop_grace_period": "0s", "init": None, **IN_A_VM}
    shop.apply({"app": service("exec sleep 600", **keys)}, volumes={"data": {}})
    shop.sh("app", "echo synced | dd of=/first conv=fsync")
    (shop.folder / "given").write_text("new\n")
    os.kill(monitor_of(node), signal.SIGKILL)
    wait_until(lambda: shop.one("app")["state"] != "running", "its end")
    shop.berth("start", "app")
    shop.await_rows("app", state="running")
    assert shop.sh("app", "cat /first /given /proc/1/comm").stdout == "synced\nnew\nsleep\n"
    shop.berth("down")
    wait_until(lambda: not list(node.data.glob("backends/vmm/roots/*")), "its root to go")


def test_a_job_has_its_streams_terminal_and_true_outcome(make_host, closing):
    node = make_host()
    data = bytes(range(256)) * 2000
    done = run(node, "cat; echo err >&2; exit 125", "-i", input=data, text=False, check=False)
    assert (done.stdout == data, done.stderr, done.returncode, node.last_job()["outcome"]) == (
        True,
        b"err\n",
        125,
        "exited",
    )
    assert_one_line(
        node.berth("run", "--backend", "vmm", "busybox", "absent", check=False), "no such command", code=127
    )
    assert node.last_job()["outcome"] == "never_started"
    assert (run(node, "tail /dev/zero", "-m", "16m", check=False).returncode, node.last_job()["outcome"]) == (
        137,
        "oom_killed",
    )

    terminal = closing(Terminal())
    terminal.resize(31, 99)
    client = node.spawn(
        "run",
        "--backend",
        "vmm",
        "-it",
        "busybox",
        "sh",
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device),
    )
    terminal.expect(b"# ")
    terminal.expect(b"31 99", b"stty size\n")
    terminal.resize(40, 120)
    client.send_signal(signal.SIGWINCH)
    terminal.expect(
        b"resized\r\n", b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; echo re''sized; exit 6\n"
    )
    assert client.wait(PATIENCE) == 6


def test_a_killed_workload_keeps_what_it_had_not_synced(make_host, folder):
    node = make_host()
    job = node.detach("echo unsynced >/d/file; echo written; sleep 600", "--backend", "vmm", "-v", "data:/d")
    node.await_log(job, "written")
    assert_one_line(node.berth("volume", "export", "data", folder / "data.tar", check=False), "cannot pause")
    node.berth("abort", "-s", "KILL", job)
    node.berth("volume", "export", "data", folder / "data.tar")
    with tarfile.open(folder / "data.tar") as exported:
        assert exported.extractfile("./file").read() == b"unsynced\n"


def test_a_pinned_bzimage_unpacks_itself_and_memory_above_4_gib_works(make_host):
    kernel = installed_kernel()
    node = make_host(kernel=str(kernel), kernel_sha256=hashlib.sha256(kernel.read_bytes()).hexdigest(), kaslr=True)
    assert int(run(node, "awk '/MemTotal/ {print $2}' /proc/meminfo", "-m", "3500m").stdout) > 3500 * 1024
    assert list(node.data.glob("backends/vmm/kernel/vmlinux-*")) == []


def test_a_missing_or_corrupt_kernel_is_named(make_host, folder):
    whole = installed_kernel().read_bytes()
    for name, content, settings, reason in [
        ("absent", None, {}, "No such file"),
        ("text", b"not a kernel" * 100, {}, "neither a bzImage nor a vmlinux"),
        ("half", whole[: len(whole) // 2], {}, "cut short"),
        ("other", whole, {"kernel_sha256": "0" * 64}, "not that of kernel_sha256"),
        ("flipped", whole[:100_000] + bytes(100) + whole[100_100:], {}, " is damaged"),
    ]:
        if content:
            (folder / name).write_bytes(content)
        node = make_host(kernel=str(folder / name), **settings)
        assert_one_line(run(node, "true", check=False), str(folder / name), reason, code=125)
        assert node.kept_instances() == []


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"kernel_arguments": "rdinit=/absent"}, ["the guest crashed", "Kernel panic", "Unable to mount root"]),
        (
            {"kernel_arguments": "rdinit=/absent rootdelay=600 loglevel=7", "patience_seconds": 15},
            ["did not answer in 15 s", "Waiting 600 sec"],
        ),
    ],
)
def test_a_guest_that_fails_to_start_shows_its_console_and_leaves_nothing(make_host, settings, phrases):
    node = make_host(**settings)
    node.await_backend("vmm", "ready")
    clean = resting_footprint(node)
    assert_one_line(run(node, "true", check=False), *phrases, code=125)
    assert node.last_job()["outcome"] == "never_started"
    await_nothing_left(node, clean)


def test_a_panic_under_a_running_workload_is_an_unknown_outcome(make_host):
    node = make_host()
    script = "mkdir /p; mount -t proc proc /p; echo c >/p/sysrq-trigger"
    assert_one_line(
        run(node, script, "--cap-add", "SYS_ADMIN", check=False), "the guest crashed", "sysrq triggered crash", code=125
    )
    assert node.last_job()["outcome"] == "unknown"


def test_an_untrusted_job_is_limited_in_every_way(make_node, busybox, peer, serve):
    node = make_node(
        jobs={"untrusted": {"memory": "64m", "disk": "8m", "log_size": "100k", "timeout": f"{PATIENCE // 3}s"}}
    ).start()
    node.berth("image", "import", busybox, "busybox")
    node.namespace.connect_to(peer, "192.0.2.1", "192.0.2.2")
    server = serve(peer, 80, lambda _: (200, {}, b""), host="192.0.2.2")
    script = "head -c 1000000 /dev/zero; cd /sys/fs/cgroup; cat memory.max cpu.max >&2; "
    script += "head -c 50000000 /dev/zero >/big; wget 192.0.2.2; sleep 600"
    done = node.sh(script, "--untrusted", check=False)
    assert done.stderr.startswith("67108864\n100000 100000\n")
    assert int(done.stderr.count("head: ")) == 1, done.stderr
    assert (done.returncode, node.last_job()["backend"], server.requests) == (124, "vmm", [])
    assert "wget: " in done.stderr
    assert len(node.berth("logs", node.last_job()["id"]).stdout) < 250_000


def test_the_vmm_backend_conforms(make_node, peer):
    assert_manual_lists_features(make_node().start().await_backend("vmm", "ready"), 5)
    flags = ["--json", "--patience", GUESTS["patience_seconds"], "--settings", json.dumps(GUESTS)]
    done = checker.check(peer, checker.BACKENDS / "libbackend_vmm.so", *flags)
    checker.assert_conforms(done, "feature.disk_bytes", "isolation.view")


def test_dockers_runtime_flag_gives_a_vm(make_host):
    node = make_host()
    node.await_backend("vmm", "ready")
    script = "cat; cat /proc/sys/kernel/random/boot_id; exit 3"
    done = node.docker("run", "--rm", "-i", "--runtime=vmm", "busybox", "sh", "-c", script, input="in ", check=False)
    word, boot = done.stdout.split()
    assert (done.returncode, word) == (3, "in"), done.stderr
    assert boot != Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    node.docker("run", "-d", "--name=app", "--runtime=vmm", "busybox", "sleep", "600")
    (node.folder / "note").write_text("copied")
    node.docker("cp", node.folder / "note", "app:/")
    assert node.docker("exec", "app", "cat", "/note").stdout == "copied"
    node.docker("rm", "-f", "app")
    assert node.kept_instances() == []
