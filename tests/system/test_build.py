# SPDX-License-Identifier: Apache-2.0
"""`berth build`: the newer syntax, mounts, progress, and how a build ends. BuildKit is the reference for the rest."""

import os
import signal
import subprocess

import pytest

from harness.checks import assert_one_line, await_footprint, resting_footprint, stored_content
from harness.dockerfiles import Builder, Link, write_context
from harness.images import digest
from harness.lans import OUTSIDE, add_lan
from harness.node import BERTH
from harness.processes import end, wait_until
from harness.terminal import Terminal
from oci_cases import file, gz, tar

native_only = pytest.mark.parametrize("backend", ["native"])


@pytest.fixture
def build(shop, folder):
    return Builder(shop.node, folder / "context")


def test_a_build_runs_on_any_backend_and_its_image_then_does(build):
    done = build(
        """
        # syntax=docker/dockerfile:1
        FROM busybox AS make
        ARG WHO=world
        COPY <<A /src/greeting
        hello $WHO
        A
        RUN --mount=type=secret,id=key,required --mount=source=tool,target=/tool <<A
        set -e
        mkdir /out; rm /bin/yes
        /tool </src/greeting >/out/loud
        wc -c </run/secrets/key >/out/size
        A
        RUN <<A
        #!/bin/sh -e
        echo $0 >/out/script
        A
        FROM make
        COPY --from=make /out /copy
        CMD cat /copy/*; test ! -e /bin/yes
        """,
        "--build-arg=WHO=you",
        "--secret=id=key,env=KEY",
        files={"tool": ("#!/bin/sh\ntr a-z A-Z", 0o755)},
        env={**build.daemon.env, "KEY": "abc"},
    )
    assert done.stdout == f"docker.io/library/app:latest {done.digest}\n"
    assert build.daemon.berth("run", "app").stdout.split() == ["HELLO", "YOU", "/dev/pipes/A", "3"]
    assert not {"run/secrets", "tool", "dev/pipes", "etc/hosts", ".dockerenv"} & build.contents().files.keys()


@native_only
def test_copy_takes_todays_flags(build):
    files = {"src/a/one.c": "1", "src/a/one.md": "", "src/b/deep/two.c": "2", "run.sh": ("", 0o700)}
    build(
        """
        FROM busybox
        RUN ln -s /bin /linked
        COPY --parents src/./**/*.c /parents/
        COPY --exclude=*/*.md --exclude=b src /excluded
        COPY --chmod=u=rwX,go=rX src/a run.sh /modes/
        COPY --link --chown=4:5 run.sh /linked/
        COPY --from=other . /other
        COPY --from=image /bin/busybox /
        """,
        f"--build-context=other={build.folder}/src/b",
        "--build-context=image=docker-image://busybox",
        files=files,
    )
    made = build.contents().files
    tops = ("parents/", "excluded/", "modes/", "linked/", "other/")
    assert {path: it["mode"] for path, it in made.items() if path.startswith(tops) and it["type"] == "file"} == {
        "parents/a/one.c": "0o644",
        "parents/b/deep/two.c": "0o644",
        "excluded/a/one.c": "0o644",
        "modes/one.c": "0o644",
        "modes/one.md": "0o644",
        "modes/run.sh": "0o755",
        "linked/run.sh": "0o700",
        "other/deep/two.c": "0o644",
    }
    assert (made["linked"]["type"], made["linked"]["owner"], "busybox" in made) == ("folder", "4:5", True)


@native_only
def test_no_link_leads_out_of_the_context(build, folder):
    (folder / "private").write_text("private")
    links = {"near": Link("../private"), "far": Link(str(folder / "private")), "up": Link(".."), "ignored": "private"}
    build.write(files={**links, "through": Link("ignored"), ".dockerignore": "ignored"})
    for source in ("near", "far", "up/private", "../private", "ne*", "ignored", "through"):
        assert "in the context" in build.refused(f"FROM scratch\nCOPY {source} /")
    assert "in the context" in build.refused("FROM busybox\nRUN --mount=source=far,target=/m true")
    build("FROM busybox\nCOPY . /all\nRUN --mount=target=/m ! cat /m/far /m/near /m/ignored | grep .")
    assert b"private" not in [entry.get("content") for entry in build.contents().files.values()]


