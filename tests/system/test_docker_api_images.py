# SPDX-License-Identifier: Apache-2.0
"""Images through Docker's API, with the real docker CLI, a real registry and a real Docker engine."""

import base64
import contextlib
import io
import json
import random
import socket
import subprocess
import tarfile
import threading
import time
import urllib.parse

import pytest

from harness.checks import stored_content
from harness.images import Image, digest
from harness.node import Node
from harness.processes import PATIENCE, scratch_folder, wait_until
from harness.registries import BASIC, PASSWORD, USER, Registry, make_certificate, password_auth, sign_in, signed_token
from oci_cases import Case, archive, base_layer, entry, file, gz, tar, zstd

NOISE = entry("noise", tarfile.REGTYPE, 0o644, random.Random(1).randbytes(2_000_000))
APP = Image([NOISE], [file("hello", "hello\n")], script="cat /hello", Labels={"team": "shop"})
ROOT = tar(base_layer())


def saved(*images):
    """As `docker save` wrote it before Docker 25. Each image is its tags, its one file's text, and its config."""
    files, manifest = {"base/layer.tar": ROOT}, []
    for tags, text, config in images:
        layer = files[f"{text}/layer.tar"] = tar([file("which", text)])
        rootfs = {"type": "layers", "diff_ids": [digest(ROOT), digest(layer)]}
        whole = {"os": "linux", "architecture": "amd64", "config": {"Cmd": ["/bin/cat", "/which"]}, "rootfs": rootfs}
        files[f"{text}.json"] = json.dumps(whole | config).encode()
        layers = ["base/layer.tar", f"{text}/layer.tar"]
        manifest.append({"Config": f"{text}.json", "RepoTags": tags, "Layers": layers})
    return packed({**files, "manifest.json": json.dumps(manifest).encode()})


def packed(files):
    return tar([entry(name, tarfile.REGTYPE, 0o644, data) for name, data in files.items()])


