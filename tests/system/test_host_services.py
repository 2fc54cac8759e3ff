# SPDX-License-Identifier: Apache-2.0
"""What a node does about a backend's slips, and with its messages."""

import pytest

from harness.checks import assert_one_line
from harness.processes import wait_until
from harness.projects import Project, service


@pytest.fixture
def flawed_node(make_node, plugins, busybox):
    def make(flaw, hosting="process"):
        plugins.add("flawed")
        backends = {"flawed": {"flaw": flaw, "hosting": hosting}}
        node = make_node(compute=plugins.compute(allow=["flawed"], backends=backends, allow_compute_exec=True)).start()
        node.berth("image", "import", busybox, "busybox")
        return node

    return make


@pytest.mark.parametrize(
    ("flaw", "hosting", "cause"),
    [
        ("misspelt-root", "daemon", 'the unknown field "rootfs" (did you mean "root"?)'),
        ("misspelt-root", "process", 'the unknown field "rootfs" (did you mean "root"?)'),
        ("lost-root", "process", 'the node\'s own files: the request has no "root"'),
        ("slash-root", "process", 'its "root" is the node\'s'),
        ("misspelt-namespaces", "process", 'the unknown field "namespace" (did you mean "namespaces"?)'),
    ],
)
def test_a_slip_does_not_put_a_container_on_the_nodes_files(flawed_node, folder, flaw, hosting, cause):
    node = flawed_node(flaw, hosting)
    done = node.sh(f"echo >'{folder}/escaped'", check=False)
    assert_one_line(done, "backend flawed", "keeper.spawn is refused", "isolation container", cause, code=125)
    assert node.last_job()["outcome"] == "never_started"
    assert not (folder / "escaped").exists()


def test_nor_does_one_in_an_exec(flawed_node, folder):
    shop = Project(flawed_node("exec-on-node"), "shop")
    shop.apply({"app": service()})
    done = shop.sh("app", f"echo >'{folder}/escaped'", check=False)
    assert done.returncode != 0
    assert "keeper.exec is refused" in done.stderr
    assert not (folder / "escaped").exists()


@pytest.mark.parametrize(
    ("flaw", "line"),
    [
        ("misspelt-request", 'the request to keeper.spawn has the unknown field "workingdir" (did you mean'),
        ("misspelt-reply", 'the reply to list has the unknown field "instances.exit.out_of_memmory" (did you mean'),
    ],
)
def test_an_unknown_field_is_ignored_and_logged_once(flawed_node, flaw, line):
    node = flawed_node(flaw)
    assert [node.sh("echo ran").stdout for _ in range(3)] == ["ran\n"] * 3
    (logged,) = [it for it in node.log.read_text().splitlines() if "unknown field" in it]
    assert f"backend flawed: {line}" in logged


class Talker:
    """A node with the backend talker, and whichever daemon the user talks to."""

    def __init__(self, plugins):
        plugins.add("talker")
        self.plugins = plugins
        backends = {"talker": {"control": str(plugins.control)}}
        self.compute = plugins.compute(allow=["native", "talker"], backends=backends)
        self.daemon = None

    def say(self, instance, message):
        (self.plugins.control / "draft").write_bytes(message)
        said = (self.plugins.control / "draft").rename(self.plugins.control / f"say-{instance}")
        wait_until(lambda: not said.exists(), "the backend to speak")


@pytest.fixture(params=["node", "controller"])
def talker(request, plugins, make_node, busybox):
    made = Talker(plugins)
    if request.param == "node":
        made.daemon = make_node(compute=made.compute).start()
        made.daemon.berth("image", "import", busybox, "busybox")
    else:
        cluster = request.getfixturevalue("cluster")
        cluster.add_node(compute=made.compute)
        made.daemon = cluster.start().controller
    return made


def test_a_message_is_a_jobs_reason_from_its_start_to_its_end(talker, plugins, folder):
    daemon = talker.daemon
    plugins.tell("hold")
    script = f"until [ -e '{folder}/go' ]; do sleep 0.01; done"
    client = daemon.spawn("run", "-d", "--pull", "never", "--backend", "talker", "busybox", "sh", "-c", script)

    def await_reason(reason):
        return wait_until(lambda: [job for job in daemon.json("jobs") if job["reason"] == reason], repr(reason))[0]

    job = await_reason("backend talker: warming up")
    assert job["outcome"] == "queued"
    assert "backend talker: warming up" in daemon.berth("jobs").stdout
    assert client.poll() is None, "a message is no reason to stop waiting for the start"
    plugins.withdraw("hold")
    assert (client.communicate()[1], client.returncode) == (b"", 0)

    talker.say(job["instance"], b"")
    await_reason("")
    talker.say(job["instance"], b"two\nlines \x1b[2J \xff \xed\xa0\x80 caf\xc3\xa9\n")
    await_reason(r"backend talker: two\x0alines \x1b[2J \xff \xed\xa0\x80 café")
    talker.say(job["instance"], b"x" + "é".encode() * 100_000)
    await_reason("backend talker: x" + "é" * 99 + "...")
    (folder / "go").touch()
    ended = daemon.wait(job["id"])
    assert (ended["exit_code"], ended["reason"], ended.get("message")) == (0, "", None)


def test_a_message_is_shown_for_the_backends_own_replica_while_that_lives(talker, plugins):
    shop = Project(talker.daemon, "shop")
    plugins.tell("hold")
    on_talker = service(**{"x-berth": {"backend": "talker"}})
    shop.apply({"own": on_talker, "other": service()}, wait=False)
    (own,) = shop.await_rows("own", state="starting", reason="backend talker: warming up")
    assert "backend talker: warming up" in shop.berth("ps").stdout
    plugins.withdraw("hold")
    (other,) = shop.await_rows("other", state="running", reason="")

    talker.say(other["instance"], b"a word about a stranger")
    talker.say("nobody", b"a word about nothing")
    talker.say(own["instance"], b"the disk is slow")
    wait_until(lambda: shop.one("own")["reason"].endswith("backend talker: the disk is slow"), "the message")
    assert shop.one("other")["reason"] == ""
    shop.berth("stop", "own")
    assert "disk" not in shop.one("own")["reason"]
