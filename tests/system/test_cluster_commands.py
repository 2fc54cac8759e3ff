# SPDX-License-Identifier: Apache-2.0
"""The same commands and Compose files, against a controller."""

import json
import shutil
import signal
import subprocess

import pytest

from harness.checks import assert_one_line
from harness.images import Image
from harness.processes import wait_until
from harness.projects import WEB, Project, check, service, web_server

DATA = {"volumes": {"data": {}, "more": {}}}


def test_jobs_run_on_nodes_with_their_streams_and_codes(cluster):
    controller = cluster.start(2).controller
    done = controller.sh("cat; echo warning >&2; exit 3", "-i", input="hello\n", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "hello\n", "warning\n")
    job = controller.last_job()
    assert (job["outcome"], job["backend"]) == ("exited", "native")
    assert controller.berth("logs", job["id"]).stdout == "hello\n"
    assert len(controller.sh("head -c 3000000 /dev/zero").stdout) == 3_000_000
    assert controller.berth("run", "busybox", "absent", check=False).returncode == 127
    assert controller.sh("sleep 60", "--timeout", "100ms", check=False).returncode == 124
    for node in cluster.nodes:
        controller.sh("true", "--node", node.id)
        assert controller.last_job()["node"] == node.id
    assert_one_line(controller.sh("true", "--isolation", "vm", check=False), "no node fits", "weaker than vm", code=125)
    assert_one_line(controller.sh("true", "-v", "/etc:/host:ro", check=False), "--node", code=125)
    cluster.await_instances(0)


def test_scopes_hold_across_nodes_and_restarts(cluster):
    controller = cluster.start(2, jobs={"scopes": {"ci": {"concurrency": 1, "daily_budget": 3}}}).controller
    first = controller.detach("sleep 600", "--scope", "ci", "--idempotency-key", "one")
    second = controller.detach("echo second", "--scope", "ci")
    controller.stop(signal.SIGKILL)
    controller.start()
    assert controller.detach("sleep 600", "--scope", "ci", "--idempotency-key", "one") == first
    assert [job["outcome"] for job in controller.json("jobs")][1] == "queued"
    assert_one_line(
        cluster.node_of(controller.job(first)).berth("abort", controller.job(first)["instance"], check=False),
        "abort it there",
    )
    controller.berth("abort", first)
    assert controller.job(first)["outcome"] == "aborted"
    assert controller.wait(second)["outcome"] == "exited"
    assert controller.berth("run", "--scope", "ci", "busybox", "absent", check=False).returncode == 127
    controller.sh("true", "--scope", "ci")
    assert_one_line(controller.sh("true", "--scope", "ci", check=False), "daily budget of 3", code=125)
    scope = next(row for row in controller.json("scopes") if row["name"] == "ci")
    assert (scope["running"], scope["daily_spent"]) == (0, 3)


def test_a_job_waits_for_room(cluster):
    cluster.add_node(compute={"capacity": {"memory": "100m"}})
    controller = cluster.start().controller
    first, second = controller.detach("sleep 600", "-m", "64m"), controller.detach("true", "-m", "64m")
    assert "too little capacity" in controller.job(second)["reason"]
    assert_one_line(controller.sh("true", "-m", "200m", check=False), "too little capacity", code=125)
    controller.berth("abort", first)
    assert controller.wait(second)["exit_code"] == 0


@pytest.mark.parametrize("volumes", [[], ["/data"]])
def test_an_update_that_cannot_fit_stops_nothing(cluster, volumes):
    cluster.add_node(compute={"capacity": {"memory": "100m"}})
    controller, shop = cluster.start().controller, cluster.shop
    shop.apply({"app": service(mem_reservation="30m", volumes=volumes)})
    before, job = shop.one("app")["instance"], controller.detach("sleep 600", "-m", "50m")
    larger = {"app": service(mem_reservation="80m", volumes=volumes)}
    assert "too little capacity" in shop.apply(larger, "--wait-timeout", "1s", check=False).stderr
    assert [(row["instance"], row["state"]) for row in shop.ps()] == [(before, "running")]
    controller.berth("abort", job)
    wait_until(lambda: [row["state"] for row in shop.ps() if row["instance"] != before] == ["running"], "the update")