def unpacked(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as opened:
        return {member.name: opened.extractfile(member).read() for member in opened if member.isfile()}


def load(node, data):
    return node.docker("load", input=data, text=False).stdout.decode().splitlines()


def load_app(node, *names):
    load(node, APP.tar())
    for name in names:
        node.docker("tag", APP.digest, name)


def inspect(node, name):
    return json.loads(node.docker("image", "inspect", name).stdout)[0]


def names(node, *flags):
    return node.docker("images", "-a", "--format", "{{.Repository}}:{{.Tag}}", *flags).stdout.split()


def output(node, name):
    return node.berth("run", "--pull", "never", name).stdout


def refusal(node, *arguments, **options):
    done = node.docker(*arguments, check=False, **options)
    assert done.returncode != 0, done.stdout
    return done.stderr if isinstance(done.stderr, str) else done.stderr.decode()


def lines(body):
    return [json.loads(line) for line in body.splitlines()]


@pytest.fixture
def fresh(make_node):
    return make_node().start()


@pytest.fixture
def registry(fresh, folder):
    return Registry(fresh.namespace, folder, 5000)


@pytest.mark.parametrize("pack", [bytes, gz, zstd])
def test_load_takes_every_image_and_tag_of_an_archive(fresh, pack):
    said = load(fresh, pack(saved((["a:1", "team/a:2"], "a", {}), (["docker.io/library/b"], "b", {}), (None, "c", {}))))
    assert said[:3] == ["Loaded image: a:1", "Loaded image: team/a:2", "Loaded image: b:latest"]
    nameless = said[3].removeprefix("Loaded image ID: ")
    assert sorted(names(fresh)) == ["<none>:<none>", "a:1", "b:latest", "team/a:2"]
    assert [output(fresh, name) for name in ("team/a:2", "b", nameless)] == ["a", "b", "c"]


def test_an_image_is_shown_with_its_config_and_its_history(fresh):
    steps = [{"created_by": "ADD base"}, {"created_by": "ENV KEY=secret", "empty_layer": True}, {"comment": "top"}]
    settings = {"Env": ["KEY=secret"], "ExposedPorts": {"80/tcp": {}}, "OnBuild": ["ENV LATER=secret"]}
    load(fresh, saved((["a:1", "a:2"], "a", {"created": "2024-01-02T03:04:05Z", "history": steps, "config": settings})))
    image = inspect(fresh, "a:1")
    assert image["Id"] == fresh.json("image", "ls")[0]["digest"]
    assert (image["RepoTags"], image["Created"], image["Os"]) == (["a:1", "a:2"], "2024-01-02T03:04:05Z", "linux")
    assert image["Config"].items() >= settings.items()
    assert image["RootFS"]["Layers"][0] == digest(ROOT)
    for other in (image["Id"], image["Id"][7:], image["Id"][7:11], image["Id"][:12], image["RepoDigests"][0]):
        assert inspect(fresh, other) == image

    history = fresh.docker_http("GET", "/images/a:1/history")[1]
    assert [(step["CreatedBy"], step["Comment"], step["Size"]) for step in history] == [
        ("", "top", 10240),
        ("ENV KEY=secret", "", 0),
        ("ADD base", "", len(ROOT)),
    ]
    assert (history[0]["Id"], history[0]["Tags"]) == (image["Id"], ["a:1", "a:2"])
    assert "ADD base" in fresh.docker("history", "a:1").stdout

    for path in ("/images/json", "/images/a:1/json", "/images/a:1/history"):
        status, body = fresh.docker_http("GET", path, read_only=True)
        assert (status, image["Id"] in str(body), "secret" in str(body)) == (200, True, False)
    for method, path in [("GET", "/images/a:1/get"), ("DELETE", "/images/a:1"), ("POST", "/images/a:1/tag?repo=b")]:
        assert fresh.docker_http(method, path, read_only=True)[0] == 403


def test_the_list_is_newest_first_and_takes_filters(fresh):
    def made(year, **labels):
        return {"created": f"{year}-01-01T00:00:00Z", "config": {"Labels": labels}}

    old, mid = (["old:1", "team/old:2"], "a", made(2020, tier="db")), (["mid:1"], "b", made(2021, tier="web"))
    load(fresh, saved(mid, (None, "c", made(2022)), old))
    for given, expected in {
        "dangling=false": ["mid:1", "old:1", "team/old:2"],
        "dangling=true": ["<none>:<none>"],
        "reference=old": ["old:1"],
        "reference=*/*:2": ["team/old:2"],
        "reference=*:1": ["mid:1", "old:1"],
        "label=tier=web": ["mid:1"],
        "before=mid:1": ["old:1", "team/old:2"],
        "since=mid:1": ["<none>:<none>"],
        "until=2020-06-01": ["old:1", "team/old:2"],
    }.items():
        assert sorted(names(fresh, "-f", given)) == expected, given
    rows = fresh.docker_http("GET", "/images/json?shared-size=1")[1]
    assert [row["RepoTags"] for row in rows] == [[], ["mid:1"], ["old:1", "team/old:2"]]
    assert [row["SharedSize"] for row in rows] == [len(ROOT)] * 3
    assert fresh.docker_http("GET", "/v1.24/images/json")[1][0]["RepoTags"] == ["<none>:<none>"]
    assert [row["RepoTags"] for row in fresh.docker_http("GET", "/v1.24/images/json?filter=mid")[1]] == [["mid:1"]]


def test_an_image_that_loses_its_name_stays_until_it_is_pruned(fresh):
    load_app(fresh, "app")
    load(fresh, saved((["app"], "new", {}), (None, "other", {})))
    fresh.stop()
    fresh.start()
    assert sorted(names(fresh)) == ["<none>:<none>", "<none>:<none>", "app:latest"]
    assert fresh.berth("image", "ls").stdout.count("<none>") == 2
    assert (output(fresh, "app"), output(fresh, APP.digest)) == ("new", "hello\n")

    def used():
        return int(subprocess.check_output(["du", "-sB1", fresh.data / "images"]).split()[0])

    before = used()
    pruned = fresh.docker_http("POST", '/images/prune?filters={"label":["team=shop"]}')[1]
    assert pruned["ImagesDeleted"] == [{"Deleted": APP.digest}]
    assert pruned["SpaceReclaimed"] == pytest.approx(before - used(), rel=0.01)
    fresh.berth("image", "prune")
    assert names(fresh) == ["app:latest"]
    fresh.docker("image", "prune", "-af", "--filter", "until=2001-01-01")
    assert names(fresh) == ["app:latest"]
    assert "untagged: app:latest" in fresh.docker("image", "prune", "-af").stdout
    assert stored_content(fresh) == []


def test_rmi_takes_one_name_at_a_time_and_spares_what_is_in_use(fresh):
    load_app(fresh, "busybox", "b", "c")
    assert "(must be forced)" in refusal(fresh, "rmi", APP.digest)
    job = fresh.detach("sleep 600")
    assert fresh.docker("rmi", "b", "c").stdout == "Untagged: b:latest\nUntagged: c:latest\n"
    assert fresh.docker_http("DELETE", "/images/busybox")[0] == 409
    assert fresh.docker("rmi", "-f", "busybox").stdout == "Untagged: busybox:latest\n"
    fresh.docker("image", "prune", "-af")
    assert (names(fresh), output(fresh, APP.digest)) == (["<none>:<none>"], "hello\n")
    fresh.berth("abort", "-s", "KILL", job)
    fresh.wait(job)

    for name in "ab":
        fresh.docker("tag", APP.digest[7:19], name)
    assert sorted(names(fresh)) == ["a:latest", "b:latest"]
    removed = fresh.docker("rmi", "-f", APP.digest[7:19]).stdout
    assert removed == f"Untagged: a:latest\nUntagged: b:latest\nDeleted: {APP.digest}\n"
    assert stored_content(fresh) == []


def test_a_container_keeps_its_image_whatever_becomes_of_the_name(fresh):
    load_app(fresh, "app")
    fresh.docker("run", "-d", "--pull=never", "--name", "user", APP.digest[7:19], "sleep", "600")
    assert "(must be forced) - image is being used by running container user" in refusal(fresh, "rmi", "app")
    assert "(cannot be forced)" in refusal(fresh, "rmi", "-f", APP.digest)
    assert [row["Containers"] for row in fresh.docker_http("GET", "/system/df")[1]["Images"]] == [1]
    fresh.docker("kill", "user")
    assert "stopped container user" in refusal(fresh, "rmi", APP.digest)
    assert f"Deleted: {APP.digest}" in fresh.docker("rmi", "-f", APP.digest).stdout
    fresh.stop()
    fresh.start().docker("image", "prune", "-af")
    fresh.docker("start", "user")
    assert (names(fresh), fresh.docker("exec", "user", "cat", "/hello").stdout) == ([], "hello\n")
    assert inspect(fresh, APP.digest)["Id"] == APP.digest
    fresh.docker("rm", "-f", "user")


def test_commit_keeps_a_containers_files_and_settings(fresh, registry):
    load_app(fresh, "app")
    script = "echo new >/made; rm /hello"
    fresh.docker("run", "--pull=never", "--name", "work", "-e", "A=1", "-l", "own=x", "app", "sh", "-c", script)
    name = f"{registry.address}/made:1"
    changes = ["-c", "ENV B=${A}2", "-c", "CMD cat /made; echo $B; test ! -e /hello"]
    made = fresh.docker("commit", "-a", "me", "-m", "why", *changes, "work", name).stdout.strip()
    image = inspect(fresh, name)
    assert (image["Id"], image["Parent"], image["Author"], image["Comment"]) == (made, APP.digest, "me", "why")
    assert image["Config"]["Labels"] == {"team": "shop", "own": "x"}
    assert fresh.docker_http("GET", f"/images/{name}/history")[1][0]["CreatedBy"] == f"sh -c {script}"
    given = fresh.docker_http("POST", "/commit?container=work", {"Env": ["A=9"], "Entrypoint": ["env"]})[1]["Id"]
    assert "A=9" in output(fresh, given).split()

    fresh.docker("push", name)
    fresh.docker("rm", "work")
    fresh.docker("image", "prune", "-af")
    assert fresh.docker("run", "--rm", name).stdout == "new\n12\n"


def test_events_tell_of_each_change_whichever_api_made_it(fresh, registry, folder):
    name = f"{registry.address}/app:1"
    load_app(fresh, name)
    fresh.docker("push", name)
    fresh.docker("save", "-o", folder / "app.tar", name)
    fresh.berth("image", "rm", name)
    fresh.berth("image", "pull", name)
    fresh.berth("image", "import", APP.save(folder / "app.tar"), "other")
    fresh.docker("rmi", "other")
    events = lines(fresh.docker_http("GET", f"/events?since=1&until={time.time():.6f}", parse=False)[1])
    seen = [(it["Action"], it["Actor"]["ID"]) for it in events if it["Type"] == "image"]
    actions = ["load", "tag", "push", "save", "untag", "delete", "pull", "import", "untag"]
    assert seen == [(action, name if action in ("push", "pull") else APP.digest) for action in actions]
    assert next(it for it in events if it["Action"] == "tag")["Actor"]["Attributes"] == {"name": name, "team": "shop"}


def test_import_makes_an_image_of_a_root_and_its_changes(fresh):
    changes = ["-c", "ENV PATH=/bin WHO='a b'", "-c", "WORKDIR /tmp", "-c", 'CMD echo "$WHO" in $PWD']
    made = fresh.docker("import", *changes, "-m", "by hand", "-", "team/root:1", input=gz(ROOT), text=False)
    image = inspect(fresh, "team/root:1")
    assert (image["Id"], image["Comment"]) == (made.stdout.decode().strip(), "by hand")
    assert image["RootFS"]["Layers"] == [digest(ROOT)]
    assert output(fresh, "team/root:1") == "a b in /tmp\n"

    nameless = fresh.docker("import", "--platform", "linux/arm64/v8", "-", input=ROOT, text=False).stdout.decode()
    image = inspect(fresh, nameless.strip())
    assert (image["RepoTags"], image["Architecture"], image["Variant"]) == ([], "arm64", "v8")


def test_save_and_load_keep_ids_and_names(fresh):
    load_app(fresh, "app:1", "app:2", "other")
    (nameless,) = [line.split()[-1] for line in load(fresh, saved((None, "c", {})))]
    written = fresh.docker("save", "app", nameless, text=False).stdout
    fresh.docker("image", "prune", "-af")
    assert sorted(load(fresh, written)) == [
        f"Loaded image ID: {nameless}",
        "Loaded image: app:1",
        "Loaded image: app:2",
    ]
    assert (inspect(fresh, "app:2")["Id"], output(fresh, "app:1")) == (APP.digest, "hello\n")
    fresh.berth("image", "import", "-", "app:1", input=written, text=False)


def test_archives_pass_between_berth_and_a_real_engine(fresh, engine, folder):
    fresh.docker("import", "-c", "CMD /bin/echo imported", "-", "exchange/root:1", input=ROOT, text=False)
    load_app(fresh, "exchange/app:1", "exchange/app:2")
    both = ["exchange/app", "exchange/root:1"]
    fresh.docker("save", "-o", folder / "ours.tar", *both)
    assert engine.docker("load", "-i", folder / "ours.tar").stdout.count("Loaded image: exchange/") == 3
    assert engine.docker("run", "--rm", "--pull=never", "--network=none", "exchange/app:2").stdout == "hello\n"
    engine.docker("save", "-o", folder / "theirs.tar", *both)
    engine.docker("rmi", "exchange/app:1", "exchange/app:2", "exchange/root:1")

    fresh.docker("image", "prune", "-af")
    fresh.docker("load", "-i", folder / "theirs.tar")
    assert sorted(names(fresh)) == ["exchange/app:1", "exchange/app:2", "exchange/root:1"]
    assert (output(fresh, "exchange/app:1"), output(fresh, "exchange/root:1")) == ("hello\n", "imported\n")


def test_pull_shows_its_progress_and_what_was_here_already(fresh, registry, folder):
    repository = f"{registry.address}/team/app"
    registry.push(APP.save(folder / "app.tar"), "team/app:1")
    registry.push(Image(script="echo two").save(folder / "two.tar"), "team/app:2")
    said = fresh.docker("pull", f"{repository}:1").stdout.splitlines()
    assert said[0] == "1: Pulling from team/app"
    stages = [f"{layer[7:19]}: {stage}" for layer in APP.layers for stage in ("Pulling fs layer", "Pull complete")]
    assert set(said) >= {*stages, f"Digest: {APP.digest}", f"Status: Downloaded newer image for {repository}:1"}
    assert output(fresh, f"{repository}:1") == "hello\n"
    assert inspect(fresh, f"{repository}:1")["RepoDigests"] == [f"{repository}@{APP.digest}"]

    again = fresh.docker("pull", f"{repository}:1").stdout
    assert (again.count("Already exists"), "Image is up to date" in again) == (3, True)
    fresh.docker("pull", f"{repository}@{APP.digest}")
    assert fresh.docker("rmi", f"{repository}:1").stdout.splitlines()[-1] == f"Deleted: {APP.digest}"
    fresh.docker("pull", "--all-tags", repository)
    assert sorted(names(fresh)) == [f"{repository}:1", f"{repository}:2"]

    status, body = fresh.docker_http("POST", f"/images/create?fromImage={repository}&tag=3")
    assert (status, f"manifest for {repository}:3 not found" in body["message"]) == (404, True)
    assert "no matching manifest" in refusal(fresh, "pull", "--platform", "linux/arm64", f"{repository}:1")
    remote = fresh.docker_http("GET", f"/distribution/{repository}:1/json")[1]
    assert remote["Descriptor"]["digest"] == APP.digest
    assert remote["Platforms"] == [{"architecture": "amd64", "os": "linux"}]


def test_the_platforms_of_a_name_are_pulled_tagged_and_pushed_together(fresh, registry, folder):
    (folder / "many.tar").write_bytes(archive(Case("echo native", "", foreign_platforms_first=True)))
    registry.push(folder / "many.tar", "many:1", "--all")
    source, copy = f"{registry.address}/many:1", f"{registry.address}/copy:1"
    fresh.docker("pull", "--platform", "linux/arm64", source)
    assert inspect(fresh, source)["Architecture"] == "arm64"
    fresh.docker("pull", source)
    assert inspect(fresh, source)["Architecture"] == "amd64"
    fresh.docker("tag", source, copy)
    fresh.docker("push", copy)
    platforms = fresh.docker_http("GET", f"/distribution/{copy}/json")[1]["Platforms"]
    assert sorted(platform["architecture"] for platform in platforms) == ["amd64", "arm64"]


def test_a_late_failure_is_the_last_line_and_a_client_that_leaves_ends_the_pull(fresh, serve):
    stall, stalled, dropped = threading.Event(), threading.Event(), threading.Event()

    def script(request):
        wanted = request.path.split("/")[-1]
        if wanted != APP.layers[1]:
            return 200, {}, APP.blob(APP.digest if wanted == "1" else wanted)
        if not stall.is_set():
            return 404, {}, b""
        request.begin(200, {"Content-Length": len(APP.blob(wanted))})
        stalled.set()
        with contextlib.suppress(OSError):
            request.connection.recv(1)
        dropped.set()
        return None

    path = f"/images/create?fromImage={serve(fresh.namespace, 5000, script).address}/app&tag=1"
    status, body = fresh.docker_http("POST", path, parse=False)
    last = lines(body)[-1]
    assert (status, last["error"], "layer 2" in last["error"]) == (200, last["errorDetail"]["message"], True)

    stall.set()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(fresh.docker_socket))
        client.sendall(f"POST {path} HTTP/1.1\r\nHost: berth\r\n\r\n".encode())
        assert stalled.wait(PATIENCE)
    assert dropped.wait(PATIENCE)
    wait_until(lambda: stored_content(fresh) == [], "the pull to be cleared away")
    assert names(fresh) == []


