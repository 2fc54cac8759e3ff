# SPDX-License-Identifier: Apache-2.0
"""What is particular to services on the native backend: lasting roots, PID 1, and shared namespaces."""

import struct
import tarfile
from pathlib import Path

import pytest

from harness.images import Image
from harness.processes import BUILD, wait_until
from harness.projects import service
from oci_cases import entry

# The script itself is PID 1, as by default, and so does not end at SIGTERM.
PID_1 = {"init": None, "stop_grace_period": "0s"}


@pytest.fixture
def backend():
    return "native"


def root_options(text):
    return next(line.split()[3].split(",") for line in text.splitlines() if line.split()[1] == "/")


def test_only_a_jobs_root_ignores_fsync(shop):
    shop.apply({"app": service(**PID_1)})
    assert not any("volatile" in option for option in root_options(shop.sh("app", "cat /proc/mounts").stdout))
    assert any("volatile" in option for option in root_options(shop.node.sh("cat /proc/mounts").stdout))


def test_a_second_start_has_the_same_tmpfs_and_fresh_name_files(shop):
    shop.apply({"app": service(tmpfs=["/new"], **PID_1)})
    facts = "stat -c %a /new; cat /etc/hostname /etc/resolv.conf; grep -c localhost /etc/hosts; readlink /etc/mtab"
    first = shop.sh("app", facts).stdout
    shop.sh("app", "echo kept >/mark; rm /etc/hosts /etc/hostname; mkdir /etc/hosts; echo spoilt >/etc/resolv.conf")
    shop.berth("restart", "app")
    shop.await_rows("app", state="running")
    assert shop.sh("app", f"cat /mark; {facts}").stdout == f"kept\n{first}"


def test_a_second_start_leaves_an_empty_volume_as_the_workload_made_it(shop):
    shop.apply({"app": service(volumes=["data:/new"], **PID_1)}, volumes={"data": {}})
    shop.sh("app", "chown app /new; chmod 700 /new")
    shop.berth("restart", "app")
    shop.await_rows("app", state="running")
    assert shop.sh("app", "stat -c '%a %u' /new").stdout == "700 1000\n"


def test_set_id_bits_and_file_capabilities_work_unless_they_are_forbidden(shop, folder):
    program = (BUILD / "lib/berth/berth-check-workload").read_bytes()
    net_admin = struct.pack("<5I", 0x02000001, 1 << 12, 0, 0, 0).decode()
    layer = [
        entry("set-id", tarfile.REGTYPE, 0o4755, program),
        entry("capable", tarfile.REGTYPE, 0o755, program, pax_headers={"SCHILY.xattr.security.capability": net_admin}),
    ]
    shop.node.berth("image", "import", Image(layer).save(folder / "gains.tar"), "gains")
    script = "/set-id 'capability 0'; /capable 'capability 12' 'capability 0'"
    keys = {"image": "gains", "user": "app", "cap_add": ["NET_ADMIN"], **PID_1}
    forbidden = {"security_opt": ["no-new-privileges:true"]}
    main = f"{script}; exec sleep 600"
    shop.apply({"free": service(main, **keys), "held": service(main, **keys, **forbidden)})
    for name, wanted in {"free": "ok 1\nok 1\nok 0\n", "held": "ok 0\nok 0\nok 0\n"}.items():
        assert shop.sh(name, script).stdout == wanted
        wait_until(lambda: shop.berth("logs", name).stdout == wanted, "its main process to say the same")  # noqa: B023


def test_a_pid_1_that_changed_its_user_still_ends_with_its_keeper(shop):
    shop.apply({"app": service("exec su app -c 'echo up; exec sleep 600'", **PID_1)})
    wait_until(lambda: "up" in shop.berth("logs", "app").stdout, "it to change its user")
    (instance,) = shop.node.kept_instances()
    (members,) = Path("/sys/fs/cgroup").glob(f"**/berth/{instance}.*/pids.current")
    shop.node.kill_keeper(instance)
    wait_until(lambda: not members.exists() or members.read_text() == "0\n", "its processes to end")


def test_a_container_and_its_execs_share_anothers_namespaces_but_not_its_launcher(shop):
    shares = dict.fromkeys(("network_mode", "pid", "ipc"), "service:owner")
    owner = service("echo shared >/dev/shm/mark; exec sleep 601", ipc="shareable", cap_add=["SYS_PTRACE"], **PID_1)
    shop.apply({"owner": owner, "side": service("exec sleep 602", **shares, **PID_1)})
    facts = "for kind in net pid ipc; do readlink /proc/self/ns/$kind; done; cat /dev/shm/mark"
    assert shop.sh("side", facts).stdout == shop.sh("owner", facts).stdout
    listed = shop.berth("exec", "owner", "ps", "-o", "args").stdout.splitlines()
    assert listed == ["COMMAND", "sleep 601", "sleep 602", "ps -o args"]
    assert "Read-only" in shop.sh("side", "true >>/proc/sys/kernel/hostname", check=False).stderr
    shop.berth("stop", "side")
    assert "sleep 602" not in shop.berth("exec", "owner", "ps", "-o", "args").stdout


def test_an_edit_to_a_file_secret_shows_at_once(shop):
    (secret := shop.folder / "key").write_text("old")
    secret.chmod(0o644)
    shop.apply({"app": service(secrets=["key"], **PID_1)}, secrets={"key": {"file": "./key"}})
    secret.write_text("new")
    done = shop.sh("app", "cat /run/secrets/key; echo x >/run/secrets/key", check=False)
    assert (done.stdout, secret.read_text()) == ("new", "new")
    assert "Read-only" in done.stderr
