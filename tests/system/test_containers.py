# SPDX-License-Identifier: Apache-2.0
"""What a container keeps from one instance to the next, and what it hands to its replacement."""

import signal
import time

import pytest

from harness.checks import assert_one_line
from harness.processes import BUILD, SLOWNESS, wait_until
from harness.projects import WEB, Project, check, ms, service
from harness.records import edit_records

MARKS = "echo run >>/runs; echo $$VERSION >>/data/seen; echo said $$VERSION; "
# It ends with code 1 once /die appears.
MORTAL = MARKS + "trap exit TERM; until rm /die 2>/dev/null; do sleep 0.05; done; exit 1"

ROLL_BACK = {"update_config": {"failure_action": "rollback"}}


def marked(version, **keys):
    return {"app": service(MORTAL, environment={"VERSION": version}, volumes=["/data"], restart="always", **keys)}


def identity(project, name="app"):
    row = project.one(name)
    return row["container"], row["ip"], project.sh(name, "hostname").stdout


def await_lines(project, path, expected):
    wait_until(lambda: project.sh("app", f"cat {path}", check=False).stdout.split() == expected, f"{expected}")


def crash(project):
    before = project.one("app")["instance"]
    project.sh("app", "touch /die", check=False)
    wait_until(lambda: project.one("app")["instance"] != before, "a new instance")
    return project.await_rows("app", state="running")[0]


def roots(node):
    return sorted(path.name for path in node.data.glob("backends/native/roots/*"))


def test_a_container_lasts_until_an_update_which_hands_on_its_data_and_logs(shop):
    shop.apply(marked("1"))
    first = identity(shop)
    assert crash(shop)["restarts"] == 1
    await_lines(shop, "/runs", ["run"] * 2)
    shop.berth("restart", "app")
    await_lines(shop, "/runs", ["run"] * 3)
    assert shop.one("app")["restarts"] == 0
    shop.berth("stop", "app")
    shop.node.stop(signal.SIGKILL)
    shop.node.start()
    assert shop.apply(marked("1")).stdout == "app: start\n"
    await_lines(shop, "/runs", ["run"] * 4)
    assert identity(shop) == first

    shop.apply(marked("2"))
    assert all(now != then for now, then in zip(identity(shop), first, strict=True))
    await_lines(shop, "/runs", ["run"])
    await_lines(shop, "/data/seen", ["1"] * 4 + ["2"])
    assert shop.berth("logs", "app").stdout == "said 1\n" * 4 + "said 2\n"

    shop.berth("down")
    wait_until(lambda: not roots(shop.node) and not list(shop.node.data.glob("logs/*")), "the roots and logs to go")
    shop.apply(marked("3"))
    await_lines(shop, "/data/seen", ["3"])
    assert sorted(row["in_use"] for row in shop.node.json("volume", "ls")) == [False, True]


def test_a_failed_update_goes_back_to_the_old_container_with_its_files(shop):
    shop.apply(marked("1"))
    first = identity(shop)
    for attempt in range(3):
        bad = service(f"exit 9 # {attempt}", volumes=["/data"], deploy=ROLL_BACK)
        assert "code 9" in shop.apply({"app": bad}, check=False).stderr
        await_lines(shop, "/runs", ["run"] * (attempt + 2))
    (old,) = (row for row in shop.ps() if row["state"] == "running")
    assert old["container"] == first[0]
    wait_until(lambda: len(roots(shop.node)) <= 2, "the earlier failed containers to go")


@pytest.mark.writable_binds
def test_a_restart_that_cannot_launch_keeps_the_container(shop):
    (folder := shop.folder / "needed").mkdir()
    services = marked("1", scale=4, deploy={"update_config": {"parallelism": 0}})
    services["app"]["volumes"].append({"type": "bind", "source": str(folder), "target": "/needed"})
    # Its restarts bring passes of the planner while the others are being launched.
    shop.apply({**services, "busy": service("exit 1", restart="always", scale=8)}, wait=False)
    before = {row["container"] for row in shop.await_rows("app", state="running")}
    await_lines(shop, "/runs", ["run"])
    folder.rmdir()
    assert shop.berth("restart", "app", check=False).returncode == 1
    wait_until(lambda: all("needed" in row["reason"] for row in shop.ps("app")), "the launches to fail")
    folder.mkdir()
    assert {row["container"] for row in shop.await_rows("app", state="running")} == before
    await_lines(shop, "/runs", ["run"] * 2)


