# SPDX-License-Identifier: Apache-2.0
"""The Debian packages: built offline by an ordinary user, and installed in a clean root under systemd."""

import contextlib
import json
import re
import subprocess
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.builds import run
from harness.debian import Debian
from harness.node import BERTH
from harness.packages import as_nobody_offline, needs
from harness.processes import BUILD, SOURCE, scratch_folder, wait_until
from harness.projects import service, web_server

pytestmark = [pytest.mark.packaging, pytest.mark.xdist_group("packages")]

CORE = ["berth", "berth-node", "berth-controller"]
BACKENDS = [f"berth-backend-{name}" for name in ("native", "docker", "oci", "vmm")]


@pytest.fixture(scope="module")
def debian(packages, busybox):
    """It has what the packages depend on, and none of them."""
    theirs = {name for package in packages.values() for name in needs(package) if not name.startswith("berth")}
    with scratch_folder() as path, contextlib.closing(Debian(path, theirs)) as machine:
        machine.files = {name: machine.give(file) for name, file in packages.items()}
        machine.give(busybox)
        yield machine.boot()


@pytest.fixture
def machine(debian):
    yield debian
    debian.sh("berth -p shop down; berth jobs | awk '/ running / {print $1}' | xargs -r berth abort", check=False)
    debian.sh("dpkg --purge $(dpkg-query -W -f '${Package} ' '*berth*'); rm -rf /var/lib/berth*")


def install(machine, *names):
    machine.sh(f"apt-get install -y --no-install-recommends {' '.join(machine.files[name] for name in names)}")


def listing(machine, command):
    return json.loads(machine.sh(f"berth {command} --json").stdout)


def backends(machine):
    return [row["name"] for row in listing(machine, "backends")]


def test_there_is_a_package_for_each_part_and_lintian_finds_nothing_unexplained(packages):
    assert sorted(packages) == sorted([*CORE, *BACKENDS, "berth-docker-socket", "libberth-backend-dev"])
    changes = next(packages["berth"].parent.glob("*.changes"))
    assert ".dsc" in changes.read_text()
    assert not re.findall("^[EW]: .*", run("lintian", "--allow-root", "--fail-on", "none", changes), re.M)


def test_backends_carry_their_own_dependencies_and_the_core_none_of_them(packages):
    theirs = {"berth-backend-native": {"libseccomp2"}, "berth-backend-vmm": {"libseccomp2", "libext2fs2", "libkmod2"}}
    for name in BACKENDS:
        assert needs(packages[name]) >= {"berth-backend-abi-1", *theirs.get(name, ())}
        assert not needs(packages[name]) & set(CORE)
        assert "berth-backend-abi-1 (>= 1.1)" in run("dpkg-deb", "--field", packages[name], "Depends")
    assert run("dpkg-deb", "--field", packages["berth"], "Provides") == "berth-backend-abi-1 (= 1.1)\n"
    for name in CORE:
        assert not [it for it in needs(packages[name]) if re.search("seccomp|ext2|kmod|docker|backend", it)]
        assert "libbackend_" not in run("dpkg-deb", "--contents", packages[name])


def test_the_manuals_install_command_gives_a_working_node(machine):
    pages = "".join((SOURCE / page).read_text() for page in ("README.md", "docs/start/install.md"))
    (command,) = set(re.findall(r"^sudo (apt install .*)", pages, re.M))
    machine.sh(f'cd "$(mktemp -d)"; mkdir build; ln -s /given build/packages; {command} -y --no-install-recommends')
    assert backends(machine) == ["native"]
    assert "/etc/berth/berthd.yaml is valid" in machine.sh("berth doctor", check=False).stdout


def test_with_only_the_docker_backends_package_that_is_the_only_backend(machine):
    install(machine, "berth", "berth-node", "berth-backend-docker")
    assert backends(machine) == ["docker"]
    assert machine.sh("systemctl is-active berthd").stdout == "active\n"