def test_a_secret_is_in_no_layer_cache_history_or_log(build, folder):
    secret = "needle-" + os.urandom(8).hex()
    (folder / "secret").write_text(secret)
    dockerfile = """
        FROM busybox
        RUN --mount=type=secret,id=a,uid=7,target=/deep/a --mount=type=secret,id=a,env=A --mount=type=secret,id=none \\
            stat -c '%u %a' /deep/a >/seen && test "$A" = "$(cat /deep/a)" && test ! -e /run/secrets/none && echo $A
        """
    assert secret in build(dockerfile, f"--secret=id=a,src={folder}/secret").stderr
    assert (build.contents().text("seen"), "deep" in build.contents().files) == ("7 400\n", False)

    def holders():
        return (
            subprocess.run(
                ["grep", "-rlsD", "skip", secret, build.daemon.data, build.daemon.log], check=False
            ).returncode
            == 0
        )

    wait_until(lambda: not holders(), "the step's container to go")
    assert "--secret id=b" in build.refused("FROM busybox\nRUN --mount=type=secret,id=b,required true")


@native_only
def test_a_step_reaches_the_clients_ssh_agent(build, folder, compiler_root):
    build.daemon.berth("image", "import", compiler_root, "ssh")
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "the-key", "-f", folder / "key"], check=True)
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", folder / "agent"], stdout=subprocess.DEVNULL)
    try:
        env = {**build.daemon.env, "SSH_AUTH_SOCK": str(folder / "agent")}
        wait_until(
            lambda: subprocess.run(["ssh-add", "-q", folder / "key"], env=env, check=False).returncode == 0, "it"
        )
        build("FROM ssh\nRUN --mount=type=ssh ssh-add -L >/keys && ssh-add -T /keys", "--ssh=default", env=env)
    finally:
        end(agent)
    assert "the-key" in build.daemon.sh("cat /keys; test ! -e /run/buildkit", image="app").stdout


@native_only
def test_add_fetches_a_url(build, serve):
    archive = gz(tar([file("inside", "in")]))
    pages = {"/a/page.txt": b"one", "/files.tgz": archive}

    def script(request):
        if request.path == "/moved":
            return 302, {"Location": "/a/page.txt"}, b""
        page = pages.get(request.path.partition("?")[0])
        return (200, {"Last-Modified": "Sat, 01 Jan 2000 00:00:00 GMT"}, page) if page else (404, {}, b"")

    server = serve(build.daemon.namespace, 8080, script)
    dockerfile = f"""
        FROM busybox
        ADD http://me:password@{server.address}/a/page.txt?x=1 http://{server.address}/moved /to/
        ADD --checksum={digest(archive)} http://{server.address}/files.tgz /packed
        ADD --unpack=true http://{server.address}/files.tgz /unpacked
        """
    assert "password" not in build(dockerfile).stderr
    image = build.contents()
    assert [image.text(path) for path in ("to/page.txt", "to/moved", "unpacked/inside")] == ["one", "one", "in"]
    assert (image.files["packed"]["mode"], image.files["packed"]["content"]) == ("0o600", archive)
    assert {member.mtime for member in image.layers[1]} == {946684800}
    assert "password" not in str(image.config)
    assert server.requests[0].headers["Authorization"] == "Basic bWU6cGFzc3dvcmQ="
    pages["/a/page.txt"] = b"two"
    build()
    assert build.contents().text("to/moved") == "two"
    assert "HTTP 404" in build.refused(f"FROM scratch\nADD http://{server.address}/absent /")
    assert "its digest is" in build.refused(
        f"FROM scratch\nADD --checksum={digest(b'')} http://{server.address}/moved /"
    )


@native_only
def test_add_and_the_context_may_be_a_git_repository(build, folder):
    files = {"docs/page": "first", "run": ("", 0o755), "docs/Dockerfile": "FROM scratch\nCOPY page /"}
    repository = write_context(folder / "served/app.git", files=files)

    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.test")
        return subprocess.check_output(["git", "-C", repository, *identity, *arguments], text=True).strip()

    for command in ("init -q", "add .", "commit -qm first", "tag v1", "rm -q run", "commit -qm second"):
        git(*command.split())
    namespace, url = build.daemon.namespace, "git://127.0.0.1/app.git"
    namespace.start(
        "git", "daemon", "--listen=127.0.0.1", "--export-all", f"--base-path={folder}/served", log=folder / "log"
    )
    wait_until(lambda: namespace.answers("127.0.0.1", 9418), "git to listen")
    first = git("rev-parse", "--short", "v1")
    build(f"FROM scratch\nADD {url} /1\nADD --keep-git-dir {url}#v1 /2\nADD --checksum={first} {url}#{first}:docs /3")
    made = build.contents().files
    assert [path in made for path in ("1/run", "1/.git", "2/.git/HEAD", "3/page")] == [False, False, True, True]
    assert (made["2/run"]["mode"], made["2/docs/page"]["mode"]) == ("0o755", "0o644")
    assert "its commit is" in build.refused(f"FROM scratch\nADD --checksum={first} {url} /")
    command = namespace.argv(BERTH, "build", "-t", "app", f"{url}#v1:docs")
    subprocess.run(command, env=build.daemon.env, check=True, capture_output=True)
    assert build.contents().files.keys() == {"page"}