def test_push_sends_only_what_the_registry_lacks_and_keeps_the_digest(fresh, registry, folder):
    repository = f"{registry.address}/team/app"
    load_app(fresh, f"{repository}:1")
    said = fresh.docker("push", f"{repository}:1").stdout
    assert (said.count("Pushed"), f"1: digest: {APP.digest} size: " in said) == (3, True)
    fresh.docker("import", "-c", "CMD /bin/echo imported", "-", f"{repository}:2", input=ROOT, text=False)
    said = fresh.docker("push", "--all-tags", repository).stdout
    assert (said.count("Layer already exists"), said.count("Pushed")) == (3, 1)
    assert registry.log.read_text().count('"PUT /v2/team/app/blobs/uploads/') == 6
    assert "does not exist locally" in refusal(fresh, "push", f"{repository}:3")

    # Another implementation checks each digest and media type.
    copy = ["skopeo", "--insecure-policy", "copy", "--src-tls-verify=false"]
    fresh.namespace.run(*copy, f"docker://{repository}:2", f"docker-archive:{folder}/copy.tar:copy:1")
    fresh.docker("image", "prune", "-af")
    fresh.docker("load", "-i", folder / "copy.tar")
    assert output(fresh, "copy:1") == "imported\n"


def test_push_outlasts_a_busy_registry_and_keeps_the_password_from_its_storage(fresh, serve):
    stored = {}

    def storage(request):
        wanted = urllib.parse.unquote(request.path.split("&digest=")[1])
        if wanted not in stored:
            stored[wanted] = None
            return 503, {}, b""
        stored[wanted] = request.body
        return 201, {}, b""

    def front(request):
        if request.headers["Authorization"] != BASIC:
            return 401, {"WWW-Authenticate": 'Basic realm="test"'}, b""
        uploads = {"Location": f"http://{store.address}/upload?state=1"}
        return {"HEAD": (404, {}, b""), "POST": (202, uploads, b""), "PUT": (201, {}, b"")}[request.command]

    store, server = serve(fresh.namespace, 5001, storage), serve(fresh.namespace, 5000, front)
    for handler in (store.server.RequestHandlerClass, server.server.RequestHandlerClass):
        handler.do_HEAD = handler.do_PUT = handler.do_GET
    sign_in(fresh, server.address)
    load_app(fresh, f"{server.address}/app:1")
    fresh.docker("push", f"{server.address}/app:1")
    assert stored == {name: APP.blob(name) for name in (APP.manifest["config"]["digest"], *APP.layers)}
    assert {request.headers["Authorization"] for request in store.requests} == {None}
    assert (server.requests[-1].path, server.requests[-1].body) == ("/v2/app/manifests/1", APP.blob(APP.digest))


