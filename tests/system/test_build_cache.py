# SPDX-License-Identifier: Apache-2.0
"""What a build leaves for the next."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.dockerfiles import Builder
from harness.images import digest
from harness.processes import wait_until

DOCKERFILE = """
    FROM busybox AS make
    COPY lock /
    RUN cp /lock /built
    COPY src /src
    RUN cat /src/* >/all; head -c 9 /dev/urandom >/noise
    FROM busybox
    COPY --from=make /built /
    RUN cp /built /last
    """
FILES = {"lock": "1", "src/a": "a", "src/b": "b", "unused": "x" * 1000}


@pytest.fixture
def build(own_node, folder):
    return Builder(own_node, folder / "context")


def redone(done):
    return [title for title, end in done.steps.items() if end == "done" and not title.startswith(("FROM", "context"))]


def test_a_step_is_done_again_only_if_what_it_reads_has_changed(build):
    first = build(DOCKERFILE, files=FILES)
    assert len(redone(first)) == 6
    build.daemon.stop()
    build.daemon.start()
    os.utime(build.folder / "lock", (1, 1))
    again = build(files={"unused": "other"})
    assert (redone(again), again.digest) == ([], first.digest)
    assert [title.split()[0] for title in redone(build(files={"src/a": "A"}))] == ["COPY", "RUN"]
    assert len(redone(build(files={"src/b": ("b", 0o755)}))) == 2
    assert len(redone(build(files={"lock": "2"}))) == 6
    assert build.contents().text("last") == "2"
    assert len(redone(build(None, "--no-cache-filter=make"))) >= 4
    assert len(redone(build(None, "--no-cache"))) == 6


def test_only_changed_files_are_sent_again(build):
    build.write(DOCKERFILE, FILES)
    time.sleep(3.1)  # A file that has only just changed is always sent.
    assert "sent 3 files, 3 B" in build().stderr
    assert "sent 0 files" in build().stderr
    before = (build.folder / "lock").stat()
    build.write(files={"lock": "2"})
    os.utime(build.folder / "lock", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "sent 1 file, 1 B" in build().stderr
    assert build.contents().text("last") == "2"


def test_with_source_date_epoch_two_builds_give_one_digest(build, make_node, busybox, folder):
    dockerfile = "FROM busybox\nWORKDIR /w\nCOPY src .\nCOPY <<A b\nA\nRUN cat a >c; ln c d; hostname >e; rm /bin/yes"
    other = Builder(make_node().start(), folder / "elsewhere")
    other.daemon.berth("image", "import", busybox, "busybox")
    first = build(dockerfile, "--build-arg=SOURCE_DATE_EPOCH=1700000000", files=FILES)
    time.sleep(1.1)
    assert (
        other(dockerfile, files=FILES, env={**other.daemon.env, "SOURCE_DATE_EPOCH": "1700000000"}).digest
        == first.digest
    )
    assert build.contents().config["created"].startswith("2023-11-14T22:13:20")


def test_a_cache_mount_lasts_and_is_in_no_layer(build):
    count = "FROM busybox\nARG N\nUSER 7\nRUN --mount=type=cache,uid=7,target=/c{} "
    count += "mkdir /c/in && echo >>/c/n && sleep 0.05 && rmdir /c/in && wc -l </c/n"
    build.write(count.format(",sharing=locked"))
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda number: build(None, f"--build-arg=N={number}").stderr, range(4))
        assert sorted(text.splitlines()[-2].split()[1] for text in runs) == ["1", "2", "3", "4"]
    assert "c" not in build.contents().files
    assert " 1\n" in build(count.format(",id=other")).stderr
    assert " 1\n" in build(None, "--no-cache").stderr
    build.daemon.berth("builder", "prune")
    assert " 1\n" in build(count.format("")).stderr


def test_the_cache_is_bounded_and_can_be_pruned(make_node, busybox, folder):
    node = make_node(build={"cache_size": "5m"}).start()
    node.berth("image", "import", busybox, "busybox")
    build = Builder(node, folder / "context")
    dockerfile = (
        "FROM busybox AS big\nARG N\nRUN head -c 1000000 /dev/urandom >/big\nFROM scratch\nCOPY --from=big /bin/sh /"
    )

    def stored():
        return sum(
            path.stat().st_size for path in node.data.glob("images/**/*") if path.is_file() and not path.is_symlink()
        )

    build(dockerfile, "--build-arg=N=0")
    first = stored()
    for number in range(1, 6):
        build(None, f"--build-arg=N={number}")
    wait_until(lambda: 4e6 < node.json("builder", "du")["bytes"] <= 5 << 20, "the cache to be trimmed")
    assert stored() < first + 2.1e6
    assert (len(redone(build(None, "--build-arg=N=5"))), len(redone(build(None, "--build-arg=N=0")))) == (0, 1)
    assert node.berth("builder", "prune", "--unused-for=1h").stdout.startswith("removed 0 entries")
    node.berth("builder", "prune")
    assert (node.json("builder", "du"), stored() < first - 1.9e6) == ({"entries": 0, "bytes": 0}, True)
    assert "sh" in build.contents().files


@pytest.mark.soak
def test_kills_in_the_middle_of_builds_leave_no_broken_entry(build):
    node, dice = build.daemon, random.Random(1)
    steps = "".join(f"COPY f{n} /\nRUN cp /f{n} /a{n}; sleep 0.01; cat /a{n} >/b{n}\n" for n in range(5))
    build.write(f"FROM busybox\n{steps}")
    cut_short = 0
    for round_ in range(int(os.environ.get("BERTH_TEST_BUILD_KILLS", "20"))):
        files = {f"f{n}": f"{round_} {n} " * 20000 for n in range(5)}
        client = node.spawn("build", "-t", "app", build.write(files=files))
        time.sleep(dice.uniform(0, 0.25))
        if round_ % 4:
            node.stop(signal.SIGKILL)
            node.start()
        client.kill()
        client.communicate()
        cut_short += client.returncode != 0
        build()
        made = build.contents().files
        wanted = [digest(text.encode())[7:] for text in files.values()]
        assert [[made[f"{kind}{n}"]["content"] for n in range(5)] for kind in "fab"] == [wanted] * 3
    assert cut_short >= 5
    leftovers = ("backends/*/roots/*", "images/scratch/*", "logs/*")
    wait_until(
        lambda: not node.kept_instances() and not any(any(node.data.glob(it)) for it in leftovers), "no leftover"
    )
