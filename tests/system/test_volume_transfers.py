# SPDX-License-Identifier: Apache-2.0
"""Exports, imports and removals of volumes, while work uses them."""

import contextlib
import fcntl
import gzip
import io
import os
import re
import shlex
import signal
import stat
import subprocess
import tarfile
import time

import pytest

import oci_cases
from harness.checks import assert_one_line
from harness.processes import PATIENCE, children_of, command_line, wait_until
from harness.projects import Project, check, service
from oci_cases import file

MIB = 1 << 20
DATA = {"volumes": {"data": None}}
NATIVE = pytest.mark.parametrize("backend", ["native"])
# At any moment, a has as many bytes as z, or one more. The export reads much else in between.
WRITER = "while :; do echo >>/d/a; echo >>/d/z; usleep 500; done"


def writer(script=WRITER, **keys):
    return service(script, volumes=["data:/d"], stop_grace_period="0s", **keys)


def fill(shop, *entries):
    shop.berth("volume", "import", "data", input=oci_cases.tar(list(entries)), text=False)


def folder_of(shop):
    if not shop.node.engine:
        return shop.node.data / "backends/native/volumes/shop/data/data"
    (found,) = shop.node.engine.folder.glob(f"data/volumes/*{shop.node.id}*data/_data")
    return found


def sizes_in(tar):
    with tarfile.open(fileobj=io.BytesIO(tar)) as opened:
        return {entry.name.removeprefix("./"): entry.size for entry in opened}


def start_writer(shop, filler=8 * MIB, **keys):
    fill(shop, file("a"), file("m", "x" * filler), file("z"))
    shop.apply({"db": writer(**keys)}, **DATA)
    await_writes(shop)


def await_writes(shop):
    counter = folder_of(shop) / "z"
    before = counter.stat().st_size
    wait_until(lambda: counter.stat().st_size > before + 1, "the writer to run")


