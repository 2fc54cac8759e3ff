# SPDX-License-Identifier: Apache-2.0
"""Images of other platforms, and the SDK's Wasm backend."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from harness.checks import assert_one_line
from harness.node import Node
from harness.processes import scratch_folder, wait_until
from harness.projects import Project, service
from harness.registries import Registry
from harness.wasm import Archive, import_wasm, root_files, settings, wasm_service, with_wasm
from oci_cases import file, symlink, tar
from oci_cases import folder as tar_folder

pytestmark = [pytest.mark.other_backend, pytest.mark.xdist_group("wasm")]

REGISTRY = "127.0.0.1:5000"
COMPUTE = {"allow": ["native"], "dns_upstream": "127.0.0.1:5300"}
IMAGES = {"registries": {REGISTRY: {"insecure": True}}}


@pytest.fixture(scope="module")
def both(busybox):
    """A node with native and wasm, and an image for each."""
    with scratch_folder() as path, contextlib.closing(Node(path, compute=with_wasm(COMPUTE))) as shared:
        import_wasm(shared.start())
        shared.berth("image", "import", busybox, "busybox")
        yield shared


def run(node, *arguments, **options):
    return node.berth("run", "--pull", "never", *arguments, **options)


def add(node, archive, name, *flags, **options):
    return node.berth("image", "import", *flags, archive.save(node.folder / "archive.tar"), name, **options)


def platforms(node, name):
    return sorted(row["platform"] for row in node.json("image", "ls") if f"/{name}:" in row["name"])


def publish(daemon, archive, name):
    """Returns its name in a registry beside the daemon."""
    if not daemon.namespace.answers("127.0.0.1", 5000):
        daemon.registry = Registry(daemon.namespace, daemon.folder, 5000)
    daemon.registry.push(archive.save(daemon.folder / "push.tar"), name, "--all")
    return f"{REGISTRY}/{name}"


def await_log(project, name, text):
    wait_until(lambda: text in project.berth("logs", name).stdout, f"{text!r} in the log of {name}")


def test_a_job_has_its_arguments_environment_and_streams(both):
    odd = "a \"b\"\\ 'c' \x7f é\n[fs]"
    steps = ["echo --help", "env ODD", "env EMPTY", "input", "complain oh", "exit 7"]
    done = run(both, "-i", "-e", f"ODD={odd}", "-e", "EMPTY=", "wasm-app", *steps, input="in", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, f"ok --help\nok {odd}\nok \nok in\nok \n", "oh\n")
    assert both.last_job()["backend"] == "wasm"
    assert both.berth("logs", both.last_job()["id"]).stdout == done.stdout


def test_a_module_has_a_private_copy_of_the_images_files_and_none_of_the_nodes(both, folder):
    (folder / "private").write_text("the node's")
    files = [file("top", "a", 0o444), file("usr/bin/deep", "b", 0o600), symlink("bin", "/usr/bin"), tar_folder("dev")]
    files += [file("etc/c", "c"), symlink("out", str(folder / "private")), symlink("etc/up", f"{'../' * 20}{folder}")]
    add(both, Archive().add_wasm(*files), "files")
    for _ in range(2):
        done = run(both, "files", "read /top", "read /bin/deep", "read etc/c", "write /etc/c d", "read /etc/c")
        assert done.stdout == "ok a\nok b\nok c\nok \nok d\n"
    lines = run(both, "files", "read /out", "read /etc/up/private", f"read {folder}/private").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["error"] * 3


def test_wasmer_gets_none_of_the_images_environment_and_has_no_network_or_privilege(both):
    add(both, Archive().add_wasm(Env=["LD_PRELOAD=/chosen.so", "WASMER_DIR=/chosen"]), "settings")
    job = run(both, "-d", "settings", "env LD_PRELOAD", "echo marked-by-test", "wait").stdout.strip()
    both.await_log(job, "ok /chosen.so\nok marked-by-test")
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"echo marked-by-test\0" in (process / "cmdline").read_bytes():
                found.append(process)
    (wasmer,) = found
    assert wasmer.joinpath("exe").samefile(settings()["wasmer"])
    assert b"chosen" not in (wasmer / "environ").read_bytes() + (wasmer / "cmdline").read_bytes()
    assert [line.split(":")[0].strip() for line in (wasmer / "net/dev").read_text().splitlines()[2:]] == ["lo"]
    assert "Uid:\t65534" in (wasmer / "status").read_text()
    assert not (wasmer / "root/etc").exists()
    both.berth("abort", job)
    assert both.job(job)["exit_code"] == 128 + signal.SIGTERM


@pytest.mark.parametrize(("command", "code", "why"), [("/none", 127, "no such module"), ("/seeded/file", 126, "not a")])
def test_what_is_no_module_never_starts(both, command, code, why):
    assert_one_line(run(both, "--entrypoint", command, "wasm-app", check=False), command, why, code=code)
    assert both.last_job()["outcome"] == "never_started"


@pytest.mark.parametrize("spelling", ["wasi/wasm", "wasi/wasm32", "wasip1/wasm"])
def test_a_platform_has_several_spellings(both, spelling):
    add(both, Archive().add_wasm(platform=dict(zip(("os", "architecture"), spelling.split("/"), strict=True))), "spelt")
    assert platforms(both, "spelt") == ["wasip1/wasm"]
    assert run(both, "--platform", "wasi/wasm32", "spelt").stdout == "ok wasm\n"


def test_a_root_tar_is_for_the_platform_that_it_is_imported_as(both):
    both.berth("image", "import", "--platform", "wasi/wasm", "-", "bare", input=tar(root_files()), text=False)
    assert run(both, "bare", "app.wasm", "echo hi").stdout == "ok hi\n"


def test_work_never_goes_to_a_backend_of_another_platform(both):
    for flags, image, why in (
        (["--isolation", "sandbox"], "busybox", "backend native gives isolation container"),
        (["--backend", "wasm"], "busybox", "backend wasm runs wasip1/wasm, not linux/amd64"),
        (["--runtime", "native"], "wasm-app", "backend native runs linux/amd64, not wasip1/wasm"),
        (["--platform", "linux/amd64"], "wasm-app", "is here for wasip1/wasm, not linux/amd64"),
        (["--platform", "a b"], "wasm-app", "is not a platform"),
    ):
        assert_one_line(run(both, *flags, image, "true", check=False), why, code=125)


def test_an_image_that_no_backend_runs_is_refused_unless_it_is_asked_for(both):
    component = Archive().add_artifact({"os": "wasip2", "architecture": "wasm"})
    refusal = "the image is for wasip2/wasm, and the backends here run linux/amd64, wasip1/wasm"
    assert_one_line(add(both, component, "component", check=False), refusal)
    add(both, component, "component", "--platform", "wasip2/wasm")
    assert_one_line(run(both, "component", check=False), "no backend here runs wasip2/wasm", code=125)


def test_an_artifact_is_one_module(both):
    add(both, Archive().add_artifact(), "artifact")
    assert run(both, "artifact", "echo hi").stdout == "ok hi\n"
    assert_one_line(add(both, Archive().add_artifact(count=2), "bad", check=False), "one layer, and this one has 2")
    assert_one_line(add(both, Archive().add_artifact(layer_type="text/plain"), "bad", check=False), "text/plain")
    damaged = Archive().add_artifact()
    name = next(iter(damaged.blobs))
    damaged.blobs[name] = damaged.blobs[name][:-1] + b"?"
    both.berth("image", "rm", "artifact", "component", check=False)
    assert_one_line(add(both, damaged, "bad", check=False), "should be")


def test_an_imported_index_keeps_each_platform_that_can_be_run(make_node):
    node = make_node(compute=with_wasm(COMPUTE)).start()
    add(node, Archive().add_wasm().add_linux("s390x").add_linux(), "multi")
    node.stop()
    assert platforms(node.start(), "multi") == ["linux/amd64", "wasip1/wasm"]
    assert run(node, "multi").stdout == "linux\n"
    assert run(node, "--platform", "wasip1/wasm", "multi").stdout == "ok wasm\n"
    assert run(node, "--backend", "wasm", "multi").stdout == "ok wasm\n"
    assert_one_line(run(node, "--platform", "s390x", "multi", check=False), "import it again with --platform")

    node.berth("revoke", "multi")
    assert [row["revoked"] for row in node.json("image", "ls")] == [True, True]
    add(node, Archive().add_artifact(), "multi")
    node.stop()
    assert platforms(node.start(), "multi") == ["wasip1/wasm"]
    add(node, Archive().add_linux().add_artifact(), "multi")
    assert node.berth("image", "rm", "multi").stdout == "removed docker.io/library/multi:latest\n"
    assert node.json("image", "ls") == []


def test_a_pull_takes_the_platform_that_the_work_needs(make_node):
    node = make_node(compute=with_wasm(COMPUTE), images=IMAGES).start()
    only, artifact = publish(node, Archive().add_wasm(), "only"), publish(node, Archive().add_artifact(), "artifact")
    multi = publish(node, Archive().add_wasm().add_linux(), "multi")
    assert node.berth("run", only).stdout == "ok wasm\n"
    assert node.berth("run", artifact, "echo hi").stdout == "ok hi\n"
    assert node.berth("run", multi).stdout == "linux\n"
    assert platforms(node, "multi") == ["linux/amd64"]
    assert node.berth("run", "--runtime", "wasm", multi).stdout == "ok wasm\n"
    assert node.berth("run", multi).stdout == "linux\n"

    node.berth("image", "rm", multi)
    node.berth("image", "pull", "--platform", "wasi/wasm", multi)
    assert platforms(node, "multi") == ["wasip1/wasm"]
    assert node.berth("run", multi).stdout == "linux\n"
    assert_one_line(node.berth("image", "pull", "--platform", "arm64", multi, check=False), "linux/amd64, not arm64")


def test_a_node_with_only_wasm_pulls_that_from_an_index(make_node):
    node = make_node(compute=with_wasm({"allow": []}), images=IMAGES).start()
    assert node.berth("run", publish(node, Archive().add_linux().add_wasm(), "multi")).stdout == "ok wasm\n"


def test_services_of_one_image_run_on_both_platforms_and_outlive_the_daemon(make_node, busybox):
    node = make_node(compute=with_wasm(COMPUTE), images=IMAGES).start()
    multi = publish(node, Archive().add_wasm().add_linux(), "multi")
    shop = Project(node, "shop")
    services = {
        "linux": service(image=multi, pull_policy=None),
        "edge": wasm_service("one", image=multi, pull_policy="missing", platform="wasi/wasm"),
        "plain": wasm_service("two", image=publish(node, Archive().add_artifact(), "plain"), pull_policy="missing"),
    }
    shop.apply(services)
    before = {row["name"]: (row["backend"], row["instance"]) for row in shop.ps()}
    assert [before[name][0] for name in services] == ["native", "wasm", "wasm"]
    await_log(shop, "edge", "ok one")
    node.stop(signal.SIGKILL)
    node.start()
    assert set(shop.apply(services).stdout.split()[1::2]) == {"unchanged"}
    assert {row["name"]: (row["backend"], row["instance"]) for row in shop.ps()} == before

    # A service that names no backend follows its image.
    shop.apply({**services, "edge": services["linux"], "linux": services["edge"]})
    shop.await_rows("edge", backend="native")
    shop.await_rows("linux", backend="wasm")


def test_a_backend_that_is_not_ready_says_why_to_work_for_its_platform(make_node):
    compute = with_wasm(COMPUTE)
    compute["backends"]["wasm"] = {"wasmer": "/bin/true"}
    node = make_node(compute=compute).start()
    import_wasm(node)
    assert_one_line(run(node, "wasm-app", check=False), "backend wasm is unavailable", "install wasmer 7", code=125)


def test_attributes_are_shown_and_can_be_required(both):
    attributes = both.backend("wasm")["attributes"]
    assert attributes["runtime"] == "wasmer"
    shop = Project(both, "attributes")
    wanted = {"require": {"backend.wasm.version": attributes["version"]}}
    assert shop.apply({"app": wasm_service(**{"x-berth": wanted})}, "--dry-run", wait=False).stdout == "app: create\n"
    other = wasm_service(deploy={"placement": {"constraints": ["node.backend.wasm.runtime != wasmer"]}})
    assert_one_line(shop.apply({"app": other}, check=False), "requires !backend.wasm.runtime=wasmer")


@pytest.mark.cluster
def test_a_controller_places_by_platform_and_by_attribute(cluster):
    linux, edge = cluster.add_node(), cluster.add_node(compute=with_wasm(COMPUTE))
    controller, shop = cluster.start(images=IMAGES).controller, cluster.shop
    import_wasm(controller)
    multi = publish(controller, Archive().add_wasm().add_linux(), "multi")
    assert controller.berth("run", publish(controller, Archive().add_artifact(), "one"), "echo hi").stdout == "ok hi\n"
    assert controller.last_job()["node"] == edge.id
    assert controller.berth("run", multi).stdout == "linux\n"
    assert controller.berth("run", "--runtime", "wasm", multi).stdout == "ok wasm\n"
    assert controller.berth("run", "--platform", "wasi/wasm", multi).stdout == "ok wasm\n"
    assert_one_line(run(controller, "--node", linux.id, "wasm-app", check=False), "no backend here runs wasip1/wasm")

    def placed(sign):
        return service(
            deploy={"replicas": 2, "placement": {"constraints": [f"node.backend.wasm.runtime {sign} wasmer"]}}
        )

    chosen = wasm_service(image=multi, platform="wasip1/wasm")
    shop.apply({"app": wasm_service(scale=2), "chosen": chosen, "beside": placed("=="), "apart": placed("!=")})
    assert {(row["name"], row["backend"], row["node"]) for row in shop.ps()} == {
        ("app", "wasm", edge.id),
        ("chosen", "wasm", edge.id),
        ("beside", "native", edge.id),
        ("apart", "native", linux.id),
    }
    await_log(shop, "chosen", "ok up")
    assert "wasmer" in json.dumps(controller.json("backends"))
