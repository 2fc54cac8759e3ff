# SPDX-License-Identifier: Apache-2.0
"""Stacks of real servers from Debian's packages: the manual's example, and tests/system/orders."""

import contextlib
import os
import shutil
import signal

import pytest
import yaml

from harness.machine import Machine, send
from harness.node import Node
from harness.orders import START_SECONDS, Customers, Orders
from harness.processes import SOURCE, scratch_folder, wait_until
from harness.projects import Project, ms

pytestmark = pytest.mark.real_software

EXAMPLE = SOURCE / "docs/examples/shop"


def test_a_real_stack_finds_itself_and_keeps_its_data(shop, root_tar):
    node = shop.node
    node.berth("image", "import", root_tar, "shop")
    shutil.copytree(EXAMPLE, shop.folder, dirs_exist_ok=True)
    patient = {"healthcheck": {"start_period": ms(60_000), "timeout": ms(5000)}}
    (shop.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": {"db": patient, "app": patient}}))

    def apply(**variables):
        return shop.berth("apply", "--wait", cwd=shop.folder, env={**node.env, **variables}).stdout

    def psql(*arguments, **options):
        login = "PGPASSWORD=$(cat /run/secrets/password) exec /usr/lib/postgresql/bin/psql -h db -U postgres -At"
        return shop.berth(
            "exec", "-i", "app", "sh", "-c", f'{login} -v ON_ERROR_STOP=1 "$@"', "sh", *arguments, **options
        ).stdout

    def page():
        return node.namespace.run("busybox", "wget", "-qO-", "http://127.0.0.1:8080/").stdout

    apply()
    assert [page().splitlines()[1:] for _ in range(2)] == [
        [f"Redis has counted {count} visits, and PostgreSQL has kept {count}."] for count in (1, 2)
    ]
    assert "Hello from" in page()
    assert "app: update" in apply(GREETING="Goodbye")
    assert "Goodbye from" in page()
    assert shop.sh("db", "redis-cli -h cache ping; busybox wget -qO- web | grep -c Goodbye").stdout == "PONG\n1\n"
    psql("-c", "CREATE TABLE orders (item text); INSERT INTO orders VALUES ('anchor')")
    assert "db: update" in apply(MAX_CONNECTIONS="33")
    assert psql("-c", "SHOW max_connections", "-c", "TABLE orders") == "33\nanchor\n"
    shop.berth("down", cwd=shop.folder)
    apply()
    assert psql("-c", "TABLE orders") == "anchor\n"

    dump = shop.berth("exec", "db", "pg_dump", "-Fc", "postgres", text=False).stdout
    psql("-c", "CREATE DATABASE restored")
    shop.berth("exec", "-i", "db", "pg_restore", "-d", "restored", input=dump, text=False)
    assert psql("-d", "restored", "-c", "TABLE orders") == "anchor\n"


@pytest.fixture(scope="module")
def orders():
    """On one node, which the tests of its group share."""
    compute = {"allow": ["native"], "allow_compute_exec": True, "dns_upstream": "127.0.0.1:5300"}
    with (
        scratch_folder() as path,
        contextlib.closing(Machine(path)) as machine,
        contextlib.closing(Node(path, namespace=machine, compute=compute)) as node,
    ):
        yield Orders(Project(node.start(), "shop"), node.namespace).open()


@pytest.mark.xdist_group("orders")
def test_postgresqls_temporary_server_does_not_release_its_dependant(orders):
    log = orders.project.berth("logs", "db")
    assert (log.stdout + log.stderr).count("ready to accept connections") >= 2
    assert orders.project.berth("logs", "migrate").stdout.startswith("CREATE TABLE\n")


def crash(shop, name):
    inside = shop.sh(name, "readlink /proc/self/ns/pid").stdout.strip()

    def is_inside(pid):
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{pid}/ns/pid") == inside

    send(list(filter(is_inside, shop.node.namespace.processes())), signal.SIGKILL)


def restart_daemon(shop):
    shop.node.stop(signal.SIGKILL)
    shop.node.start()


def reboot(shop):
    shop.node.namespace.reboot()
    shop.node.start()


PARTS = ["app", "db", "mq", "proxy"]
# What happens, and the parts that it makes run again.
MISHAPS = {
    **{f"a crash of {name}": (lambda shop, name=name: crash(shop, name), [name]) for name in PARTS},
    "a restart behind the proxy": (lambda shop: shop.berth("restart", "app", "db", "mq"), ["app", "db", "mq"]),
    "a restart of the daemon": (restart_daemon, []),
    "a reboot": (reboot, PARTS),
}


@pytest.mark.xdist_group("orders")
@pytest.mark.parametrize("mishap", MISHAPS)
def test_it_answers_again_by_itself_with_every_order_after(orders, mishap):
    shop, (happen, affected) = orders.project, MISHAPS[mishap]

    def instances():
        return {row["name"]: row["instance"] for row in shop.ps() if row["state"] == "running" and row["name"] in PARTS}

    rows, messages = orders.count()
    assert orders.get("/order")[0] == 200
    before = instances()
    happen(shop)

    def back():
        now = instances()
        return len(now) == len(PARTS) and [name for name in PARTS if now[name] != before[name]] == affected

    wait_until(back, f"exactly {affected} to run again", START_SECONDS)
    assert orders.count() == (rows + 1, messages + 1)


def update_twenty_times(orders, meanwhile=lambda version: None):
    rows, messages = orders.count()
    proxy = orders.project.one("proxy")["instance"]
    with contextlib.closing(Customers(orders)) as customers:
        for version in range(1, 21):
            orders.apply(VERSION=version)
            customers.await_version(version)
            meanwhile(version)
    assert customers.lost == []
    served = customers.by_path()
    print(f"served {dict(served)}")
    assert min(served[path] for path in ("/", "/order", "/slow")) >= 20
    taken = served["/order"] + served["/slow"]
    assert orders.count() == (rows + taken, messages + taken)
    assert orders.project.one("proxy")["instance"] == proxy


@pytest.mark.xdist_group("orders")
def test_twenty_updates_under_load_lose_no_request_on_one_node(orders):
    update_twenty_times(orders)


@pytest.mark.soak
def test_twenty_updates_under_load_lose_no_request_on_three_nodes_that_are_drained_in_turn(cluster):
    shop, (home, *others) = cluster.start(3).shop, cluster.nodes
    orders = Orders(shop, home.namespace)
    pinned = {name: {"x-berth": {"node": home.id}} for name in ("proxy", "migrate", "db", "mq")}
    (shop.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": pinned}))
    orders.open(REPLICAS=2)

    def drain(version):
        if version % 6:
            return
        node = next((it for it in others if it.running("app")), home)
        assert node.running("app")
        cluster.controller.berth("nodes", "drain", node.id)
        wait_until(lambda: not node.running("app"), "the node to be drained", START_SECONDS)
        wait_until(lambda: [row["health"] for row in shop.ps("app")] == ["healthy"] * 2, "two replicas", START_SECONDS)
        cluster.controller.berth("nodes", "drain", "--undo", node.id)

    update_twenty_times(orders, drain)
