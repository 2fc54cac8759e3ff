# SPDX-License-Identifier: Apache-2.0
"""The ways into a build and out of it: Compose, Docker's API, tokens, a controller, and registries."""

import json
import subprocess

import pytest
import yaml

from harness.checks import assert_one_line
from harness.clients import compose_program
from harness.dockerfiles import Builder, Contents, steps_in, write_context
from harness.engine import Engine
from harness.lans import NODE, OUTSIDE, add_lan
from harness.projects import Project, service
from harness.registries import PASSWORD, USER, Registry, password_auth
from harness.tokens import Remote, TlsApi

APP = "FROM busybox\nARG WORD=none\nCOPY page /\nRUN echo $WORD >/word"


@pytest.fixture
def backend():
    return "native"


def built(build, **keys):
    return service(**{"image": None, "pull_policy": None, "build": build, **keys})


def test_apply_builds_what_is_missing_and_says_when_the_source_has_changed(shop):
    write_context(shop.folder / "web", APP, {"page": "one", "unused": ""})
    services = {"web": built("web"), "worker": service(image="shop-web", pull_policy=None)}
    assert shop.apply(services, "--dry-run", wait=False).stdout.count(": its image would be built") == 2
    assert "--no-build" in shop.apply(services, "--no-build", check=False).stderr
    shop.apply(services)
    write_context(shop.folder / "web", files={"page": "one", "unused": "edited"})
    assert shop.apply(services).stderr == ""
    assert "web: unchanged" in shop.apply(services, "--build").stdout
    write_context(shop.folder / "web", files={"page": "two"})
    stale = shop.apply(services)
    assert ("its source has changed" in stale.stderr, "web: unchanged" in stale.stdout) == (True, True)
    shop.berth("up", "-d", "--build", "--wait", cwd=shop.folder)
    assert [shop.sh(name, "cat /page").stdout for name in services] == ["two", "two"]
    write_context(shop.folder / "web", "FROM busybox\nRUN false")
    failed = shop.apply(services, "--build", check=False)
    assert ('service "web": Dockerfile:2: RUN false' in failed.stderr, shop.sh("web", "cat /page").stdout) == (
        True,
        "two",
    )
    # As on a server that has only the file and the image.
    (shop.folder / "web").rename(shop.folder / "gone")
    assert shop.apply(services).stderr == ""


def test_a_service_is_built_after_one_that_it_depends_on(shop):
    services = {
        "app": built({"dockerfile_inline": "FROM shop-base\nRUN echo app >>/made"}, depends_on=["base"]),
        "base": built({"dockerfile_inline": "FROM busybox\nRUN echo base >/made"}),
    }
    assert shop.apply(services).returncode == 0
    assert shop.sh("app", "cat /made").stdout == "base\napp\n"


def test_pull_takes_the_registrys_base_over_one_that_was_built_here(shop, folder):
    build, base = Builder(shop.node, folder / "context"), f"{Registry(shop.node.namespace, folder, 5009).address}/base"
    build("FROM busybox\nRUN echo pushed >/a", "-t", base)
    shop.node.berth("push", base)
    build("FROM busybox\nRUN echo local >/a", "-t", base)
    build(f"FROM {base}", "--pull")
    assert build.contents().text("a") == "pushed\n"


KEYS = {
    "base": built({"dockerfile_inline": "FROM busybox\nRUN echo base >/base"}),
    "app": built(
        {
            "context": "src",
            "dockerfile": "../other.Dockerfile",
            "target": "wanted",
            "args": ["WORD=word"],
            "labels": {"a": "b"},
            "tags": ["second:name"],
            "additional_contexts": {"lower": "service:base", "more": "./more"},
            "secrets": [{"source": "token", "target": "renamed"}],
            "extra_hosts": {"far": "192.0.2.9"},
            "shm_size": "3m",
            "ulimits": {"nofile": 99},
            "no_cache": True,
            "platforms": ["linux/amd64", "linux/arm64"],
        },
        image="own/name",
        pull_policy="build",
    ),
}


