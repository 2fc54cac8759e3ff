# SPDX-License-Identifier: Apache-2.0
"""The Docker backend, call by call: lasting roots through crashes, and what it does where the engine cannot."""

import base64
import io
import itertools
import json
import shutil
import signal
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest

import oci_cases
from harness.driver import Driver, RefusalError
from harness.engine import Proxy
from harness.processes import wait_until

# Says which run of its root this is, and exits with that number.
COUNT = "echo >>/count; n=$(wc -l </count); printf 'run %s\\nend' $n; exit $n"
SLEEP = "exec sleep 600"
SLEEP_LATER = f"test -e /ran && {SLEEP}; touch /ran"
EITHER = pytest.mark.parametrize("local", [True, False], ids=["local", "remote"])


@pytest.fixture(scope="module")
def image(engine):
    files = [
        oci_cases.folder("seeded", 0o750, uid=7),
        oci_cases.file("seeded/file", "from the image\n"),
        oci_cases.folder("private", 0o700),
    ]
    (tar := engine.folder / "root.tar").write_bytes(oci_cases.tar([*oci_cases.base_layer(), *files]))
    made = engine.docker("import", "-c", "ENV OF_IMAGE=1", tar).stdout.strip()
    yield made
    engine.docker("rmi", made)


@pytest.fixture
def make_driver(engine, image, folder, closing):
    def make(**settings):
        proxy = closing(Proxy(engine, folder / "proxy.sock"))
        driver = closing(Driver(engine, folder, image, host=proxy.host, **settings))
        driver.proxy = proxy
        return driver

    return make


@pytest.fixture
def driver(make_driver):
    return make_driver()


def secret(text, **more):
    return {"target": "/secret", "content_b64": base64.b64encode(text.encode()).decode(), "mode": 0o444, **more}


def volume(target, **more):
    return {"project": "shop", "name": "data", "target": target, **more}


def crash_at(driver, pattern, sent, name, **request):
    """Kills the backend as it makes this request of the engine. Returns the request, which can still be sent."""
    caught, reached = [], threading.Event()

    def hold(call):
        if call.matches(pattern) and not reached.is_set():
            call.answered = True
            if sent:
                call.rehearse()
            caught.append(call)
            driver.runner.send_signal(signal.SIGKILL)
            reached.set()

    driver.proxy.script = hold
    with pytest.raises((AssertionError, ConnectionError)):
        driver.call(name, **request)
    assert reached.wait(1)
    driver.crash()
    return caught[0]


@EITHER
def test_the_runs_of_a_root_share_its_files_and_nothing_else(make_driver, local):
    driver = make_driver(local=local)
    assert driver.run("a", COUNT, lasting_root="r") == (1, "run 1\nend")
    container = driver.containers()
    assert (driver.listed(), driver.call("root.list")["roots"]) == ({}, ["r"])
    driver.start("b", COUNT, lasting_root="r")
    assert (driver.exit_of("b")["code"], driver.logs("b")) == (2, "run 2\nend")
    wait_until(lambda: driver.listed() and "b" in driver.changed, "the event of its end")

    for refused in (lambda: driver.start("c", COUNT, lasting_root="r"), lambda: driver.call("root.remove", root="r")):
        with pytest.raises(RefusalError, match="root r is in use by instance b"):
            refused()
    for name in "cb":
        driver.call("destroy", id=name)
    driver.start("a", COUNT, lasting_root="r")
    assert (driver.run("d", COUNT, lasting_root="r")[0], driver.containers()) == (3, container)

    for _ in range(2):
        driver.call("root.remove", root="r")
    assert (driver.containers(), driver.call("root.list")["roots"]) == ([], [])
    with pytest.raises(RefusalError, match="not the id of a root"):
        driver.call("root.remove", root="../instances")


