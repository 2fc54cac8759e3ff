# SPDX-License-Identifier: Apache-2.0
"""What is particular to a local Docker engine. The tests of projects and image cases run on one too."""

import json
import signal
import threading
import time

import pytest

from harness.checks import assert_one_line
from harness.engine import Engine, Proxy
from harness.images import Image
from harness.processes import PATIENCE, wait_until
from harness.projects import WEB, Project, check, service
from harness.registries import Registry, password_auth, sign_in
from oci_cases import file

pytestmark = pytest.mark.other_backend

NODE, OUTSIDE = "192.0.2.1", "192.0.2.2"
ON_DOCKER = {"x-berth": {"backend": "docker"}}
COUNTED = {"volumes": [".:/m"], **ON_DOCKER}


@pytest.fixture
def make_mixed(make_node, busybox, folder, closing, request):
    """A project on a node with both backends, and an engine in the same network namespace."""

    def make(start_engine=True, proxied=False, **settings):
        config = {"compute": {"allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}}
        node = make_node()
        node.engine = closing(Engine(folder / "engine", node.namespace, **settings))
        node.proxy = closing(Proxy(node.engine, folder / "proxy.sock")) if proxied else None
        node.docker_host = (node.proxy or node.engine).host
        node.configure(**config)
        request.addfinalizer(node.end_work)
        if start_engine:
            node.engine.start()
        node.start().berth("image", "import", busybox, "busybox")
        return Project(node, "shop")

    return make


def run(node, script, *flags, **options):
    return node.sh(script, "--backend", "docker", *flags, **options)


def await_exactly_the_wanted(shop):
    def exact():
        wanted = {row["instance"]: row["state"] for row in shop.ps() if row["backend"] == "docker"}
        return set(wanted.values()) == {"running"} and shop.node.engine.containers() == wanted

    wait_until(exact, "exactly the wanted containers")


def test_an_absent_engine_is_named_and_joins_when_it_appears(make_mixed):
    node = make_mixed(start_engine=False).node
    status = node.await_backend("docker", "unavailable")
    assert f"{node.engine.socket}: No such file" in status["reason"]
    assert_one_line(run(node, "true", check=False), "docker is unavailable", "start dockerd", code=125)
    node.engine.start()
    node.await_backend("docker", "ready")
    assert run(node, "echo ran").stdout == "ran\n"
    assert (node.sh("true").returncode, node.last_job()["backend"]) == (0, "native")


def test_both_backends_share_names_and_keep_their_traffic_under_dockers_firewall(make_mixed, peer, serve):
    shop = make_mixed()
    node = shop.node.namespace
    node.connect_to(peer, NODE, OUTSIDE)
    serve(peer, 80, lambda _: (200, {}, b""), host=OUTSIDE)
    shop.apply({"native": service(WEB, ports=["8080:80"]), "docker": service(WEB, ports=["8081:80"], **ON_DOCKER)})
    other = Project(shop.node, "other")
    other.apply({"a": service(), "b": service(**ON_DOCKER)})

    def check_traffic():
        assert "-P FORWARD DROP" in node.run("iptables", "-S").stdout
        assert (shop.reaches("native", "docker"), shop.reaches("docker", "native")) == (True, True)
        for row in shop.ps():
            assert shop.reaches(row["name"], OUTSIDE)
            assert peer.answers(NODE, row["ports"][0]["published"])
            assert not any(other.reaches(name, target) for name in "ab" for target in (row["name"], row["ip"]))

    check_traffic()
    node.run("iptables", "-F", "DOCKER-USER")
    wait_until(lambda: peer.answers(NODE, 8080), "the exemption to be put back")
    check_traffic()
    assert node.run("iptables", "-S", "DOCKER-USER").stdout.count("ACCEPT") == 1

    # What Docker keeps to itself stays so.
    engine = shop.node.engine
    image = engine.docker("images", "-q").stdout.strip()
    theirs = engine.docker("run", "-d", "-p", "8082:80", image, "sh", "-c", WEB.replace("$$", "$")).stdout.strip()
    engine.docker("exec", "-d", theirs, "httpd", "-p", "81", "-h", "/www")
    address = engine.docker("inspect", "-f", "{{.NetworkSettings.IPAddress}}", theirs).stdout.strip()
    wait_until(lambda: node.answers(address, 81), "their server")
    assert (shop.reaches("native", f"{NODE}:8082"), shop.reaches("native", f"{address}:81")) == (True, False)

    shop.node.end_work()
    shop.node.stop()
    assert "ACCEPT" not in node.run("iptables", "-S", "DOCKER-USER").stdout


def test_killing_the_daemon_at_each_step_of_a_start_ends_with_exactly_the_wanted_containers(make_mixed):
    shop = make_mixed(proxied=True)
    services = {}
    steps = [
        ("/create", "before"),
        ("/create", "after"),
        ("/start", "before"),
        ("/start", "after"),
        ("/create", "late"),
    ]
    for number, (path, when) in enumerate(steps):
        reached, go_on = threading.Event(), threading.Event()

        def hold(call, path=path, when=when, reached=reached, go_on=go_on):
            if call.matches(f"^POST .*/containers.*{path}") and not reached.is_set():
                call.answered = True
                if when == "after":
                    call.rehearse()
                reached.set()
                if go_on.wait(PATIENCE) and when == "late":
                    call.rehearse()

        shop.node.proxy.script = hold
        services[f"s{number}"] = service(f"echo s{number} >>/m/runs; sleep 600", **COUNTED)
        shop.apply(services, wait=False)
        assert reached.wait(PATIENCE)
        shop.node.stop(signal.SIGKILL)
        shop.node.start()
        await_exactly_the_wanted(shop)
        go_on.set()
    # As the engine would make it from a request that arrived after its instance was destroyed.
    owner = shop.node.http("GET", "/api/nodes")[1][0]["id"]
    spent = next(shop.node.data.glob("backends/docker/instances/spent/*")).name
    image = shop.node.engine.docker("images", "-q").stdout.strip()
    late = ["create", "--name", f"berth-{owner}-{spent}", "-l", f"berth.owner={owner}", "-l", "berth.root=r", image]
    shop.node.engine.docker(*late)
    wait_until(lambda: spent not in shop.node.engine.containers(), "it to go, before the next probe", PATIENCE / 4)
    shop.node.stop()
    shop.node.engine.docker(*late)
    shop.node.start()
    await_exactly_the_wanted(shop)
    assert (shop.folder / "runs").read_text().split() == list(services)


@pytest.mark.parametrize(
    ("how", "live_restore"), [(signal.SIGTERM, False), (signal.SIGKILL, False), (signal.SIGKILL, True)]
)
def test_restarting_the_engine_ends_with_exactly_the_wanted_containers(make_mixed, how, live_restore):
    shop = make_mixed(**{"live-restore": live_restore})
    app = service("echo up; echo up | tee -a /own >>/m/runs; sleep 600", restart="always", scale=2, **COUNTED)
    shop.apply({"app": app})
    before = shop.ps()
    shop.node.engine.stop(how)
    shop.node.await_backend("docker", "unavailable")
    if how == signal.SIGKILL:
        assert [row["ip"] for row in shop.await_rows("app", state="unknown")] == [row["ip"] for row in before]
    shop.node.engine.start()
    await_exactly_the_wanted(shop)
    runs = 2 if live_restore else 4
    wait_until(lambda: shop.berth("logs", "app").stdout == "up\n" * runs, "every instance's log")
    assert (shop.folder / "runs").read_text() == "up\n" * runs
    assert (shop.ps() == before) == live_restore
    assert shop.sh("app", "cat /own").stdout == "up\n" * (runs // 2)


def test_killing_the_daemon_at_each_step_of_a_restart_keeps_the_container_and_each_line_once(make_mixed):
    shop = make_mixed(proxied=True)
    script = "echo >>/count; echo $$$$ $$(wc -l </count); until rm /crash 2>/dev/null; do sleep 0.05; done; exit 3"
    shop.apply({"app": service(script, restart="always", init=None, stop_grace_period="0s", **ON_DOCKER)})
    container, said = shop.node.engine.docker("ps", "-q").stdout, "1 1\n"
    steps = [(r"/rename.*\.ended$", False), (r"/rename[^.]*$", True), ("/start", True)]
    for run_number, (step, sent) in enumerate(steps, 2):
        reached = threading.Event()

        def hold(call, step=step, sent=sent, reached=reached):
            if call.matches(f"^POST .*/containers/[^/]*{step}") and not reached.is_set():
                call.answered = True
                if sent:
                    call.rehearse()
                shop.node.process.kill()
                reached.set()

        shop.node.proxy.script = hold
        shop.node.engine.docker("exec", container.strip(), "touch", "/crash", check=False)
        assert reached.wait(PATIENCE)
        shop.node.stop(signal.SIGKILL)
        shop.node.start()
        await_exactly_the_wanted(shop)
        said += f"1 {run_number}\n"
        wait_until(lambda: f"1 {run_number}" in shop.berth("logs", "app").stdout, "its line")  # noqa: B023
        assert shop.berth("logs", "app").stdout == said
    assert shop.node.engine.docker("ps", "-q").stdout == container
    shop.berth("down")
    wait_until(lambda: shop.node.engine.containers() == {}, "the container to go")


def test_while_the_engine_is_stalled_nothing_is_freed_or_repeated_and_native_work_goes_on(make_mixed):
    shop = make_mixed()
    app = service(
        "echo up >>/m/runs; sleep 600",
        restart="always",
        volumes=[".:/m", "data:/data"],
        healthcheck=check("true"),
        **ON_DOCKER,
    )
    shop.apply({"app": app}, volumes={"data": None})
    before = shop.one("app")
    shop.node.engine.process.send_signal(signal.SIGSTOP)
    try:
        started = time.monotonic()
        addresses = {shop.node.sh("hostname -i").stdout.strip() for _ in range(10)}
        Project(shop.node, "other").apply({"db": service(volumes=["/data"])})
        assert time.monotonic() - started < 5
        wait_until(lambda: shop.one("app")["state"] == "unknown", "the doubt to show", 2 * PATIENCE)
        assert (shop.one("app")["ip"], before["ip"] in addresses) == (before["ip"], False)
        assert ("data", "docker", True) in [
            (row["name"], row["backend"], row["in_use"]) for row in shop.node.json("volume", "ls")
        ]
        partial = shop.berth("logs", "app", check=False)
        assert (partial.returncode, "may be missing" in partial.stderr) == (1, True)
    finally:
        shop.node.engine.process.send_signal(signal.SIGCONT)
    shop.await_rows("app", state="running", health="healthy", instance=before["instance"])
    assert (shop.folder / "runs").read_text() == "up\n"


def test_two_nodes_and_a_person_share_an_engine(make_mixed, make_node, busybox):
    shop = make_mixed()
    engine = shop.node.engine
    second = make_node(docker_host=engine.host, compute={"allow_compute_exec": True}).start()
    second.berth("image", "import", busybox, "busybox")
    twin = Project(second, "shop")
    for project in (shop, twin):
        project.apply({"app": service(volumes=["data:/data"], **ON_DOCKER)}, volumes={"data": None})
    shop.sh("app", "touch /data/mine")
    assert twin.sh("app", "ls /data").stdout == ""

    # Theirs takes the very name of one of ours.
    ours = engine.docker("ps", "-f", f"name={shop.one('app')['instance']}", "--format", "{{.Names}} {{.Image}}")
    name, image = ours.stdout.split()
    shop.node.stop()
    engine.docker("rm", "-f", name)
    engine.docker("run", "-d", "--network", "none", "--name", name, image, "sleep", "600")
    shop.node.start()
    assert "removed from the engine" in shop.await_rows("app", state="lost")[0]["reason"]
    shop.berth("down")
    shop.berth("volume", "rm", "data")
    assert engine.containers() == {name: "running", twin.one("app")["instance"]: "running"}
    assert len(second.json("volume", "ls")) == 1
    second.end_work()


def test_a_container_that_someone_starts_again_runs_nothing(make_mixed):
    shop = make_mixed()
    shop.apply({"app": service("echo up >>/m/runs; sleep 600", **COUNTED)})
    container = shop.node.engine.docker("ps", "-q").stdout.strip()
    shop.node.stop()
    shop.node.engine.docker("restart", "-t", "1", container)
    assert shop.node.engine.docker("wait", container).stdout == "125\n"
    assert (shop.folder / "runs").read_text() == "up\n"


def test_berths_image_runs_whatever_the_engine_calls_by_that_name(make_mixed, folder):
    node = make_mixed().node
    theirs = Image([file("who", "theirs")], script="cat /who; echo $SET", Env=["PATH=/bin", "SET=!"]).save(
        folder / "theirs.tar"
    )
    node.namespace.run(
        "skopeo",
        "--insecure-policy",
        "copy",
        "--dest-daemon-host",
        node.engine.host,
        f"oci-archive:{theirs}",
        "docker-daemon:app:latest",
    )
    app = ["run", "--backend", "docker", "--pull", "never", "app"]
    assert node.berth(*app).stdout == "theirs!\n"
    node.berth("image", "import", Image([file("who", "ours")], script="cat /who").save(folder / "ours.tar"), "app")
    assert node.berth(*app).stdout == "ours"

    node.berth("image", "rm", "app")
    node.berth("image", "prune")
    node.stop()
    node.start()
    wait_until(lambda: node.engine.docker("images", "--format", "{{.Repository}}").stdout == "app\n", "our copy to go")
    assert node.berth(*app).stdout == "theirs!\n"


def test_the_engine_pulls_one_tag_with_the_clients_credentials(make_mixed, folder):
    node = make_mixed().node
    public = Registry(node.namespace, folder, 5000)
    private = Registry(node.namespace, folder, 5001, auth=password_auth(folder))
    for tag in ("latest", "other"):
        public.push(Image(script=f"echo {tag}").save(folder / "app.tar"), f"app:{tag}")
    app = ["run", "--backend", "docker", f"{private.address}/app"]
    assert_one_line(node.berth(*app, check=False), "cannot pull", "no basic auth credentials", code=125)
    sign_in(node, private.address)
    assert node.berth(*app).stdout == "latest\n"
    assert node.engine.docker("images", "--format", "{{.Tag}}").stdout == "latest\n"
    assert [image["name"] for image in node.json("image", "ls")] == ["docker.io/library/busybox:latest"]


def test_running_out_of_memory_is_told_from_a_kill(make_mixed):
    node = make_mixed().node
    # The engine forgets the kernel's word if it hears of the container's end first.
    for script, outcome in [("tail /dev/zero || { sleep 1; exit 137; }", "oom_killed"), ("kill -9 $$", "exited")]:
        assert run(node, script, "-m", "16m", check=False).returncode == 137
        assert node.last_job()["outcome"] == outcome


def test_a_start_that_is_repeated_or_whose_image_has_just_gone_runs_once(make_mixed):
    node = make_mixed(proxied=True).node
    seen = []

    def repeat(call):
        if call.matches("^POST .*/containers.*/(create|start)"):
            seen.append(call.rehearse())

    def remove_image(call):
        if call.matches("^POST .*/containers/create") and 404 not in seen:
            node.engine.docker("rmi", "-f", node.engine.docker("images", "-q").stdout.strip())
            seen.append(call.rehearse())

    # The engine answers the second create with 409, and the second start with 304.
    for node.proxy.script in (repeat, remove_image):
        assert run(node, "echo ran").stdout == "ran\n"
        wait_until(lambda: node.engine.containers() == {}, "the container to go")
    assert seen == [201, 204, 404]


def test_the_api_version_is_negotiated_again_and_events_need_no_retired_field(make_mixed):
    node = make_mixed(proxied=True).node
    for offered, oldest, expected in [(45, 24, 45), (53, 44, 52), (70, 60, 70)]:

        def newer(call, offered=offered, oldest=oldest):
            if call.matches("/_ping"):
                call.answer(200, b"OK", f"Api-Version: 1.{offered}\r\n")
            elif not oldest <= int(call.matches(r"/v1\.(\d+)/")[1]) <= offered:
                call.answer(400, json.dumps({"message": "client version is too old"}).encode())
            else:
                call.data = call.data.replace(call.matches(r"/v1\.\d+/")[0].encode(), b"/v1.41/", 1)
                if call.matches("/events"):
                    call.edit = lambda piece: [piece.replace(b'"status":', b'"gone_1":').replace(b'"id":', b'"g2":')]

        node.engine.stop()
        node.await_backend("docker", "unavailable")
        node.proxy.script = newer
        node.engine.start()
        node.await_backend("docker", "ready")
        wait_until(lambda: any(f"/v1.{expected}/events" in line for line in node.proxy.lines), "the event stream")  # noqa: B023
        # Without its event, the end would wait ten seconds for the next listing.
        assert run(node, "sleep 0.5; echo ran", timeout=6).stdout == "ran\n"
        assert f"/v1.{expected}/" in [line for line in node.proxy.lines if "/start" in line][-1]

    node.end_work()
    node.proxy.script = lambda call: call.answer(200, b"OK", "Api-Version: 1.40\r\n")
    node.stop()
    assert "1.41 (Docker 20.10) is the oldest" in node.start().await_backend("docker", "unavailable")["reason"]


def test_errors_inside_a_200_and_frames_cut_anywhere(make_mixed):
    node = make_mixed(proxied=True).node

    def trickle(piece):
        for byte in piece:
            time.sleep(0.0005)
            yield bytes([byte])

    def script(call):
        if call.matches("/images/create"):
            call.answer(200, b'{"status":"Pulling"}\r\n{"errorDetail":{"message":"the disk is full"}}\r\n')
        if call.matches("/attach|/logs"):
            call.edit = trickle

    node.proxy.script = script
    assert_one_line(
        node.berth("run", "--backend", "docker", "127.0.0.1:9/app", check=False), "the disk is full", code=125
    )
    for flags, expected in [([], (b"out\nend", b"err\n")), (["-t"], (b"out\r\nerr\r\nend", b""))]:
        done = run(node, "echo out; echo err >&2; printf end", *flags, text=False)
        logged = node.berth("logs", node.last_job()["id"], text=False)
        assert (done.stdout, done.stderr) == (logged.stdout, logged.stderr) == expected

    node.proxy.script = lambda call: call.matches("/logs") and call.answer(200, b"\3\0\0\0\0\0\0\7damaged")
    assert run(node, "exit 4", check=False).returncode == 4
    assert "the engine says: damaged" in node.log.read_text()


@pytest.mark.other_backend
def test_podmans_socket_is_unavailable_with_the_reason(make_node, folder, peer):
    socket = folder / "podman.sock"
    # It keeps state in these places whatever it is told, and refuses hybrid cgroups.
    private = (
        'for it in /run /dev/shm /var/lib; do mount -t tmpfs none $it; done; umount /sys/fs/cgroup/unified; exec "$@"'
    )
    podman = ["podman", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=file"]
    serve = ["--network-config-dir=/run/networks", "system", "service", "--time=0", f"unix://{socket}"]
    peer.start("unshare", "--mount", "sh", "-c", private, "sh", *podman, *serve, log=folder / "podman.log")
    wait_until(socket.exists, "Podman to listen")
    node = make_node(docker_host=f"unix://{socket}").start()
    wait_until(lambda: "Podman" in node.backend("docker")["reason"], "the probe's verdict")
    assert node.backend("docker")["state"] == "unavailable"
    assert_one_line(node.sh("true", "--backend", "docker", check=False), "is Podman", "log driver", code=125)
