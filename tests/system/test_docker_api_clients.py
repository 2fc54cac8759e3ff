# SPDX-License-Identifier: Apache-2.0
"""Docker's tools, unchanged, with berth as their engine. The differential cases run Compose on it too."""

import http.client
import json
import signal
import subprocess

import pytest
import yaml

from harness.clients import compose_program, scenario_command, traefik_program
from harness.processes import PATIENCE, wait_until
from harness.projects import Project, service, web_server

pytestmark = pytest.mark.slow


@pytest.fixture
def node(make_shop):
    return make_shop({"allow_compute_exec": None}).node


def assert_nothing_is_left(node):
    assert node.docker("ps", "-aq").stdout == ""
    assert node.docker("volume", "ls", "-q").stdout == ""
    assert node.docker("network", "ls", "--format", "{{.Name}}").stdout.split() == ["bridge", "host", "none"]


def test_composes_everyday_commands(node, folder):
    def compose(*arguments, **options):
        command = [compose_program(), "--ansi", "never", "-p", "shop", *arguments]
        done = subprocess.run(
            command,
            cwd=folder,
            env=node.docker_env,
            capture_output=True,
            text=True,
            check=False,
            timeout=3 * PATIENCE,
            **{"input": "", **options},
        )
        assert done.returncode == (3 if "exit 3" in arguments[-1] else 0), done.stderr
        return done.stdout

    def write(version):
        web = web_server(
            environment={"VERSION": version}, ports=["8080:80"], volumes=["data:/data", "/scratch"], secrets=["token"]
        )
        services = {
            "web": web,
            "app": service("echo app is up; sleep 600", depends_on={"web": {"condition": "service_healthy"}}),
        }
        sections = {"volumes": {"data": {}}, "secrets": {"token": {"environment": "TOKEN"}}}
        (folder / "compose.yaml").write_text(yaml.safe_dump({"services": services, **sections}))

    (folder / ".env").write_text("TOKEN=s3cret")
    write("one")
    compose("up", "-d", "--wait")
    assert compose("ps", "--format", "{{.Name}} {{.State}}").split() == [
        "shop-app-1",
        "running",
        "shop-web-1",
        "running",
    ]
    assert compose("exec", "-T", "web", "cat", "/run/secrets/token") == "s3cret"
    version, address = compose("exec", "-T", "app", "wget", "-qO-", "web").split()
    assert version == "one"
    assert compose("run", "--rm", "-T", "app", "sh", "-c", "cat; wget -qO- web; exit 3", input="piped ").split()[
        :2
    ] == ["piped", "one"]
    assert compose("logs", "app") == "app-1  | app is up\n"

    (folder / "note").write_text("kept")
    for target in ("web:/data/", "web:/scratch/", "web:/"):
        compose("cp", "note", target)
    write("two")
    compose("up", "-d", "--wait")
    # A peer that looked the name up once still reaches it.
    assert compose("exec", "-T", "app", "wget", "-qO-", address).split() == ["two", address]
    assert (
        compose("exec", "-T", "web", "sh", "-c", "cat /data/note /scratch/note; ls /note 2>/dev/null; true")
        == "keptkept"
    )
    compose("cp", "web:/www/index.html", "page")
    assert (folder / "page").read_text().split()[0] == "two"
    compose("down", "-v")
    # As on Docker, Compose has mounted the anonymous volume by name since it made the container anew.
    assert len(node.docker("volume", "prune", "--force").stdout.split("Deleted Volumes:")[1].split()[0]) == 64
    assert_nothing_is_left(node)


def test_testcontainers_for_node(node, folder):
    (folder / "link").symlink_to(node.docker_socket)  # It cannot take a path with a space.
    env = {
        **node.docker_env,
        "DOCKER_HOST": f"unix://{folder}/link",
        "TESTCONTAINERS_RYUK_DISABLED": "true",
        "TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1",
    }
    command = node.namespace.argv(*scenario_command())
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=6 * PATIENCE)
    assert done.returncode == 0, done.stderr
    seen = {"page": "copied in", "exec": ["copied in", "aside\n", 3], "restarted": "copied in", "copiedOut": True}
    assert json.loads(done.stdout) == seen
    assert_nothing_is_left(node)


def through_traefik(node, host):
    connection = http.client.HTTPConnection(host)
    try:
        connection.sock = node.namespace.socket()
        connection.sock.connect(("127.0.0.1", 8080))
        connection.request("GET", "/")
        return connection.getresponse().read().decode().split()[0]
    except (OSError, http.client.HTTPException) as error:
        return repr(error)
    finally:
        connection.close()


@pytest.mark.parametrize("backend", ["native"])
@pytest.mark.parametrize("socket", ["docker.sock", "docker-read-only.sock"])
def test_traefik_routes_by_labels_through_a_mounted_socket(node, socket):
    def routed(host):
        return {"traefik.enable": "true", f"traefik.http.routers.{host}.rule": f"Host(`{host}.test`)"}

    def await_answer(host, text):
        wait_until(lambda: through_traefik(node, f"{host}.test") == text, f"{host} to say {text}")

    flags = ["global.checknewversion=false", "global.sendanonymoususage=false", "entrypoints.web.address=:80"]
    flags += ["providers.docker.exposedbydefault=false", "providers.providersthrottleduration=50ms"]
    proxy = service(
        ports=["8080:80"],
        volumes=[
            f"{traefik_program()}:/traefik:ro",
            "/lib:/lib:ro",
            "/lib64:/lib64:ro",
            f"{node.folder / socket}:/var/run/docker.sock:ro",
        ],
    )
    proxy["command"] = ["/traefik", *(f"--{flag}" for flag in flags)]
    shop = Project(node, "shop")
    shop.apply({"proxy": proxy, "web": web_server(environment={"VERSION": "one"}, expose=[80], labels=routed("web"))})
    await_answer("web", "one")
    shop.apply({"proxy": proxy, "web": web_server(environment={"VERSION": "two"}, expose=[80], labels=routed("web"))})
    await_answer("web", "two")

    node.stop(signal.SIGKILL)
    node.start()
    labels = [f"--label={key}={value}" for key, value in routed("lone").items()]
    script = "mkdir /www; echo alone >/www/index.html; httpd -f -h /www"
    node.docker(
        "run", "-d", "--name=lone", "--network=shop_default", "--expose=80", *labels, "busybox", "sh", "-c", script
    )
    await_answer("lone", "alone")
    node.docker("rm", "-f", "lone")
    await_answer("lone", "404")