@contextlib.contextmanager
def stalled_export(shop, *flags):
    """An export whose copy waits in the middle, as on a slow disk: opening a file waits for the holder of its lease."""
    with open(folder_of(shop) / "m") as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGWINCH)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        client = shop.node.spawn("-p", "shop", "volume", "export", *flags, "data", shop.folder / "out.tar", text=True)
        wait_until(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the export to reach that file")
        yield client


def ended(client):
    output, errors = client.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(client.args, client.returncode, output, errors)


def test_an_export_is_one_moment_of_all_writers_and_waits_for_no_client(shop):
    fill(shop, file("m", "x" * 8 * MIB))
    own = "while :; do echo >>/d/a$$HOSTNAME; echo >>/d/z$$HOSTNAME; usleep 500; done"
    shop.apply({"db": writer(own, scale=2)}, **DATA)
    shop.berth("run", "-d", "--stop-timeout", "0s", "-v", "data:/d", "busybox", "sh", "-c", WRITER)
    wait_until(lambda: len(list(folder_of(shop).glob("z*"))) == 3, "every writer")
    for _ in range(3):
        client = shop.node.spawn("volume", "export", "data")
        first = os.read(client.stdout.fileno(), 1)
        await_writes(shop)
        sizes = sizes_in(first + client.communicate(timeout=PATIENCE)[0])
        leads = [size - sizes[f"z{name[1:]}"] for name, size in sizes.items() if name.startswith("a")]
        assert (client.returncode, len(leads), set(leads) - {0, 1}) == (0, 3, set())


def test_an_export_through_a_controller_is_one_moment_too(cluster):
    shop = cluster.start(1).shop
    fill(shop, file("a"), file("m", "x" * 8 * MIB), file("z"))
    shop.apply({"db": writer()}, **DATA)
    sizes = sizes_in(shop.berth("volume", "export", "data", text=False).stdout)
    assert sizes["a"] - sizes["z"] in (0, 1)
    assert_one_line(shop.berth("volume", "export", "--pause-limit", "1ms", "data", check=False), "--pause-limit")


def test_a_short_pause_fails_no_exec_and_no_health_check_and_delays_a_start(shop):
    start_writer(shop, 1, healthcheck=check("true", retries=1))
    with stalled_export(shop) as client:
        before = (folder_of(shop) / "a").stat().st_size
        command = shop.node.spawn("exec", "db", "touch", "/d/exec", text=True)
        job = shop.node.spawn("-p", "shop", "run", "-v", "data:/d", "busybox", "touch", "/d/job", text=True)
        time.sleep(0.5)
        assert (sorted(os.listdir(folder_of(shop))), (folder_of(shop) / "a").stat().st_size) == (list("amz"), before)
        assert shop.one("db").items() >= {"state": "running", "health": "healthy"}.items()
    assert [ended(each).returncode for each in (client, command, job)] == [0, 0, 0]
    assert sizes_in((shop.folder / "out.tar").read_bytes())["a"] == before
    assert sorted(os.listdir(folder_of(shop))) == ["a", "exec", "job", "m", "z"]


@pytest.mark.parametrize("trouble", ["limit", "hung daemon", "killed daemon", "all killed", "stop", "interrupt"])
def test_writers_thaw_whatever_becomes_of_the_export_and_the_old_file_stays(shop, trouble):
    start_writer(shop, 1)
    node, instance = shop.node, shop.one("db")["instance"]
    (shop.folder / "out.tar").write_text("old")
    limit = "1500ms" if trouble in ("limit", "hung daemon") else "10m"
    with stalled_export(shop, "--pause-limit", limit) as client:
        if trouble == "hung daemon":
            node.process.send_signal(signal.SIGSTOP)
        if trouble == "all killed":
            (watchdog,) = (pid for pid in children_of(node.process.pid) if "600000" in command_line(pid))
            os.kill(watchdog, signal.SIGKILL)
        if "killed" in trouble:
            node.stop(signal.SIGKILL)
        if trouble == "all killed":
            node.start()
        if trouble == "stop":
            shop.berth("stop", "db")
        elif trouble == "interrupt":
            client.send_signal(signal.SIGINT)
            client.wait(PATIENCE)
        else:
            await_writes(shop)
        if trouble == "hung daemon":
            node.process.send_signal(signal.SIGCONT)
    done = ended(client)
    causes = {"limit": "--pause-limit", "hung daemon": "--pause-limit", "stop": "did not stay paused"}
    assert (done.returncode != 0, causes.get(trouble, "") in done.stderr) == (True, True), done.stderr
    assert ((shop.folder / "out.tar").read_text(), sorted(os.listdir(shop.folder))) == (
        "old",
        ["compose.yaml", "out.tar"],
    )
    if trouble == "killed daemon":
        node.start()
    if trouble != "stop":
        await_writes(shop)
        assert shop.await_rows("db", state="running")[0]["instance"] == instance


@NATIVE
def test_a_reader_is_not_paused_and_a_writer_that_starts_fails_the_export(shop):
    fill(shop, file("m", "x" * 8 * MIB))
    shop.apply({"reader": service(volumes=["data:/d:ro"])}, **DATA)
    shop.berth("volume", "export", "--pause-limit", "1ms", "data")
    client = shop.node.spawn("volume", "export", "data")
    first = os.read(client.stdout.fileno(), 1)
    shop.berth("run", "-v", "data:/d", "busybox", "touch", "/d/new")
    rest, errors = client.communicate(timeout=PATIENCE)
    assert (client.returncode, b"started meanwhile" in errors) == (1, True)
    assert shop.berth("volume", "import", "copy", input=first + rest, text=False, check=False).returncode == 1


@NATIVE
def test_an_export_writes_through_what_is_at_its_file(shop):
    fill(shop, file("kept", "data"))
    tar, here = shop.berth("volume", "export", "data", text=False).stdout, shop.folder
    os.mknod(here / "device", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.mknod(here / "full", stat.S_IFCHR | 0o666, os.makedev(1, 7))
    os.mkfifo(here / "fifo")
    (here / "backup").write_text("old")
    os.chown(here / "backup", 7, 8)
    (here / "backup").chmod(0o640)
    for link, target in {"link": "backup", "dangling": "new", "output": "/proc/self/fd/1"}.items():
        (here / link).symlink_to(target)
    before = {path.name: path.lstat().st_mode for path in here.iterdir()}

    for name in ("device", "link", "dangling"):
        shop.berth("volume", "export", "data", here / name)
    assert shop.berth("volume", "export", "data", here / "output", text=False).stdout == tar
    client = shop.node.spawn("volume", "export", "data", here / "fifo")
    assert ((here / "fifo").read_bytes(), ended(client).returncode) == (tar, 0)
    with open(here / "log", "a+b", buffering=0) as log:
        log.write(b"first")
        assert ended(shop.node.spawn("volume", "export", "data", here / "output", stdout=log)).returncode == 0
        assert os.pread(log.fileno(), MIB, 0) == b"first" + tar
    (here / "log").unlink()
    assert_one_line(shop.berth("volume", "export", "data", here / "full", check=False), "No space left")
    assert_one_line(shop.berth("volume", "export", "data", here, check=False), "Is a directory")
    assert_one_line(shop.berth("volume", "export", "data", here / "absent/file", check=False), "absent/file")

    assert {path.name: path.lstat().st_mode for path in here.iterdir()} == {**before, "new": stat.S_IFREG | 0o600}
    assert ((here / "backup").read_bytes(), (here / "new").read_bytes(), (here / "backup").stat().st_uid) == (
        tar,
        tar,
        7,
    )


@NATIVE
def test_two_exports_to_one_file_leave_one_whole(shop):
    fill(shop, file("a", "a" * MIB), file("m", "m"))
    shop.berth("volume", "import", "other", input=oci_cases.tar([file("b", "b" * 2 * MIB)]), text=False)
    tars = [shop.berth("volume", "export", name, text=False).stdout for name in ("data", "other")]
    with stalled_export(shop) as client:
        shop.berth("volume", "export", "other", shop.folder / "out.tar")
        assert (shop.folder / "out.tar").read_bytes() == tars[1]
    assert (ended(client).returncode, (shop.folder / "out.tar").read_bytes() == tars[0]) == (0, True)


def test_sparse_files_stay_sparse_both_ways(shop):
    fill(shop, file("plain", "text"))
    size = 500 * MIB
    layouts = {"empty": [], "head": [0], "é": [size - 4], "x" * 200: [MIB, 300 * MIB + 1]}
    for name, offsets in layouts.items():
        with open(folder_of(shop) / name, "wb") as sparse:
            sparse.truncate(size)
            for offset in offsets:
                os.pwrite(sparse.fileno(), b"data", offset)
    (long_name := folder_of(shop) / ("é" * 100)).touch()
    os.truncate(long_name, 8192)
    tar = shop.berth("volume", "export", "data", text=False).stdout
    assert len(tar) < MIB
    shop.berth("volume", "rm", "data")
    shop.berth("volume", "import", "data", input=tar, text=False)
    subprocess.run(["tar", "-xC", shop.folder], input=tar, check=True, capture_output=True)
    for place in (folder_of(shop), shop.folder):
        for name, offsets in layouts.items():
            with open(place / name, "rb") as sparse:
                status = os.fstat(sparse.fileno())
                assert (status.st_size, status.st_blocks < 100) == (size, True)
                assert [os.pread(sparse.fileno(), 4, offset) for offset in offsets] == [b"data"] * len(offsets)
        assert ((place / "plain").read_text(), (place / long_name.name).read_bytes()) == ("text", bytes(8192))


def test_a_tar_that_is_cut_anywhere_is_refused_and_changes_nothing(shop):
    tar = oci_cases.tar([file("a", "1" * 512), file("é", "2"), oci_cases.folder("c"), file("d", "4")])
    end = len(tar.rstrip(b"\0")) + 511
    fill(shop)
    packed = gzip.compress(tar)
    cut = [tar[:size] for size in (700, *range(512, end + 1, 512))]
    for broken in (*cut, gzip.compress(tar[:1024]), gzip.compress(b""), packed[:-4], packed[:-8] + bytes(8)):
        for name in ("data", "new"):
            assert shop.berth("volume", "import", name, input=broken, text=False, check=False).returncode == 1
    assert b"cut short" in shop.berth("volume", "import", "data", input=tar[:1024], text=False, check=False).stderr
    assert ([row["name"] for row in shop.node.json("volume", "ls")], os.listdir(folder_of(shop))) == (["data"], [])
    shop.berth("volume", "import", "data", input=packed, text=False)
    assert sorted(os.listdir(folder_of(shop))) == ["a", "c", "d", "é"]


def test_a_root_tar_that_is_cut_between_two_entries_is_no_image(own_node):
    tar = oci_cases.tar([file("a", "1"), file("b", "2")]).decode()
    assert_one_line(own_node.berth("image", "import", "-", "cut", input=tar[:1024], check=False), "cut short")
    own_node.berth("image", "import", "-", "whole", input=tar)


def test_a_long_path_travels_or_fails_with_its_cause(shop):
    deep = "/".join(["x" * 199] * 20)
    fill(shop, file("big", "x" * MIB), file(f"{deep}/file", "deep"))
    assert sizes_in(shop.berth("volume", "export", "data", text=False).stdout)[f"{deep}/file"] == 4
    subprocess.run(["sh", "-c", f"cd -P {deep} && mkdir -p {deep}"], cwd=folder_of(shop), check=True)
    done = shop.berth("volume", "export", "data", shop.folder / "out.tar", check=False)
    assert_one_line(done, "is longer than 4096 bytes", '"./xxx')
    assert (os.listdir(shop.folder), "is longer than 4096" in shop.node.log.read_text()) == ([], True)
    too_long = oci_cases.tar([file(f"{deep}/{deep}")])
    assert b"is longer than" in shop.berth("volume", "import", "new", input=too_long, text=False, check=False).stderr


@pytest.mark.parametrize("daemon", ["node", "controller"])
def test_the_steps_that_a_refused_import_names_lead_to_its_success(request, daemon):
    if daemon == "node":
        shop = Project(request.getfixturevalue("own_node"), "shop")
    else:
        shop = request.getfixturevalue("cluster").start(2).shop
    shop.apply({"db": writer("touch /d/old; echo has /d/*; sleep 600")}, **DATA)
    tar = oci_cases.tar([file("restored")])
    refusal = shop.node.berth("volume", "import", "data", input=tar, text=False, check=False).stderr.decode()
    for step in re.findall(r"`berth (.*?)`", refusal):
        shop.node.berth(*shlex.split(step))
    shop.node.berth("volume", "import", *refusal.partition("again with")[2].split(), "data", input=tar, text=False)
    shop.berth("start", "db")
    wait_until(lambda: "has /d/old /d/restored" in shop.berth("logs", "db").stdout, "the restored data")
    assert [row["project"] for row in shop.node.json("volume", "ls")] == ["shop"]


def test_a_copy_that_was_left_on_another_node_is_an_orphan_to_ls_and_rm(cluster):
    shop, (old, new) = cluster.start(2).shop, cluster.nodes
    for node in (old, new):
        shop.berth("volume", "import", "--node", node.id, "data", input=oci_cases.tar([file("a")]), text=False)
    shop.apply({"db": writer("sleep 600", **{"x-berth": {"node": new.id}})}, **DATA)
    assert {row["node"]: (row["in_use"], row["users"]) for row in shop.node.json("volume", "ls")} == {
        old.id: (False, []),
        new.id: (True, ["shop/db"]),
    }
    assert_one_line(shop.berth("volume", "rm", "--node", new.id, "data", check=False), "in use by shop/db")
    shop.berth("volume", "rm", "--node", old.id, "data")
    assert [row["node"] for row in shop.node.json("volume", "ls")] == [new.id]


@pytest.mark.parametrize("daemon", ["node", "controller"])
def test_a_queued_job_keeps_its_volume(request, daemon, busybox):
    if daemon == "node":
        node = request.getfixturevalue("make_node")(jobs={"concurrency": 1}).start()
        node.berth("image", "import", busybox, "busybox")
    else:
        node = request.getfixturevalue("cluster").start(1, jobs={"concurrency": 1}).controller
    node.sh("echo kept >/d/file", "-v", "data:/d")
    first = node.detach("sleep 600")
    client = node.spawn("run", "-v", "data:/d", "busybox", "cat", "/d/file", text=True)
    wait_until(lambda: len(node.json("jobs")) == 3, "the job to be queued")
    assert_one_line(node.berth("volume", "rm", "data", check=False), f"in use by job {node.last_job()['id']}")
    assert [row["in_use"] for row in node.json("volume", "ls")] == [True]
    node.berth("abort", "-s", "KILL", first)
    assert ended(client).stdout == "kept\n"
    wait_until(lambda: node.berth("volume", "rm", "data", check=False).returncode == 0, "the volume to be free")


@pytest.fixture
def scripted(make_node, plugins):
    plugins.tell("volume")
    return make_node(compute=plugins.scripted(allow=["scripted"])).start()


@pytest.mark.parametrize("step", ["prepare", "preflight", "start"])
def test_a_job_that_is_starting_keeps_its_volume(scripted, plugins, step):
    plugins.tell(f"block-{step}")
    client = scripted.spawn("run", "-v", "data:/d", "image", "true")
    wait_until(lambda: plugins.calls(step), "the job to get that far")
    assert_one_line(scripted.berth("volume", "rm", "data", check=False), "in use")
    assert_one_line(scripted.berth("volume", "import", "data", input="tar", check=False), "in use")
    plugins.withdraw(f"block-{step}")
    assert (ended(client).returncode, plugins.calls("remove"), plugins.calls("import")) == (0, [], [])


@pytest.mark.parametrize("step", ["remove", "import"])
def test_a_job_does_not_start_while_its_volume_is_removed_or_filled(scripted, plugins, step):
    plugins.tell(f"block-{step}")
    command = scripted.spawn("volume", *{"remove": ["rm", "data"], "import": ["import", "data", __file__]}[step])
    wait_until(lambda: plugins.calls(step), "the backend to be called")
    client = scripted.spawn("run", "-v", "data:/d", "image", "true")
    wait_until(lambda: plugins.calls("preflight"), "the job's checks")
    scripted.berth("run", "image", "true")
    assert len(plugins.calls("start")) == 1
    plugins.withdraw(f"block-{step}")
    assert (ended(command).returncode, ended(client).returncode) == (0, 0)


def test_a_backend_that_cannot_pause_exports_no_volume_that_has_a_writer(scripted, plugins):
    job = scripted.berth("run", "-d", "-v", "data:/d", "image", "sleep", "600").stdout.strip()
    assert_one_line(scripted.berth("volume", "export", "data", check=False), "backend scripted cannot pause", "stop it")
    assert plugins.calls("export") == []
    scripted.berth("abort", "-s", "KILL", job)
    scripted.berth("run", "-d", "-v", "data:/d:ro", "image", "sleep", "600")
    scripted.berth("volume", "export", "data")
