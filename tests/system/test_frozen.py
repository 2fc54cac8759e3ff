# SPDX-License-Identifier: Apache-2.0
"""The two promises: what was written against a release still works, and what it stored still opens."""

import base64
import copy
import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing as closed

import pytest

from harness import interfaces, keepsake
from harness.builds import run
from harness.checker import assert_conforms, check
from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.processes import BUILD, SOURCE, wait_until
from harness.projects import Project
from harness.records import files_with, remove_database

RELEASES = sorted(path for path in (SOURCE / "tests/frozen").iterdir() if path.is_dir())
HASHES = {"v1": "2a11b208b5c930a1782370bf14e090993f5913266d9183fda06611003b31ddbb"}
SCHEMA = 2
HEADER = (SOURCE / "sdk/include/berth/backend.h").read_text()


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def read(path):
    sections = {}
    for section, key, value in map(json.loads, path.read_text().splitlines()):
        sections.setdefault(section, {})[key] = value
    return sections


def test_a_released_folder_has_not_been_rewritten(release):
    files = b"".join(it.name.encode() + hashlib.sha256(it.read_bytes()).digest() for it in sorted(release.iterdir()))
    found = hashlib.sha256(files).hexdigest()
    assert found == HASHES.get(release.name), f"{release.name} has the hash {found}"


def test_the_header_has_only_grown(release):
    assert interfaces.layout_breaks((release / "backend.h").read_text(), HEADER) == []


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("  berth_json* reply; ", "  berth_json* reply; int32_t more; ", False),
        ("BERTH_CANCELLED = 8 ", "BERTH_CANCELLED = 8, BERTH_MORE = 9 ", False),
        ("define BERTH_ABI_MINOR ", "define BERTH_ABI_MINOR 1", False),
        ("  int32_t cancel_fd;", "  int32_t more; int32_t cancel_fd;", True),
        ("int64_t deadline_ns", "int32_t deadline_ns", True),
        ("berth_operation_fn run;", "berth_operation_fn run; int more;", True),
        ("BERTH_CONFLICT = 4", "BERTH_CONFLICT = 9", True),
        ("typedef int32_t berth_status", "typedef int64_t berth_status", True),
        ("(*berth_operation_fn)(void* handle, ", "(*berth_operation_fn)(", True),
        ("} berth_call;", "} __attribute__((packed)) berth_call;", True),
        ("#include <stddef.h>", "#pragma pack(1)", True),
        ("berth_backend_v1(void);", "berth_backend_v2(void);", True),
    ],
)
def test_a_change_of_layout_is_told_from_growth(old, new, breaks):
    assert old in HEADER
    assert bool(interfaces.layout_breaks(HEADER, HEADER.replace(old, new))) == breaks


def test_every_schema_flag_and_route_has_only_grown(release):
    then, now = read(release / "interfaces.jsonl"), interfaces.todays()
    now["schemas"] = interfaces.schemas_in(SOURCE / "sdk/schemas")
    assert min(map(len, then.values())) > 30
    assert [name for kind in ("flags", "routes") for name in then[kind] if name not in now[kind]] == []
    for kind in ("schemas", "formats"):
        assert [
            it for name, old in then[kind].items() for it in interfaces.schema_breaks(old, now[kind].get(name), name)
        ] == []


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        (lambda item: item["properties"].update(more={"type": "string"}), False),
        (lambda item: item["properties"]["state"]["enum"].append("more"), False),
        (lambda item: item["properties"]["state"]["enum"].pop(), True),
        (lambda item: item["properties"].pop("address"), True),
        (lambda item: item["properties"]["address"].update(type="integer"), True),
        (lambda item: item["required"].append("address"), True),
        (lambda item: item["required"].pop(), True),
    ],
)
def test_a_break_in_a_schema_is_told_from_growth(change, breaks):
    old = json.loads((SOURCE / "sdk/schemas/operations/list.json").read_text())
    change((new := copy.deepcopy(old))["properties"]["reply"]["properties"]["instances"]["items"])
    assert bool(interfaces.schema_breaks(old, new)) == breaks


@pytest.mark.slow
def test_a_plugin_built_against_the_old_header_conforms_and_runs_a_job(release, folder, peer, make_node, busybox):
    (folder / "berth").mkdir()
    shutil.copy(release / "backend.h", folder / "berth")
    library = folder / "libbackend_process.so"
    run("cc", "-std=c99", "-shared", "-fPIC", "-fvisibility=hidden", "-I", folder, release / "process.c", "-o", library)
    assert_conforms(check(peer, library, "--json"))
    node = make_node(compute={"plugin_dirs": [str(folder)]}).start()
    node.berth("image", "import", busybox, "busybox")
    assert node.sh("echo old", "--backend", "process").stdout == "old\n"