def test_services_have_logs_exec_secrets_and_a_port_on_each_node(cluster):
    shop = cluster.start(3).shop
    (shop.folder / "token").write_text("hush")
    (shop.folder / "web.env").write_text("VERSION=1\n")
    web = service(f"echo up $$(hostname); {WEB}", ports=["8080:80"], secrets=["token"], env_file="web.env", scale=2)
    shop.apply({"web": {**web_server(), **web}}, secrets={"token": {"file": "token"}})
    rows = shop.ps()
    hosts = [cluster.node_of(row) for row in rows]
    for node in cluster.nodes:
        assert cluster.controller.namespace.answers(node.address, 8080) == (node in hosts)
    assert shop.sh("web", "cat /run/secrets/token; echo $VERSION").stdout == "hush1\n"
    assert shop.sh("web", "cat; exit 4", "-i", "--replica", "2", input="in", check=False).stdout == "in"
    assert shop.sh("web", "exit 4", check=False).returncode == 4
    assert sorted(shop.berth("logs", "web").stdout.splitlines()) == sorted(f"up {row['instance']}" for row in rows)
    assert {row["node"] for row in cluster.controller.json("stats")} == {node.id for node in hosts}
    assert "hush" not in json.dumps(cluster.controller.json("audit"))

    follower = cluster.controller.spawn("logs", "-f", "--replica", "1", "web", text=True)
    assert follower.stdout.readline() == f"up {rows[0]['instance']}\n"
    shop.berth("restart", "--replica", "1", "web")
    restarted = shop.await_rows("web", state="running")
    assert [(row["node"], row["restarts"]) for row in restarted] == [(hosts[0].id, 0), (hosts[1].id, 0)]
    assert [new["instance"] == old["instance"] for new, old in zip(restarted, rows, strict=True)] == [False, True]
    assert follower.stdout.readline() == f"up {rows[0]['container']}\n"
    shop.berth("stop", "web")
    assert follower.communicate(timeout=20) == ("", "")
    assert [row["state"] for row in shop.ps()] == ["stopped"] * 2
    shop.berth("start", "web")
    assert [row["decision"] for row in shop.await_rows("web", state="running")] == [row["decision"] for row in rows]

    for edit in (["stop", "web"], ["rm", "web"], ["apply", "-f", shop.file]):
        assert_one_line(hosts[0].berth("-p", "shop", *edit, check=False), "placed here by a controller")
    shop.berth("down")
    assert shop.ps() == []
    cluster.await_instances(0)


def test_instances_are_shown_stopped_and_unloaded_by_id(cluster):
    shop, controller = cluster.start(1).shop, cluster.controller
    shop.apply({"web": service(), "bad": service("exit 7")}, wait=False)
    (bad,), (web,) = shop.await_rows("bad", state="failed"), shop.await_rows("web", state="running")
    cluster.nodes[0].process.send_signal(signal.SIGSTOP)
    status = controller.json("instance", "status", bad["instance"])
    cluster.nodes[0].process.send_signal(signal.SIGCONT)
    assert status.items() >= {"state": "failed", "restarts": 0, "reschedules": 0, "has_error": True}.items()
    assert "code 7" not in json.dumps(status)
    controller.berth("instance", "stop", web["instance"])
    assert (
        controller.json("instance", "status", web["instance"][:8]).items()
        >= {"state": "stopped", "has_error": False}.items()
    )
    controller.berth("instance", "start", web["instance"])
    (started,) = shop.await_rows("web", state="running")
    controller.berth("instance", "unload", started["instance"])
    assert_one_line(controller.berth("instance", "status", web["decision"], check=False), "no instance")
    chained = [entry["event"] for entry in controller.json("audit") if entry.get("decision") == web["decision"]]
    assert chained == ["place", "stop", "start", "unload"]


def test_updates_roll_and_a_bad_one_halts(cluster):
    shop = cluster.start(2).shop

    def web(version, script=WEB, **keys):
        return {
            "web": service(script, environment={"VERSION": version}, healthcheck=check("test -e /www"), scale=3, **keys)
        }

    shop.apply(web("1"))
    before = shop.ps()
    assert shop.apply(web("1", restart="always", ports=["8080:80"])).stdout == "web: change\n"
    assert [row["instance"] for row in shop.ps()] == [row["instance"] for row in before]
    assert all(cluster.controller.namespace.answers(node.address, 8080) for node in cluster.nodes)
    shop.apply(web("2", restart="always"))
    updated = shop.ps()
    assert [row["node"] for row in updated] == [row["node"] for row in before]
    assert {shop.sh("web", "echo $VERSION", "--replica", n).stdout for n in (1, 2, 3)} == {"2\n"}
    assert "code 9" in shop.apply(web("3", "exit 9", restart="always"), check=False).stderr
    wait_until(lambda: [row["state"] for row in shop.ps()].count("failed") == 1, "the bad version to be stopped")
    assert [row["instance"] for row in shop.ps() if row["state"] == "running"] == [row["instance"] for row in updated]
    cluster.await_instances(3)


