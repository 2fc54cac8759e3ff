# SPDX-License-Identifier: Apache-2.0
"""How the native backend copies a container's files, where the conformance checker does not look."""

import http.client
import io
import socket
import subprocess
import tarfile

import pytest

from harness.processes import PATIENCE, wait_until
from oci_cases import entry, file, folder, tar

STAY = "exec sleep 600"


class Box:
    """A container called box, and its archive."""

    def __init__(self, node):
        self.node = node

    def create(self, *flags, script=STAY):
        self.node.docker("create", "--name=box", "--stop-signal=KILL", *flags, "busybox", "sh", "-c", script)

    def run(self, *flags, script=STAY):
        self.create(*flags, script=script)
        self.node.docker("start", "box")

    def sh(self, script):
        return self.node.docker("exec", "box", "sh", "-c", script).stdout.strip()

    def ask(self, method, path, body=None):
        connection = http.client.HTTPConnection("berth")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(3 * PATIENCE)
        connection.sock.connect(str(self.node.docker_socket))
        connection.request(method, f"/containers/box/archive?path={path}", body, {"Connection": "close"})
        return connection.getresponse()

    def put(self, path, data):
        with self.ask("PUT", path, data) as answer:
            return answer.status, answer.read().decode()

    def get(self, path):
        with self.ask("GET", path) as answer:
            assert answer.status == 200, answer.read()
            with tarfile.open(fileobj=io.BytesIO(answer.read())) as got:
                return {it.name: (it, got.extractfile(it).read() if it.isfile() else None) for it in got}


@pytest.fixture
def box(own_node):
    return Box(own_node)


def test_a_running_containers_tmpfs_is_reached_and_the_kernels_files_are_not(box):
    box.run("--tmpfs=/memory")
    assert box.put("/memory", tar([file("given", "in memory")]))[0] == 200
    assert (box.sh("cat /memory/given"), box.get("/memory")["memory/given"][1]) == ("in memory", b"in memory")
    assert (list(box.get("/proc")), list(box.get("/sys"))) == (["proc"], ["sys"])
    box.node.docker("stop", "box")
    status, message = box.put("/memory", tar([file("lost")]))
    assert (status >= 400, "read-only" in message, list(box.get("/memory"))) == (True, True, ["memory"])


def test_attributes_holes_and_long_names_arrive_and_come_back(box, tmp_path):
    with (tmp_path / "sparse").open("wb") as sparse:
        sparse.seek(9 << 30)
        sparse.write(b"end")
    holes = subprocess.run(["tar", "-cS", "sparse"], cwd=tmp_path, capture_output=True, check=True).stdout
    name = "é" * 120
    noted = file(f"top/{name}", "text", 0o2751, uid=70000, mtime=86400, pax_headers={"SCHILY.xattr.user.note": "kept"})
    box.create()
    for data in (
        holes,
        tar([folder("top", 0o1770, gid=5, mtime=1000), noted, entry("top/pipe", tarfile.FIFOTYPE, 0o600)]),
    ):
        assert box.put("/", data)[0] == 200
    box.node.docker("start", "box")
    size, blocks = map(int, box.sh("stat -c '%s %b' /sparse").split())
    assert (size, blocks < 100) == ((9 << 30) + 3, True)
    got = box.get("/top")
    top, (info, text) = got["top"][0], got[f"top/{name}"]
    assert (top.mode, top.gid, top.mtime, got["top/pipe"][0].isfifo()) == (0o1770, 5, 1000, True)
    assert (text, info.mode, info.uid, info.mtime) == (b"text", 0o2751, 70000, 86400)
    assert info.pax_headers["SCHILY.xattr.user.note"] == "kept"


def test_a_write_that_fails_keeps_the_old_file_and_every_mount(box, tmp_path):
    (tmp_path / "bound").write_text("the node's")
    script = f"echo old >/old; echo data >/above/volume/file; {STAY}"
    box.run("-v", f"{tmp_path}/bound:/bound:ro", "-v", "/above/volume", script=script)
    wait_until(lambda: "volume/file" in box.get("/above/volume"), "its files")
    for data, cause in [
        (tar([file("old", "x" * 5000)])[:3000], "not a sound tar"),
        (tar([file("bound")]), "is a mount point"),
        (tar([file("above")]), "is a mount point"),
    ]:
        status, message = box.put("/", data)
        assert (status >= 400, cause in message) == (True, True), message
    assert box.sh("cat /old /above/volume/file /bound; ls -a / | grep berth-; true") == "old\ndata\nthe node's"


def test_a_workload_that_swaps_folders_for_links_leads_no_copy_out_of_its_root(box, tmp_path):
    (outside := tmp_path / "outside").mkdir(0o700)
    (outside / "secret").write_text("the node's")
    before = outside.stat()
    swap = f"mkdir /w; cd /w; while :; do rm -rf d; ln -s {outside} d; rm -f d; mkdir d; done 2>/dev/null"
    box.run(script=swap)
    data = tar([it for _ in range(20) for it in (folder("d", 0o777, uid=9), file("d/sub/new"), file("d/secret", "x"))])
    wait_until(lambda: box.put("/w", tar([]))[0] == 200, "its folder")
    for _ in range(40):
        box.put("/w", data)
        with box.ask("GET", "/w") as answer:
            assert b"the node's" not in answer.read()
    assert (outside.stat().st_ctime_ns, (outside / "secret").read_text()) == (before.st_ctime_ns, "the node's")


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_stalled_reader_holds_up_no_other_and_a_start_only_briefly(box, running):
    box.create()
    assert box.put("/", tar([file("large", "x" * (16 << 20)), file("small", "text")]))[0] == 200
    if running:
        box.node.docker("start", "box")
    with box.ask("GET", "/large") as stalled:
        stalled.read(1024)
        assert box.get("/small")["small"][1] == b"text"
        box.node.docker("restart", "box")
        assert box.sh("cat /small") == "text"
        with pytest.raises((http.client.HTTPException, OSError)):
            stalled.read()