def test_composes_build_keys_are_honoured(shop):
    dockerfile = """FROM lower AS wanted\nARG WORD\nCOPY --from=more file /
RUN --mount=type=secret,id=renamed (echo $WORD; cat /base /file /run/secrets/renamed; grep far /etc/hosts; ulimit -n; \\
    df /dev/shm | tail -1 | cut -c 10- | awk '{print $1}') >/seen
FROM absent"""
    write_context(
        shop.folder, files={"other.Dockerfile": dockerfile, "src/": None, "more/file": "more\n", "token": "secret\n"}
    )
    shop.apply(KEYS, secrets={"token": {"file": "token"}})
    assert shop.sh("app", "cat /seen").stdout.split() == [
        "word",
        "base",
        "more",
        "secret",
        "192.0.2.9",
        "far",
        "99",
        "3072",
    ]
    assert Contents.on_berth(shop.node, "second:name").settings["Labels"] == {"a": "b"}
    theirs = subprocess.check_output([compose_program(), "-p", "shop", "-f", shop.file, "config", "--format", "json"])
    ours = shop.berth("config", "-f", shop.file, "--json").stdout
    assert json.loads(ours)["services"]["app"]["build"] == json.loads(theirs)["services"]["app"]["build"]
    refused = shop.apply({"app": built({"context": ".", "privileged": True})}, check=False)
    assert_one_line(refused, "privileged: berth does not support this")


def test_dockers_clients_build_through_the_api(shop):
    node, context = shop.node, write_context(shop.folder, APP, {"page": "one", ".dockerignore": "Dockerfile"})
    done = node.docker("build", "-t", "app", "--build-arg=WORD=docker", context)
    assert "Successfully tagged app:latest" in done.stdout
    assert (
        node.docker("build", "-q", "--build-arg=WORD=docker", context).stdout
        == node.docker("inspect", "-f", "{{.Id}}", "app").stdout
    )
    assert node.docker("run", "--rm", "app", "cat", "/page", "/word").stdout == "onedocker\n"
    assert "RUN |1 WORD=docker" in node.docker("history", "--no-trunc", "app").stdout
    failed = node.docker("build", "-", input="FROM busybox\nRUN echo said; exit 5", check=False)
    assert (failed.returncode, "said" in failed.stdout, "Dockerfile:2: " in failed.stderr) == (5, True, True)
    shop.file.write_text(yaml.safe_dump({"services": {"web": built(".")}}))
    for page in ("two", "three"):
        write_context(context, files={"page": page})
        command = [compose_program(), "up", "-d", "--build"]
        subprocess.run(command, cwd=context, env=node.docker_env, check=True, capture_output=True)
        assert node.docker("exec", "shop-web-1", "cat", "/page").stdout == page
    subprocess.run(
        [compose_program(), "down", "-t", "0"], cwd=context, env=node.docker_env, check=True, capture_output=True
    )
    assert "Build Cache     1" in node.docker("system", "df").stdout
    node.docker("builder", "prune", "-f")
    assert node.json("builder", "du")["entries"] == 0


def test_a_token_builds_only_its_own_images_behind_a_jobs_firewall(remote, peer, serve, folder):
    node = remote.shop.node
    add_lan(node.namespace, peer)
    serve(peer, 80, lambda _: (200, {}, b"far"), OUTSIDE)
    near = serve(node.namespace, 80, lambda _: (200, {}, b"near"), "0.0.0.0")

    def build(dockerfile, *flags):
        return remote.berth("project", "build", *flags, write_context(folder / "context", dockerfile))

    assert build(f"FROM busybox\nADD http://{OUTSIDE}/ /a\nRUN wget -qO /b {OUTSIDE}", "-t", "shop-web").returncode == 0
    assert remote.berth("project", "run", "shop-web", "cat", "/a", "/b").stdout == "farfar"
    for host in ("127.0.0.1", NODE, "10.77.0.1"):
        for source in (f"http://{host}/", f"http://{host}/a.git"):
            assert "cannot fetch" in build(f"FROM scratch\nADD {source} /a").stderr
    assert near.requests == []
    node.berth(
        "build", "-t", "private", "-t", "shop-admin", write_context(folder / "private", "FROM busybox\nLABEL a=b")
    )
    for flags, cause in {
        ("-t", "busybox"): "only shop-NAME",
        ("-t", "other-web"): "only shop-NAME",
        ("-t", "shop-admin"): "did not build",
        ("--network=host",): "network_host",
        ("--ulimit=nofile=9",): "ulimits",
    }.items():
        assert_one_line(build("FROM busybox", *flags), cause)
    assert "--network=host needs" in build("FROM busybox\nRUN --network=host true").stderr
    node.berth("image", "tag", "private", "127.0.0.1:1/private")
    for dockerfile in ("FROM 127.0.0.1:1/private", "FROM scratch\nCOPY --from=127.0.0.1:1/private / /"):
        assert "cannot pull from" in build(dockerfile).stderr

    shared = "FROM busybox\nRUN --mount=type=cache,target=/c ls /c; touch /c/$(id -u)-was-here"
    assert build(shared).returncode == 0
    own = node.berth("build", folder / "context").stderr
    assert ("cached" in steps_in(own).values(), "0-was-here" in own) == (False, False)
    assert "cached" in steps_in(build(shared).stderr).values()
    write_context(remote.shop.folder, APP, {"page": "token"})
    assert remote.apply({"web": built(".")}, "--build", "--wait").returncode == 0
    assert remote.shop.sh("web", "cat /page").stdout == "token"