@EITHER
def test_a_crash_at_each_step_of_a_restart_never_shows_the_earlier_exit(make_driver, local):
    driver = make_driver(local=local)
    runs, _ = driver.run("first", COUNT, lasting_root="r")
    for number, (step, sent) in enumerate(itertools.product(["/rename", "/start"], [False, True])):
        name = f"n{number}"
        late = crash_at(driver, f"^POST .*{step}", sent, "start", **driver.request(name, COUNT, lasting_root="r"))
        ran = (step, sent, local) == ("/start", True, False)
        if ran:
            runs += 1
            assert driver.exit_of(name)["code"] == runs
        elif (step, sent) == ("/rename", False):
            assert driver.listed() == {}
        else:
            assert "run" not in driver.logs(name)
            driver.call("stop", id=name, signal=signal.SIGKILL)
            ended = driver.exit_of(name)
            # With no init to hold it back, a start that was asked for may have happened.
            assert (ended["started"], ended.get("code")) == (
                (True, None) if step == "/start" and not local else (False, 125)
            )
        driver.call("destroy", id=name)
        if step == "/start":
            assert late.rehearse() == 404
        elif not sent:
            assert late.rehearse() == 204
    assert driver.run("last", COUNT, lasting_root="r") == (runs + 1, f"run {runs + 1}\nend")
    assert len(driver.containers()) == 1


def test_a_crash_during_destroy_or_a_create_that_comes_late_loses_nothing(driver):
    script = f"echo >>/count; wc -l </count; {SLEEP}"
    late = crash_at(driver, "^POST .*/create", False, "start", **driver.request("a", script, lasting_root="r"))
    driver.call("destroy", id="a")
    for runs, step in enumerate(["/kill", "/rename"], 1):
        driver.start(name := f"n{runs}", script, lasting_root="r")
        wait_until(lambda: driver.logs(name) == f"{runs}\n", "its count")  # noqa: B023
        if runs == 1:
            kept = driver.containers()
            assert late.rehearse() == 201
        crash_at(driver, f"^POST .*{step}", False, "destroy", id=name)
        assert name in driver.listed()
        driver.call("destroy", id=name)
    wait_until(lambda: driver.listed() == {} and driver.containers() == kept, "the late container to go")


@pytest.mark.parametrize("stale", [["listing"], ["listing", "inspection"]], ids=["listing", "inspection"])
def test_a_stale_answer_about_a_leftover_never_ends_the_roots_next_run(driver, stale):
    driver.run("a", SLEEP_LATER, lasting_root="r")
    driver.start("b", SLEEP_LATER, lasting_root="r")
    now = json.loads(driver.engine.docker("inspect", *driver.containers()).stdout)[0]
    name, shown = f"/berth-{driver.owner}-a", []

    def answer_as_before_its_first_start(call):
        if call.matches("^GET .*/containers/json.*created"):
            shown.append(len(driver.proxy.lines))
            listed = {"Id": now["Id"], "Names": [name], "Labels": now["Config"]["Labels"], "State": "created"}
            call.answer(200, json.dumps([listed]).encode())
        elif "inspection" in stale and call.matches(f"^GET .*{name}/json"):
            call.answer(200, json.dumps(now | {"Name": name, "State": {"Status": "created"}}).encode())

    def has_tidied():
        driver.call("probe")
        return shown and any("/images/json" in line for line in driver.proxy.lines[shown[0] :])

    driver.proxy.script = answer_as_before_its_first_start
    wait_until(has_tidied, "the backend to act on the listing")
    assert (driver.listed()["b"]["state"], driver.containers()) == ("running", [now["Id"]])


def test_a_kill_that_reaches_the_engine_late_misses_the_roots_next_run(make_driver):
    driver = make_driver(local=False)
    driver.start("a", SLEEP, lasting_root="r")
    kills = []

    def start_it_just_before_the_rename(call):
        if call.matches("^POST .*/rename") and not kills:
            driver.engine.docker("start", *driver.containers())
            kills.append(None)
        elif call.matches("^POST .*/kill") and kills:
            kills.append(call)

    driver.proxy.script = start_it_just_before_the_rename
    driver.call("destroy", id="a")
    driver.start("b", SLEEP, lasting_root="r")
    assert (kills[1].rehearse(), driver.listed()["b"]["state"]) == (404, "running")


def put(driver, root, path, *entries, **fields):
    with tempfile.TemporaryFile() as tar:
        tar.write(oci_cases.tar(entries))
        tar.seek(0)
        container = driver.request("files", "true", lasting_root=root, **fields)
        driver.call("root.write", tar.fileno(), container=container, path=path, tar={"$fd": 0})