def test_a_backend_appears_when_it_is_installed_even_on_a_node_that_had_none(machine):
    install(machine, "berth", "berth-node")
    assert "no libbackend_*.so was found" in machine.sh("journalctl --sync; journalctl -u berthd").stdout
    install(machine, "berth-backend-native")
    assert backends(machine) == ["native"]
    assert (
        machine.sh("berth image import /given/busybox.tar busybox >&2; berth run busybox echo packaged").stdout
        == "packaged\n"
    )
    install(machine, "berth-backend-vmm")
    assert backends(machine) == ["native", "vmm"]
    machine.sh("dpkg --remove berth-backend-vmm")
    assert backends(machine) == ["native"]
    install(machine, "berth-backend-oci")  # With no runtime.
    assert backends(machine) == ["native", "oci"]
    assert machine.sh("berth run busybox echo undisturbed").stdout == "undisturbed\n"
    machine.sh("systemctl stop berthd")
    install(machine, "berth-backend-docker")
    assert machine.sh("systemctl is-active berthd", check=False).stdout == "inactive\n"


def test_workloads_outlive_the_unit_and_volumes_outlive_the_packages(machine):
    install(machine, "berth", "berth-node", "berth-backend-native")
    script = "echo kept >/data/file; while nslookup app >/dev/null; do echo alive; sleep 0.1; done"
    app = {"image": "busybox", "command": ["sh", "-c", script], "volumes": ["data:/data"]}
    (machine.given / "shop.yaml").write_text(
        json.dumps({"name": "shop", "services": {"app": app}, "volumes": {"data": {}}})
    )
    machine.sh("berth image import /given/busybox.tar busybox; berth apply -f /given/shop.yaml --wait")
    (before,) = listing(machine, "ps")
    ours = machine.sh("grep -lxE 'berth-(keeper|resolver)' /proc/[0-9]*/comm").stdout.split()
    assert len(ours) == 2
    assert "berthd.service" not in machine.sh(f"cat {' '.join(ours).replace('comm', 'cgroup')}").stdout

    for change in ("systemctl restart berthd", "systemctl stop berthd; sleep 0.5; systemctl start berthd"):
        machine.sh(change)
    machine.sh(
        f"systemctl reload berthd; dpkg --install {' '.join(machine.files[name] for name in CORE[:2] + BACKENDS[:1])}"
    )
    wait_until(lambda: listing(machine, "ps") == [before], "the same instance to be adopted")
    lines = len(machine.sh("berth logs app").stdout)
    wait_until(lambda: len(machine.sh("berth logs app").stdout) > lines, "more output")
    assert machine.sh(f"cat {' '.join(ours)}", check=False).stdout == "berth-keeper\n"  # The resolver is a new one.

    machine.sh("berth -p shop down; dpkg --purge berth-backend-native berth-node berth")
    install(machine, "berth", "berth-node", "berth-backend-native")
    assert machine.sh("berth -p shop run -v data:/data busybox cat /data/file").stdout == "kept\n"


def test_workloads_live_in_a_delegated_cgroup_that_nothing_but_a_shutdown_ends(machine):
    install(machine, "berth", "berth-node", "berth-backend-native")
    (machine.given / "shop.yaml").write_text(json.dumps({"services": {"app": service("exec sleep 601")}}))
    machine.sh("berth image import /given/busybox.tar busybox; berth -p shop apply -f /given/shop.yaml --wait")
    before = listing(machine, "ps")
    assert "sleep 601" in machine.sh("systemctl status --full berth-workloads").stdout
    assert machine.sh("systemctl restart berth-workloads berth-shutdown", check=False).returncode != 0
    machine.sh("kill -TERM $(systemctl show --property MainPID --value berth-workloads); systemctl daemon-reload")
    assert listing(machine, "ps") == before


