# SPDX-License-Identifier: Apache-2.0
"""The SDK and the programs as they are installed, with no checkout to lean on."""

import json
import os
import re
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from harness import wasm
from harness.builds import STRICT, build_plugin, copy_source, flags_of_the_build, run
from harness.checker import assert_conforms, check, flagged, results
from harness.checks import assert_one_line
from harness.node import BERTH
from harness.processes import BUILD, SOURCE, scratch_folder, wait_until

pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("sdk")]

LIBDIR = f"lib/{sysconfig.get_config_var('MULTIARCH')}"


@pytest.fixture(scope="module")
def prefix():
    """A clone, built and installed somewhere that it was not configured for, and then deleted."""
    with scratch_folder() as path:
        origin = copy_source(path / "origin")
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "-m", "All"], ["clone", f"file://{origin}", path / "clone"]):
            run(*git, *step)
        flags = {"CFLAGS": flags_of_the_build("C"), "CXXFLAGS": flags_of_the_build("CXX")}
        options = ["-DBERTH_TESTS=OFF", f"-DCMAKE_INSTALL_LIBDIR={LIBDIR}", "-DBERTH_BACKEND_VMM=OFF"]
        options += ["-DBERTH_BACKEND_OCI=OFF", "-DBERTH_CCACHE=ON"]
        run("cmake", "-B", "build", "-G", "Ninja", *options, cwd=path / "clone", env={**os.environ, **flags})
        run("cmake", "--build", path / "clone/build", "--parallel", 2)
        run("cmake", "--install", path / "clone/build", "--prefix", path / "prefix")
        for gone in ("origin", "clone"):
            shutil.rmtree(path / gone)
        yield path / "prefix"


@pytest.fixture
def installed(prefix, make_node, busybox):
    """Starts a node of that installation."""

    def start(**compute):
        node = make_node(compute=compute).start(program=prefix / "bin/berthd")
        node.berth("image", "import", busybox, "busybox")
        return node

    return start


def test_an_installed_clone_runs_an_image_with_the_backends_that_it_was_built_with(prefix, installed):
    node = installed()
    assert {row["name"]: row["path"].startswith(f"{prefix}/{LIBDIR}/") for row in node.json("backends")} == {
        "docker": True,
        "native": True,
    }
    assert run(prefix / "bin/berth", "run", "busybox", "echo", "installed", env=node.env) == "installed\n"
    assert f'ExecStart="{prefix}/bin/berthd"' in (prefix / "lib/systemd/system/berthd.service").read_text()
    assert "backend native" in node.namespace.run(prefix / "bin/berth", "doctor", "-c", node.file).stdout


class NewPlugin:
    """What `berth plugin new` writes, in `path`."""

    def __init__(self, prefix, folder, language):
        advice = run(prefix / "bin/berth", "plugin", "new", "my_own", "--lang", language, cwd=folder)
        self.path, self.build_command = folder / "my_own", advice.splitlines()[2]
        # Debian's compilers, which are the oldest that the templates are for.
        self.env = {"PATH": "/usr/bin:/bin", "HOME": folder, "GOCACHE": prefix.parent / "go-cache"}
        self.search = {"PKG_CONFIG_PATH": prefix / LIBDIR / "pkgconfig", "CMAKE_PREFIX_PATH": prefix}

    def edit(self, file, old, new):
        text = (self.path / file).read_text()
        assert old in text
        (self.path / file).write_text(text.replace(old, new))

    def offline(self, script, **env):
        return run("unshare", "--net", "sh", "-ec", script, cwd=self.path, env=self.env | env)

    def build(self):
        """As the command advises. Returns the library."""
        self.offline(self.build_command, CFLAGS=STRICT, CXXFLAGS=STRICT, RUSTFLAGS="-Dwarnings")
        return self.path / "build/libbackend_my_own.so"


def on_a_host_of_abi_1_0(library, folder):
    """What 0.1.0 makes of a library's struct, by the header and the rule that it had."""
    program = r"""
        #include <dlfcn.h>
        #include <stdio.h>
        #include "backend.h"
        int main(int count, char** arguments) {
          const berth_backend* (*entry)(void) = dlsym(dlopen(arguments[1], RTLD_NOW), "berth_backend_v1");
          const berth_backend* it = entry();
          if (it->abi_major != BERTH_ABI_MAJOR || it->size < sizeof *it || !it->operations->run) return 1;
          printf(it->oldest_host_minor > BERTH_ABI_MINOR ? "needs 1.%u" : "loads", it->oldest_host_minor);
        }"""
    run("cc", "-I", SOURCE / "tests/frozen/v1", "-xc", "-", "-o", folder / "old-host", input=program)
    return run(folder / "old-host", library)