def test_every_page_of_a_repositorys_tags_is_pulled(fresh, serve):
    pages = {
        "list": (200, {"Link": '</v2/app/tags/list?last=1>; rel="next"'}, b'{"tags": ["1"]}'),
        "list?last=1": (200, {}, b'{"tags": ["2"]}'),
    }

    def script(request):
        wanted = request.path.split("/")[-1]
        return pages.get(wanted) or (200, {}, APP.blob(wanted if wanted.startswith("sha256:") else APP.digest))

    repository = f"{serve(fresh.namespace, 5000, script).address}/app"
    fresh.docker("pull", "--all-tags", repository)
    assert sorted(names(fresh)) == [f"{repository}:1", f"{repository}:2"]


@pytest.mark.parametrize("scheme", ["basic", "token"])
def test_login_push_and_pull_with_a_password(fresh, folder, serve, scheme):
    if scheme == "token":
        signer = make_certificate(folder, "signer")

        def issue(request):
            scope = urllib.parse.parse_qs(urllib.parse.urlparse(request.path).query).get("scope", ["::"])[0]
            if request.headers["Authorization"] != BASIC:
                return 401, {}, b""
            return 200, {}, json.dumps({"token": signed_token(*signer, scope)}).encode()

        realm = f"http://{serve(fresh.namespace, 5002, issue).address}/token"
        auth = {"token": {"realm": realm, "service": "registry", "issuer": "tests", "rootcertbundle": str(signer[0])}}
    else:
        auth = password_auth(folder)
    address = Registry(fresh.namespace, folder, 5001, auth=auth).address
    name = f"{address}/team/app:1"
    load_app(fresh, name)
    assert "wants credentials" in refusal(fresh, "push", name)
    assert "pull access denied" in refusal(fresh, "pull", name)
    assert fresh.docker_http("GET", f"/distribution/{name}/json")[0] == 401
    wrong = {"username": USER, "password": "wrong", "serveraddress": address}
    assert fresh.docker_http("POST", "/auth", wrong)[0] == 401

    assert "Login Succeeded" in fresh.docker("login", "-u", USER, "--password-stdin", address, input=PASSWORD).stdout
    fresh.docker("push", name)
    fresh.docker("rmi", name)
    fresh.docker("pull", name)
    assert output(fresh, name) == "hello\n"

    # As dockerode and Testcontainers send it.
    header = base64.urlsafe_b64encode(json.dumps({"auth": BASIC.split()[1]}).encode()).decode().rstrip("=")
    status, body = fresh.docker_http("POST", f"/images/{name}/push", {}, {"X-Registry-Auth": header}, parse=False)
    assert (status, lines(body)[-1]["aux"]["Digest"]) == (200, APP.digest)
    assert PASSWORD not in fresh.log.read_text()


