# SPDX-License-Identifier: Apache-2.0
"""Names, paths and log text that are made to be taken for something else."""

import json
import os
import re
import subprocess
from urllib.parse import quote

import pytest

import oci_cases
from harness.images import Image
from harness.projects import service

HOSTILE = [
    "..",
    "../../escaped",
    "a/b",
    'a" } ; add table ip planted ; #',
    'a",planted="b',
    "a\nplanted 1",
    "a\x1b[2J",
    "a\x9b2J",
    "a?force=true#",
    "%2e%2e%2fescaped",
    "a\0b",
]
CONTROLS = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f]")


def requests_with(name):
    """Each has the text in the place of one name."""
    path, plain = quote(name, safe=""), {"image": "busybox", "command": ["sleep", "600"]}
    yield "PUT", f"/api/projects/{path}", {"services": {"a": plain}}
    yield "PUT", "/api/projects/shop", {"services": {name: plain}}
    yield "PUT", f"/api/compute/volumes/{path}?project=shop", oci_cases.tar([oci_cases.file("escaped")])
    yield "PUT", f"/api/compute/volumes/v?project={path}", oci_cases.tar([oci_cases.file("escaped")])
    yield "POST", f"/api/jobs?project={path}", plain
    yield "POST", "/api/images/pull", {"name": f"127.0.0.1:1/{name}/B"}
    for keys in (
        {"networks": {name: {}}},
        {"networks": {"n": {"aliases": [name]}}},
        {"container_name": name},
        {"hostname": f"{name}/"},
        {"dns": [name]},
        {"egress": [name]},
        {"extra_hosts": {name: "10.0.0.1"}},
        {"ports": [{"target": 80, "host_ip": name}]},
        {"volumes": [{"project": "", "name": name, "target": "/v"}]},
        {"backend": name},
    ):
        yield "PUT", "/api/compute/a?project=shop", {**plain, **keys}


@pytest.mark.parametrize("backend", ["native"])
def test_no_name_is_taken_for_a_path_a_rule_or_a_label(shop):
    node = shop.node
    rules = node.namespace.run("nft", "list", "tables").stdout
    for name in HOSTILE:
        for request in requests_with(name):
            status, reply = node.http(*request)
            assert status in (400, 404), (request, reply)
            assert "unknown field" not in reply["error"]["message"]
            assert not CONTROLS.search(reply["error"]["message"]), request
        for method, path in (("GET", "volumes/{}"), ("DELETE", "volumes/{}"), ("GET", "{}/logs"), ("DELETE", "{}")):
            assert node.http(method, "/api/compute/" + path.format(quote(name, safe="")))[0] in (400, 404)
    assert node.namespace.run("nft", "list", "tables").stdout == rules
    assert b"planted" not in node.http("GET", "/metrics")[1]
    assert not list(node.folder.parent.rglob("escaped"))
    assert (node.json("ps"), node.json("volume", "ls")) == ([], [])


def test_free_text_stays_text_in_every_table_and_in_the_daemons_log(shop):
    node, text = shop.node, "\x1b[2J\x9b2J\rx\nforged line"
    shop.apply({"app": service(command=[f"/{text}"], labels={text: text})}, check=False)
    node.berth("run", "busybox", f"/{text}", check=False)
    node.berth("run", "busybox", "echo", text)
    node.http("POST", "/api/tokens", {"scope": "admin", "name": text})
    assert json.dumps(text)[1:7] in node.berth("jobs", "--json").stdout.lower()
    for listing in (["ps"], ["jobs"], ["token", "ls"]):
        table = node.berth(*listing, text=False).stdout.decode()
        assert not CONTROLS.search(table)
        assert len(table.splitlines()) == len(node.json(*listing)) + 1
    log = node.log.read_bytes().decode()
    assert not CONTROLS.search(log)
    assert "\nforged" not in log
    samples = [line for line in node.http("GET", "/metrics")[1].decode().splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r'berth_\w+(\{\w+="[\w.-]+"(,\w+="[\w.-]+")*\})? \d+', line) for line in samples)


@pytest.fixture
def outside(folder):
    """A folder of the node's, which must be as it was when the test ends."""
    (path := folder / "outside").mkdir()
    (path / "secret").write_text("secret")

    def state():
        return [(entry, entry.stat().st_ctime_ns) for entry in (path, *path.iterdir())]

    before = state()
    yield path
    assert state() == before


def test_a_volumes_tar_writes_only_the_volume_and_its_links_are_exported_as_links(shop, outside):
    climb = "../" * 12 + str(outside)
    links = [oci_cases.symlink("out", str(outside)), oci_cases.symlink("s", f"{climb}/secret")]
    for number, entries in enumerate(
        (
            [oci_cases.file(f"{climb}/dots"), oci_cases.file(f"{outside}/absolute")],
            [*links, oci_cases.file("out/through"), oci_cases.file("s", "over", 0o777)],
            [*links, oci_cases.hardlink("h", "out/secret"), oci_cases.hardlink("i", f"{climb}/secret")],
        )
    ):
        shop.berth("volume", "import", f"v{number}", input=oci_cases.tar(entries), text=False, check=False)
    shop.berth("volume", "import", "links", input=oci_cases.tar(links), text=False)
    exported = shop.berth("volume", "export", "links", text=False).stdout
    listed = subprocess.run(["tar", "-tv"], input=exported, capture_output=True, check=True).stdout.decode()
    assert [line[0] for line in listed.splitlines() if not line.startswith("d")] == ["l", "l"]
    shop.berth("volume", "rm", "links")


def test_links_in_an_image_or_a_volume_aim_no_mount_secret_or_seed_at_the_node(shop, outside):
    links = [oci_cases.symlink(name, str(outside)) for name in ("data", "mem", "run", "bound")]
    links += [oci_cases.symlink("up", "../" * 12 + str(outside)), oci_cases.symlink("conf", f"{outside}/secret")]
    shop.node.berth("image", "import", Image(links).save(shop.folder / "links.tar"), "links")
    shop.berth("volume", "import", "outer", input=oci_cases.tar(links), text=False)
    (shop.folder / "file").write_text("given")
    script = f"! grep -rs secret {outside} /data/ /up/ /conf /outer/data/; touch /data/new /up/new /mem/new; sleep 600"
    for keys in (
        {"volumes": ["seeded:/data"]},
        {"volumes": ["seeded:/up/deeper"], "tmpfs": ["/mem/deeper"]},
        {"volumes": ["outer:/outer", "seeded:/outer/data/deeper", "./file:/outer/conf:ro"]},
        {"volumes": [f"./file:/../../..{outside}/new:ro", "./file:/bound/other:ro"]},
        {"secrets": ["token"], "configs": [{"source": "conf", "target": "/conf"}]},
    ):
        sections = {"volumes": {"seeded": {}, "outer": {}}, "secrets": {"token": {"file": "file"}}}
        shop.apply(
            {"app": service(script, image="links", **keys)}, check=False, configs={"conf": {"file": "file"}}, **sections
        )
        assert shop.one("app")["state"] in ("running", "failed")
        assert ":secret" not in shop.berth("logs", "app").stdout
        shop.berth("down")
    assert os.listdir(outside) == ["secret"]
