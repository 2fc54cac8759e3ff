"""Plants bugs in a copy of berth, one at a time, and fails unless the check that is meant for each catches it."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass

from harness.builds import copy_source, flags_of_the_build, run
from harness.processes import BUILD, SOURCE

COPY = BUILD / "planted"
CRASHES = ["crashes.py", "--kills", "150", "--victims", "berthd"]


def one_cut(backend, after):
    return ["power.py", "--cuts", "1", "--backends", backend, "--first", after]


@dataclass
class Bug:
    """Each edit is a file, a piece of its text, and that with the bug, which BUG turns on."""

    check: str
    campaign: list
    edits: list


BUGS = {
    "unstored_apply": Bug(
        "lost",
        CRASHES,
        [
            (
                "core/node/services.cpp",
                "if (!changes.empty()) BERTH_TRY(parts_",
                "if (!BUG && !changes.empty()) BERTH_TRY(parts_",
            )
        ],
    ),
    "unadopted": Bug(
        "duplicate instance",
        CRASHES,
        [
            (
                "core/node/services.cpp",
                "if (!services_.contains(record.service))",
                "if (BUG || !services_.contains(record.service))",
            ),
            ("core/node/jobs.cpp", "if (!wanted) parts_", "if (!wanted && !BUG) parts_"),
        ],
    ),
    # Reusing an address would only fail, since the kernel refuses a second link of one name.
    "misaddressed": Bug(
        "duplicate address",
        CRASHES,
        [
            (
                "core/network/network.cpp",
                "inside.add_address(link, address)",
                "inside.add_address(link, BUG ? Address{address.value | 1} : address)",
            )
        ],
    ),
    "emptied_volume": Bug(
        "volume",
        CRASHES,
        [
            (
                "plugins/native/volumes.cpp",
                "if (content_of(volume)) return folder;",
                "if (BUG) (void)remove_tree(folder);\nif (content_of(volume)) return folder;",
            )
        ],
    ),
    "stopped_on_adoption": Bug(
        "disturbed",
        CRASHES,
        [
            (
                "core/node/services.cpp",
                "if (replica_of(key, instance.id)->dismissed)",
                "if (BUG || replica_of(key, instance.id)->dismissed)",
            )
        ],
    ),
    "requeued_job": Bug(
        "job run twice",
        CRASHES,
        [
            (
                "core/node/jobs.cpp",
                "if (!exit.started && !entry.job.ending",
                "if ((BUG || !exit.started) && !entry.job.ending",
            ),
            (
                "core/node/jobs.cpp",
                "if (std::exchange(entry.pending, std::nullopt))",
                "if (!BUG && std::exchange(entry.pending, std::nullopt))",
            ),
        ],
    ),
    "guessed_exit": Bug(
        "untruthful",
        CRASHES,
        [
            (
                "core/keeper/keepers.cpp",
                "if (!text && text.error().system_code == ENOENT)",
                "if (BUG || (!text && text.error().system_code == ENOENT))",
            )
        ],
    ),
    "kept_cgroup": Bug(
        "leak",
        CRASHES,
        [
            (
                "plugins/native/backend.cpp",
                "if (cgroups_) BERTH_TRY(cgroups_->remove",
                "if (cgroups_ && !BUG) BERTH_TRY(cgroups_->remove",
            )
        ],
    ),
    "unstored_pull": Bug(
        "image",
        CRASHES,
        [
            (
                "core/images/images.cpp",
                "BERTH_TRY(store_.commit({Change::put(record.name, record)}));",
                "if (!BUG || !record.pulled) BERTH_TRY(store_.commit({Change::put(record.name, record)}));",
            )
        ],
    ),
    "unsynced_layer": Bug(
        "half-written layer",
        one_cut("native", "image"),
        [("core/images/content_add.cpp", "if (!moves_.empty() && ::syncfs", "if (!BUG && !moves_.empty() && ::syncfs")],
    ),
    "unsynced_volume": Bug(
        "volume",
        one_cut("native", "volume"),
        [("plugins/native/volumes.cpp", "if (::syncfs(", "if (!BUG && ::syncfs(")],
    ),
    "unsynced_engine": Bug(
        "volume",
        one_cut("docker", "volume"),
        [("plugins/docker/engine.cpp", "if (!local_) return", "if (BUG || !local_) return")],
    ),
    "believed_engine": Bug(
        "untruthful",
        one_cut("docker", "job"),
        [("plugins/docker/container_state.cpp", "if (rebooted && ", "if (!BUG && rebooted && ")],
    ),
    "unsynced_commit": Bug(
        "lost",
        one_cut("native", "apply"),
        [
            (
                "core/store/sqlite_store.cpp",
                '"PRAGMA synchronous = FULL"',
                'BUG ? "PRAGMA synchronous = OFF" : "PRAGMA synchronous = FULL"',
            )
        ],
    ),
}


def planted_sources():
    """By file. All are built at once, and a variable in the environment turns one on."""
    texts = {}
    for name, bug in BUGS.items():
        for file, right, wrong in bug.edits:
            text = texts.get(file) or (SOURCE / file).read_text()
            assert text.count(right) == 1, f"{file} no longer has the text in which {name} is planted"
            texts[file] = text.replace(right, wrong.replace("BUG", f'(::getenv("BERTH_PLANTED_{name}") != nullptr)'))
    return texts


def build():
    copy_source(COPY)
    for file, text in planted_sources().items():
        (COPY / file).write_text(text)
    flags = {"CFLAGS": flags_of_the_build("C"), "CXXFLAGS": flags_of_the_build("CXX")}
    run("cmake", "-B", "build", "-G", "Ninja", "-DBERTH_TESTS=OFF", cwd=COPY, env={**os.environ, **flags})
    run("cmake", "--build", COPY / "build", "--parallel", os.cpu_count())


def is_caught(name):
    script, *arguments = BUGS[name].campaign
    env = {**os.environ, "BERTH_BUILD": str(COPY / "build"), "BERTH_TEST_PATIENCE": "8", f"BERTH_PLANTED_{name}": "1"}
    done = subprocess.run(
        [sys.executable, "-B", SOURCE / "tests/soak" / script, *arguments],
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    caught = f"violation of {BUGS[name].check}:" in done.stdout
    print(f"{name}: {'caught' if caught else 'MISSED'} by the check for {BUGS[name].check}", flush=True)
    if not caught:
        print(done.stdout[-2000:], done.stderr[-2000:])
    return caught


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="BUG", help=f"some of {', '.join(BUGS)} (default: all)")
    names = parser.parse_args().only or BUGS
    if unknown := set(names) - set(BUGS):
        parser.error(f"there is no bug {unknown.pop()}")
    build()
    return 0 if all([*map(is_caught, names)]) else 1


if __name__ == "__main__":
    sys.exit(main())
