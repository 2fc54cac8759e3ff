# SPDX-License-Identifier: Apache-2.0
"""A node's store: its secrets, its key, its copies and its backups."""

import base64
import os
import shutil
import signal
import socket
import tarfile

import pytest

from harness.checks import assert_one_line, stored_content
from harness.processes import wait_until
from harness.projects import Project, service
from harness.records import files_with, remove_database
from harness.tokens import TlsApi, create_tokens

COMPUTE = {"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
SECRET = "correct-horse-battery-staple"
DIGEST = "sha256:" + "1" * 64


@pytest.fixture
def make_native(make_node):
    return lambda **config: make_node(compute=COMPUTE, **config)


@pytest.fixture
def native(make_native, busybox):
    node = make_native().start()
    node.berth("image", "import", busybox, "busybox")
    return Project(node, "shop")


def apply_secrets(shop):
    (shop.folder / "key.txt").write_text(SECRET)
    keys = {"environment": {"PASSWORD": SECRET}, "secrets": ["key"], "configs": ["text"], "restart": "always"}
    sections = {"secrets": {"key": {"file": "key.txt"}}, "configs": {"text": {"content": SECRET}}}
    shop.apply({"db": service(**keys)}, **sections)


def apply_database(shop, version, **options):
    keys = {"volumes": ["data:/data"], "environment": {"V": version}, "restart": "always"}
    shop.apply({"db": service(**keys)}, volumes={"data": {}}, **options)


def strays_of(node):
    return wait_until(lambda: node.json("nodes")[0].get("strays"), "the strays to be reported")


def test_the_data_folder_never_has_a_secret_in_the_clear(make_shop):
    shop = make_shop(jobs={"concurrency": 1})
    node = shop.node
    apply_secrets(shop)
    assert shop.sh("db", "echo $PASSWORD; cat /run/secrets/key /text").stdout == f"{SECRET}\n{SECRET * 2}"
    running = node.detach("sleep 600", "-e", f"A={SECRET}", "--idempotency-key", "once")
    queued = node.detach(f'test "$(echo $A | wc -c)" = {len(SECRET) + 1}', "-e", f"A={SECRET}")
    assert files_with(SECRET, node.data, node.log) == []
    node.stop(signal.SIGKILL)
    node.start().berth("abort", "-s", "KILL", running)
    assert node.wait(queued)["exit_code"] == 0
    shop.berth("down")
    assert files_with(SECRET, node.data, node.log) == []


def test_a_store_without_its_key_is_refused_and_untouched(native, folder):
    node, key = native.node, native.node.data / "store.key"
    assert key.stat().st_mode & 0o077 == 0
    node.stop()
    before, right = (node.data / "state.db").read_bytes(), key.read_text()
    key.unlink()
    for flags in ([], ["--check"], ["--backup", folder / "backup.tar"]):
        assert_one_line(node.berthd(*flags), "store.key is missing")
    assert not key.exists()
    for text, phrase in ((base64.b64encode(os.urandom(32)).decode(), "has the key"), ("hunter2", "32 bytes")):
        key.write_text(text)
        assert_one_line(node.berthd(), phrase)
    assert (node.data / "state.db").read_bytes() == before

    key.unlink()
    (folder / "store.key").write_text(right)
    node.start("env", f"CREDENTIALS_DIRECTORY={folder}").sh("true")
    node.stop()
    node.configure(compute=COMPUTE, store_key_file=str(folder / "store.key"))
    node.start().sh("true")
    assert not key.exists()


def test_a_copy_of_a_stopped_daemons_database_has_everything(native, cluster):
    for daemon in (native.node, cluster.start().controller):
        create_tokens(daemon, "last")
        assert daemon.stop() == 0
        (database,) = daemon.data.glob("*.db")
        copy = database.read_bytes()
        assert list(daemon.data.glob("*.db-*")) == []
        remove_database(daemon)
        database.write_bytes(copy)
        assert [token["name"] for token in daemon.start().json("token", "ls")] == ["last"]


def test_an_empty_store_destroys_nothing_and_the_right_one_takes_it_all_back(shop, busybox):
    node, database = shop.node, shop.node.data / "state.db"
    apply_database(shop, "1")
    shop.sh("db", "echo root >/file; echo volume >/data/file")
    row, job, content = shop.one("db"), node.detach("sleep 600"), stored_content(node)
    node.stop()
    right = database.read_bytes()
    remove_database(node)

    strays = strays_of(node.start())
    assert (sorted(strays["instances"]), strays["roots"]) == (sorted([row["instance"], job]), [row["instance"]])
    assert "berth nodes sweep" in node.berth("nodes").stdout
    assert f'berth_strays{{node="{node.id}"}} 3' in node.http("GET", "/metrics")[1].decode()
    node.berth("image", "prune", "--all")
    assert stored_content(node) == content
    assert shop.berth("volume", "rm", "data", check=False).returncode != 0
    node.berth("image", "import", busybox, "busybox")
    apply_database(shop, "1", wait=False)
    wait_until(lambda: "nodes sweep" in shop.one("db")["reason"], "the second writer to wait")

    node.stop()
    database.write_bytes(right)
    node.start()
    shop.await_rows("db", state="running", instance=row["instance"])
    assert shop.sh("db", "cat /file /data/file").stdout == "root\nvolume\n"
    assert (node.job(job)["outcome"], "strays" in node.json("nodes")[0]) == ("running", False)


def test_an_instance_that_an_older_store_does_not_know_keeps_its_container_and_address(shop):
    node, database = shop.node, shop.node.data / "state.db"
    shop.apply({"app": service(restart="always")})
    node.stop()
    older = database.read_bytes()
    node.start()
    shop.berth("restart", "app")
    (row,) = shop.await_rows("app", state="running")
    shop.sh("app", "echo kept >/file")
    node.stop()
    right = database.read_bytes()
    database.write_bytes(older)
    assert strays_of(node.start()) == {"instances": [row["instance"]], "roots": []}
    wait_until(lambda: "nodes sweep" in shop.one("app")["reason"], "the replica to wait")
    node.stop()
    database.write_bytes(right)
    node.start()
    shop.await_rows("app", state="running", instance=row["instance"])
    assert shop.sh("app", "cat /file; hostname -i").stdout.split() == ["kept", row["ip"]]
    assert row["ip"] in node.namespace.run("ip", "route").stdout


def test_a_stray_is_not_freed_from_its_list_of_destinations(native):
    node = native.node
    native.apply({"app": service(**{"x-berth": {"egress": ["192.0.2.0/24"]}})})
    rule = f'iifname "bth{socket.inet_aton(native.one("app")["ip"]).hex()}" reject'
    node.stop()
    remove_database(node)
    strays_of(node.start())
    assert rule in node.namespace.run("nft", "list", "ruleset").stdout
    node.berth("nodes", "sweep", node.id)
    assert rule not in node.namespace.run("nft", "list", "ruleset").stdout


def test_an_older_store_starts_no_second_writer_until_the_strays_are_swept(shop, folder):
    node = shop.node
    apply_database(shop, "1")
    assert node.berthd("--backup", folder / "backup.tar").returncode == 0
    apply_database(shop, "2")
    shop.sh("db", "echo kept >/data/file")
    newer = shop.one("db")["instance"]
    node.stop()
    assert_one_line(node.berthd("--restore", folder / "backup.tar"), "not empty")
    remove_database(node)
    assert node.berthd("--restore", folder / "backup.tar").returncode == 0

    assert strays_of(node.start()) == {"instances": [newer], "roots": [newer]}
    wait_until(lambda: "nodes sweep" in shop.one("db")["reason"], "the older version to wait")
    assert node.kept_instances() == [newer]
    assert_one_line(shop.berth("volume", "export", "data", folder / "data.tar", check=False), "by a stray")
    assert_one_line(node.berth("nodes", "sweep", "elsewhere", check=False), "this is node")
    assert node.berth("nodes", "sweep", node.id).stdout == "removed 2 strays\n"
    assert "strays" not in node.json("nodes")[0]
    shop.await_rows("db", state="running")
    assert shop.sh("db", "echo $V; cat /data/file").stdout == "1\nkept\n"


@pytest.mark.parametrize("key_apart", [False, True])
def test_one_backup_restores_on_a_new_machine(native, make_native, cluster, folder, key_apart):
    backup, old = folder / "backup.tar", native.node
    flags = ["--backup-key", folder / "backup.key"] if key_apart else []
    apply_secrets(native)
    assert old.berthd("--backup", backup, *flags).returncode == 0
    assert backup.stat().st_mode & 0o077 == 0
    with tarfile.open(backup) as archive:
        readable = ("store.key" in archive.getnames(), b"PRIVATE" in archive.extractfile("identity.pem").read())
    assert readable == (not key_apart, not key_apart)
    native.berth("down")

    # A package starts the daemon as it is installed.
    new = make_native().start()
    new.stop()
    if key_apart:
        assert_one_line(new.berthd("--restore", backup), "--backup-key")
        assert_one_line(new.berthd("--restore", backup, "--backup-key", new.data / "store.key"), "the backup needs")
    assert_one_line(cluster.controller.berthd("--restore", backup, *flags), "is a node's backup")
    assert new.berthd("--restore", backup, *flags).returncode == 0
    shop = Project(new.start(), "shop")
    shop.await_rows("db", state="running")
    assert (new.id, shop.sh("db", "echo $PASSWORD; cat /text").stdout) == (old.id, f"{SECRET}\n{SECRET}")


def test_no_backup_is_made_that_a_restore_would_refuse(native, folder):
    blobs = (path for path in (native.node.data / "images").rglob("*") if "blobs" in path.parts and path.is_file())
    os.truncate(max(blobs, key=lambda path: path.stat().st_size), 100)
    assert_one_line(native.node.berthd("--backup", folder / "backup.tar"), "is damaged")
    assert not (folder / "backup.tar").exists()


def test_a_backup_replaces_no_link_no_pipe_and_no_other_key(native, folder):
    node = native.node
    os.mkfifo(folder / "pipe")
    assert_one_line(node.berthd("--backup", folder / "pipe"), "not a regular file")
    (folder / "old").write_text("precious")
    assert_one_line(node.berthd("--backup", folder / "new", "--backup-key", folder / "old"), "name another file")
    assert (folder / "old").read_text() == "precious"
    (folder / "latest").symlink_to("old")
    assert node.berthd("--backup", folder / "latest").returncode == 0
    assert ((folder / "latest").is_symlink(), tarfile.is_tarfile(folder / "old")) == (True, True)


@pytest.mark.parametrize("way", ["restore", "copy"])
def test_an_older_store_brings_back_no_token_and_forgets_no_revocation(make_native, folder, way):
    api = TlsApi(folder)
    node = make_native(api=api.section).start()
    tokens = create_tokens(node, "kept", "removed")
    node.stop()
    assert node.berthd("--backup", folder / "backup.tar").returncode == 0
    copy = shutil.copy(node.data / "state.db", folder)
    node.start().berth("token", "rm", "removed")
    node.berth("revoke", DIGEST)
    node.stop(signal.SIGKILL)
    remove_database(node)
    if way == "copy":
        shutil.copy(copy, node.data)
    else:
        assert "suspended" not in node.berthd("--restore", folder / "backup.tar").stdout
    node.start()
    assert [api.accepts(node, token) for token in tokens] == [True, False]
    assert [token["name"] for token in node.json("token", "ls")] == ["kept"]
    assert DIGEST in node.berth("revoke").stdout


def test_tokens_that_nothing_vouches_for_work_only_on_request(make_native, folder):
    api = TlsApi(folder)
    old = make_native().start()
    (token,) = create_tokens(old, "ci")
    assert old.berthd("--backup", folder / "backup.tar").returncode == 0
    for flags in ([], ["--keep-tokens"]):
        new = make_native(api=api.section)
        assert ("suspended" in new.berthd("--restore", folder / "backup.tar", *flags).stdout) == (not flags)
        assert api.accepts(new.start(), token) == bool(flags)
        assert ("suspended" in new.berth("token", "ls").stdout) == (not flags)