def layer_of(driver, root):
    with tempfile.TemporaryFile() as tar:
        container = driver.request("files", "true", lasting_root=root)
        driver.call("root.diff", tar.fileno(), container=container, tar={"$fd": 0})
        tar.seek(0)
        with tarfile.open(fileobj=io.BytesIO(tar.read())) as layer:
            return {it.name: layer.extractfile(it).read().decode() for it in layer if it.isfile()}


@EITHER
def test_what_is_written_before_the_first_start_outlasts_a_crash_during_it(make_driver, local):
    driver, script = make_driver(local=local), "cat /seeded/given; echo later >/seeded/given"
    put(driver, "r", "/seeded", oci_cases.file("given", "early\n"))
    crash_at(driver, "^POST .*/start", False, "start", **driver.request("a", script, lasting_root="r"))
    driver.call("destroy", id="a")
    assert [driver.run(name, script, lasting_root="r")[1] for name in "bc"] == ["early\n", "later\n"]
    assert len(driver.containers()) == 1


def test_a_layer_of_many_changes_is_whole_and_a_tmpfs_is_refused(driver):
    driver.run("a", "for n in $(seq 50); do printf $n >/seeded/$n; done; rm /seeded/file", lasting_root="r")
    assert layer_of(driver, "r") == {f"seeded/{n}": str(n) for n in range(1, 51)} | {"seeded/.wh.file": ""}
    with pytest.raises(RefusalError, match=r'cannot reach "/+t/x", which is in a tmpfs'):
        put(driver, "other", "/", oci_cases.file("t/x", ""), tmpfs=[{"target": "/t"}])


def test_a_later_run_of_a_root_has_its_own_limits_and_environment(driver):
    script = "cd /sys/fs/cgroup; echo $OLD-$NEW $HOME $(cat pids/pids.max pids.max 2>/dev/null)"
    first = driver.run("a", script, lasting_root="r", pids_limit=40, env=["PATH=/bin", "OLD=1"])
    second = driver.run("b", script, lasting_root="r", env=["PATH=/bin", "NEW=2"])
    home = first[1].split()[1]
    assert (first[1], second[1]) == (f"1- {home} 40\n", f"-2 {home} max\n")


def test_berths_own_socket_is_not_taken_for_an_engine(make_node, folder):
    first = make_node().start()
    (link := folder / "docker.sock").symlink_to(first.docker_socket)
    second = make_node(docker_host=f"unix://{link}").start()
    found = second.await_backend("docker", "unavailable")
    assert "berth's own Docker API" in found["reason"]
    assert "compute.backends.docker.host" in found["remedy"]


def test_a_start_that_the_engine_refuses_does_not_take_the_earlier_code(make_driver):
    driver = make_driver(local=False)
    fields = {"lasting_root": "r", "no_init": True}
    assert driver.run("a", "rm /bin/sh; exit 3", **fields)[0] == 3
    with pytest.raises(RefusalError, match="not found"):
        driver.start("b", "rm /bin/sh; exit 3", **fields)
    ended = driver.exit_of("b")
    assert (ended["started"], ended["code"]) == (False, 127)


def test_each_run_has_its_own_writable_name_files_and_secrets_even_after_a_reboot(driver, folder):
    script = "echo added >>/etc/hosts; echo added >>/etc/resolv.conf; cat /etc/hosts /etc/resolv.conf /secret"
    driver.start("a", script, lasting_root="r", hosts_file="one\n", files=[secret("old")])
    assert (driver.exit_of("a")["code"], driver.logs("a")) == (0, "one\nadded\nadded\nold")

    # What is in memory is gone, and so is the note that the instance was destroyed.
    shutil.rmtree(driver.secrets)
    (folder / "backend/instances/live/a/reports").write_text("boot earlier\nexecuting\n")
    fields = {"lasting_root": "r", "hosts_file": "two\n", "resolv_conf": "three\n"}
    container = driver.containers()
    assert driver.run("b", script, files=[secret("new")], **fields) == (0, "two\nadded\nthree\nadded\nnew")
    assert (list(driver.secrets.iterdir()), driver.containers()) == ([], container)
    assert "Read-only" in driver.run("c", script, read_only_root=True, hosts_file="one\n")[1]