@pytest.mark.parametrize("resume", ["start", "apply"])
def test_a_stop_during_a_halted_update_keeps_the_container_that_worked(shop, resume):
    shop.apply(marked("1"))
    assert shop.apply({"app": service("exit 9", volumes=["/data"], deploy=ROLL_BACK)}, check=False).returncode == 1
    await_lines(shop, "/runs", ["run"] * 2)
    shop.berth("stop", "app")
    shop.berth("start", "app") if resume == "start" else shop.apply(marked("1"))
    await_lines(shop, "/runs", ["run"] * 3)


def test_a_secret_whose_file_has_gone_does_not_fall_back_to_an_older_value(shop):
    (key := shop.folder / "key").write_text("old")
    shop.apply({"app": service(secrets=["key"])}, secrets={"key": {"file": "key"}})
    key.unlink()
    assert shop.berth("restart", "app", check=False).returncode == 1
    assert "the source of /run/secrets/key" in shop.one("app")["reason"]
    key.write_text("new")
    await_lines(shop, "/run/secrets/key", ["new"])


def assert_a_dependant_restarts_after_the_update_with_its_files(shop):
    def services(version):
        needs = {"web": {"condition": "service_healthy", "restart": True}}
        return {"web": web(version), "app": service("wget -qO- web | cut -c1 >>/runs; sleep 600", depends_on=needs)}

    shop.apply(services("1"))
    first = identity(shop)
    assert shop.apply(services("2")).stdout == "app: restart\nweb: update\n"
    wait_until(lambda: len(shop.sh("app", "cat /runs").stdout.split()) == 2, "its second run")
    assert identity(shop) == first
    assert {row["health"] for row in shop.ps("web")} == {"healthy"}


def test_a_dependant_restarts_after_an_update_with_its_files(shop):
    assert_a_dependant_restarts_after_the_update_with_its_files(shop)


@pytest.mark.cluster
def test_in_a_cluster_a_dependant_restarts_after_an_update_with_its_files(cluster):
    assert_a_dependant_restarts_after_the_update_with_its_files(cluster.start(2).shop)


def test_a_failed_update_goes_back_to_the_config_that_worked(shop):
    for name in ("good", "bad"):
        (shop.folder / name).write_text(name)
        app = service("grep -q good /settings && sleep 600", configs=["settings"])
        done = shop.apply({"app": app}, configs={"settings": {"file": name}}, check=False)
        assert done.returncode == (name == "bad")
    await_lines(shop, "/settings", ["good"])


@pytest.mark.cluster
def test_an_adopted_replica_keeps_its_anonymous_volume_when_it_is_unloaded(cluster):
    node = cluster.add_node().start()
    node.berth("image", "import", cluster.busybox, "busybox")
    Project(node, "shop").apply(marked("1"))
    shop = cluster.start().shop
    cluster.controller.await_node(node, alive=True)
    assert shop.apply(marked("1")).stdout == "app: adopt\n"
    shop.berth("instance", "unload", shop.one("app")["instance"])
    await_lines(shop, "/data/seen", ["1", "1"])


def test_a_replica_that_is_scaled_away_and_back_gets_an_empty_anonymous_volume(shop):
    for scale in (2, 1):
        shop.apply(marked("1", scale=scale))
        wait_until(lambda: len(shop.ps()) == scale, "the replicas")  # noqa: B023
    shop.apply(marked("1", scale=2))
    assert [shop.sh("app", "cat /data/seen", "--replica", number).stdout for number in (1, 2)] == ["1\n", "1\n"]
    assert sorted(row["in_use"] for row in shop.node.json("volume", "ls")) == [False, True, True]


def test_a_stop_lasts_through_a_reboot_unless_the_policy_is_always(shop):
    shop.apply({name: service(restart=name) for name in ("always", "unless-stopped")})
    shop.berth("stop", "always", "unless-stopped")
    shop.node.stop()
    edit_records(shop.node, "service", stopped_in_boot="x")
    shop.node.start()
    shop.await_rows("always", state="running")
    assert shop.one("unless-stopped")["state"] == "stopped"


