# SPDX-License-Identifier: Apache-2.0
"""Volumes, binds, tmpfs, secrets and configs."""

import pytest

from harness.stacks import box, eventually, once

OPTIONS = "awk '$2 == \"%s\" {print $4}' /proc/mounts | tr , '\\n' | grep -E '^(%s)' | xargs"
DATA = {"volumes": {"data": {}}}


def volume(target, **options):
    return {"type": "volume", "source": "data", "target": target, "volume": options}


# A service that runs once, and what it prints. The image's /seeded has a file, mode 700 and owner 1000:50.
CASES = {
    "a new volume takes the image's folder": (
        once("stat -c %a:%u:%g /seeded; cat /seeded/*", volumes=["data:/seeded"]),
        "700:1000:50\nfrom the image",
    ),
    "nocopy": (once("ls -A /seeded | wc -l", volumes=[volume("/seeded", nocopy=True)]), "0"),
    "a read-only volume": (once(OPTIONS % ("/d", "r[ow]$"), volumes=["data:/d:ro"]), "ro"),
    "a mount given twice": (once("grep -c ' /d ' /proc/mounts", volumes=["data:/d", "data:/d"]), "1"),
    "an unknown option of a mount": (once(OPTIONS % ("/d", "r[ow]$"), volumes=["data:/d:ro,shiny"]), "ro"),
    "a missing bind is made as a folder": (once("stat -c %F /d", volumes=["./absent:/d"]), "directory"),
    "tmpfs takes the folder's mode": (once("stat -c %a /seeded /new", tmpfs=["/seeded", "/new"]), "700\n1777"),
    "tmpfs defaults": (once(OPTIONS % ("/t", "no"), tmpfs=["/t"]), "nosuid nodev noexec"),
    "tmpfs options": (
        once(OPTIONS % ("/t", "no|size"), tmpfs=["/t:rw,exec,noatime,size=10m"]),
        "nosuid nodev noatime size=10240k",
    ),
    "tmpfs size as a share": (
        once(
            "(df -k /t; free) | awk '/^tmpfs/ {size = $2} /^Mem/ {print int(size * 100 / $2 + 0.5)}'",
            tmpfs=["/t:size=10%"],
        ),
        "10",
    ),
    "shm_size": (once(OPTIONS % ("/dev/shm", "size"), shm_size="32m"), "size=32768k"),
    "read_only": (
        once("touch /file 2>&1; touch /d/file && echo written", read_only=True, volumes=["/d"]),
        "touch: /file: Read-only file system\nwritten",
    ),
    "a folder of devices": (
        once("stat -c %F:%t:%T /dev/dri/tun", devices=["/dev/net:/dev/dri"]),
        "character special file:a:c8",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_mount(stack, name):
    service, expected = CASES[name]
    stack.up({"app": service}, wait=False, **DATA)
    assert stack.output("app") == expected


ANONYMOUS = {"from the file": {"volumes": ["/seeded"]}, "from the image": {"image": "data:1"}}


@pytest.mark.parametrize("kind", ANONYMOUS)
def test_an_anonymous_volume_outlasts_an_update_and_is_orphaned_by_down(stack, kind):
    stack.up({"app": box(**ANONYMOUS[kind])})
    stack.sh("app", "echo mine >/seeded/file")
    stack.up({"app": box(**ANONYMOUS[kind], environment={"V": 2})})
    assert stack.sh("app", "echo $V; cat /seeded/file") == "2\nmine"
    (orphan,) = stack.volumes()
    stack.do("down")
    stack.up()
    assert stack.sh("app", "cat /seeded/file") == "from the image"
    assert len(stack.volumes()) == 2
    stack.do("down", "-v")
    assert stack.volumes() == [orphan]
    assert stack.read_volume(orphan, "file") == "mine\n"


def test_an_orphaned_volume_is_mounted_by_its_name(stack):
    stack.up({"app": box(volumes=["/data"])})
    stack.sh("app", "echo mine >/data/file")
    stack.do("down")
    (orphan,) = stack.volumes()
    stack.up({"app": box(volumes=["old:/old"])}, volumes={"old": {"name": orphan, "external": True}})
    assert stack.sh("app", "cat /old/file") == "mine"


def test_each_replica_has_its_own_anonymous_volume(stack):
    stack.up({"app": box(volumes=["/data"], scale=2)})
    stack.sh("app", "touch /data/file", replica=1)
    assert [stack.sh("app", "ls /data", replica=number) for number in (1, 2)] == ["file", ""]


def test_a_named_volume_outlasts_down_and_goes_with_down_v(stack):
    stack.up({"app": box(volumes=["data:/d"])}, **DATA)
    stack.sh("app", "touch /d/file")
    for flags, expected in (([], "file"), (["-v"], "")):
        stack.do("down", *flags)
        stack.up()
        assert stack.sh("app", "ls /d") == expected


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ({"name": "media"}, {"name": "media"}),
        ({"name": "media"}, {"name": "media", "external": True}),
        ({}, {"name": "shop_data", "external": True}),
    ],
    ids=["by name", "external", "by its default name"],
)
def test_a_volume_is_shared_across_projects(site, stack, own, theirs):
    stack.up({"writer": box(volumes=["data:/d"])}, volumes={"data": own})
    stack.sh("writer", "echo precious >/d/file")
    second = site.project("second")
    second.up({"reader": box(volumes=["borrowed:/d"])}, volumes={"borrowed": theirs})
    assert second.sh("reader", "cat /d/file") == "precious"