def test_a_project_does_not_run_what_another_projects_token_built_under_its_name(remote, folder):
    assert (
        remote.berth(
            "project", "build", "-t", "shop-two-web", write_context(folder / "a", APP, {"page": "other"})
        ).returncode
        == 0
    )
    two = Project(remote.shop.node, "shop-two")
    write_context(two.folder, APP, {"page": "own"})
    two.apply({"web": built(".")})
    assert two.sh("web", "cat /page").stdout == "own"


@pytest.mark.cluster
def test_through_a_controller_one_node_builds_and_all_run_it(cluster, folder):
    api = TlsApi(folder)
    cluster.start(2, api=api.section)
    shop = cluster.shop
    write_context(shop.folder, APP, {"page": "one"})
    services = {"web": built(".", scale=2)}
    shop.apply(services)
    assert {row["node"] for row in shop.ps()} == {node.id for node in cluster.nodes}
    assert sorted(node.json("builder", "du")["entries"] > 0 for node in cluster.nodes) == [False, True]
    assert shop.apply(services).stderr == ""
    write_context(shop.folder, files={"page": "two"})
    assert "its source has changed" in shop.apply(services).stderr
    shop.apply(services, "--build")
    assert "RUN echo $WORD >/word" in [
        title for title, end in steps_in(shop.apply(services, "--build").stderr).items() if end == "cached"
    ]
    assert cluster.controller.sh("cat /page", image="shop-web").stdout == "two"
    assert len(cluster.controller.events("build")) == 3
    assert "exited with code 4" in Builder(cluster.controller, folder / "failing").refused("FROM busybox\nRUN exit 4")
    token = Remote(shop, api.certificate)
    assert token.berth("project", "build", "-t", "shop-own", shop.folder).returncode == 0
    assert cluster.controller.berth("builder", "prune").stdout != "removed 0 entries, 0 B\n"
    assert cluster.controller.json("builder", "du")["entries"] == 0


def test_an_app_is_compiled_on_debian_and_pushed_and_docker_pulls_and_runs_it(own_node, compiler_root, folder, closing):
    node, registry = own_node, Registry(own_node.namespace, folder, 5000, auth=password_auth(folder))
    name = f"{registry.address}/team/hello:1"
    node.berth("image", "import", compiler_root, "debian")
    dockerfile = """
        FROM debian AS compiler
        WORKDIR /src
        COPY . .
        RUN --mount=type=cache,target=/objects make -s && cp /objects/hello /hello
        FROM scratch
        COPY --from=compiler /hello /
        ENTRYPOINT ["/hello"]
        """
    files = {"hello.c": '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n'}
    build = Builder(node, folder / "context")
    files["Makefile"] = "/objects/hello: hello.c\n\techo compiling; gcc -static -o $@ $<\n"
    assert "compiling" in build(dockerfile, files=files).stderr
    assert "compiling" not in build(dockerfile.replace("make -s", "make --silent")).stderr
    node.berth("image", "tag", "app", name)
    assert node.berth("push", name, check=False).returncode == 1
    assert (
        node.berth("login", "-u", USER, "--password-stdin", registry.address, input="wrong", check=False).returncode
        == 1
    )
    node.berth("login", "-u", USER, "--password-stdin", registry.address, input=f"{PASSWORD}\n")
    assert (node.folder / "config.json").stat().st_mode & 0o777 == 0o600
    pushed = node.berth("push", name).stdout.split()[1]

    engine = closing(Engine(folder / "engine", node.namespace)).start()
    assert pushed in engine.docker("--config", node.folder, "pull", name).stdout
    assert engine.docker("run", "--rm", "--network=none", name).stdout == "hello\n"
    node.berth("image", "save", "app", "-o", folder / "app.tar")
    assert "app:latest" in engine.docker("load", "-i", folder / "app.tar").stdout

    node.berth("image", "rm", name)
    assert steps_in(build(f"FROM {name}\nLABEL a=b").stderr)[f"pull {name}"] == "done"
    assert node.berth("logout", registry.address).stdout == f"signed out of {registry.address}\n"
    assert node.berth("pull", name, check=False).returncode == 1