def test_the_link_to_dockers_path_comes_at_install_and_boot_and_goes_with_its_package(machine, packages):
    conflicts = run("dpkg-deb", "--field", packages["berth-docker-socket"], "Conflicts")
    assert set(conflicts.strip().split(", ")) == {"docker.io", "docker-ce", "moby-engine", "podman-docker"}
    assert "procps" in run("dpkg-deb", "--field", packages["berth-node"], "Recommends")
    ping = f"{machine.give(BUILD / 'tests/unix-http')} /var/run/docker.sock GET /_ping"
    install(machine, "berth", "berth-node", "berth-backend-native")
    machine.sh("test ! -L /run/docker.sock")
    install(machine, "berth-docker-socket")
    assert machine.sh(ping).stdout.endswith("OK")
    machine.sh("rm /run/docker.sock; systemd-tmpfiles --create --boot --prefix /run/docker.sock")
    assert machine.sh(ping).stdout.endswith("OK")
    machine.sh("dpkg --remove berth-docker-socket; test ! -L /run/docker.sock")

    machine.sh("ln /run/berth/berth.sock /run/docker.sock")  # A real socket, as an engine would leave.
    assert "was not linked" in machine.sh(f"dpkg --install {machine.files['berth-docker-socket']}").stderr
    machine.sh("dpkg --purge berth-docker-socket; test /run/docker.sock -ef /run/berth/berth.sock; rm /run/docker.sock")


def test_a_containers_docker_socket_outlives_the_unit_and_an_upgrade(machine):
    install(machine, "berth", "berth-node", "berth-backend-native")
    binds = ["/var/run/docker.sock:/s", f"{machine.give(BUILD / 'tests/unix-http')}:/unix-http:ro"]
    (machine.given / "shop.yaml").write_text(json.dumps({"services": {"app": service(volumes=binds)}}))
    machine.sh("berth image import /given/busybox.tar busybox; berth -p shop apply -f /given/shop.yaml --wait")
    ping = "berth -p shop exec app /unix-http /s GET /_ping"
    for change in ("systemctl restart berthd", f"dpkg --install {machine.files['berth-node']}"):
        machine.sh(change)
        wait_until(lambda: machine.sh(ping, check=False).stdout.endswith("OK"), "an answer")
    holder = machine.sh("dirname $(grep -lx berth-holder /proc/[0-9]*/comm)").stdout.strip()
    assert machine.sh(f"stat -c %U {holder}/task").stdout == "_berth-holder\n"


def test_a_backend_in_usr_local_is_found_and_one_that_repeats_a_packaged_one_is_not(machine):
    install(machine, "berth", "berth-node", "berth-backend-native")
    local = "/usr/local/lib/berth/backends"
    example = machine.give(BUILD / "examples/libbackend_process.so")
    machine.sh(f"install -D -t {local} {example} /usr/lib/*/berth/backends/libbackend_native.so; berth backends reload")
    found = {row["name"]: row["path"].startswith(local) for row in listing(machine, "backends")}
    machine.sh("rm -r /usr/local/lib/berth")
    assert found == {"native": False, "process": True}


def test_the_controller_starts_confined_and_answers(machine):
    install(machine, "berth", "berth-controller")
    assert listing(machine, "nodes") == []
    status = machine.sh("cat /proc/$(systemctl show --property MainPID --value berth-controller)/status").stdout
    assert re.search(r"CapEff:\s+0+\n", status)
    machine.sh(
        "berth image import /given/busybox.tar busybox; berth-controller --identity; systemctl restart berth-controller"
    )
    assert len(listing(machine, "image ls")) == 1
    assert "install berth-node" in machine.sh("berth doctor", check=False).stderr


