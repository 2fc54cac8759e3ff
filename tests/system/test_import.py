# SPDX-License-Identifier: Apache-2.0
"""Importing, sharing and removing images."""

import bz2
import gzip
import lzma
import os
import random
import shutil
import stat
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import oci_cases
from harness.checks import assert_one_line, stored_content
from harness.images import Image, digest
from harness.processes import wait_until
from oci_cases import file

HELLO = [file("hello", "hello\n")]


def skopeo_copy(source, target):
    subprocess.run(
        ["skopeo", "--insecure-policy", "copy", f"oci-archive:{source}", target], check=True, capture_output=True
    )


def test_every_format_gives_the_same_files(own_node, folder):
    archive = Image(HELLO, [file("other")], HELLO).save(folder / "an archive.tar")
    skopeo_copy(archive, f"oci:{folder}/layout:v1")
    skopeo_copy(archive, f"docker-archive:{folder}/saved.tar:app:1")
    skopeo_copy(archive, f"dir:{folder}/skopeo")
    tars = {"skopeo.tar": ("skopeo", "."), "nested.tar": ("skopeo", "tmp/out"), "layout.tar": ("layout", "./layout")}
    for name, (source, inside) in tars.items():
        with tarfile.open(folder / name, "w") as tar:
            tar.add(folder / source, inside)
    root = oci_cases.tar([*oci_cases.base_layer(), *HELLO, file("manifest.json", "{}")])
    packed = {
        "root.tar": root,
        "root.tar.gz": gzip.compress(root, 1),
        "root.tar.xz": lzma.compress(root, preset=0),
        "root.tar.zst": oci_cases.zstd(root),
        "saved.tar.gz": gzip.compress((folder / "saved.tar").read_bytes(), 1),
    }
    for name, data in packed.items():
        (folder / name).write_bytes(data)
    for name in (archive.name, "layout", "skopeo", "saved.tar", *tars, *packed):
        own_node.berth("image", "import", name, "app", cwd=folder)
        assert own_node.berth("run", "app", "cat", "/hello").stdout == "hello\n", name
        own_node.berth("image", "rm", "app")


@pytest.mark.parametrize("pack", [lzma.compress, bz2.compress])
def test_a_layer_may_be_packed_with_xz_or_bzip2(make_node, folder, pack):
    node = make_node().start()
    content = random.Random(1).randbytes(300_000).hex()
    plain = oci_cases.tar([file("BZh9", content)])

    def import_with(blob, **options):
        image = Image([file("BZh9", content)])
        image.files[image.path(digest(blob))] = blob
        image.manifest["layers"][1].update(digest=digest(blob), size=len(blob))
        image.change_config(lambda it: it["rootfs"]["diff_ids"].__setitem__(1, digest(plain)))
        return node.berth("image", "import", image.save(folder / "app.tar"), "app", **options)

    packed = pack(plain[:1000]) + pack(plain[1000:])
    assert_one_line(import_with(packed[:-9], check=False), "cut short")
    assert_one_line(import_with(packed[:40] + b"wrong" + packed[45:], check=False), "corrupt")
    for blob in (packed, plain):
        import_with(blob)
        assert node.berth("run", "app", "cat", "/BZh9").stdout == content


def test_of_several_images_in_a_folder_the_named_one_is_taken(own_node, folder):
    for tag in ("one", "two"):
        skopeo_copy(Image(script=f"echo {tag}").save(folder / "image.tar"), f"oci:{folder}/layout:{tag}")
    own_node.berth("image", "import", folder / "layout", "app:two")
    assert own_node.berth("run", "app:two").stdout == "two\n"
    assert_one_line(own_node.berth("image", "import", folder / "layout", "app", check=False), "2 images", "one, two")