def test_a_secrets_source_is_bound_only_while_it_has_that_content(driver, folder):
    (source := folder / "source").write_text("one\n")
    source.chmod(0o644)
    script = "cat /secret; while grep -q one /secret; do sleep 0.05; done; cat /secret"
    driver.start("a", script, lasting_root="r", files=[secret("one\n", source=str(source))])
    wait_until(lambda: driver.logs("a"), "its first reading")
    source.write_text("two\n")
    assert (driver.exit_of("a")["code"], driver.logs("a").split()[0]) == (0, "one")
    driver.call("destroy", id="a")
    assert driver.run("b", script, lasting_root="r", files=[secret("3", source=str(source))]) == (0, "33")


def test_a_log_that_a_power_cut_tore_does_not_hide_the_next_runs(driver):
    driver.run("a", COUNT, lasting_root="r")
    log = driver.engine.folder / "data/containers" / driver.containers()[0] / "local-logs/container.log"
    # The engine reports the damage only some of the time.
    for run in range(2, 6):
        log.write_bytes(log.read_bytes()[:-7])
        assert driver.run(f"n{run}", COUNT, lasting_root="r") == (run, f"run {run}\nend")


@EITHER
def test_a_borrower_follows_its_lender_to_later_runs_and_to_another_root(make_driver, local):
    driver = make_driver(local=local)
    show = "for it in net pid ipc; do readlink /proc/self/ns/$it; done"
    for number, (root, runs) in enumerate([("one", 1), ("one", 2), ("two", 1)]):
        lender = f"lender{number}"
        driver.start(lender, f"echo shared >/dev/shm/file; {show}; {SLEEP}", lasting_root=root)
        wait_until(lambda: "ipc" in driver.logs(lender), "its namespaces")  # noqa: B023
        fields = {"network_of": lender, "pid_of": lender, "ipc_of": lender, "lasting_root": "borrower"}
        script = f"{show}; cat /dev/shm/file; {COUNT}"
        assert driver.run(f"b{number}", script, **fields) == (runs, f"{driver.logs(lender)}shared\nrun {runs}\nend")
        driver.call("destroy", id=lender)
    assert len(driver.containers()) == 3
    with pytest.raises(RefusalError, match="there is no instance lender2"):
        driver.start("late", script, **fields)


def test_a_root_joins_networks_that_were_made_anew(make_driver):
    driver = make_driver(local=False)
    networks = [{"project": "shop", "name": name, "aliases": ["app"]} for name in ("front", "back")]
    for name in "ab":
        script = "ip -o -4 address | grep -c eth; ping -c1 app >/dev/null"
        assert driver.run(name, script, lasting_root="r", networks=networks) == (0, "2\n")
        wait_until(lambda: driver.owner not in driver.engine.docker("network", "ls").stdout, "the networks to go")


def test_as_pid_1_a_workload_sees_what_it_would_under_plain_docker(driver):
    script = (
        "echo $$; grep -E '^(Sig[BI]|Cap|NoNew|Seccomp:|Umask|Groups)' /proc/1/status; ls /proc/1/fd; "
        "env | sort; hostname; cat /proc/sys/kernel/domainname; stat -c %a /private /new; "
        "cut -d' ' -f2,4 /proc/mounts | grep -v '^/.berth' | cut -d, -f1 | sort"
    )
    flags = ["--network=none", "-happ", "--domainname=lan", "-eOF_IMAGE", "-ePATH=/bin", "-u5", "--group-add=44"]
    plain = driver.engine.docker(
        "run", "--rm", *flags, "--tmpfs=/private", "--tmpfs=/new", driver.image, "sh", "-c", script
    )
    fields = {"no_init": True, "new_privileges": True, "hostname": "app", "domain_name": "lan", "lasting_root": "r"}
    fields |= {"user": "5", "group_add": ["44"], "tmpfs": [{"target": "/private"}, {"target": "/new"}]}
    assert plain.stdout.startswith("1\n")
    assert "700\n1777\n" in plain.stdout
    for name in "ab":
        assert driver.run(name, script, **fields) == (0, plain.stdout)


