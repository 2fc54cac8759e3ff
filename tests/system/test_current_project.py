# SPDX-License-Identifier: Apache-2.0
"""Without -p, a service's or volume's name is looked for in the project of the folder."""

import pytest

import oci_cases
from harness.checks import assert_one_line
from harness.projects import Project, service

TAR = oci_cases.tar([oci_cases.file("restored")]).decode()


@pytest.fixture
def node(make_node, busybox):
    made = make_node(compute={"allow": ["native"], "allow_compute_exec": True}).start()
    made.berth("image", "import", busybox, "busybox")
    return made


def deploy(node, name, **volumes):
    project = Project(node, name)
    script = f"echo {name}; echo {name} >/data/owner; sleep 600"
    mounts = [f"{key}:/{key}" for key in ("data", *volumes)]
    project.apply({"db": service(script, volumes=mounts, stop_grace_period="0s")}, volumes={"data": None, **volumes})
    return project


def volumes_of(node):
    return sorted((row["project"], row["full_name"]) for row in node.json("volume", "ls"))


def test_every_command_that_takes_a_name_acts_in_the_folders_project(node):
    shop, blog = deploy(node, "shop"), deploy(node, "blog")
    (below := shop.folder / "backups").mkdir()
    for place in ({"cwd": shop.folder}, {"cwd": below}, {"env": {**node.env, "COMPOSE_PROJECT_NAME": "shop"}}):
        assert node.berth("exec", "db", "cat", "/data/owner", **place).stdout == "shop\n"
        assert node.berth("logs", "db", **place).stdout == "shop\n"
        assert node.berth("run", "-v", "data:/d", "busybox", "cat", "/d/owner", **place).stdout == "shop\n"
        assert "shop\n" in node.berth("volume", "export", "data", **place).stdout
        assert "blog" not in node.berth("stats", "db", **place).stdout
    assert node.berth("-p", "blog", "logs", "db", cwd=shop.folder).stdout == "blog\n"
    named = {"cwd": shop.folder, "env": {**node.env, "COMPOSE_PROJECT_NAME": "blog"}}
    assert node.berth("exec", "db", "cat", "/data/owner", **named).stdout == "blog\n"
    assert_one_line(node.berth("logs", "db", check=False), "pick one with -p")

    job = node.berth("run", "-d", "busybox", "echo", "job", cwd=shop.folder).stdout.strip()
    assert (node.wait(job)["project"], node.berth("logs", job, cwd=shop.folder).stdout) == ("default", "job\n")
    instance = blog.one("db")["instance"]
    for command in ("stop", "start", "restart", "rm"):
        node.berth(command, "db", cwd=shop.folder)
    for command in (["stop", "db"], ["attach", "db"], ["logs", "db"]):
        assert_one_line(node.berth(*command, cwd=shop.folder, check=False), '"db" in project shop')
    assert (shop.ps(), blog.one("db")["instance"]) == ([], instance)


@pytest.mark.parametrize("name", ["data", "shop_data"])
def test_a_restore_goes_to_the_folders_project(node, name):
    node.berth("volume", "create", "data")
    shop = deploy(node, "shop", media={"name": "shared-media"})
    node.berth("down", "-v", cwd=shop.folder)
    for volume in (name, "media"):
        node.berth("volume", "import", volume, input=TAR, cwd=shop.folder)
    node.berth("apply", "--wait", cwd=shop.folder)
    assert shop.sh("db", "echo /*/restored").stdout == "/data/restored /media/restored\n"
    assert node.berth("run", "-v", "media:/m", "busybox", "ls", "/m", cwd=shop.folder).stdout == "restored\n"
    assert volumes_of(node) == [("default", "data"), ("shop", "shared-media"), ("shop", "shop_data")]


def test_another_projects_volume_is_reached_only_by_its_full_name(node):
    shop, blog = deploy(node, "shop"), deploy(node, "blog", posts=None)
    blog.berth("down")
    assert_one_line(node.berth("volume", "rm", "posts", cwd=shop.folder, check=False), "in project shop")
    assert "blog\n" in node.berth("volume", "export", "blog_data", cwd=shop.folder).stdout
    node.berth("volume", "rm", "blog_posts", cwd=shop.folder)
    for _ in range(2):
        assert node.berth("volume", "create", "common", cwd=shop.folder).stdout == "common\n"
    deploy(node, "blog", common={"external": True})
    assert volumes_of(node) == [("blog", "blog_data"), ("shop", "common"), ("shop", "shop_data")]


def test_a_file_that_cannot_be_read_sends_no_command_to_another_project(node):
    shop = deploy(node, "shop")
    shop.file.write_text("name: shop\nservices: {db: {image: '${TAG:?}'}}")
    assert node.berth("logs", "db", cwd=shop.folder).stdout == "shop\n"
    assert "shop\n" in node.berth("volume", "export", "data", cwd=shop.folder).stdout
    assert_one_line(node.berth("volume", "import", "new", input=TAR, cwd=shop.folder, check=False), "TAG", "-p")
    shop.file.write_text("name: [")
    assert_one_line(node.berth("stop", "db", cwd=shop.folder, check=False), "compose.yaml:", "-p")
    (shop.folder / ".env").write_text("COMPOSE_PROJECT_NAME=shop")
    node.berth("stop", "db", cwd=shop.folder)
    assert (shop.one("db")["state"], volumes_of(node)) == ("stopped", [("shop", "shop_data")])
