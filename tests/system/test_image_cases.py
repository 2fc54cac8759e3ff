# SPDX-License-Identifier: Apache-2.0
"""The layer and process rules, seen from inside a running image."""

import os
import struct
import tarfile

import pytest

import oci_cases
from oci_cases import Case, entry, file, folder, hardlink, symlink

WITH_ENGINE = True
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0).decode("utf-8", "surrogateescape")

MORE_CASES = {
    "unlisted-parent-keeps-lower-mode": Case(
        "stat -c '%a %u' /tmp /home",
        "1777 0\n750 1000\n",
        [[folder("home", 0o750, uid=1000)], [file("tmp/a"), file("home/b")]],
    ),
    "whiteout-spares-its-own-layer": Case(
        "cat /f; ls -A /d",
        "new\nnew\n",
        [[file("f", "old\n"), file("d/old")], [file("f", "new\n"), file("d/new"), file(".wh.f"), file(".wh.d")]],
    ),
    "whiteout-of-nothing": Case("ls -A /d", "a\n", [[file("d/a"), file("d/.wh.never")]]),
    "folder-returns-empty": Case("ls -A /d", "new\n", [[file("d/old")], [file(".wh.d")], [file("d/new")]]),
    "folder-replaces-file": Case("ls -A /d", "x\n", [[file("d", "file")], [folder("d"), file("d/x")]]),
    "later-entry-wins": Case(
        "cat /d /e/f", "2\n3\n", [[file("d/x"), file("d", "2\n"), file("e"), folder("e"), file("e/f", "3\n")]]
    ),
    "hardlink-to-lower-layer": Case("cat /b", "low\n", [[file("a", "low\n")], [hardlink("b", "a")]]),
    "through-own-symlink": Case(
        "cat /real/f", "in\n", [[folder("real"), symlink("via", "/real"), file("via/f", "in\n")]]
    ),
    "opaque-root": Case(
        "ls /old 2>&-; echo end", "end\n", [[file("old")], [file(".wh..wh..opq"), *oci_cases.base_layer()]]
    ),
    "overlay-attributes-dropped": Case(
        "ls /d", "kept\n", [[file("d/kept")], [folder("d", pax_headers={"SCHILY.xattr.trusted.overlay.opaque": "y"})]]
    ),
    "odd-names": Case("cat /é\u0301 /bz*", "1\n2\n", [[file("é\u0301", "1\n"), file("bz\udcff", "2\n")]]),
    "times-and-pipes": Case(
        "stat -c %Y /d /d/f; stat -c %F /p",
        "1000\n2000\nfifo\n",
        [[folder("d", mtime=1000), file("d/f", mtime=2000), entry("p", tarfile.FIFOTYPE, 0o644)]],
    ),
    "empty-layer": Case("echo ok", "ok\n", [[]]),
    "most-layers": Case("ls /n | wc -l", "499\n", [[file(f"n/{i}")] for i in range(499)]),
}
ALL_CASES = {**oci_cases.CASES, **MORE_CASES}
# The example backend has no users, and its root has no /proc or /dev.
FLAT_CASES = [name for name, case in ALL_CASES.items() if "User" not in case.config and name != "clean-signals"]


def run_case(node, case, *flags):
    node.berth("image", "import", "-", "case", input=oci_cases.archive(case), text=False)
    return node.berth("run", *flags, "case")


@pytest.mark.parametrize("name", oci_cases.CASES)
def test_case_prints_what_it_should(node, backend, name):
    done = run_case(node, ALL_CASES[name], "--backend", backend)
    assert (done.stdout, done.stderr) == (ALL_CASES[name].expected, "")


@pytest.mark.parametrize("name", MORE_CASES)
def test_berths_own_unpacking_follows_the_rarer_rules(node, name):
    done = run_case(node, ALL_CASES[name])
    assert (done.stdout, done.stderr) == (ALL_CASES[name].expected, "")


@pytest.mark.parametrize("name", FLAT_CASES)
def test_case_prints_the_same_from_a_flattened_copy(node, name):
    assert run_case(node, ALL_CASES[name], "--backend", "process").stdout == ALL_CASES[name].expected


def test_file_capabilities_survive_the_change_of_owner(node):
    capable = file("capable", uid=5, pax_headers={"SCHILY.xattr.security.capability": NET_RAW})
    run_case(node, Case("true", "", [[capable]]))
    (unpacked,) = node.data.glob("images/layers/*/capable")
    assert os.getxattr(unpacked, "security.capability") == NET_RAW.encode()


def test_no_entry_is_written_outside_the_layer(node, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "secret").chmod(0o600)
    climb = "../" * 12 + str(tmp_path)
    escapes = [
        [file(f"{climb}/dots"), file(f"{tmp_path}/absolute")],
        [symlink("out", str(tmp_path)), file("out/through"), file("out/.wh.secret"), folder("out", 0o777)],
        [symlink("up", climb), file("up/through"), symlink("s", f"{tmp_path}/secret"), file("s", "over", 0o777)],
    ]
    for layers in (*([layer] for layer in escapes), escapes, [[symlink("out", str(tmp_path))], [file("out/later")]]):
        for backend in ("native", "process"):
            run_case(node, Case("true", "", layers), "--backend", backend)
    for link in ([hardlink("h", f"{climb}/secret")], [symlink("out", str(tmp_path)), hardlink("h", "out/secret")]):
        for layers in ([link], [link[:-1], link[-1:]]):
            archive = oci_cases.archive(Case("true", "", layers))
            done = node.berth("image", "import", "-", "case", input=archive, text=False, check=False)
            assert b"no file in the image" in done.stderr
    secret = tmp_path / "secret"
    assert list(tmp_path.iterdir()) == [secret]
    assert (secret.read_text(), secret.stat().st_mode & 0o777, secret.stat().st_nlink) == ("secret", 0o600, 1)


def test_links_in_an_image_cannot_aim_the_launcher_at_the_node(node, tmp_path):
    (tmp_path / "secret").write_text("secret")
    links = [symlink(name, str(tmp_path)) for name in ("proc", "dev", "sys", "target", "work")]
    links += [symlink("etc/resolv.conf", f"{tmp_path}/secret"), symlink("etc/hosts", f"{tmp_path}/hosts")]
    done = run_case(
        node, Case("ls /proc/1/exe; ls -A /work/", "", [links]), "--tmpfs", "/target/new", "-w", "/work/made"
    )
    assert done.stdout == "/proc/1/exe\nmade\nnew\n"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("secret", "secret")]
    for descriptor in range(3, 12):
        probe = node.sh(
            f"cat ../../../../../../../..{tmp_path}/secret", "-w", f"/proc/self/fd/{descriptor}", check=False
        )
        assert probe.stdout == ""
