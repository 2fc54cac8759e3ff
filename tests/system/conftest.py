# SPDX-License-Identifier: Apache-2.0
import contextlib
import itertools
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.cluster import Cluster  # noqa: E402
from harness.engine import Engine  # noqa: E402
from harness.images import Image  # noqa: E402
from harness.lans import add_lan  # noqa: E402
from harness.node import GUESTS, Node  # noqa: E402
from harness.packages import build_packages  # noqa: E402
from harness.processes import BUILD, SOURCE, Namespace, scratch_folder  # noqa: E402
from harness.projects import Project  # noqa: E402
from harness.registries import ScriptedServer, make_certificate  # noqa: E402
from harness.roots import ROOTS, debian_root  # noqa: E402
from harness.tokens import Remote  # noqa: E402

# tests/run-vms names vmm, where there is a KVM that works.
BACKENDS = os.environ.get("BERTH_TEST_BACKENDS", "native docker").split()
collect_ignore = [] if "vmm" in BACKENDS else ["test_vmm.py"]
collect_ignore += [] if "BERTH_RELEASE_BUILD" in os.environ else ["test_upgrade.py"]
collect_ignore += [] if "BERTH_TEST_SERVER_NETWORK" in os.environ else ["test_server_network.py"]
collect_ignore += [] if "BERTH_TEST_BUILDAH" in os.environ else ["test_public_builds.py"]
collect_ignore += [] if "BERTH_TEST_ARM64_ROOT" in os.environ else ["test_arm64.py"]


def pytest_configure(config):
    if os.geteuid() != 0:
        pytest.exit("the system tests need root; run sudo tests/run", 1)
    # A shell ignores it for a command in the background, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.pluginmanager.import_plugin("harness.tiers")
    if ROOTS not in os.environ:
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        os.environ[ROOTS] = str(stack.enter_context(scratch_folder()))


@pytest.fixture
def folder():
    with scratch_folder() as path:
        yield path


@pytest.fixture
def closing(folder):
    """Closes what it is given when the test ends, before the folder goes."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture(scope="session")
def busybox():
    with scratch_folder() as path:
        yield Image().save(path / "busybox.tar")


@pytest.fixture(scope="session")
def packages():
    """Each Debian package's file, by its name. The tests that use them share the xdist_group "packages"."""
    with scratch_folder() as path:
        built = Path(os.environ.get("BERTH_TEST_PACKAGES") or build_packages(path))
        yield {file.name.split("_")[0]: file for file in built.glob("*.deb") if "-dbgsym_" not in file.name}


@pytest.fixture(scope="session")
def engine():
    """A Docker engine that many nodes share."""
    with scratch_folder() as path, contextlib.closing(Engine(path / "engine")) as shared:
        yield shared.start()


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Every test of a project runs once on each of these."""
    if request.param == "vmm" and request.node.get_closest_marker("writable_binds"):
        pytest.skip("a VM has no writable binds")
    return request.param


@pytest.fixture(scope="session", autouse="vmm" in BACKENDS)
def unpacked_kernel(busybox):
    """An emulated host takes too long over this for every node to repeat it."""
    with scratch_folder() as path, contextlib.closing(Node(path)) as first:
        first.start().berth("image", "import", busybox, "busybox")
        first.sh("true", "--backend", "vmm")
        first.stop()
        (GUESTS["kernel"],) = map(str, first.data.glob("backends/vmm/kernel/vmlinux-*"))
        yield


@pytest.fixture(scope="session")
def root_tar():
    """The manual's example image, from Debian's packages. A host with no network is given it ready."""
    packages = (SOURCE / "docs/examples/shop/packages").read_text().split()
    return os.environ.get("BERTH_TEST_ROOT_TAR") or debian_root(*packages)


@pytest.fixture(scope="session")
def compiler_root():
    """Debian with a C compiler and an SSH client, for builds."""
    return debian_root("coreutils", "dash", "gcc", "libc6-dev", "make", "openssh-client")


@pytest.fixture
def make_node(folder, closing):
    """Makes a node that is not yet started."""
    numbers = itertools.count()
    return lambda **config: closing(Node(folder / f"node {next(numbers)}", **config))


@pytest.fixture
def own_node(make_node, busybox):
    """A running node with busybox, for a test that restarts or counts things."""
    node = make_node().start()
    node.berth("image", "import", busybox, "busybox")
    return node


@pytest.fixture(scope="module", params=["daemon", "process"])
def node(request, busybox):
    """A running node with busybox that a file's tests share, once in each hosting mode."""
    hosted = {name: {"hosting": request.param} for name in ("native", "process", "docker", "vmm")}
    host = (
        request.getfixturevalue("engine").host
        if "docker" in BACKENDS and getattr(request.module, "WITH_ENGINE", False)
        else None
    )
    compute = {"plugin_dirs": [str(BUILD / "examples")], "backends": hosted}
    with scratch_folder() as path, contextlib.closing(Node(path, host, compute=compute)) as shared:
        shared.start().berth("image", "import", busybox, "busybox")
        yield shared