def test_no_route_frees_a_revoked_image(fresh):
    load_app(fresh, "app")
    written = fresh.docker("save", "app", text=False).stdout
    fresh.docker("create", "--pull=never", "--name", "early", "app")
    fresh.berth("revoke", "app")
    assert "is revoked" in refusal(fresh, "commit", "early")
    fresh.docker("rm", "early")
    fresh.docker("tag", "app", "127.0.0.1:5000/renamed")
    load(fresh, written)
    for name in ("app", "127.0.0.1:5000/renamed", APP.digest):
        assert "is revoked" in fresh.berth("run", "--pull", "never", name, check=False).stderr
    assert "is revoked" in refusal(fresh, "push", "127.0.0.1:5000/renamed")
    assert "is revoked" in refusal(fresh, "save", "app")

    # Without its index, and so with a manifest that is made anew.
    files = {name: data for name, data in unpacked(written).items() if name not in ("index.json", "oci-layout")}
    assert "is revoked" in refusal(fresh, "load", input=packed(files), text=False)

    fresh.docker("image", "prune", "-af")
    load(fresh, written)
    assert "is revoked" in fresh.berth("run", "--pull", "never", "app", check=False).stderr


def test_a_signature_stays_with_the_image_and_passes_to_no_other(make_node):
    node = make_node()
    node.configure(trust={"signers": [node.identity()["key"]]})
    load_app(node.start(), "app")
    node.berth("image", "sign", "app")
    node.docker("tag", "app", "same")
    node.docker("import", "-", "app", input=ROOT, text=False)
    assert output(node, "same") == "hello\n"
    assert "not signed" in node.sh("true", image="app", check=False).stderr