@native_only
def test_a_step_has_the_network_that_it_is_given(build, peer, serve):
    add_lan(build.daemon.namespace, peer)
    serve(peer, 80, lambda _: (200, {}, b"far"), OUTSIDE)
    serve(build.daemon.namespace, 80, lambda _: (200, {}, b"near"))
    fetch = "FROM busybox\nRUN {} timeout 2 wget -qO /got http://{}/".format
    build(fetch("", "far"), f"--add-host=far:{OUTSIDE}")
    build(fetch("--network=host", "127.0.0.1"), "--network=host")
    assert "exited with code 1" in build.refused(fetch("--network=none", OUTSIDE))
    assert "exited with code" in build.refused(fetch("", OUTSIDE), "--egress=192.0.2.99")
    assert "cannot fetch" in build.refused(f"FROM scratch\nADD http://{OUTSIDE}/ /a", "--egress=192.0.2.99")
    build(None, f"--egress={OUTSIDE}")
    assert build.contents().text("a") == "far"


@native_only
def test_stages_run_side_by_side_and_unused_ones_not_at_all(build):
    meet = "RUN --mount=type=cache,target=/c touch /c/{} && timeout 10 sh -c 'until [ -e /c/{} ]; do sleep 0.01; done'"
    done = build(
        f"""
        FROM busybox AS a
        {meet.format("a", "b")}
        FROM busybox AS b
        {meet.format("b", "a")}
        FROM absent AS unused
        RUN false
        FROM a
        COPY --from=b /bin/sh /
        """
    )
    assert "unused" not in done.stderr


def test_a_failed_step_shows_its_line_and_output_and_leaves_nothing(build):
    node = build.daemon
    build("FROM busybox\nRUN true")
    node.berth("image", "rm", "app")
    clean = resting_footprint(node)
    dockerfile = """
        FROM busybox AS slow
        RUN sleep 600
        FROM busybox
        RUN echo said; echo complained >&2; exit 7
        COPY --from=slow /bin/sh /
        """
    for flags in ((), ("-q",)):
        done = build(dockerfile, *flags, check=False)
        assert ("said\n" in done.stderr, "complained\n" in done.stderr, done.returncode) == (True, True, 1)
        assert done.stderr.endswith("Dockerfile:4: RUN echo said; echo complained >&2; exit 7: it exited with code 7\n")
    await_footprint(node, clean)
    assert not list(node.data.glob("backends/*/roots/*")) + list(node.data.glob("logs/*"))
    # Nothing has a lease on the base, and so all of it can go.
    node.berth("builder", "prune")
    node.berth("image", "rm", "busybox")
    assert stored_content(node) == []


@native_only
def test_a_terminal_shows_each_step_and_ctrl_c_stops_the_build(build, closing):
    node, terminal = build.daemon, closing(Terminal())
    build("FROM busybox\nRUN echo 1 >/one")
    clean = resting_footprint(node)
    context = build.write("FROM busybox\nRUN echo 1 >/one\nRUN echo $((6 * 7)); sleep 600")
    client = node.spawn("build", context, stderr=terminal.device)
    for text in (b"[2/3] RUN echo 1 >/one", b"cached 0.", b"[3/3] RUN", b"  42"):
        terminal.expect(text)
    assert end(client, signal.SIGINT) == -signal.SIGINT
    await_footprint(node, clean)


@native_only
def test_the_dockerfile_may_be_elsewhere_and_mistakes_are_named(build, folder):
    node, context = build.daemon, build.write(files={"a": "", "b": "", ".dockerignore": "a"})
    write_context(folder, files={"other": "FROM scratch\nCOPY . /", "other.dockerignore": "b\n.*"})
    node.berth("build", "-t", "app", "-f", "other", "--iidfile", "id", "context", cwd=folder)
    assert build.contents().files.keys() == {"a"}
    assert node.berth("build", "-q", "-f", "other", "context", cwd=folder).stdout == f"{(folder / 'id').read_text()}\n"
    node.berth("build", "-t", "app", "--label=a=b", "-", input="FROM scratch\nLABEL c=d")
    assert build.contents().settings["Labels"] == {"a": "b", "c": "d"}
    for arguments, cause in {
        (context,): "Dockerfile: No such file",
        (folder / "absent",): "is not a folder",
        ("-f", folder / "other", "-t", "Upper", context): "Upper",
        ("-f", folder / "other", "--target", "none", context): 'other has no stage "none"',
        ("-f", folder / "other", "--secret", "id=a,src=absent", context): 'the secret "a"',
    }.items():
        assert_one_line(node.berth("build", *arguments, check=False), cause, code=1)