def test_a_subpath_is_all_that_is_seen_of_its_volume_and_no_link_leads_out(driver):
    fill = "cd /v; mkdir part empty; echo in >part/file; ln -s part near; ln -s /etc far; ln -s ../../.. up"
    assert driver.run("fill", fill, volumes=[volume("/v")])[0] == 0
    mounts = [
        volume("/new/part", subpath="near"),
        volume("/one", subpath="part/file", read_only=True),
        volume("/seeded", subpath="empty"),
    ]
    fields = {"volumes": mounts, "read_only_root": True, "working_dir": "/new/part", "lasting_root": "r"}
    script = "cat file key /one /seeded/file; find /.berth/*/ -mindepth 1; touch made && ! touch /one 2>/dev/null"
    for name in "ab":
        done = driver.run(name, script, files=[secret("key\n", target="/new/part/key")], **fields)
        assert done == (0, "in\nkey\nin\nfrom the image\n")

    for name, cause in [("far", "leads out"), ("up", "leads out"), ("none", "No such")]:
        with pytest.raises(RefusalError, match=f'volume data: .*subpath "{name}".* {cause}'):
            driver.start(name, "true", volumes=[volume("/v", subpath=name)])
        assert not driver.exit_of(name)["started"]
        driver.call("destroy", id=name)
    driver.call("root.remove", root="r")
    driver.call("volume.remove", project="shop", name="data")


def test_a_volume_that_is_removed_or_half_imported_takes_an_idle_roots_container_with_it(driver, folder):
    fields, script = {"lasting_root": "r", "volumes": [volume("/v")]}, f"ls /v; touch /v/old; {COUNT}"
    driver.run("a", script, **fields)
    (folder / "backend/volumes/notes/shop data").write_text("unfinished")
    driver.start("b", script, **fields)
    assert (driver.exit_of("b")["code"], driver.logs("b")) == (1, "run 1\nend")
    with pytest.raises(RefusalError, match="stop its service"):
        driver.call("volume.remove", project="shop", name="data")
    driver.call("destroy", id="b")
    driver.call("volume.remove", project="shop", name="data")
    assert driver.containers() == []


def test_an_empty_bind_is_seeded_once_and_leaves_no_volume(driver, folder):
    before = driver.engine.docker("volume", "ls", "-q").stdout
    binds = [{"source": str(source := folder / "a,b"), "target": "/seeded", "create": True, "seed": True}]
    assert driver.run("a", "cat /seeded/file", read_only_binds=binds) == (0, "from the image\n")
    assert (source.stat().st_uid, source.stat().st_mode & 0o777) == (7, 0o750)
    (source / "file").rename(source / "mine")
    assert driver.run("b", "ls /seeded", binds=binds, lasting_root="r") == (0, "mine\n")
    (source / "mine").unlink()
    assert driver.run("c", "ls /seeded", binds=binds, lasting_root="r") == (0, "")
    assert driver.engine.docker("volume", "ls", "-q").stdout == before


def test_the_other_settings_show_from_inside(driver):
    script = (
        "cat /proc/self/oom_score_adj; grep Cpus_allowed_list /proc/self/status; ls /dev/more; "
        "grep ' /t ' /proc/mounts; for it in pid ipc uts; do readlink /proc/self/ns/$it; done"
    )
    fields = {"oom_score_adj": 300, "cpuset": "0", "pid_host": True, "ipc_host": True, "uts_host": True}
    tmpfs = [{"target": "/t", "percent": 10, "mode": 0o711, "flags": ["noatime", "ro"]}]
    devices = [{"source": "/dev/net", "target": "/dev/more", "access": "rw"}]
    _, said = driver.run("a", script, tmpfs=tmpfs, devices=devices, hostname="app", **fields)
    score, cpus, device, mount, *namespaces = said.splitlines()
    assert (score, cpus.split()[1], device) == ("300", "0", "tun")
    options = dict(option.partition("=")[::2] for option in mount.split()[3].split(","))
    memory = int(Path("/proc/meminfo").read_text().split()[1])
    assert (options["ro"], options["noatime"], options["mode"]) == ("", "", "711")
    assert int(options["size"][:-1]) == pytest.approx(memory / 10, rel=0.01)
    assert namespaces == [str(Path(f"/proc/self/ns/{it}").readlink()) for it in ("pid", "ipc", "uts")]

    for name in "bc":
        assert driver.run(name, "echo said", no_log=True, lasting_root="r") == (0, "")
    with pytest.raises(RefusalError, match='unknown flag "bind,ro"'):
        driver.start("d", "true", tmpfs=[{"target": "/t", "flags": ["bind,ro"]}])
