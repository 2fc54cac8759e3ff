# SPDX-License-Identifier: Apache-2.0
"""Networks and volumes as records, on a node and through a controller."""

import subprocess

import pytest

from harness.checks import assert_one_line
from harness.node import BERTH
from harness.processes import PATIENCE, wait_until
from harness.projects import WEB, Project, service
from harness.registries import make_certificate


@pytest.fixture(params=["node", "controller"])
def daemon(request, folder, busybox):
    """It listens for tokens too. A controller has two nodes."""
    certificate, key = make_certificate(folder, "api")
    api = {"listen": "127.0.0.1:7410", "tls": {"cert": str(certificate), "key": str(key)}}
    if request.param == "controller":
        cluster = request.getfixturevalue("cluster")
        made = cluster.start(2, api=api).controller
        made.pins = [{"x-berth": {"node": node.id}} for node in cluster.nodes]
    else:
        compute = {"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
        made = request.getfixturevalue("make_node")(compute=compute, api=api).start()
        made.berth("image", "import", busybox, "busybox")
        made.pins = [{}, {}]
    made.certificate = certificate
    return made


@pytest.fixture
def first(daemon):
    return Project(daemon, "first")


@pytest.fixture
def second(daemon):
    return Project(daemon, "second")


def app(*arguments, **keys):
    return service(*arguments, stop_grace_period="0s", **keys)


def full_names(daemon, kind):
    return daemon.berth(kind, "ls", "-q").stdout.split()


def test_projects_meet_on_a_network_by_its_name(daemon, first, second):
    here, there = daemon.pins
    site = {"site": app(WEB, networks=["default", "edge"], **there)}
    external = {"edge": {"external": True}}
    assert_one_line(second.apply(site, networks=external, check=False), "compose.yaml", "`berth network create edge`")
    first.apply(
        {"proxy": app(WEB, networks=["front"], **here), "apart": app(WEB, **here)}, networks={"front": {"name": "edge"}}
    )
    second.apply(site, networks=external)
    wait_until(lambda: first.reaches("proxy", "site") and second.reaches("site", "proxy"), "each to reach the other")
    assert (first.reaches("proxy", "site.edge"), second.reaches("site", "proxy.edge")) == (True, True)
    assert not second.reaches("site", first.one("apart")["ip"])

    daemon.stop()
    daemon.start()
    assert_one_line(daemon.berth("network", "rm", "edge", check=False), "in use by first/proxy, second/site")
    first.berth("down")
    assert full_names(daemon, "network") == ["bridge", "edge", "second_default"]
    second.berth("down")
    daemon.berth("network", "rm", "edge")
    assert full_names(daemon, "network") == ["bridge"]


def test_a_network_that_was_created_belongs_to_no_project(daemon, first, second):
    assert daemon.berth("network", "create", "--internal", "--label", "a=b", "-d", "bridge", "back").stdout == "back\n"
    for name, cause in {"back": "exists", "bridge": "exists", "host": "reserved", "a/b": "not a name"}.items():
        assert_one_line(daemon.berth("network", "create", name, check=False), cause)
    assert_one_line(daemon.berth("network", "rm", "bridge", check=False), "built in")
    first.apply({"db": app(WEB)}, networks={"default": {"name": "back", "external": True}})
    second.apply({"client": app(networks=["n"])}, networks={"n": {"name": "back"}})
    wait_until(lambda: second.reaches("client", "db.back"), "the client to reach the database")
    for project in (first, second):
        project.berth("down", "-v")
    (row,) = (it for it in daemon.json("network", "ls") if it["name"] == "back")
    assert row.items() >= {"project": "", "internal": True, "labels": {"a": "b"}, "users": []}.items()
    daemon.berth("network", "rm", "-f", "back", "never-made")
    assert_one_line(daemon.berth("network", "rm", "back", check=False), "there is no network")


def test_projects_and_jobs_share_a_volume_by_its_name(daemon, first, second):
    mounts = ["media:/m", "data:/d"]
    first.apply({"writer": app(volumes=mounts)}, volumes={"media": {"name": "shared-media"}, "data": None})
    first.sh("writer", "echo precious >/m/file; echo own >/d/file")
    for external in (False, True):
        names = {"media": "shared-media", "data": "first_data"}
        volumes = {key: {"name": name, "external": external} for key, name in names.items()}
        applied = second.apply({"reader": app(volumes=mounts)}, volumes=volumes)
        assert second.sh("reader", "cat /m/file /d/file").stdout == "precious\nown\n"
    assert applied.stdout == "reader: unchanged\n"
    assert daemon.sh("cat /m/file /d/file", "-v", "shared-media:/m", "-v", "first_data:/d").stdout == "precious\nown\n"
    assert b"precious" in daemon.berth("volume", "export", "shared-media", text=False).stdout

    assert "shared-media is still in use" in first.berth("down", "-v").stderr
    assert_one_line(daemon.berth("volume", "rm", "first_data", check=False), "in use by second/reader")
    second.berth("down", "-v")
    assert full_names(daemon, "volume") == ["first_data", "shared-media"]
    daemon.berth("volume", "rm", "first_data", "shared-media")
    assert daemon.json("volume", "ls") == []


def test_down_deletes_volumes_only_when_asked_and_never_an_external_one(daemon, first):
    assert daemon.berth("volume", "create", "--label", "a=b", "outer").stdout == "outer\n"
    assert daemon.berth("volume", "create", "outer").stdout == "outer\n"
    first.berth("volume", "create", "inner")
    volumes = {"data": None, "outer": {"external": True}, "inner": {"external": True}}
    mounts = [f"{name}:/{name}" for name in volumes]
    first.apply({"db": app(volumes=mounts)}, volumes=volumes)
    first.sh("db", "touch /data/a /outer/b /inner/c")
    first.berth("down")
    first.apply({"db": app(volumes=[*mounts, "/anonymous"])}, volumes=volumes)
    assert first.sh("db", "echo /data/* /outer/* /inner/*").stdout == "/data/a /outer/b /inner/c\n"
    assert len(full_names(daemon, "volume")) == 4
    first.berth("down", "-v", "-f", first.file)
    assert {row["full_name"]: row["labels"] for row in daemon.json("volume", "ls")} == {
        "outer": {"a": "b"},
        "first_inner": {},
    }
    first.apply({"db": app(volumes=mounts)}, volumes=volumes)
    assert first.sh("db", "echo /data/* /outer/* /inner/*").stdout == "/data/* /outer/b /inner/c\n"


def test_a_volume_with_a_device_is_that_folder_and_never_deletes_it(daemon, first, folder):
    disk, pin = folder / "disk", daemon.pins[0]
    volumes = {"disk": {"driver_opts": {"type": "none", "o": "bind", "device": str(disk)}}}
    refused = first.apply({"app": app(volumes=["disk:/d"], **pin)}, volumes=volumes, check=False)
    assert (refused.returncode, str(disk) in refused.stderr, disk.exists()) == (1, True, False)
    first.berth("down")
    disk.mkdir()
    first.apply({"app": app(volumes=["disk:/etc"], **pin)}, volumes=volumes)
    first.sh("app", "echo kept >/etc/file")
    assert (disk / "passwd").exists()
    assert [(row["device"], row["users"]) for row in daemon.json("volume", "ls")] == [(str(disk), ["first/app"])]
    assert_one_line(daemon.berth("volume", "export", "first_disk", check=False), "is the folder")
    first.berth("down", "-v")

    daemon.berth("volume", "create", "-o", "type=none", "-o", "o=bind,ro", "-o", f"device={disk}", "made")
    node = ["--node", pin["x-berth"]["node"]] if pin else []
    assert daemon.sh("cat /d/file; touch /d/x 2>&- || echo ro", "-v", "made:/d", *node).stdout == "kept\nro\n"
    daemon.berth("volume", "rm", "made")
    assert (daemon.json("volume", "ls"), (disk / "file").read_text()) == ([], "kept\n")
    assert_one_line(daemon.berth("volume", "create", "-o", "type=nfs", "x", check=False), "mounts no file systems")


class Tenant(Project):
    """A project that acts with its own token."""

    def __init__(self, daemon, name):
        super().__init__(daemon, name)
        self.token = daemon.berth("token", "create", "--project", name).stdout.strip()

    def berth(self, *arguments, check=True):
        command = self.node.namespace.argv(BERTH, "-H", "https://127.0.0.1:7410", "-p", self.name, *arguments)
        env = {**self.node.env, "BERTH_TOKEN": self.token, "BERTH_CA": str(self.node.certificate)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False)
        assert not check or done.returncode == 0, done.stderr
        return done


def test_a_projects_token_reaches_only_its_own_and_takes_no_name(daemon, first, folder):
    tenant = Tenant(daemon, "tenant")
    named = {"networks": {"n": {"name": "edge"}}, "volumes": {"v": {"name": "media"}}}
    user = {"app": app(WEB, networks=["n"], volumes=["v:/v"])}
    tenant.apply(user, **named)
    tenant.sh("app", "touch /v/tenant")
    first.apply(user, **named)
    assert first.sh("app", "touch /v/first; ls /v").stdout == "first\n"
    tenant.apply(user, **named)
    assert (tenant.sh("app", "ls /v").stdout, tenant.reaches("app", first.one("app")["ip"])) == ("tenant\n", False)
    assert tenant.berth("run", "-v", "first_media:/v", "busybox", "ls", "/v").stdout == ""
    assert tenant.berth("network", "ls", "-q").stdout == "tenant_n\n"

    daemon.berth("volume", "create", "free")
    for kind, name in (("networks", "first_n"), ("networks", "bridge"), ("volumes", "free")):
        refused = tenant.apply(user, **{**named, kind: {kind[0]: {"name": name, "external": True}}}, check=False)
        assert_one_line(refused, "project's token")
    device = {"v": {"driver_opts": {"type": "none", "o": "bind", "device": str(folder)}}}
    assert_one_line(tenant.apply(user, **{**named, "volumes": device}, check=False), "project's token")

    shared = {"v": {"name": "free", "external": True}}
    Project(daemon, "tenant").apply({"helper": app(volumes=["v:/v"])}, volumes=shared)
    assert_one_line(tenant.sh("helper", "ls /v", check=False), "is not the project's", code=125)
    tenant.berth("down", "-v")
    assert full_names(daemon, "volume") == ["free", "media", "tenant_first_media"]