def test_an_external_volume_must_exist_and_outlasts_down_v(stack):
    refused = stack.up({"app": box(volumes=["media:/d"])}, volumes={"media": {"external": True}}, check=False)
    assert (refused.returncode != 0, "media" in refused.stdout, stack.states()) == (True, True, {})
    stack.admin("volume", "create", "media")
    stack.up()
    stack.sh("app", "touch /d/file")
    assert stack.admin("volume", "rm", "media", check=False).returncode != 0
    stack.do("down", "-v")
    stack.up()
    assert stack.sh("app", "ls /d") == "file"


def test_a_volume_that_is_a_folder_of_the_machine(stack):
    (stack.folder / "disk").mkdir()
    bound = {"driver": "local", "driver_opts": {"type": "none", "o": "bind", "device": "${PWD}/disk"}}
    stack.up({"app": box(volumes=["disk:/seeded"])}, volumes={"disk": bound})
    stack.sh("app", "echo mine >/seeded/new")
    stack.do("down", "-v")
    assert {it.name: it.read_text() for it in stack.folder.glob("disk/*")} == {
        "file": "from the image\n",
        "new": "mine\n",
    }


def test_volumes_from(stack):
    stack.write("bound/file", "bound\n")
    owner = box(volumes=["data:/named", "/anonymous", "./bound:/bound"])
    stack.up({"owner": owner, "writer": box(volumes_from=["owner"]), "reader": box(volumes_from=["owner:ro"])}, **DATA)
    stack.sh("writer", "echo named >/named/file; echo anonymous >/anonymous/file")
    for name in ("owner", "reader"):
        assert stack.sh(name, "cat /named/file /anonymous/file /bound/file") == "named\nanonymous\nbound"
    refusals = stack.sh("reader", "touch /named/new /anonymous/new /bound/new 2>&1 || true").count("Read-only")
    assert refusals == stack.differs("Keys that Docker ignores are honoured", docker=0, berth=3)


def test_a_subpath_of_a_volume(stack):
    stack.up({"owner": box(volumes=["data:/d"])}, **DATA)
    stack.sh("owner", "mkdir /d/part; touch /d/part/inner /d/outer")
    stack.up({"app": box(volumes=[volume("/d", subpath="part")])}, **DATA)
    seen = stack.differs("Keys that Docker ignores are honoured", of_the_node=True, docker="outer\npart", berth="inner")
    assert stack.sh("app", "ls /d") == seen


@pytest.mark.parametrize(("option", "expected"), [("ro,rslave", "inner"), ("ro", "")])
def test_a_later_mount_below_a_bind(site, stack, option, expected):
    below = stack.folder / "host/disk"
    below.mkdir(parents=True)
    stack.up({"app": box(volumes=[f"./host:/host:{option}"])})
    site.machine.run("mount", "-t", "tmpfs", "disk", below)
    try:
        site.machine.run("touch", below / "inner")
        assert stack.sh("app", "ls /host/disk") == expected
    finally:
        site.machine.run("umount", below)


SECRET = {"secrets": {"cert": {"file": "./cert.txt"}}}
READ = "cat /run/secrets/cert"


def test_a_file_secret_is_read_again_at_a_restart(stack):
    stack.write("cert.txt", "old\n")
    stack.up({"app": box(READ, secrets=["cert"])}, **SECRET)
    stack.await_logs("app", 1)
    (stack.folder / "cert.txt").unlink()
    stack.write("cert.txt", "new\n")
    stack.do("restart", "app")
    assert stack.await_logs("app", 2) == ["old", "new"]


def test_a_file_secret_that_only_root_may_read(stack):
    stack.write("cert.txt", "private\n")
    (stack.folder / "cert.txt").chmod(0o600)
    stack.up({"app": box(secrets=["cert"])}, **SECRET)
    mode = stack.differs("A private secret file can be read by any user of its container", docker="600", berth="444")
    assert stack.sh("app", "stat -c %a /run/secrets/cert") == mode


def test_an_edit_of_a_file_secret_shows_at_once_and_then_at_an_up(stack):
    stack.write("cert.txt", "old\n")
    stack.up({"app": box(READ, secrets=["cert"])}, **SECRET)
    stack.await_logs("app", 1)
    stack.write("cert.txt", "new\n")
    assert stack.sh("app", READ) == "new"
    stack.up()
    eventually(
        lambda: stack.logs("app")[-1], stack.differs("A changed secret updates its service", docker="old", berth="new")
    )


def test_secrets_and_configs_from_the_environment_and_from_content(stack):
    stack.env["TOKEN"] = "hidden"
    keys = {
        "secrets": [{"source": "token", "uid": "7", "mode": 0o400}],
        "configs": [{"source": "note", "target": "/etc/note"}],
    }
    script = "cat /run/secrets/token /etc/note; stat -c %a:%u /run/secrets/token /etc/note"
    stack.up(
        {"app": once(script, **keys)},
        wait=False,
        secrets={"token": {"environment": "TOKEN"}},
        configs={"note": {"content": " text\n"}},
    )
    assert stack.output("app") == "hidden text\n400:7\n444:0"
