# SPDX-License-Identifier: Apache-2.0
"""A controller's store: its key, its size, its audit archive, and what can go wrong with etcd."""

import base64
import os
import shutil
import signal
import subprocess

import pytest

from harness.checks import assert_one_line
from harness.etcd import Etcd
from harness.processes import wait_until
from harness.projects import service
from harness.records import files_with, remove_database
from harness.registries import make_certificate
from harness.tokens import TlsApi, create_tokens

pytestmark = pytest.mark.cluster

SECRET = "correct-horse-battery-staple"
DIGEST = "sha256:" + "1" * 64


@pytest.fixture
def make_etcd(cluster, folder, closing):
    return lambda **flags: closing(Etcd(cluster.lan, folder, size=1, **flags))


def make_entries(controller, count):
    for number in range(count):
        assert controller.http("POST", "/api/networks", {"name": f"n{os.urandom(4).hex()}{number}"})[0] == 201


def segments_of(controller):
    return sorted(path.name for path in controller.data.glob("audit/*.zst"))


def test_standbys_get_the_key_and_etcd_gets_no_secret(cluster, make_etcd, folder):
    etcd, standby, late = make_etcd(), cluster.add_controller(), cluster.add_controller()
    node = cluster.add_node()
    leader = cluster.start_on_etcd(etcd).controller
    keys = [it.data / "store.key" for it in cluster.controllers]
    assert len({key.read_text() for key in keys}) == 1
    leader.berth("image", "import", cluster.busybox, "busybox")
    cluster.shop.apply({"db": service(environment={"PASSWORD": SECRET})})
    leader.sh("true", "-e", f"A={SECRET}")
    assert files_with(SECRET, folder / "etcd0", node.data, leader.data, standby.data) == []

    # Alone, one that lacks the key cannot lead, and makes none of its own.
    for controller in (late, standby, leader):
        controller.stop()
    keys[2].unlink()
    refused = late.berthd()
    assert (refused.returncode, "store.key is missing" in refused.stderr, keys[2].exists()) == (1, True, False)
    standby.start()
    late.start()
    standby.stop()
    assert [row["name"] for row in late.json("ps")] == ["db"]


def test_nothing_is_encrypted_while_a_standby_cannot_be_given_the_key(cluster, make_etcd):
    etcd, controller = make_etcd(), cluster.controller
    seat = b"/berth/election/seats/1"
    etcd.put(seat, b'{"key": "unlisted", "address": "", "lease": "1"}')
    controller.configure(store=etcd.store)
    controller.process = controller.namespace.start(controller.program, "-c", controller.file, log=controller.log)
    wait_until(lambda: "until every standby has its key" in controller.log.read_text(), "the controller to give way")
    assert etcd.keys(b"/berth/records/") == []
    etcd.call(0, "kv/deleterange", key=base64.b64encode(seat).decode())
    wait_until(lambda: etcd.keys(b"/berth/records/"), "the controller to lead")


def test_the_nodes_tell_a_restored_controller_what_was_withdrawn(cluster, folder):
    api = TlsApi(folder)
    old, (node,) = cluster.start(1).controller, cluster.nodes
    tokens = create_tokens(old, "kept", "removed")
    assert old.berthd("--backup", folder / "backup.tar").returncode == 0
    old.berth("token", "rm", "removed")
    old.berth("revoke", DIGEST)
    wait_until(lambda: DIGEST in node.berth("revoke").stdout, "the node to hear")
    node.berth("revoke", "sha256:" + "2" * 64)
    old.stop(signal.SIGKILL)
    node.stop()

    new = cluster.add_controller()
    (new.data / "identity.pem").unlink()
    new.configure(peers=old.config["peers"], api=api.section)
    assert "until the nodes confirm" in new.berthd("--restore", folder / "backup.tar").stdout
    new.start()
    assert [api.accepts(new, token) for token in tokens] == [False, False]
    node.start()
    wait_until(lambda: api.accepts(new, tokens[0]), "the token that was kept to work")
    assert not api.accepts(new, tokens[1])
    assert [token["name"] for token in new.json("token", "ls")] == ["kept"]
    assert new.berth("revoke").stdout.split()[1:] == [DIGEST]


