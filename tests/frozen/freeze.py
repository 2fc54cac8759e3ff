# SPDX-License-Identifier: Apache-2.0
"""See tests/frozen/freeze."""

import base64
import contextlib
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import oci_cases
from harness import interfaces, keepsake
from harness.cluster import Cluster
from harness.etcd import Etcd
from harness.processes import SOURCE, scratch_folder, wait_until
from harness.projects import Project
from oci_cases import file, folder


def image():
    oci_cases.base_layer = lambda: [folder("d"), file("d/kept", "lower\n"), file("d/gone"), file("o/hidden")]
    upper = [file("d/.wh.gone"), file("o/.wh..wh..opq"), file("o/shown", "upper\n")]
    return oci_cases.archive(oci_cases.Case("", "", [upper]))


def job(daemon, node, script, *flags):
    return daemon.berth(
        "run", "--node", node.id, *flags, "-v", keepsake.SHELL, "old", "/bin/busybox", "sh", "-c", script, check=False
    )


def fill(daemon, node, project, backends):
    daemon.berth("image", "import", "-", "old", input=image(), text=False)
    daemon.berth("image", "sign", "old")
    daemon.berth("revoke", f"sha256:{'0' * 64}")
    daemon.berth("token", "create", "--read-only", "old")
    (project.folder / "secret").write_text("hidden\n")
    sleeper = {"image": "old", "pull_policy": "never", "command": ["/bin/busybox", "sleep", "600"], "restart": "always"}
    sleeper["x-berth"] = {"node": node.id}
    services = {"web": {**sleeper, "volumes": [keepsake.SHELL], "secrets": ["key"], "scale": 2, "ports": ["80"]}}
    for name in backends:
        services[name] = {
            **sleeper,
            "volumes": [keepsake.SHELL, f"{name}:/data"],
            "x-berth": {"backend": name, "node": node.id},
        }
    services["idle"] = {**sleeper, "volumes": [keepsake.SHELL]}
    project.apply(services, volumes={name: {} for name in backends}, secrets={"key": {"file": "secret"}})
    project.berth("stop", "idle")
    for name in backends:
        project.berth("exec", name, "/bin/busybox", "sh", "-c", "echo precious >/data/file")
    assert job(daemon, node, "echo said; exit 3", "--idempotency-key", "once", "--scope", "one").returncode == 3


def freeze_data(target, scratch, closing):
    cluster = Cluster(scratch, closing, None)
    own, controller = keepsake.assemble(cluster, closing), cluster.controller
    daemons = [daemon.start() for daemon in (*cluster.nodes, controller)]
    closing(cluster)
    fill(controller, cluster.nodes[1], Project(controller, "placed"), ["native"])
    fill(own, own, Project(own, "own"), ["native", "docker"])
    job(own, own, "/bin/busybox sleep 600", "-d", "--scope", "one")
    job(own, own, "echo waited", "-d", "--scope", "one")
    wait_until(lambda: sum(row["placements"] for row in controller.json("nodes")) == 3, "the job to be unloaded")
    volumes = json.loads(
        own.engine.docker("volume", "inspect", own.engine.docker("volume", "ls", "-q").stdout.strip()).stdout
    )
    answers = {daemon.folder.name: keepsake.listings_of(daemon) for daemon in (controller, own)}
    answers["engine"] = {volume["Name"]: volume["Labels"] for volume in volumes}

    # As after a power cut: nothing was shut down, and no workload is left.
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)
    assert controller.berthd("--backup", scratch / "backup.tar").returncode == 0
    paths = [str(daemon.data.relative_to(scratch)) for daemon in daemons]
    pack = ["tar", "--xattrs", "--xattrs-include=*", "--numeric-owner", "--warning=no-file-ignored", "-C", scratch]
    left_out = [
        "--exclude=*.reserve",
        "--exclude=*-shm",
        "--exclude=berth-docker-init",
        "--exclude=instances/live/*/init",
    ]
    subprocess.run([*pack, *left_out, "-cJf", target / "data.tar.xz", *paths, "backup.tar"], check=True)

    etcd, heir = closing(Etcd(cluster.lan, scratch, 1)), cluster.add_controller()
    (heir.data / "identity.pem").unlink()
    heir.configure(store=etcd.store)
    assert heir.berthd("--restore", scratch / "backup.tar").returncode == 0
    answers["etcd"] = keepsake.etcd_entries(etcd)
    return answers


def guest_volume():
    script = ["env", "PYTHONPATH=tests:tests/tools", sys.executable, "-B", "tests/frozen/guest_volume.py"]
    return base64.b64decode(subprocess.check_output(["tests/tools/with-kvm", *script]).split()[-1])


def main(target):
    target.mkdir(exist_ok=True)
    for part in ("include/berth/backend.h", "examples/process/process.c"):
        shutil.copy(SOURCE / "sdk" / part, target)
    (target / "backend.cpp").write_text((SOURCE / "sdk/templates/cpp/backend.cpp").read_text().replace("@NAME@", "old"))
    (target / "guest-volume.tar.xz").write_bytes(guest_volume())
    published = {
        **interfaces.todays(),
        "schemas": interfaces.without_prose(interfaces.schemas_in(SOURCE / "sdk/schemas")),
    }
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        answers = freeze_data(target, scratch, lambda thing: stack.enter_context(contextlib.closing(thing)))
    for name, sections in (("interfaces", published), ("answers", answers)):
        # A line for each item.
        lines = (
            f"{json.dumps([section, key, items[key] if isinstance(items, dict) else None])}\n"
            for section, items in sections.items()
            for key in items
        )
        (target / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
