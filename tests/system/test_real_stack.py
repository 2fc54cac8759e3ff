"""The manual's example: nginx, Redis and PostgreSQL from Debian's packages."""

import shutil

import yaml

from harness.processes import SOURCE
from harness.projects import ms

EXAMPLE = SOURCE / "docs/examples/shop"


def test_a_real_stack_finds_itself_and_keeps_its_data(shop, root_tar):
    node = shop.node
    node.berth("image", "import", root_tar, "shop")
    shutil.copytree(EXAMPLE, shop.folder, dirs_exist_ok=True)
    patient = {"healthcheck": {"start_period": ms(60_000), "timeout": ms(5000)}}
    (shop.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": {"db": patient, "web": patient}}))

    def apply(**variables):
        return shop.berth("apply", "--wait", cwd=shop.folder, env={**node.env, **variables}).stdout

    def psql(*arguments, **options):
        login = "PGPASSWORD=$(cat /run/secrets/password) exec /usr/lib/postgresql/15/bin/psql -h db -U postgres -At"
        return shop.berth(
            "exec", "-i", "web", "sh", "-c", f'{login} -v ON_ERROR_STOP=1 "$@"', "sh", *arguments, **options
        ).stdout

    apply()
    assert "berth" in node.namespace.run("busybox", "wget", "-qO-", "http://127.0.0.1:8080/").stdout
    assert shop.sh("db", "redis-cli -h cache ping; busybox wget -qO- web | grep -c berth").stdout == "PONG\n1\n"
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