@pytest.fixture(scope="module")
def with_app():
    with scratch_folder() as path, contextlib.closing(Node(path)) as node:
        load_app(node.start(), "app")
        yield node


@pytest.mark.parametrize(
    ("request_line", "body", "status", "message"),
    [
        ("GET /images/nope/json", None, 404, "No such image: nope:latest"),
        (f"GET /images/{APP.digest[7:10]}/json", None, 404, "No such image"),
        ("GET /images/UPPER/json", None, 400, "not an image name"),
        (f"GET /images/other@{APP.digest}/json", None, 404, "No such image: other@"),
        ("GET /images/sha256:/json", None, 400, "not an image name"),
        ("GET /images/get?names=app&names=nope", None, 404, "No such image: nope:latest"),
        ("GET /images/get", None, 400, "names"),
        ('GET /images/json?filters={"colour":["red"]}', None, 400, "invalid filter 'colour'"),
        ('GET /images/json?filters={"before":["nope"]}', None, 404, "No such image"),
        ("GET /images/search?term=x", None, 501, "does not search"),
        ("DELETE /images/nope", None, 404, "No such image"),
        ("POST /images/app/tag", None, 400, "repo"),
        ("POST /images/nope/tag?repo=x", None, 404, "No such image"),
        ("POST /images/app/tag?repo=x&tag=a/b", None, 400, "invalid reference format"),
        (f"POST /images/app/tag?repo=x@{APP.digest}", None, 400, "needs a tag"),
        ("POST /images/app/tag?repo=sha256&tag=abc", None, 400, "taken for a digest"),
        ('POST /images/prune?filters={"dangling":["maybe"]}', None, 400, "true or false"),
        ("POST /images/load", b"", 400, "empty"),
        ("POST /images/load", ROOT, 400, "import it"),
        ("POST /images/load", APP.tar()[:1_500_000], 400, "cut short"),
        ("POST /images/load", saved((["Bad Name"], "a", {})), 400, "not an image name"),
        ("POST /images/load", saved((["app"], "a", {"rootfs": {}})), 400, "2 layers"),
        ("POST /images/create", None, 400, "fromImage"),
        ("POST /images/create?fromImage=127.0.0.1:1/x:1&platform=a+b", None, 400, "invalid platform"),
        ("POST /images/create?fromImage=127.0.0.1:1/x:1", None, 503, "Connection refused"),
        ("POST /images/create?fromSrc=http://127.0.0.1:1/x.tar", None, 501, "URL"),
        ("POST /images/create?fromSrc=-&repo=app", b"no tar" * 200, 400, "layer 1"),
        ("POST /images/create?fromSrc=-&repo=app", ROOT[:100_000], 400, "layer 1"),
        ("POST /images/create?fromSrc=-&repo=app&changes=RUN+true", ROOT, 400, "not a valid change command"),
        ("POST /images/127.0.0.1:1/nope/push", None, 404, "does not exist locally"),
        ("POST /auth", b"{", 400, "the request"),
        ("POST /auth", {"username": 1, "serveraddress": "127.0.0.1:1"}, 400, "username"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_refused_with_its_cause_and_changes_nothing(
    with_app, request_line, body, status, message
):
    before = stored_content(with_app)
    answer = with_app.docker_http(*request_line.split(), body)
    assert (answer[0], message in answer[1]["message"]) == (status, True), answer
    assert [(row["Id"], row["RepoTags"]) for row in with_app.docker_http("GET", "/images/json")[1]] == [
        (APP.digest, ["app:latest"])
    ]
    assert stored_content(with_app) == before