@pytest.mark.parametrize(
    ("language", "on_an_old_host"), [("c", "loads"), ("cpp", "loads"), ("rust", "needs 1.1"), ("go", "needs 1.1")]
)
def test_a_new_plugin_builds_conforms_and_runs_a_job(prefix, installed, folder, peer, language, on_an_old_host):
    plugin = NewPlugin(prefix, folder, language)
    texts = [it.read_text() for it in plugin.path.rglob("*") if it.is_file()]
    assert [found for text in texts for found in re.findall(r'@[A-Z]+@|"hosting"', text)] == []
    library = plugin.build()
    assert on_a_host_of_abi_1_0(library, folder) == on_an_old_host
    findings = assert_conforms(check(peer, library, "--json", berth=prefix / "bin/berth"))
    assert [it["name"] for it in findings if it["result"] == "flagged"] == ["process-state"] * (language == "go")
    assert all(os.path.exists(finding["documented"].split("#")[0]) for finding in findings)
    node = installed(plugin_dirs=[str(library.parent)])
    assert node.sh("echo ran; exit 3", "--backend", "my_own", check=False).stdout == "ran\n"
    assert (node.last_job()["backend"], node.last_job()["exit_code"]) == ("my_own", 3)
    assert node.sh('printf %s "$A"', "--backend", "my_own", "-e", "A=<\udcff>", text=False).stdout == b"<\xff>"


@pytest.mark.parametrize(("language", "abi"), [("c", "1.0"), ("rust", "1.1"), ("go", "1.1")])
def test_a_new_plugins_package_depends_on_the_abi_that_it_needs(prefix, folder, language, abi):
    plugin = NewPlugin(prefix, folder, language)
    plugin.offline("dpkg-buildpackage -b -us -uc -d", DEB_BUILD_OPTIONS="noautodbgsym", **plugin.search)
    (package,) = folder.glob("*.deb")
    assert f"berth-backend-abi-1 (>= {abi})" in run("dpkg-deb", "--field", package, "Depends")
    assert f".{prefix}/{LIBDIR}/berth/backends/libbackend_my_own.so\n" in run("dpkg-deb", "--contents", package)


def test_a_plugin_that_uses_abi_1_1_compiles_only_once_it_says_so(prefix, folder):
    plugin = NewPlugin(prefix, folder, "c")
    plugin.edit("backend.c", "  (void)handle;", "  (void)handle, call->host->json->encode(call->request, NULL, 0);")
    with pytest.raises(AssertionError, match=r"encode.* is unavailable: add ABI 1.1 to berth_add_backend"):
        plugin.build()
    plugin.edit("CMakeLists.txt", "ABI 1.0", "ABI 1.1")
    assert on_a_host_of_abi_1_0(plugin.build(), folder) == "needs 1.1"
    assert (plugin.path / "build/backend_my_own.abi").read_text() == "1.1\n"
    plugin.edit("CMakeLists.txt", "ABI 1.1", "ABI 1.99")
    with pytest.raises(AssertionError, match="a later ABI than this SDK has"):
        plugin.build()


def test_a_slip_with_the_json_functions_is_harmless_or_explained(prefix, installed, folder):
    plugin = NewPlugin(prefix, folder, "c")
    slips = 'json->release(call->reply);\n  return json->set_parsed(call->reply, "{name: 1}");'
    plugin.edit("backend.c", "json->release(spawn);\n  return status;", slips)
    plugin.edit("backend.c", 'ask(call, "keeper.spawn", spawn)', "BERTH_OK")
    node = installed(plugin_dirs=[str(plugin.build().parent)])
    assert_one_line(node.sh("true", "--backend", "my_own", check=False), "set_parsed failed: not JSON at byte 1")


