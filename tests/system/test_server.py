# SPDX-License-Identifier: Apache-2.0
"""An ordinary server: Debian 13 with systemd, udev, networkd, cgroup v2 and AppArmor. The tests are one story."""

import json
import shutil

import pytest

from harness.builds import run
from harness.guest import SECONDS
from harness.processes import SOURCE, wait_until
from harness.projects import service
from harness.server import unbooted_server

pytestmark = [pytest.mark.packaging, pytest.mark.emulated, pytest.mark.xdist_group("packages")]

INSTALLED = ["berth", "berth-node", "berth-backend-native", "berth-backend-oci"]
POSTGRES = """
[ -d $$PGDATA/base ] || initdb --no-sync --auth=trust >/dev/null
echo "host all all all trust" >$$PGDATA/pg_hba.conf
exec postgres -h '*' -k /tmp
"""
APP = """
goodbye() { busybox sleep 2; psql -h db -qc "INSERT INTO goodbyes VALUES (1)"; echo "the app has stopped"; }
trap 'goodbye; exit' TERM
psql -h db -qc "CREATE TABLE IF NOT EXISTS goodbyes (n int)"
mkdir -p /www; echo ok >/www/index.html
busybox httpd -f -h /www &
wait
"""
CLIENT = "while :; do wget -qO- http://app/ || echo failed; usleep 100000; done"


def shop():
    shared = service(None, image="shop", init=None, user="999:999", tmpfs=["/tmp:mode=1777", "/www:mode=1777"])
    shared |= {"configs": [{"source": "users", "target": "/etc/passwd"}], "stop_grace_period": "2m"}
    shared |= {"logging": {"driver": "journald", "options": {"tag": "{{.Name}}"}}}
    shared["environment"] = {
        "PGDATA": "/data/db",
        "PGUSER": "postgres",
        "PATH": "/usr/lib/postgresql/bin:/usr/bin:/bin",
    }

    def checked(test):
        return {"healthcheck": {"test": test, "interval": "3s", "timeout": "60s", "start_period": "10m"}}

    def after(name, condition="service_healthy"):
        return {"depends_on": {name: {"condition": condition}}}

    data = {"volumes": ["data:/data"]}
    db = {"command": ["sh", "-ec", POSTGRES], "stop_signal": "SIGINT", "restart": "unless-stopped"}
    app = {"command": ["sh", "-c", APP], "ports": ["8080:80"], "restart": "always", "init": True}
    services = {
        "prepare": service("chown 999:999 /data", **data),
        "db": shared | db | data | checked("pg_isready -h db") | after("prepare", "service_completed_successfully"),
        "app": shared | app | checked("busybox wget -qO- 127.0.0.1") | after("db"),
        "client": service(CLIENT, **after("app")),
    }
    users = {"content": "postgres:x:999:999::/tmp:/bin/sh\n"}
    return {"name": "shop", "services": services, "volumes": {"data": {}}, "configs": {"users": users}}


@pytest.fixture(scope="module")
def server(packages, busybox, root_tar):
    own, images = [packages[name] for name in INSTALLED], {"busybox": busybox, "shop": root_tar}
    with unbooted_server(own, ["apparmor", "runc"], images) as guest:
        shutil.copy(SOURCE / "packaging/debian/tests/node", guest.root / "root/autopkgtest")
        guest.write("/root/compose.yaml", json.dumps(shop()))
        guest.write("/etc/systemd/network/99-all.network", "[Match]\nType=ether\n[Network]\nLinkLocalAddressing=no\n")
        guest.write("/etc/systemd/network/10-lan.netdev", "[NetDev]\nName=lan\nKind=bridge\n")
        run("systemctl", "--root", guest.root, "enable", "systemd-networkd")
        yield guest.boot("systemd.getty_auto=no")


def rows(server):
    return {row["name"]: row for row in json.loads(server.sh("berth -p shop ps --json"))}


def answers(server):
    return server.sh("berth -p shop logs client").split()


def await_more_answers(server):
    count = len(answers(server))
    wait_until(lambda: len(answers(server)) > count + 3, "more requests", SECONDS)