def damaged_images():
    def with_layer(change):
        image = Image(HELLO)
        image.files[image.path(image.layers[1])] = change(image.blob(image.layers[1]))
        return image.tar()

    def without(name):
        image = Image(HELLO)
        del image.files[name(image)]
        return image.tar()

    def with_config(change):
        return Image(HELLO).change_config(change).tar()

    root = oci_cases.tar([file("big", "x" * 100_000)])
    return {
        "empty": (b"", "empty"),
        "garbage": (random.Random(1).randbytes(100_000), "not a sound tar"),
        "cut-archive": (Image(HELLO).tar()[:300_000], "cut short"),
        "cut-save": (oci_cases.tar([file(f"{letter * 64}/layer.tar") for letter in "ab"]), "no manifest.json"),
        "cut-root": (root[:50_000], "Truncated"),
        "cut-gzip": (gzip.compress(root)[:100], "cannot be decompressed"),
        "flipped-bit": (
            with_layer(lambda blob: blob[:30] + bytes([blob[30] ^ 1]) + blob[31:]),
            "layer 2: the digest is",
        ),
        "short-layer": (with_layer(lambda blob: blob[:-9]), "layer 2: the digest is"),
        "long-layer": (with_layer(lambda blob: blob + bytes(99)), "larger than"),
        "missing-layer": (without(lambda image: image.path(image.layers[1])), "the archive lacks blobs/"),
        "missing-index": (without(lambda _: "index.json"), "lacks index.json"),
        "wrong-diff-id": (
            with_config(lambda it: it["rootfs"]["diff_ids"].__setitem__(1, digest(b""))),
            "once decompressed",
        ),
        "too-few-diff-ids": (with_config(lambda it: it["rootfs"]["diff_ids"].pop()), "2 layers and the config 1"),
        "foreign": (with_config(lambda it: it.update(architecture="s390x")), "the image is for linux/s390x"),
    }


DAMAGED = damaged_images()


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_archive_is_refused_and_leaves_nothing(make_node, folder, name):
    node = make_node().start()
    data, message = DAMAGED[name]
    (folder / "bad.tar").write_bytes(data)
    assert_one_line(node.berth("image", "import", folder / "bad.tar", "bad", check=False), "bad.tar", message)
    assert node.json("image", "ls") == []
    assert stored_content(node) == []


def test_a_wrong_path_or_name_is_one_line(own_node, folder, busybox):
    for arguments, message in [
        ((folder / "absent.tar", "app"), "No such file"),
        ((folder, "app"), "not an OCI folder"),
        ((busybox, "App"), "lower-case"),
        ((busybox, f"app@{digest(b'')}"), "not the one in its name"),
    ]:
        assert_one_line(own_node.berth("image", "import", *arguments, check=False), message)


def test_layers_are_shared_and_go_with_their_last_image(own_node, folder):
    alone = stored_content(own_node)
    own_node.berth("image", "import", Image(HELLO).save(folder / "app.tar"), "app")
    assert len(list(own_node.data.glob("images/layers/*"))) == 2
    own_node.berth("run", "app")
    own_node.berth("image", "rm", "app")
    assert stored_content(own_node) == alone
    own_node.berth("image", "rm", own_node.json("image", "ls")[0]["digest"][7:19])
    assert stored_content(own_node) == []
    assert_one_line(own_node.berth("image", "rm", "app", check=False), "no image app:latest")


def test_an_image_in_use_outlives_its_name_even_across_a_restart(own_node, folder):
    own_node.berth("image", "import", Image(HELLO).save(folder / "app.tar"), "app")
    script = "until [ -e /in/go ]; do sleep 0.01; done; cat /hello"
    job = own_node.sh(script, "-d", "-v", f"{folder}:/in:ro", image="app").stdout.strip()
    own_node.stop()
    own_node.start()
    assert_one_line(own_node.berth("image", "rm", "app", check=False), "in use")
    own_node.berth("image", "import", Image([file("newer")]).save(folder / "app.tar"), "app")
    own_node.berth("image", "prune", "--all")
    assert own_node.json("image", "ls") == []
    (folder / "go").touch()
    assert own_node.berth("logs", "-f", job).stdout == "hello\n"
    own_node.berth("image", "prune")
    assert stored_content(own_node) == []