@pytest.mark.slow
def test_an_old_plugin_in_cpp_still_compiles(release):
    run("c++", "-std=c++20", "-fsyntax-only", "-I", SOURCE / "sdk/include", release / "backend.cpp")


@pytest.mark.slow
def test_each_installed_header_compiles_alone_and_is_documented(folder):
    run("cmake", "--install", BUILD, "--component", "libberth-backend-dev", "--prefix", folder)
    include, page = folder / "include", (SOURCE / "docs/backends/sdk.md").read_text()
    headers = sorted(include.glob("berth/**/*.h*"))
    assert {"launch.hpp", "dial.hpp", "volume_seed.hpp"} <= {it.name for it in headers}
    assert [it.name for it in headers if f"{it.name}`" not in page] == []
    # Nearly all of the time would go on the standard headers, so they are compiled once.
    lines = {line for it in headers for line in it.read_text().splitlines() if re.fullmatch(r"#include <\w+>", line)}
    (folder / "standard.hpp").write_text("\n".join(sorted(lines)))
    run("c++", "-std=c++20", folder / "standard.hpp")
    flags = ["-std=c++20", "-fsyntax-only", "-include", folder / "standard.hpp", "-I", include, "-I", include / "berth"]
    for header in headers:
        run("c++", *flags, "-xc++", "-", input=f'#include "{header}"\n')


def test_every_old_key_of_a_daemons_file_is_still_read(release, folder, peer):
    for program, file in (("berthd", "berthd.yaml"), ("berth-controller", "controller.yaml")):
        peer.run(BUILD / "bin" / program, "--config", shutil.copy(release / file, folder), "--identity")
    # Backends' settings are read only once the backends have loaded.
    text = (folder / "berthd.yaml").read_text()
    (folder / "berthd.yaml").write_text(
        "".join(it for it in text.splitlines(True) if not it.startswith(("api", "  require", "  plugin")))
    )
    assert "native  ready" in peer.run(BUILD / "bin/berthd", "--config", folder / "berthd.yaml", "--check").stdout


@pytest.fixture
def thawed(release, folder, closing):
    """The cluster, not yet started, and what it answered then."""
    subprocess.run(
        ["tar", "--xattrs", "--xattrs-include=*", "--numeric-owner", "-xf", release / "data.tar.xz"],
        cwd=folder,
        check=True,
    )
    cluster = Cluster(folder, closing, None)
    own, answers = keepsake.assemble(cluster, closing), read(release / "answers.jsonl")
    for name, labels in answers["engine"].items():
        own.engine.docker("volume", "create", *(f"--label={key}={value}" for key, value in labels.items()), name)
        (own.engine.folder / f"data/volumes/{name}/_data/file").write_text("precious\n")
    yield cluster, own, answers
    cluster.close()
    for node in cluster.nodes:
        node.end_work()


def assert_whole(daemon, then, project):
    def states(rows):
        return sorted((row["name"], row["replica"], row["state"]) for row in rows if row["project"] == project.name)

    def are_back():
        """From one listing: a controller shows the old instances as running until their node has reported."""
        rows = project.ps()
        return states(rows) == states(then["ps"]) and not old & {row["instance"] for row in rows}

    backends = {row["name"] for row in then["ps"] if row["project"] == project.name} & {"native", "docker"}
    old = {row["instance"] for row in then["ps"] if row["state"] == "running"}
    wait_until(are_back, "every replica to be back")
    for name in backends:
        assert project.berth("exec", name, "/bin/busybox", "cat", "/data/file").stdout == "precious\n"
    read_all = "echo /d/* /o/*; /bin/busybox cat /d/kept /o/shown /run/secrets/key"
    assert (
        project.berth("exec", "web", "/bin/busybox", "sh", "-c", read_all).stdout
        == "/d/kept /o/shown\nlower\nupper\nhidden\n"
    )

    # Only a migration can have made this record.
    assert f"{project.name}/web" in [user for row in daemon.json("network", "ls") for user in row["users"]]
    now = keepsake.listings_of(daemon)
    for listing, rows in then.items():
        assert {key for row in rows for key in row} <= {key for row in now[listing] for key in row}, listing
    lasting = {"jobs": [job for job in then["jobs"] if job["outcome"] == "exited"], "audit": then.get("audit", [])}
    for listing, rows in {**lasting, "image ls": then["image ls"], "token ls": then["token ls"]}.items():
        assert [row for row in rows if not any(row.items() <= it.items() for it in now[listing])] == []
    assert "0" * 64 in daemon.berth("revoke").stdout
    assert daemon.berth("logs", next(job["id"] for job in then["jobs"] if job["exit_code"] == 3)).stdout == "said\n"