def test_dependencies_are_waited_for_across_nodes(cluster):
    shop, (first, second) = cluster.start(2).shop, cluster.nodes
    db = service(healthcheck=check("test -e /ready", retries=1000), **{"x-berth": {"node": first.id}})
    web = service(depends_on={"db": {"condition": "service_healthy"}}, **{"x-berth": {"node": second.id}})
    shop.apply({"db": db, "web": web}, wait=False)
    shop.await_rows("db", state="running")
    shop.await_rows("web", state="pending", reason="waiting for db to be healthy")
    shop.sh("db", "touch /ready")
    shop.await_rows("web", state="running", node=second.id)


def test_a_tag_is_resolved_once_for_a_deployment(cluster, folder):
    shop, controller = cluster.start(2).shop, cluster.controller
    shop.apply({"web": service(scale=1)})
    old = controller.json("image", "ls")[0]["digest"]
    controller.berth("image", "import", Image(script="echo new").save(folder / "new.tar"), "busybox")
    controller.berth("image", "prune")
    first = cluster.node_of(shop.one("web"))
    controller.berth("nodes", "drain", first.id)
    (other,) = (node for node in cluster.nodes if node is not first)
    shop.await_rows("web", state="running", node=other.id)
    assert [image["digest"] for image in other.json("image", "ls")] == [old]


def test_volumes_keep_their_services_together_and_at_home(cluster):
    shop, controller = cluster.start(3).shop, cluster.controller
    services = {
        "a": service(volumes=["data:/data"], scale=2),
        "b": service(volumes=["more:/more"]),
        "c": service(volumes=["data:/data", "more:/more"]),
    }
    shop.apply(services, **DATA)
    (home,) = {row["node"] for row in shop.ps()}
    shop.sh("a", "echo kept >/data/file")
    assert_one_line(shop.berth("volume", "rm", "data", check=False), "in use")
    assert_one_line(controller.berth("nodes", "rm", home, check=False), "holds a volume")
    shop.berth("down")
    controller.stop(signal.SIGKILL)
    controller.start()
    assert {(row["name"], row["node"], row["in_use"]) for row in controller.json("volume", "ls")} == {
        ("data", home, False),
        ("more", home, False),
    }
    other = next(node for node in cluster.nodes if node.id != home)
    elsewhere = service(volumes=["data:/data"], **{"x-berth": {"node": other.id}})
    assert_one_line(shop.apply({"a": elsewhere}, check=False, **DATA), f"volumes are on {home}")
    assert shop.berth("run", "-v", "data:/data", "busybox", "cat", "/data/file").stdout == "kept\n"

    tar = shop.berth("volume", "export", "data", text=False).stdout
    assert b"kept\n" in tar
    shop.berth("volume", "rm", "data")
    assert_one_line(shop.berth("volume", "import", "data", input=tar.decode(), check=False), "--node")
    shop.berth("volume", "import", "--node", other.id, "data", input=tar, text=False)
    shop.apply({"a": service(volumes=["data:/data"])}, **DATA)
    assert (shop.one("a")["node"], shop.sh("a", "cat /data/file").stdout) == (other.id, "kept\n")


def test_a_nodes_own_project_is_adopted_with_its_instances_and_volumes(cluster):
    node = cluster.add_node().start()
    node.berth("image", "import", cluster.busybox, "busybox")
    own = Project(node, "shop")
    services = {"db": service(volumes=["data:/data"]), "web": service(scale=3), "old": service(environment=["V=1"])}
    own.apply(services, **DATA)
    own.sh("db", "echo kept >/data/file")
    before = {(row["name"], row["replica"]): row["instance"] for row in own.ps()}
    shop = cluster.start(1).shop
    assert shop.ps() == []

    services |= {"web": service(scale=2), "old": service(environment=["V=2"], healthcheck=check("true"))}
    assert set(shop.apply(services, **DATA).stdout.splitlines()) == {"db: adopt", "web: adopt", "old: adopt"}
    cluster.await_instances(4)
    after = {(row["name"], row["replica"]): row["instance"] for row in shop.ps()}
    assert {slot for slot in after if after[slot] == before[slot]} == {("db", 1), ("web", 1), ("web", 2)}
    assert shop.sh("db", "cat /data/file").stdout == "kept\n"
    assert shop.sh("old", "echo $V").stdout == "2\n"
    node.stop(signal.SIGKILL)
    node.start()
    shop.await_rows("db", state="running", instance=before["db", 1])