def tree_of(top):
    def describe(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
        xattrs = {
            name: os.getxattr(path, name, follow_symlinks=False) for name in os.listxattr(path, follow_symlinks=False)
        }
        return status.st_mode, status.st_uid, status.st_nlink, content, xattrs

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def test_importing_again_repairs_each_kind_of_damage_under_a_running_container(own_node, folder):
    lower = [file("hidden"), oci_cases.folder("opaque"), file("opaque/old")]
    files = [file(name, name) for name in ("sound", "deleted", "rotten", "swapped", "tree/a/b", "opaque/new", "moded")]
    marks = [file(".wh.hidden"), file("opaque/.wh..wh..opq")]
    links = [oci_cases.hardlink("hard", "deleted"), oci_cases.symlink("soft", "sound")]
    archive = Image(lower, [*files, *marks, *links]).save(folder / "app.tar")
    own_node.berth("image", "import", archive, "app")
    layer = next(own_node.data.glob("images/layers/*/sound")).parent
    whole, inode = tree_of(layer), (layer / "sound").stat().st_ino
    assert stat.S_ISCHR(whole["hidden"][0])
    script = "until [ -e /in/go ]; do sleep 0.01; done; cat /sound"
    job = own_node.sh(script, "-d", "-v", f"{folder}:/in:ro", image="app").stdout.strip()

    before = (layer / "rotten").stat()
    (layer / "rotten").write_text("ROTTEN")
    os.utime(layer / "rotten", ns=(before.st_atime_ns, before.st_mtime_ns))
    for name in ("deleted", "swapped", "hidden", "soft"):
        (layer / name).unlink()
    (layer / "swapped/extra").mkdir(parents=True)
    (layer / "soft").symlink_to("other")
    shutil.rmtree(layer / "tree/a")
    (layer / "tree/a").symlink_to(folder)
    (layer / "tree").chmod(0o700)
    (layer / "moded").chmod(0o4777)
    (layer / "extra").touch()
    os.removexattr(layer / "opaque", "trusted.overlay.opaque")

    own_node.berth("image", "import", archive, "app")
    assert (tree_of(layer), (layer / "sound").stat().st_ino) == (whole, inode)
    (folder / "go").touch()
    assert own_node.berth("logs", "-f", job).stdout == "sound"

    shutil.rmtree(layer)
    assert_one_line(own_node.sh("true", image="app", check=False), "layer 3", "pull or import the image again")
    own_node.berth("image", "import", archive, "app")
    assert tree_of(layer) == whole


@pytest.mark.parametrize("part", ["manifest", "config"])
def test_a_damaged_image_is_named_blocks_no_removal_and_loses_no_layer_that_is_in_use(own_node, folder, part):
    image = Image(HELLO)
    own_node.berth("image", "import", image.save(folder / "app.tar"), "app")
    own_node.berth("image", "import", Image([file("other")]).save(folder / "other.tar"), "other")
    script = "until [ -e /in/go ]; do sleep 0.01; done; cat /hello"
    job = own_node.sh(script, "-d", "-v", f"{folder}:/in:ro", image="app").stdout.strip()
    blob = (
        own_node.data
        / "images/blobs"
        / (image.digest if part == "manifest" else image.manifest["config"]["digest"])[7:]
    )

    def damage():
        own_node.stop()
        blob.write_text("{}")
        own_node.start()

    damage()
    assert_one_line(own_node.sh("true", image="app", check=False), "app:latest", "is damaged", "import it again")
    assert "app:latest is damaged and in use" in own_node.berth("image", "rm", "other").stderr
    (folder / "go").touch()
    assert own_node.berth("logs", "-f", job).stdout == "hello\n"
    own_node.berth("image", "import", folder / "app.tar", "app")
    assert own_node.berth("run", "app", "cat", "/hello").stdout == "hello\n"
    assert own_node.berth("image", "prune").stderr == ""

    wait_until(lambda: not own_node.kept_instances(), "the jobs to be destroyed")
    damage()
    assert "app:latest is damaged;" in own_node.berth("image", "rm", "busybox").stderr
    own_node.berth("image", "rm", "app")
    assert stored_content(own_node) == []


def test_imports_that_race_with_each_other_and_with_pruning_all_run(own_node, folder):
    def churn(number):
        archive = Image(HELLO, [file(f"own{number}")]).save(folder / f"{number}.tar")
        for _ in range(5):
            own_node.berth("image", "import", archive, f"app{number}")
            own_node.berth("image", "prune")
            assert own_node.berth("run", f"app{number}", "cat", "/hello", f"/own{number}").stdout == "hello\n"
            own_node.berth("image", "rm", f"app{number}")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, range(4)))