@pytest.mark.parametrize("language", ["rust", "go"])
def test_a_binding_fails_a_call_that_panics_and_keeps_descriptors_apart_from_data(prefix, installed, folder, language):
    plugin = NewPlugin(prefix, folder, language)
    plugin.edit("manifest.json", '"isolation"', '"options_schema": {"type": "object"}, "isolation"')
    if language == "rust":
        shutil.copy(SOURCE / "tests/plugins/trial.rs", plugin.path / "src")
        plugin.edit("src/lib.rs", "impl Plugin {", "mod trial;\n#[allow(dead_code)]\nimpl Plugin {")
        plugin.edit("src/lib.rs", "=> Plugin::start", "=> trial::start")
    else:
        shutil.copy(SOURCE / "tests/plugins/trial.go", plugin.path)
        plugin.edit("backend.go", "(*plugin).start,", "(*plugin).trial,")
    node = installed(plugin_dirs=[str(plugin.build().parent)], backends={"my_own": {"trace": True}})

    def job(script, *flags):
        return node.sh(script, "--backend", "my_own", *flags, check=False)

    assert_one_line(job("PANIC"), "the backend panicked: ", "on purpose" if language == "rust" else "nil pointer")
    assert_one_line(job("MISUSE"), 'list "network" in the manifest')
    assert "operation start -> unsupported" in node.log.read_text()
    assert job("echo ran", "--options", '{"a": {"$fd": 0}}').stdout == '{"a":{"$$fd":0}}\nran\n'
    if language == "go":
        with node.spawn("run", "--pull", "never", "--backend", "my_own", "busybox", "WAIT"):
            wait_until(lambda: "backend my_own: waiting" in node.log.read_text(), "the call to wait")
            node.berth("abort", node.last_job()["id"])
        wait_until(lambda: "operation start -> cancelled" in node.log.read_text(), "the context to be cancelled")
    assert "the runner of backend" not in node.log.read_text()


def test_plugin_new_refuses_a_bad_name_and_overwrites_nothing(folder):
    def new(name):
        return subprocess.run([BERTH, "plugin", "new", name], cwd=folder, capture_output=True, text=True)

    assert_one_line(new("../Mine"), "led by a letter")
    (folder / "mine").mkdir()
    assert_one_line(new("mine"), "mine", "exists")
    assert [path.name for path in folder.rglob("*")] == ["mine"]


def test_the_process_example_builds_with_pkg_config_alone(prefix, installed, plugins):
    example = prefix / "share/berth/examples/process/process.c"
    assert len(example.read_text().splitlines()) <= 100
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / LIBDIR / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "berth-backend", env=env).split()
    run(
        "cc",
        "-std=c99",
        "-pedantic",
        "-Werror",
        "-fPIC",
        example,
        *flags,
        "-o",
        plugins.folder / "libbackend_process.so",
    )
    assert installed(**plugins.compute()).sh("wc -l </etc/group", "--backend", "process").stdout == "3\n"
    folder = run("pkg-config", "--variable=backenddir", "berth-backend", env=env).strip()
    assert "libbackend_native.so" in os.listdir(folder)


def test_a_backend_in_cpp_builds_on_the_support_library_with_pkg_config_alone(prefix, folder):
    plugin = NewPlugin(prefix, folder, "cpp")
    plugin.edit("backend.cpp", "backend.hpp>", 'backend.hpp>\n#include "support/files.hpp"')
    plugin.edit("backend.cpp", "::geteuid() != 0", '!read_file("/proc/1/environ")')
    flags = "$(pkg-config --cflags --libs berth-backend berth-support)"
    plugin.offline(f"c++ -std=c++20 -fPIC backend.cpp {flags} -o mine.so", **plugin.search)
    assert plugin.offline("nm --dynamic --defined-only --just-symbols mine.so") == "berth_backend_v1\n"


def test_the_bubblewrap_example_builds_out_of_tree_conforms_and_runs_a_job(prefix, installed, folder, peer):
    source = shutil.copytree(prefix / "share/berth/examples/bubblewrap", folder / "bubblewrap")
    library = build_plugin(source, prefix)
    done = check(peer, library, "--json", berth=prefix / "bin/berth")
    assert_conforms(done, "feature.network", "feature.read_only_root", "feature.user")
    assert flagged(done) == {"isolation.seccomp"}
    node = installed(plugin_dirs=[str(library.parent)], allow=["bubblewrap"])
    assert node.sh("ls /sys/class/net || grep -c eth0 /proc/net/dev", "--read-only").stdout == "1\n"


def test_the_wasm_example_builds_out_of_tree_and_conforms(prefix, folder, peer):
    library = build_plugin(shutil.copytree(prefix / "share/berth/examples/wasm", folder / "wasm"), prefix)
    flags = ["--settings", json.dumps(wasm.settings()), "--image", wasm.Archive().add_wasm().save(folder / "image.tar")]
    done = check(peer, library, "--json", *flags, berth=prefix / "bin/berth")
    assert done.returncode == 0, done.stdout
    # The cases that need Linux in the workload are skipped.
    passed = {name for name, result in results(done).items() if result == "passed"}
    assert passed >= {"arguments", "private-root", "missing-command", "signals", "recovery", "feature.streams"}


