"""The SDK and the programs as they are installed, with no checkout to lean on."""

import os
import re
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from harness.builds import build_plugin, copy_source, flags_of_the_build, run
from harness.checker import assert_conforms, check
from harness.checks import assert_one_line
from harness.node import BERTH
from harness.processes import BUILD, SOURCE, scratch_folder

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


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_a_new_plugin_builds_conforms_and_runs_a_job(prefix, installed, folder, peer, language):
    assert str(prefix) in run(prefix / "bin/berth", "plugin", "new", "my_own", "--lang", language, cwd=folder)
    assert not any("@" in re.sub(r"\w@\w|\$@", "", it.read_text()) for it in folder.glob("my_own/**/*") if it.is_file())
    library = build_plugin(folder / "my_own", prefix)
    findings = assert_conforms(check(peer, library, "--json", berth=prefix / "bin/berth"))
    assert all(os.path.exists(finding["documented"].split("#")[0]) for finding in findings)
    node = installed(plugin_dirs=[str(library.parent)])
    assert node.sh("echo ran; exit 3", "--backend", "my_own", check=False).stdout == "ran\n"
    assert (node.last_job()["backend"], node.last_job()["exit_code"]) == ("my_own", 3)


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


def test_the_bubblewrap_example_builds_out_of_tree_conforms_and_runs_a_job(prefix, installed, folder, peer):
    source = shutil.copytree(prefix / "share/berth/examples/bubblewrap", folder / "bubblewrap")
    library = build_plugin(source, prefix)
    done = check(peer, library, "--json", berth=prefix / "bin/berth")
    assert_conforms(done, "feature.network", "feature.read_only_root", "feature.user")
    node = installed(plugin_dirs=[str(library.parent)], allow=["bubblewrap"])
    assert node.sh("ls /sys/class/net || grep -c eth0 /proc/net/dev", "--read-only").stdout == "1\n"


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
        (["plugin", "new", "--lang", ""], ["c", "cpp"]),
        (["run", "--mem"], ["--memory"]),
        (["apply", "-f", ""], []),
    ],
)
def test_the_shell_completes_commands_flags_and_choices(typed, offers):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _berth "$1"; echo "${COMPREPLY[@]}"'
    completions = SOURCE / "packaging/completions/berth.bash"
    done = subprocess.run(["bash", "-c", script, "-", completions, BERTH, *typed], capture_output=True, text=True)
    assert done.stdout.split() == offers
