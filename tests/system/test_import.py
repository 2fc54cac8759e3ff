"""Importing, sharing and removing images."""

import gzip
import lzma
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import oci_cases
from harness.checks import assert_one_line, stored_content
from harness.images import Image, digest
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
    for name in (archive.name, "layout", "saved.tar", *packed):
        own_node.berth("image", "import", name, "app", cwd=folder)
        assert own_node.berth("run", "app", "cat", "/hello").stdout == "hello\n", name
        own_node.berth("image", "rm", "app")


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