def test_the_oci_backend_builds_on_the_installed_sdk_alone_and_runs_a_job(prefix, installed, folder):
    library = build_plugin(shutil.copytree(SOURCE / "plugins/oci", folder / "oci"), prefix)
    node = installed(plugin_dirs=[str(library.parent)], allow=["oci"])
    node.await_backend("oci", "ready")
    assert node.sh("cat /proc/1/comm").stdout == ".berth-init\n"


def apply_diff(folder, diff):
    def side(marks):
        return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in marks)

    (file,) = (it for it in (folder / "backend.cpp", folder / "CMakeLists.txt") if side(" -") in it.read_text())
    file.write_text(file.read_text().replace(side(" -"), side(" +"), 1))


def test_the_tutorial_works_as_it_is_written(prefix, make_node, busybox, folder, peer):
    """All but its package, which test_packages builds."""
    prefix = shutil.copytree(prefix, folder / "prefix")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (SOURCE / "docs/backends/tutorial.md").read_text(), re.M | re.S)
    env = {**os.environ, "PATH": f"{prefix}/bin:{os.environ['PATH']}", "CMAKE_PREFIX_PATH": str(prefix)}
    said = []
    for kind, text in blocks:
        if kind == "diff":
            apply_diff(folder / "greeter", text)
        elif kind == "sh" and "dpkg" not in text:
            where = folder / "greeter" if said else folder
            said.append(run(*peer.argv("sh", "-ec", text.replace("sudo ", "")), cwd=where, env=env))
    assert re.search(r"feature.hosts_file +daemon +FAILED(?s:.*)claimed, and not done", said[1])
    assert re.search(r"feature.hosts_file +process +passed", said[2])

    node = make_node(**yaml.safe_load(dict(blocks)["yaml"])).start(program=prefix / "bin/berthd")
    node.berth("image", "import", busybox, "busybox")
    *_, command, output = dict(blocks)["console"].splitlines()
    assert (
        run("sh", "-c", command.removeprefix("$ sudo "), env=env | {"BERTH_HOST": node.env["BERTH_HOST"]})
        == f"{output}\n"
    )


@pytest.mark.parametrize(("name", "load"), [("berthd", "berthd.yaml"), ("berth-controller", "controller.yaml")])
def test_the_commented_files_are_valid_as_they_are_and_name_only_real_keys(folder, peer, make_node, name, load):
    key = make_node().identity()["key"]
    text = (SOURCE / "docs/examples" / load).read_text().replace("#data_dir: /var/lib", f"data_dir: {folder}/data")
    everything = re.sub(r"^( *)#(?! \S|$)", r"\1", text, flags=re.M)
    for version in (text, everything):
        (folder / load).write_text(re.sub(r"\w+_KEY", key, version))
        done = peer.run(BUILD / "bin" / name, "--config", folder / load, "--identity", check=False)
        assert done.returncode == 0, done.stderr


def test_the_man_page_has_every_command_and_formats_without_warning(prefix):
    page = subprocess.run(
        ["groff", "-man", "-Tascii", "-P-cbou", "-ww", *prefix.glob("share/man/man*/*")], capture_output=True, text=True
    )
    assert page.stderr == ""
    for command in run(BERTH, "__complete", "").split():
        assert f"berth {command}\n" in page.stdout
    for daemon in ("berthd", "berth-controller"):
        for flag in set(re.findall(r"--\w+", run(prefix / "bin" / daemon, "--help"))) - {"--help"}:
            assert flag in (prefix / f"share/man/man8/{daemon}.8").read_text().replace("\\-", "-")


@pytest.mark.parametrize(
    ("typed", "offers"),
    [
        (["pl"], ["plugin"]),
        (["-p", "image", "vol"], ["volume"]),
        (["plugin", ""], ["new", "check"]),
        (["plugin", "new", "--lang", ""], ["c", "cpp", "rust", "go"]),
        (["run", "--mem"], ["--memory"]),
        (["apply", "-f", ""], []),
    ],
)
def test_the_shell_completes_commands_flags_and_choices(typed, offers):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _berth "$1"; echo "${COMPREPLY[@]}"'
    completions = SOURCE / "packaging/completions/berth.bash"
    done = subprocess.run(["bash", "-c", script, "-", completions, BERTH, *typed], capture_output=True, text=True)
    assert done.stdout.split() == offers