def test_a_new_plugins_own_package_builds_installs_and_appears(machine, packages, folder):
    run("dpkg-deb", "--extract", packages["libberth-backend-dev"], folder / "sdk")
    subprocess.run([BERTH, "plugin", "new", "my_own"], cwd=folder, check=True, capture_output=True)
    # The SDK is only unpacked here, so its folder of backends has to be told where it would be.
    (backends_dir,) = (f"/{path.relative_to(folder / 'sdk')}/berth/backends" for path in folder.glob("sdk/usr/lib/*"))
    rules = folder / "my_own/debian/rules"
    rules.write_text(
        f"{rules.read_text()}\noverride_dh_auto_configure:\n\tdh_auto_configure -- -DBERTH_BACKEND_DIR={backends_dir}\n"
    )
    as_nobody_offline(
        folder, "sh", "-c", "cd my_own && dpkg-buildpackage -b -us -uc -d", CMAKE_PREFIX_PATH=folder / "sdk/usr"
    )
    machine.files["own"] = machine.give(next(folder.glob("berth-backend-my-own_*.deb")))
    install(machine, "berth", "berth-node", "berth-backend-docker")
    install(machine, "own")
    machine.sh("berth image import /given/busybox.tar busybox")
    assert machine.sh("berth run --backend my_own busybox echo shipped").stdout == "shipped\n"
    assert " 0 failed" in machine.sh(f"berth plugin check {backends_dir}/libbackend_my_own.so").stdout


def test_reinstalling_under_load_in_either_order_restarts_no_instance_and_runs_no_job_twice(machine):
    install(machine, *CORE, "berth-backend-native")
    node_key, controller_key = (
        json.loads(machine.sh(f"{it} --identity").stdout)["key"] for it in ("berthd", "berth-controller")
    )
    files = {
        "berthd": {
            "compute": {"dns_upstream": "127.0.0.1:5300"},
            "cluster": {"listen": "127.0.0.1:7420", "controllers": [controller_key]},
        },
        "controller": {"peers": [{"address": "127.0.0.1:7420", "key": node_key, "tier": "trusted"}]},
    }
    for name, settings in files.items():
        (machine.root / f"etc/berth/{name}.yaml").write_text(json.dumps(settings))
    machine.sh("systemctl restart berthd berth-controller")
    hosts = {"own": "berth", "shop": "berth -H unix:///run/berth/controller.sock"}
    client = "sleep 0.5; while wget -qO- http://web/ >/dev/null; do echo served; usleep 20000; done"
    services = {
        "web": web_server(scale=2),
        "client": service(client, depends_on={"web": {"condition": "service_healthy"}}),
    }
    (machine.given / "load.yaml").write_text(json.dumps({"services": services}))
    for project, berth in hosts.items():
        machine.sh(
            f"{berth} image import /given/busybox.tar busybox; {berth} -p {project} apply -f /given/load.yaml --wait"
        )

    def instances():
        return sorted((row["instance"], row["state"], row["restarts"]) for row in listing(machine, "ps"))

    def run_jobs(berth):
        answers = {}
        while not enough.is_set():
            token = uuid.uuid4().hex
            job = f"{berth} run -v /given:/given busybox sh -c 'echo {token} >>/given/runs; usleep 50000; exit 7'"
            answers[token] = machine.sh(job, check=False).returncode
        return answers

    before, enough = instances(), threading.Event()
    node = " ".join(machine.files[name] for name in ("berth", "berth-node", "berth-backend-native"))
    with ThreadPoolExecutor(2) as threads:
        loads = [threads.submit(run_jobs, berth) for berth in hosts.values()]
        try:
            for order in ((node, machine.files["berth-controller"]), (machine.files["berth-controller"], node)):
                daemons = machine.sh("systemctl show --property MainPID --value berthd berth-controller").stdout.split()
                for files in order:
                    machine.sh(f"dpkg --force-confold --install {files}")
                assert not set(daemons) & set(
                    machine.sh("systemctl show --property MainPID --value berthd berth-controller").stdout.split()
                )
                wait_until(lambda: instances() == before, "the same instances to be adopted")
        finally:
            enough.set()
    answers = {token: code for load in loads for token, code in load.result().items()}
    runs = Counter((machine.given / "runs").read_text().split())
    assert set(runs.values()) == {1}
    assert all(runs[token] == 1 for token, code in answers.items() if code == 7)
    assert sum(code == 7 for code in answers.values()) > 10
    assert len(before) == 6
    assert all(row[1:] == ("running", 0) for row in instances())
    for project, berth in hosts.items():
        machine.sh(f"{berth} -p {project} down")