def test_the_packages_install_and_run_a_project(server):
    """At first with no delegated cgroup, as release 0.1.0 had none."""
    assert server.sh("stat -fc %T /sys/fs/cgroup; cat /sys/module/apparmor/parameters/enabled") == "cgroup2fs\nY\n"
    server.sh("systemctl mask berth-workloads; dpkg --install /root/*.deb")
    server.sh("echo 'compute: {allow_compute_exec: true}' >/etc/berth/berthd.yaml; systemctl restart berthd")
    server.sh("berth apply -f /root/compose.yaml --wait")
    found = {row["check"]: row["status"] for row in json.loads(server.sh("berth doctor --json"))}
    assert {name for name, status in found.items() if status != "ok"} <= {
        "kvm",
        "disk",
        "backend oci",
    }  # Its probe is slow here.


def test_an_upgrade_under_load_fails_no_request_and_replaces_the_resolver(server):
    resolver = "grep -lx berth-resolver /proc/[0-9]*/comm 2>/dev/null || true"
    before, old_resolver = rows(server), server.sh(resolver)
    outside = "while :; do busybox wget -qO- http://127.0.0.1:8080/ || echo failed; sleep 0.1; done >/run/outside"
    server.sh(f"systemd-run --unit outside sh -c '{outside}'")
    server.sh("systemctl unmask berth-workloads; dpkg --force-confold --install /root/*.deb")
    await_more_answers(server)
    assert set(server.sh("systemctl stop outside; cat /run/outside").split()) == set(answers(server)) == {"ok"}
    assert {name: row["instance"] for name, row in rows(server).items()} == {
        name: row["instance"] for name, row in before.items()
    }
    wait_until(lambda: old_resolver not in server.sh(resolver), "the old resolver to go")
    assert "db" in server.sh("berth -p shop stats db; berth -p shop exec db busybox true")
    assert "_berth-resolver" in server.sh(f"stat -c %U $(dirname $({resolver}))/task")


def test_new_work_is_in_the_delegated_cgroup_and_is_the_first_to_go_for_memory(server):
    server.sh("berth run -d --memory 64m --cpus 1 busybox sleep 602")
    wait_until(lambda: "sleep 602" in server.sh("systemctl status --full berth-workloads"), "the job", SECONDS)
    scores = server.sh("for it in /proc/[0-9]*; do echo $(cat $it/comm $it/oom_score_adj 2>/dev/null); done")
    found = {tuple(line.split()) for line in scores.splitlines() if line.startswith(("berth", "postgres", "sleep"))}
    protected = {(name, "-999") for name in ("berthd", "berth-keeper", "berth-resolver", "berth-relay")}
    assert found == protected | {("berth-workloads", "-1000"), ("berth-init", "0"), ("postgres", "0"), ("sleep", "0")}


def test_udev_and_networkd_leave_the_links_and_routes_alone(server):
    before = server.sh("ip route; ip -brief link")
    assert "unreachable 10.77.0.0/20" in before
    server.sh("systemctl restart systemd-networkd; udevadm trigger --settle --action=add --subsystem-match=net")
    await_more_answers(server)
    assert server.sh("ip route; ip -brief link") == before
    assert "bth" not in server.sh("systemctl list-units --all --type=device")


@pytest.mark.parametrize("backend", ["native", "oci"])
def test_a_profile_of_the_nodes_does_not_attach_inside_a_container(server, backend):
    server.sh("echo 'profile strict /opt/busybox { /opt/busybox mr, }' | apparmor_parser --replace")
    script = "mkdir -p /opt; cp /bin/busybox /opt; /opt/busybox cat /proc/self/attr/current; echo end; sleep 600"
    services = {
        "usual": service(script, runtime=backend),
        "unconfined": service(script, runtime=backend, security_opt=["apparmor=unconfined"]),
    }
    server.sh(f"echo '{json.dumps({'services': services})}' >/run/aa.yaml; berth -p aa apply -f /run/aa.yaml --wait")
    logs = "berth -p aa logs usual; berth -p aa logs unconfined"
    wait_until(lambda: server.sh(logs).count("end\n") == 2, "both scripts", SECONDS)
    usual, unconfined, _ = server.sh(logs).split("end\n")
    assert (usual, "Permission denied" in unconfined) == ("berth-default (enforce)\n", True)
    assert server.sh("berth -p aa exec usual cat /proc/self/attr/current; berth -p aa down") == usual


