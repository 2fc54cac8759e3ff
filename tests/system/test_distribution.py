# SPDX-License-Identifier: Apache-2.0
"""What a distribution would look at: licences, hardening, man pages, and the page for packagers."""

import json
import os
import re
import shutil
import socket

import pytest

import man_pages
from harness.builds import run
from harness.node import BERTH
from harness.processes import BUILD, PATIENCE, SANITIZED, SOURCE, socket_in, wait_until
from harness.projects import Project, service

PAGE = (SOURCE / "docs/reference/packaging.md").read_text()
# Each lets a program under Apache-2.0, and anyone's plugin in its process, be distributed.
ACCEPTED = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "MIT", "blessing", "bzip2-1.0.6", "curl"}
ACCEPTED |= {"LGPL-2.0-only", "LGPL-2.1-only", "LGPL-2.1-or-later", "GPL-3.0-or-later WITH GCC-exception-3.1"}


def table_under(heading):
    lines = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")][1:]


def programs():
    return [
        path for place in ("bin/*", "lib/berth/berth-*", "lib/berth/*/libbackend_*.so") for path in BUILD.glob(place)
    ]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has libraries of its own")
def test_every_linked_library_is_listed_with_a_licence_that_suits_ours():
    rows = table_under("Libraries")
    assert {row[1] for row in rows} <= ACCEPTED
    shared = {name for path in programs() for name in re.findall(r"NEEDED.*\[(lib.*?)\.so", run("readelf", "-d", path))}
    commands = run("ninja", "-C", BUILD, "-t", "commands", *(path.relative_to(BUILD) for path in programs()))
    static = set(re.findall(r" /\S*/(lib[\w-]+)\.a\b", commands))
    assert {"libssl", "libmnl", "libseccomp"} <= shared
    assert shared | static <= {name for row in rows for name in re.findall(r"`(lib[^`]+)`", row[0])}


def test_every_program_is_position_independent():
    assert len(programs()) > 15
    assert [path.name for path in programs() if not re.search(r"Type:\s+DYN", run("readelf", "-h", path))] == []


def test_every_source_file_names_its_licence():
    folders = ("core", "hosts", "plugins", "sdk", "tests", "packaging")
    files = [it for top in folders for it in (SOURCE / top).rglob("*") if it.is_file() and "frozen/v" not in str(it)]
    sources = [it for it in files if it.suffix in (".c", ".h", ".cpp", ".hpp", ".py", ".rs", ".go", ".cmake")]
    sources += [it for it in files if it.name == "CMakeLists.txt" or os.access(it, os.X_OK)]
    assert [it for it in sources if b"SPDX-License-Identifier: Apache-2.0" not in it.read_bytes()[:120]] == []


@pytest.mark.parametrize("name", man_pages.PAGES)
def test_the_man_page_of_a_daemons_file_is_that_of_the_manual(name):
    assert man_pages.path_of(name).read_text() == man_pages.man_page(name), "run tests/tools/man_pages.py"


def test_doctor_checks_each_kernel_feature_on_the_page_and_notices_a_missing_one(make_node):
    node = make_node(compute={"allow": ["native"]})

    def doctor(*wrapper):
        done = node.namespace.run(*wrapper, BERTH, "doctor", "--config", node.file, "--json", check=False)
        return {row["check"]: row for row in json.loads(done.stdout)}

    listed = [row[0].strip("`") for row in table_under("Kernel features")]
    found = doctor()
    assert list(found)[-len(listed) :] == listed
    assert [name for name in listed if found[name]["status"] != "ok" and name not in ("kvm", "apparmor")] == []
    hidden = doctor("unshare", "--mount", "sh", "-c", 'mount --bind /dev/null "$0" && exec "$@"', shutil.which("nft"))
    assert (hidden["firewall"]["status"], "install nftables" in hidden["firewall"]["detail"]) == ("problem", True)


@pytest.mark.packaging
def test_an_installation_follows_the_packagers_folders_and_flags(folder):
    """It is only configured, since other folders would mean other objects."""
    given = {"SYSCONFDIR": "/c", "LOCALSTATEDIR": "/s", "RUNSTATEDIR": "/r", "LIBEXECDIR": "libexec", "LIBDIR": "lib64"}
    options = [f"-DCMAKE_INSTALL_{name}={value}" for name, value in given.items()]
    options += ["-DBUILD_TESTING=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-Os", "-DBERTH_STATIC_FOR_SPEED=OFF"]
    run("cmake", "-S", SOURCE, "-B", folder, "-G", "Ninja", *options)
    commands = run("ninja", "-C", folder, "-t", "commands")
    for wanted in (
        r"SYSCONFDIR=\"/c\"",
        r"STATEDIR=\"/s\"",
        r"STATEDIR=\"/r\"",
        "../libexec/berth",
        "../../lib64/berth/backends",
        " -Os ",
    ):
        assert wanted in commands
    assert not re.search("ccache|unit-tests| -O2 ", commands)
    assert set(re.findall(r"-static-pie .* -o \S*/(\S+)", commands)) >= {
        "berth-init",
        "berth-docker-init",
        "berth-oci-init",
    }
    assert not re.search(r"-static-pie .* -o \S*/(berth|berth-keeper) ", commands)


def test_an_upgrade_replaces_the_resolver_and_the_old_one_answers_what_it_had_taken(make_node, folder, busybox):
    prefix = folder / "prefix"
    for part in ("berth", "berth-node", "berth-backend-native"):
        run("cmake", "--install", BUILD, "--component", part, "--prefix", prefix)
    assert (prefix / "share/doc/berth/LICENSE").exists()
    node = make_node(compute={"dns_upstream": "127.0.0.1:5300", "allow_compute_exec": True})
    with node.namespace.socket(socket.SOCK_DGRAM) as upstream:
        upstream.bind(("127.0.0.1", 5300))
        upstream.settimeout(PATIENCE)
        node.start(program=prefix / "bin/berthd").berth("image", "import", busybox, "busybox")
        shop = Project(node, "shop")
        shop.apply({"app": service()})
        old, inside = node.resolver(), shop.network_of("app")
        node.stop()
        node.start(program=prefix / "bin/berthd").stop()
        assert node.resolver() == old

        (program,) = prefix.glob("lib*/berth/berth-resolver")
        os.replace(shutil.copy(program, folder / "new"), program)
        question = b"\7outside\4test\0\0\1\0\1"
        with socket_in(inside, socket.SOCK_DGRAM) as client:
            client.settimeout(PATIENCE)
            client.sendto(b"ID\1\0\0\1\0\0\0\0\0\0" + question, ("10.77.0.1", 53))
            query, source = upstream.recvfrom(512)
            node.start(program=prefix / "bin/berthd")
            wait_until(lambda: node.resolver() not in (None, old), "the new resolver")
            upstream.sendto(query[:2] + b"\x81\x83" + query[4:], source)
            assert client.recv(512).startswith(b"ID\x81")