def web(version, **keys):
    return service(WEB, environment={"VERSION": version}, healthcheck=check("wget -qO- 127.0.0.1", retries=99), **keys)


def test_updates_alternate_between_two_addresses_and_no_other_service_gets_them(make_shop):
    shop = make_shop({"subnet": "10.77.0.0/28"})
    used = set()
    for version in range(4):
        shop.apply({"web": web(str(version)), "client": service(depends_on=["web"])})
        used.add(wait_until(lambda: len(rows := shop.ps("web")) == 1 and rows, "the old replica to go")[0]["ip"])
        for address in used:
            assert shop.sh("client", f"wget -qO- {address}").stdout.split()[0] == str(version)
    assert len(used) == 2
    shop.berth("down")
    # Of 13 addresses, 3 have been given out.
    other = Project(shop.node, "other")
    other.apply({"many": service(scale=10)})
    assert not used & {row["ip"] for row in other.ps()}
    other.apply({"many": service(scale=13)})
    assert used < {row["ip"] for row in other.ps()}


@pytest.mark.skipif(SLOWNESS != 1, reason="it measures time")
def test_a_replaced_replica_finishes_its_requests_before_it_gets_its_signal(shop):
    slow = "mkdir -p /www/cgi-bin; printf '#!/bin/sh\\ntouch /busy; sleep 2; echo; echo $$VERSION' >/www/cgi-bin/slow; "
    slow += "chmod +x /www/cgi-bin/slow; " + WEB

    def services(version):
        app = {**web(version, stop_grace_period="30s"), "command": ["sh", "-c", slow]}
        return {"web": app, "client": service(depends_on=["web"])}

    shop.apply(services("1"))
    request = shop.node.spawn("exec", "client", "wget", "-qO-", "web/cgi-bin/slow")
    wait_until(lambda: shop.sh("web", "test -e /busy", check=False).returncode == 0, "the request to arrive")
    began = time.monotonic()
    shop.apply(services("2"))
    assert request.communicate()[0] == b"1\n"
    wait_until(lambda: len(shop.ps("web")) == 1, "the old replica to go")
    assert time.monotonic() - began < 20


def test_a_replacement_with_no_check_gets_no_traffic_until_it_has_run_for_a_while(shop):
    def services(version):
        late = service(f"sleep 0.7; {WEB}", environment={"VERSION": version})
        return {"web": late, "client": service(depends_on=["web"])}

    shop.apply(services("1"))
    wait_until(lambda: shop.reaches("client", "web"), "the first answer")
    fetch = "until wget -qO- web >/answer || echo lost; grep -q ^2 /answer; do sleep 0.02; done"
    client = shop.node.spawn("exec", "client", "sh", "-c", fetch)
    shop.apply(services("2"))
    assert client.communicate() == (b"", b"")


def test_hooks_run_in_order_and_a_failed_one_is_reported(shop):
    def hook(text):
        return {"command": ["sh", "-c", f"sleep 0.2; echo {text} $$WHO >>/data/hooks"], "environment": {"WHO": "hook"}}

    hooked = service(post_start=[hook("a"), hook("b")], pre_stop=[hook("c")], volumes=["/data"])
    reader = service("cat /data/hooks; sleep 600", volumes_from=["app:ro"])
    shop.apply({"app": hooked, "reader": reader})
    assert shop.berth("logs", "reader").stdout == "a hook\nb hook\n"
    shop.berth("stop", "app")
    assert shop.sh("reader", "tail -n 1 /data/hooks; ! touch /data/x").stdout == "c hook\n"
    broken = service(post_start=[{"command": ["sh", "-c", "echo no luck; exit 4"]}])
    failed = shop.apply({"broken": broken}, check=False)
    assert "the post_start hook failed: exited with code 4: no luck" in failed.stderr


def test_a_borrower_of_a_network_follows_its_lender(shop, backend):
    if backend == "vmm":
        pytest.skip("guests share no namespace")

    def services(version):
        return {
            "vpn": service(environment={"VERSION": version}),
            "app": service(WEB, environment={"VERSION": "app"}, network_mode="service:vpn"),
            "client": service(),
        }

    shop.apply(services("1"))
    for change in (lambda: None, lambda: shop.berth("restart", "vpn"), lambda: shop.apply(services("2"))):
        change()
        wait_until(lambda: shop.reaches("client", "vpn"), "the borrower to answer at its lender's name")
    assert shop.sh("app", "hostname").stdout == shop.sh("vpn", "hostname").stdout
    shop.berth("stop", "vpn")
    shop.await_rows("app", state="running", reason="a service whose namespace it shares is not running")