def test_a_controller_shows_and_sweeps_a_nodes_strays(cluster):
    controller, (node,) = cluster.start(1).controller, cluster.nodes
    controller.detach("sleep 600")
    cluster.await_instances(1)
    (instance,) = node.kept_instances()
    node.stop()
    remove_database(node)
    node.start()
    controller.await_node(node, alive=True, strays={"instances": [instance], "roots": []})
    assert controller.berth("nodes", "sweep", node.id).stdout == "removed 1 strays\n"
    assert (node.kept_instances(), "strays" in controller.row_of(node)) == ([], False)


def test_the_audit_log_leaves_etcd_and_still_verifies_after_a_failover_and_a_restore(cluster, make_etcd, folder):
    etcd, standby = make_etcd(), cluster.add_controller()
    leader = cluster.start_on_etcd(etcd, audit={"keep": 50}).controller

    def archive(count):
        make_entries(leader, count)
        wait_until(lambda: len(etcd.keys(b"/berth/records/audit/")) < 55, "the oldest entries to leave etcd")

    archive(80)
    assert segments_of(standby) == segments_of(leader) != []
    standby.stop()
    archive(20)
    standby.start()
    wait_until(lambda: segments_of(standby) == segments_of(leader), "the standby to catch up")
    entries = leader.json("audit")
    assert [entry["index"] for entry in entries] == list(range(1, 101))
    leader.stop()
    assert (standby.json("audit"), standby.json("audit", "verify")["entries"]) == (entries, 100)

    assert standby.berthd("--backup", folder / "backup.tar").returncode == 0
    new = cluster.add_controller()
    new.configure(cluster={"controllers": [leader.key, standby.key]})
    assert new.berthd("--restore", folder / "backup.tar").returncode == 0
    assert new.start().json("audit", "verify")["entries"] == 100
    (new.data / "audit" / segments_of(new)[1]).unlink()
    assert_one_line(new.berth("audit", "verify", check=False), "entry 10 is missing from the archive")


def test_the_leader_compacts_etcds_history(cluster, make_etcd):
    etcd = make_etcd()
    command = f"for i in $(seq 1000); do echo 'url = {etcd.store['etcd'][0]}/v3/kv/put'; done"
    (cluster.folder / "urls").write_text(subprocess.check_output(["sh", "-c", command], text=True))
    tls = ["--cacert", etcd.certificate, "--cert", etcd.certificate, "--key", etcd.key, "--noproxy", "*"]
    etcd.namespaces[0].run("curl", "-fs", *tls, "-d", '{"key": "eA=="}', "-K", cluster.folder / "urls")
    assert etcd.call(0, "kv/range", key="eA==", revision=2)
    cluster.start_on_etcd(etcd)
    wait_until(lambda: not etcd.call(0, "kv/range", key="eA==", revision=2), "the history to go")
    assert etcd.call(0, "kv/range", key="eA==")


def test_a_full_etcd_is_reported_with_its_remedy(cluster, make_etcd):
    etcd = make_etcd(quota_backend_bytes=2 << 20)
    controller = cluster.start_on_etcd(etcd).controller
    assert controller.http("GET", "/healthz")[1]["status"] == "ok"
    bulk = base64.b64encode(bytes(400_000)).decode()
    wait_until(lambda: not etcd.call(0, "kv/put", key="eA==", value=bulk), "etcd to fill")

    assert_one_line(controller.berth("network", "create", "n", check=False), "NOSPACE", "etcdctl defrag")
    assert_one_line(controller.berthd("--check"), "NOSPACE", "alarm disarm")
    wait_until(lambda: controller.http("GET", "/healthz")[1].get("alarms") == ["NOSPACE"], "the alarm to show")
    assert controller.http("GET", "/healthz")[0] == 503
    metrics = controller.http("GET", "/metrics")[1].decode().splitlines()
    assert {"berth_store_healthy 0", 'berth_etcd_alarm{alarm="NOSPACE"} 1'} <= set(metrics)

    etcd.compact()
    etcd.call(0, "maintenance/defragment")
    (alarm,) = etcd.call(0, "maintenance/alarm", action="GET")["alarms"]
    etcd.call(0, "maintenance/alarm", action="DEACTIVATE", **alarm)
    controller.berth("network", "create", "n")
    wait_until(lambda: controller.http("GET", "/healthz")[0] == 200, "the controller to be well")