def schema_of(database):
    with closed(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def back_up(controller, file):
    """Returns the backup's format and schema."""
    assert controller.berthd("--backup", file).returncode == 0
    with tarfile.open(file) as backup:
        manifest = json.load(backup.extractfile("backup.json"))
    return manifest["format"], manifest["schema"]


def test_the_data_of_nodes_and_a_controller_opens_whole(thawed):
    cluster, own, answers = thawed
    for daemon in (*cluster.nodes, cluster.controller):
        daemon.start()
    assert_whole(cluster.controller, answers["controller0"], Project(cluster.controller, "placed"))
    assert_whole(own, answers["node1"], Project(own, "own"))
    cluster.controller.berth("audit", "verify")
    for database in (own.data / "state.db", cluster.controller.data / "controller.db"):
        assert (schema_of(f"{database}.v1"), schema_of(database)) == (1, SCHEMA)
    cut_off, queued = (job["id"] for job in answers["node1"]["jobs"] if job["outcome"] != "exited")
    assert (own.wait(cut_off)["outcome"], own.wait(queued)["exit_code"]) == ("unknown", 0)


def records_of(database):
    with closed(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT * FROM records").fetchall()


@pytest.mark.slow
def test_an_upgrade_leaves_no_secret_in_the_clear_and_keeps_the_way_back(thawed):
    cluster, own, _ = thawed
    for node in cluster.nodes:
        if node is not own:
            node.start()
    for daemon, name in ((own, "state.db"), (cluster.controller, "controller.db")):
        database, secret = daemon.data / name, base64.b64encode(b"hidden").decode()
        for path in daemon.data.glob(f"{name}*"):
            shutil.copy(path, daemon.folder)
            # What a move to etcd leaves behind.
            if daemon is not own:
                shutil.copy(path, str(path).replace(".db", ".db.old"))
        before = records_of(daemon.folder / name)
        assert files_with(secret, daemon.data)
        daemon.start()
        assert files_with(secret, daemon.data) == []
        back = shutil.copy(f"{database}.v1", daemon.folder / "back.db")
        assert daemon.berthd("--decrypt", back).returncode == 0
        assert (schema_of(back), records_of(back)) == (1, before)


@pytest.mark.parametrize("source", ["backup", "etcd"])
@pytest.mark.slow
def test_a_backup_and_a_store_in_etcd_open_whole(thawed, closing, source):
    cluster, _, answers = thawed
    controller = cluster.controller
    remove_database(controller)
    if source == "backup":
        shutil.rmtree(controller.data)
        assert controller.berthd("--restore", cluster.folder / "backup.tar").returncode == 0
    else:
        etcd = closing(Etcd(cluster.lan, cluster.folder, 1))
        for key, value in answers["etcd"].items():
            etcd.put(key.encode(), value.encode())
        controller.change(store=etcd.store)
        assert back_up(controller, cluster.folder / "before.tar") == (1, 1)
    for daemon in (*cluster.nodes, controller):
        daemon.start()
    assert_whole(controller, answers["controller0"], Project(controller, "placed"))
    controller.berth("audit", "verify")
    assert back_up(controller, cluster.folder / "after.tar") == (2, SCHEMA)
    if source == "etcd":
        etcd.compact()
        assert etcd.call(0, "maintenance/defragment") is not None
        assert files_with(base64.b64encode(b"hidden").decode(), cluster.folder / "etcd0/member/snap") == []
        # The write-ahead log goes only with the member, so the manual says to move to new ones.
        (cluster.folder / "new").mkdir()
        fresh = closing(Etcd(cluster.lan, cluster.folder / "new", 1))
        controller.stop()
        controller.change(store=fresh.store)
        assert controller.berthd("--restore", cluster.folder / "before.tar").returncode == 0
        controller.start()
        assert_whole(controller, answers["controller0"], Project(controller, "placed"))
        assert files_with(base64.b64encode(b"hidden").decode(), cluster.folder / "new") == []


def test_a_backup_of_a_newer_schema_is_refused(release, cluster):
    controller, backup, manifest = cluster.controller, cluster.folder / "backup.tar", cluster.folder / "backup.json"
    run("tar", "-xf", release / "data.tar.xz", backup.name, cwd=cluster.folder)
    run("tar", "-xf", backup, manifest.name, cwd=cluster.folder)
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "schema": SCHEMA + 1}))
    run("tar", "-rf", backup, manifest.name, cwd=cluster.folder)
    refused = controller.berthd("--restore", backup)
    assert refused.returncode != 0
    assert f"is from a newer berth (schema {SCHEMA + 1}" in refused.stderr
    assert not (controller.data / "controller.db").exists()