def test_a_backend_without_the_defaults_runs_the_service_and_says_what_it_lacks(make_shop):
    shop = make_shop({"plugin_dirs": [str(BUILD / "examples")], "backends": {"process": {}}})
    plain = {"image": "busybox", "command": ["/bin/busybox", "sleep", "600"], "x-berth": {"backend": "process"}}
    warnings = shop.apply({"app": plain}).stderr
    for feature in ("lasting_root", "no_init", "new_privileges"):
        assert f"since backend process lacks the feature {feature}" in warnings
    row = shop.one("app")
    assert (row["state"], row["reason"]) == ("running", "backend process gives the container fresh files at each start")
    assert_one_line(shop.apply({"app": {**plain, "init": False}}, check=False), "lacks the feature no_init")


def test_a_job_keeps_its_init_and_says_so_to_a_program_that_must_be_pid_1(shop):
    insist = 'test $$ = 1 || { echo "fatal: can only run as pid 1" >&2; exit 100; }'
    refused = shop.node.sh(insist, check=False)
    assert (refused.returncode, "--no-init" in refused.stderr) == (100, True)
    shop.node.sh(insist, "--no-init")
    assert shop.node.sh("echo pid 12; exit 1", check=False).stderr == ""


def test_an_early_check_releases_no_dependant_on_a_first_start(shop):
    services = {
        "db": service(healthcheck=check("true", interval=ms(1500))),
        "app": service(depends_on={"db": {"condition": "service_healthy"}}),
    }
    began = time.monotonic()
    shop.apply(services, wait=False)
    shop.await_rows("app", state="running")
    assert time.monotonic() - began >= 1.5 * SLOWNESS
    services["db"]["healthcheck"]["interval"] = "1h"
    services["late"] = services.pop("app")
    shop.berth("down")
    shop.apply(services, wait=False)
    shop.await_rows("db", health="healthy")
    assert shop.one("late")["reason"] == "waiting for db to be healthy"


@pytest.mark.cluster
def test_in_a_cluster_a_container_lasts_and_its_address_follows_the_service(cluster):
    shop = cluster.start(3).shop
    home = {"x-berth": {"node": cluster.nodes[0].id}}

    def services(version):
        app = web(version, restart="always")
        app["command"] = ["sh", "-c", "echo run >>/runs; " + WEB]
        return {"app": app, "client": service(depends_on=["app"], **home)}

    def answer_at(address):
        return shop.sh("client", f"timeout 1 wget -qO- {address}", check=False).stdout.split()[:1]

    shop.apply(services("1"))
    first = identity(shop)
    shop.berth("restart", "app")
    shop.berth("stop", "app")
    assert shop.apply(services("1")).stdout == "app: start\nclient: unchanged\n"
    await_lines(shop, "/runs", ["run"] * 3)
    assert identity(shop) == first
    known = {first[1]}
    for _ in range(2):
        before = shop.one("app")["node"]
        cluster.controller.berth("nodes", "drain", before)
        wait_until(lambda: before not in {row["node"] for row in shop.ps("app")}, "the move")  # noqa: B023
        known.add(shop.one("app")["ip"])
        assert [answer_at(address) for address in known] == [["1"]] * len(known)
    shop.apply(services("2"))
    assert len(known) == 3
    wait_until(lambda: [answer_at(address) for address in known] == [["2"]] * 3, "every address to lead on")


@pytest.mark.cluster
def test_in_a_cluster_services_that_share_are_placed_together(cluster):
    shop = cluster.start(3).shop
    shop.apply(
        {
            "lender": service("echo shared >/data/file; sleep 600", volumes=["/data"]),
            "network": service(network_mode="service:lender"),
            "pid": service(pid="service:lender"),
            "reader": service(volumes_from=["lender"]),
        }
    )
    assert len({row["node"] for row in shop.ps()}) == 1
    assert shop.sh("reader", "cat /data/file").stdout == "shared\n"