@pytest.fixture
def make_shop(request, backend, folder, make_node, closing, busybox):
    """Makes the project "shop" on a running node of its own, which has that one real backend and allows exec."""

    def make(compute=(), **config):
        compute = {"allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300", **dict(compute)}
        config["compute"] = {"allow": sorted({backend, *compute.get("backends", {})}), **compute}
        node = make_node(**config)
        if backend == "docker":
            beside = request.node.get_closest_marker("engine_beside_node")
            node.engine = (
                closing(Engine(folder / "engine", node.namespace)).start()
                if beside
                else request.getfixturevalue("engine")
            )
            node.docker_host = node.engine.host
            node.configure(**config)
            request.addfinalizer(node.end_work)
        node.start().berth("image", "import", busybox, "busybox")
        return Project(node, "shop")

    return make


@pytest.fixture
def shop(make_shop):
    return make_shop()


@pytest.fixture
def tls(folder):
    certificate, key = make_certificate(folder, "node")
    return {"listen": "127.0.0.1:7410", "tls": {"cert": str(certificate), "key": str(key)}}


@pytest.fixture
def make_remote(make_shop, tls):
    return lambda **config: Remote(make_shop(api=tls, **config), tls["tls"]["cert"])


@pytest.fixture
def remote(make_remote):
    return make_remote()


@pytest.fixture
def cluster(folder, closing, busybox):
    """A controller that is not yet started, with no nodes."""
    with contextlib.closing(Cluster(folder, closing, busybox)) as made:
        yield made


@pytest.fixture
def peer(closing):
    return closing(Namespace())


@pytest.fixture
def wired(shop, peer):
    """The project, on a node that has the peer on its LAN."""
    add_lan(shop.node.namespace, peer)
    return shop


@pytest.fixture
def serve(closing):
    return lambda *arguments, **options: closing(ScriptedServer(*arguments, **options))


class Plugins:
    """A plugin folder to fill with test libraries, and the scripted backend's control folder."""

    def __init__(self, folder):
        self.folder, self.control = folder / "plugins", folder / "control"
        self.folder.mkdir()
        self.control.mkdir()

    def add(self, name, as_name=None):
        target = self.folder / f"libbackend_{as_name or name}.so"
        return Path(shutil.copy(BUILD / f"tests/plugins/libbackend_{name}.so", target))

    def unruly(self, name, **manifest):
        """Writes the backend of tests/plugins/unruly.cpp under this name, over any earlier file as `cp` would."""
        library = (BUILD / "tests/plugins/libbackend_unruly.so").read_bytes()
        start = library.index(b'{"services": ["keeper"]')
        end = library.index(b"\0", start)
        text = json.dumps({**json.loads(library[start:end]), "name": name, **manifest}).encode().ljust(end - start)
        assert len(text) == end - start
        target = self.folder / f"libbackend_{name}.so"
        target.write_bytes(library[:start] + text + library[end:])
        return target

    def arm(self):
        (self.folder / "armed").touch()

    def disarm(self):
        (self.folder / "armed").unlink()

    def compute(self, **more):
        return {"plugin_dirs": [str(self.folder)], **more}

    def scripted(self, hosting="daemon", **more):
        self.add("scripted")
        return self.compute(backends={"scripted": {"control": str(self.control), "hosting": hosting}}, **more)

    def tell(self, order):
        (self.control / order).touch()

    def withdraw(self, order):
        (self.control / order).unlink()

    def calls(self, step=None):
        lines = (self.control / "calls").read_text().splitlines() if (self.control / "calls").exists() else []
        return [call for call in map(json.loads, lines) if step in (None, call["step"])]


@pytest.fixture
def plugins(folder):
    return Plugins(folder)
