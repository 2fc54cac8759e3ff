# SPDX-License-Identifier: Apache-2.0
"""`berthd --stop-workloads`, and what comes late at a boot."""

import time

import pytest

from harness.checks import assert_one_line
from harness.processes import PATIENCE, wait_until
from harness.projects import Project, service


def noting(name, signal="TERM", then="exit 0"):
    """Notes each such signal in a shared file, and a moment later that it has ended."""
    ending = f"echo {name} told >>/notes/log; sleep 0.3; echo {name} ended >>/notes/log; {then}"
    return f"trap '{ending}' {signal}; touch /notes/{name}; while :; do sleep 0.05; done"


@pytest.mark.writable_binds
def test_each_service_stops_after_its_dependants_with_its_own_signal_and_returns_by_its_policy(shop, folder):
    (notes := folder / "notes").mkdir()
    keys = {"volumes": [f"{notes}:/notes"]}
    hook = [{"command": ["sh", "-c", "ping -c 1 db >/dev/null && echo web hook >>/notes/log"]}]
    shop.apply(
        {
            "db": service(noting("db", "USR1"), stop_signal="SIGUSR1", restart="unless-stopped", **keys),
            "migrate": service("true", depends_on=["db"]),
            "web": service(noting("web"), depends_on=["migrate"], pre_stop=hook, restart="always", **keys),
            "once": service(),
            "tired": service(restart="on-failure:1"),
            "deaf": service("trap '' TERM; touch /notes/deaf; sleep 600", stop_grace_period="1s", **keys),
        }
    )
    wait_until(lambda: len(list(notes.iterdir())) == 3, "the traps")
    shop.node.stop()
    began = time.monotonic()
    assert shop.node.berthd("--stop-workloads").returncode == 0
    assert time.monotonic() - began > 1
    assert (notes / "log").read_text() == "web hook\nweb told\nweb ended\ndb told\ndb ended\n"

    shop.node.start()
    for name in ("db", "web", "tired"):
        shop.await_rows(name, state="running", restarts=0)
    assert [(shop.one(name)["state"], shop.one(name)["exit_code"]) for name in ("once", "deaf", "migrate")] == [
        ("exited", 143),
        ("exited", 137),
        ("exited", 0),
    ]
    assert "shut down" in shop.one("once")["reason"]


def test_it_waits_for_the_daemon_aborts_running_jobs_and_leaves_queued_ones(make_node, busybox):
    node = make_node(jobs={"concurrency": 1}).start()
    node.berth("image", "import", busybox, "busybox")
    running, queued = node.detach("echo up; exec sleep 600"), node.detach("exit 7")
    node.await_log(running, "up")
    log = node.folder / "stop.log"
    stopping = node.namespace.start(node.program, "--config", node.file, "--stop-workloads", log=log)
    wait_until(lambda: "waiting for berthd" in log.read_text(), "it to wait")
    assert node.job(running)["outcome"] == "running"
    node.stop()
    assert (stopping.wait(PATIENCE), node.kept_instances()) == (0, [])
    node.start()
    assert (node.job(running)["outcome"], node.job(running)["reason"]) == ("aborted", "the machine shut down")
    assert node.wait(queued)["exit_code"] == 7


def test_a_shutdown_in_the_middle_of_an_update_does_not_halt_it(own_node):
    shop = Project(own_node, "shop")
    shop.apply({"app": service(restart="always")})
    check = {"test": "test -e /ready", "interval": "50ms", "start_period": "1m"}
    shop.apply(
        {
            "app": service(
                "[ -e /ran ] && touch /ready; touch /ran; echo up; exec sleep 600", restart="always", healthcheck=check
            )
        },
        wait=False,
    )
    wait_until(lambda: "up" in shop.berth("logs", "app").stdout, "the new version")
    own_node.stop()
    assert own_node.berthd("--stop-workloads").returncode == 0
    own_node.start()
    shop.await_rows("app", state="running", health="healthy", reason="")


def test_it_fails_and_names_what_a_missing_backend_could_not_stop(own_node):
    Project(own_node, "shop").apply({"app": service()})
    own_node.stop()
    own_node.configure(compute={"allow": ["docker"]})
    done = own_node.berthd("--stop-workloads")
    own_node.configure()
    assert (done.returncode, "service shop/app on backend native" in done.stderr) == (1, True)


def test_a_node_that_has_never_run_has_nothing_to_stop(make_node):
    node = make_node()
    assert (node.berthd("--stop-workloads").returncode, node.data.exists()) == (0, False)


def with_fstab(folder, point):
    (folder / "fstab").write_text(f"late {str(point).replace(' ', chr(92) + '040')} tmpfs nofail 0 0\n")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/fstab && exec "$@"', folder / "fstab"]


def test_a_daemon_makes_no_data_folder_on_a_mount_point_that_is_still_bare(make_node, folder):
    node = make_node()
    done = node.namespace.run(*with_fstab(folder, node.folder), node.program, "--config", node.file, check=False)
    assert_one_line(done, "is not mounted")
    assert not node.data.exists()


def test_a_service_waits_for_the_mount_under_its_bind_and_the_rest_do_not(make_node, folder, busybox):
    (late := folder / "late").mkdir()
    node = make_node().start(*with_fstab(folder, late))
    node.berth("image", "import", busybox, "busybox")
    shop = Project(node, "shop")
    shop.apply({"app": service(volumes=[f"{late}/app:/data"]), "other": service()}, wait=False)
    shop.await_rows("other", state="running")
    wait_until(lambda: "is not mounted" in shop.one("app")["reason"], "the reason")
    assert not list(late.iterdir())
    node.namespace.run("nsenter", "--mount", "--target", node.process.pid, "mount", late)
    shop.await_rows("app", state="running")


def test_a_listen_address_that_comes_late_is_answered_once_it_is_there(make_node):
    node = make_node(cluster={"listen": "192.0.2.7"}).start()
    assert "no address 192.0.2.7 yet" in node.log.read_text()
    node.namespace.run("ip", "address", "add", "192.0.2.7/32", "dev", "lo")
    assert node.namespace.answers("192.0.2.7", 7420)