def test_the_checker_and_the_packages_own_test_pass(server):
    cases = "--case feature.apparmor_profile --case feature.journal --hosting daemon --patience 120"
    found = json.loads(server.sh(f"berth plugin check /usr/lib/*/berth/backends/libbackend_native.so --json {cases}"))
    assert [it["result"] for it in found if it["name"].startswith("feature.")] == ["passed"] * 2
    server.sh("AUTOPKGTEST_TMP=$(mktemp -d) /root/autopkgtest")


def test_the_journal_has_crashes_memory_kills_and_failing_checks_as_warnings(server):
    services = {
        "crash": service("printf 'last words' >&2; exit 3", logging={"driver": "journald"}),
        "greedy": service("exec dd if=/dev/zero of=/dev/null bs=200M count=1", mem_limit="16m"),
        "sick": service(cpuset="0", healthcheck={"test": "echo no pulse; exit 1", "interval": "1s", "retries": 1}),
    }
    server.sh(
        f"cat >/run/ill.yaml <<'END'\n{json.dumps({'services': services})}\nEND\nberth -p ill apply -f /run/ill.yaml"
    )
    wanted = [
        "service ill/crash, replica 1: the container exited with code 3",
        "service ill/greedy, replica 1: the container ran out of memory",
        "service ill/sick, replica 1: the health check is failing",
    ]
    warnings = "journalctl --unit berthd --priority warning --output cat"
    wait_until(lambda: all(map(server.sh(warnings).__contains__, wanted)), "the warnings", SECONDS)
    said = "journalctl --priority err --output cat CONTAINER_NAME=ill-crash-1; berth -p ill logs crash"
    assert server.sh(said) == "last words\nlast words"
    server.sh("berth -p ill down")


def test_a_reboot_stops_the_project_in_order_and_all_returns_though_an_engine_and_an_address_are_late(server):
    late_engine = (
        "[Service]\nType=notify\nExecStart=sleep 3600\nTimeoutStartSec=0\n[Install]\nWantedBy=multi-user.target"
    )
    server.sh(f"echo '{late_engine}' >/etc/systemd/system/docker.service; systemctl enable docker")
    server.sh("echo 'cluster: {listen: 192.0.2.7}' >>/etc/berth/berthd.yaml")
    server.reboot()

    journal = server.sh("journalctl --boot -1 --output cat")
    story = ["the app has stopped", "received fast shutdown request", "database system is shut down"]
    story += ["all workloads have stopped", "Stopped target network.target", "Reached target umount.target"]
    places = [journal.find(line) for line in story]
    assert (min(places) >= 0, sorted(places)) == (True, places), journal[-6000:]

    server.sh("until berth ps; do sleep 1; done")
    wait_until(lambda: rows(server)["app"]["health"] == "healthy", "the project to return", SECONDS)
    assert {name: (row["state"], row["restarts"]) for name, row in rows(server).items()} == {
        **dict.fromkeys(("db", "app"), ("running", 0)),
        **dict.fromkeys(("prepare", "client"), ("exited", 0)),
    }
    assert server.sh("berth -p shop exec app psql -h db -Atc 'SELECT count(*) FROM goodbyes'") == "1\n"
    assert "database system was shut down" in server.sh("journalctl --boot --identifier shop-db-1")
    assert (
        server.sh("busybox wget -qO- http://127.0.0.1:8080/; systemctl is-active docker || true") == "ok\nactivating\n"
    )
    assert not server.sh("find /sys/fs/cgroup -maxdepth 1 -name 'berth*'")
    server.sh("ip address add 192.0.2.7/32 dev lo; busybox nc -w 5 192.0.2.7 7420 </dev/null")