@pytest.mark.parametrize("restarts", [0, 2])
def test_after_etcd_is_rolled_back_no_job_runs_again(cluster, make_etcd, folder, restarts):
    etcd, node = make_etcd(), cluster.add_node()
    controller = cluster.start_on_etcd(etcd, jobs={"concurrency": 1}).controller
    controller.berth("image", "import", cluster.busybox, "busybox")
    first, queued = controller.detach("sleep 600"), controller.detach("true")
    etcd.kill(0)
    shutil.copytree(folder / "etcd0", folder / "snapshot")
    etcd.start(0)
    controller.berth("abort", "-s", "KILL", first)
    assert controller.wait(queued)["outcome"] == "exited"
    for _ in range(restarts):
        controller.stop()
        controller.start()
    controller.json("audit", "verify")
    controller.stop()
    etcd.kill(0)
    shutil.rmtree(folder / "etcd0")
    (folder / "snapshot").rename(folder / "etcd0")
    etcd.start(0)

    assert controller.start().wait(queued)["outcome"] == "unknown"
    assert len(node.json("jobs")) == 2
    assert ("--restore" in controller.row_of(node)["reason"]) == (restarts > 0)


def test_an_etcd_without_its_gateway_is_named_as_such(cluster, folder):
    controller, url = cluster.controller, "http://127.0.0.1:2379"
    (folder / "etcd.yaml").write_text(f"data-dir: {folder}/etcd\nenable-grpc-gateway: false\n")
    controller.namespace.start("etcd", "--config-file", folder / "etcd.yaml", log=folder / "etcd.log")
    controller.configure(store={"etcd": url})
    assert_one_line(controller.berthd("--check"), "etcd cannot be used", "HTTP 404", "enable-grpc-gateway")


def test_an_etcd_whose_certificate_is_only_a_servers_is_named_as_such(cluster, folder):
    controller, url = cluster.controller, "https://127.0.0.1:2379"
    client, client_key = make_certificate(folder, "client")
    server, server_key = folder / "server.crt", folder / "server.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=etcd"]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "extendedKeyUsage=serverAuth"]
    subprocess.run([*request, *extensions, "-keyout", server_key, "-out", server], check=True, capture_output=True)
    (folder / "both.crt").write_text(client.read_text() + server.read_text())
    flags = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", f"--data-dir={folder}/etcd"]
    flags += [f"--cert-file={server}", f"--key-file={server_key}", f"--trusted-ca-file={folder}/both.crt"]
    controller.namespace.start("etcd", *flags, "--client-cert-auth", log=folder / "etcd.log")
    controller.configure(store={"etcd": url, "tls": {"ca": str(server), "cert": str(client), "key": str(client_key)}})
    assert_one_line(controller.berthd("--check"), "clientAuth")


def test_an_etcd_with_authentication_takes_a_user_and_a_password(cluster, make_etcd, folder):
    etcd, controller = make_etcd(), cluster.controller
    nameless, key = folder / "nameless.crt", folder / "nameless.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=berth"]
    signer = ["-CA", etcd.certificate, "-CAkey", etcd.key]
    subprocess.run([*request, *signer, "-keyout", key, "-out", nameless], check=True, capture_output=True)
    etcd.call(0, "auth/user/add", name="root", password="sesame")
    etcd.call(0, "auth/user/grant", user="root", role="root")
    assert etcd.call(0, "auth/enable") is not None
    controller.configure(store=etcd.store)
    assert_one_line(controller.berthd("--check"), "HTTP 400", "no common name")

    store = {**etcd.store, "tls": {"ca": etcd.certificate, "cert": str(nameless), "key": str(key)}}
    controller.configure(store={**store, "user": "root", "password_file": str(folder / "password")})
    (folder / "password").write_text("wrong\n")
    assert_one_line(controller.berthd("--check"), "authentication failed")
    (folder / "password").write_text("sesame\n")
    controller.start().berth("network", "create", "n")
    assert controller.http("GET", "/healthz")[1]["status"] == "ok"