def test_a_node_that_joins_later_is_adopted_by_applying_again_and_updated_in_turn(cluster):
    node = cluster.add_node(compute={"capacity": {"memory": "60m"}}).start()
    node.berth("image", "import", cluster.busybox, "busybox")
    Project(node, "shop").apply({"web": service(scale=3, mem_reservation="20m")})
    node.stop()
    shop = cluster.start().shop
    web = {"web": service(scale=3, mem_reservation="20m", healthcheck=check("true"))}
    assert shop.apply(web, wait=False).stdout == "web: create\n"
    node.start()
    wait_until(lambda: "of its own" in shop.ps()[0]["reason"], "the node to be heard")
    assert shop.apply(web).stdout == "web: adopt\n"
    steps = [entry["event"] for entry in cluster.controller.json("audit") if entry["event"] in ("stop", "place")]
    assert steps == ["stop", "place"] * 3


def test_a_dry_run_shows_each_nodes_score_or_reasons_and_dispatches_nothing(cluster):
    near, far = (
        cluster.add_node(labels={"zone": "a", "disk": "ssd"}),
        cluster.add_node(labels={"zone": "b", "disk": "ssd"}),
    )
    small = cluster.add_node(compute={"capacity": {"memory": "10m"}})
    shop = cluster.start(peers=[near.peer(), far.peer(), small.peer(tier="discovered")]).shop
    deploy = {"placement": {"constraints": ["node.labels.disk == ssd"]}}
    web = {"web": service(mem_reservation="20m", deploy=deploy, **{"x-berth": {"prefer": {"zone": "b"}}})}
    shop.apply(web, "--dry-run", wait=False)  # It waits for the nodes to have joined.
    chain = cluster.controller.json("audit")
    ranking = json.loads(shop.apply(web, "--dry-run", "--json", wait=False).stdout)["placements"]["web"]
    assert [row["node"] for row in ranking] == [far.id, near.id, small.id]
    assert ranking[0]["score"] > ranking[1]["score"]
    for reason, phrase in zip(
        ranking[2]["reasons"], ["requires disk=ssd", "too little capacity", "tier discovered"], strict=True
    ):
        assert phrase in reason
    assert "requires disk=ssd; the node has too little" in shop.apply(web, "--dry-run", wait=False).stdout
    refused = shop.apply({"web": service(volumes=["/etc:/host:ro"])}, "--dry-run", wait=False, check=False)
    assert (refused.returncode, "x-berth.node" in refused.stderr) == (1, True)
    assert (shop.ps(), cluster.controller.json("audit")) == ([], chain)
    shop.apply(web)
    assert shop.one("web")["node"] == far.id


def test_capacity_and_ports_count_placements_in_flight(cluster):
    for _ in range(2):
        cluster.add_node(compute={"capacity": {"memory": "50m"}})
    shop = cluster.start().shop
    assert "too little capacity" in shop.apply({"web": service(mem_reservation="20m", scale=5)}, check=False).stderr
    assert cluster.await_instances(4) == [2, 2]
    assert cluster.controller.events("refused")[-1]["subject"] == "web"
    shop.apply({name: service(ports=["8080:80"]) for name in "abc"}, "--remove-orphans", wait=False)
    wait_until(lambda: sorted(row["state"] for row in shop.ps()) == ["pending", "running", "running"], "two to run")
    assert "port 8080/tcp is already published" in shop.one("c")["reason"]


def test_a_backend_that_is_not_advertised_is_hidden(cluster):
    cluster.add_node(cluster={"advertise": []})
    controller = cluster.start().controller
    assert_one_line(controller.sh("true", check=False), "offers no ready backend", code=125)
    assert controller.json("backends") == []


def test_the_controller_needs_no_root(cluster, folder):
    node, controller = cluster.add_node().start(), cluster.controller
    controller.configure(peers=[node.peer()])
    program = shutil.copy(controller.program, controller.folder)
    folder.chmod(0o755)
    subprocess.run(["chown", "-R", "65534", controller.folder], check=True)
    controller.start("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program=program)
    controller.berth("image", "import", cluster.busybox, "busybox")
    assert controller.sh("id -u").stdout == "0\n"


def test_a_job_runs_on_a_node_that_has_only_just_removed_its_image(cluster):
    controller, (node,) = cluster.start(1).controller, cluster.nodes
    for _ in range(8):
        assert controller.sh("echo ran").stdout == "ran\n"
        cluster.await_instances(0)
        wait_until(lambda: node.berth("image", "prune", "--all") and not node.json("image", "ls"), "the image to go")
