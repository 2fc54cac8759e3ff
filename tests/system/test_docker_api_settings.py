# SPDX-License-Identifier: Apache-2.0
"""What Docker's API is told has its effect inside the container, or is refused."""

import contextlib
import json
import socket
import stat

import pytest

from harness.node import Node
from harness.processes import scratch_folder

LIMITS = "cat /sys/fs/cgroup/{0} 2>/dev/null || cat /sys/fs/cgroup/{1}"
MEMORY = LIMITS.format("memory.max", "memory/memory.limit_in_bytes")
CPU = LIMITS.format("cpu.max", "cpu/cpu.cfs_quota_us")
PIDS = LIMITS.format("pids.max", "pids/pids.max")


def status(key):
    return f"awk '/^{key}:/ {{print $2}}' /proc/self/status"


# The CLI's flags, a script, and the start of what that prints.
EFFECTS = [
    ("--memory=32m", MEMORY, "33554432"),
    ("--memory=16m --memory-swap=16m", "dd if=/dev/zero of=/dev/null bs=64M count=1; echo $?", "137"),
    ("--cpus=0.5", CPU, "50000"),
    ("--cpu-quota=10000 --cpu-period=50000", CPU, "20000"),
    ("--cpuset-cpus=0", status("Cpus_allowed_list"), "0\n"),
    ("--pids-limit=7", PIDS, "7\n"),
    ("--ulimit=nofile=123:456", "ulimit -n; ulimit -Hn", "123\n456"),
    ("--oom-score-adj=300", "cat /proc/self/oom_score_adj", "300"),
    ("--shm-size=3m", "df -k /dev/shm | awk 'NR == 2 {print $2}'", "3072"),
    ("--tmpfs=/t:size=2m", "df -k /t | awk 'NR == 2 {print $2}'", "2048"),
    ("--mount=type=tmpfs,target=/t,tmpfs-mode=700", "stat -c %a /t", "700"),
    ("", status("CapEff"), "00000000a80425fb"),
    ("--cap-drop=ALL --cap-add=NET_ADMIN", status("CapBnd"), "0000000000001000"),
    ("", f"{status('Seccomp')}; {status('NoNewPrivs')}; echo $$", "2\n0\n1\n"),
    ("--security-opt=no-new-privileges", status("NoNewPrivs"), "1"),
    ("--security-opt=seccomp=unconfined", "unshare -U true; echo $?", "0"),
    ("", "unshare -U true; echo $?", "1"),
    ("", "mount -t tmpfs t /tmp; echo $?", "1"),
    ("--privileged", "mount -t tmpfs t /tmp; echo $?", "0"),
    ("--read-only", "touch /file 2>&1", "touch: /file: Read-only"),
    ("--volume=data:/d:ro", "touch /d/file 2>&1", "touch: /d/file: Read-only"),
    ("--mount=type=bind,source=/var/tmp,target=/d,readonly", "touch /d/file 2>&1", "touch: /d/file: Read-only"),
    ("--user=1234:56 --group-add=78", "id -u; id -G", "1234\n56 78"),
    ("--init", "echo $PPID", "1"),
    ("--device=/dev/zero:/dev/other:r", "head -c2 /dev/other | wc -c", "2"),
    ("--sysctl=net.ipv4.ip_default_ttl=33", "cat /proc/sys/net/ipv4/ip_default_ttl", "33"),
    ("--network=none", "ls /sys/class/net", "lo\n"),
    ("--mac-address=02:00:00:00:00:2a", "cat /sys/class/net/eth0/address", "02:00:00:00:00:2a"),
    ("--hostname=box --workdir=/work --env=A=b", "hostname; pwd; echo $A", "box\n/work\nb"),
    (
        "--add-host=db:192.0.2.9 --dns-search=a.test",
        "grep -h -e db$ -e search /etc/hosts /etc/resolv.conf",
        "192.0.2.9\tdb\nsearch a.test",
    ),
    ("--pid=host", "test $$ -gt 1 && test -e /proc/2; echo $?", "0"),
]

# A body's settings, and a word of the error.
REFUSED = [
    ({"HostConfig": {"BlkioWeight": 300}}, "BlkioWeight"),
    ({"HostConfig": {"OomKillDisable": True}}, "OomKillDisable"),
    ({"HostConfig": {"CgroupParent": "other"}}, "CgroupParent"),
    ({"HostConfig": {"MemorySwappiness": 40}}, "MemorySwappiness"),
    ({"HostConfig": {"DeviceRequests": [{"Count": -1}]}}, "DeviceRequests"),
    ({"HostConfig": {"SecurityOpt": ['seccomp={"defaultAction": "SCMP_ACT_ERRNO"}']}}, "seccomp"),
    ({"HostConfig": {"CgroupnsMode": "host"}}, "CgroupnsMode"),
    ({"HostConfig": {"LogConfig": {"Type": "fluentd"}}}, "fluentd"),
    ({"HostConfig": {"Memory": "a lot"}}, "HostConfig.Memory must be a whole number"),
    ({"HostConfig": {"Memory": 64 << 20, "MemorySwap": 1}}, "MemorySwap"),
    ({"HostConfig": {"Binds": ["/a:/b:sideways"]}}, "sideways"),
    ({"HostConfig": {"Binds": ["../up:/b"]}}, "../up"),
    ({"HostConfig": {"Mounts": [{"Type": "bind", "Source": "/absent", "Target": "/b"}]}}, "/absent"),
    ({"HostConfig": {"PortBindings": {"80/tcp": [{"HostPort": "99999"}]}}}, "99999"),
    ({"HostConfig": {"AutoRemove": True, "RestartPolicy": {"Name": "always"}}}, "AutoRemove"),
    ({"HostConfig": {"CapAdd": ["FLYING"]}}, "FLYING"),
    ({"Env": [1]}, "each item of Env must be a string"),
    ({"StopSignal": "SIGNOPE"}, "NOPE"),
    ({"Image": ""}, "Image"),
]


@pytest.fixture(scope="module")
def node(busybox):
    with scratch_folder() as path, contextlib.closing(Node(path, compute={"allow": ["native"]})) as shared:
        shared.start().berth("image", "import", busybox, "busybox")
        yield shared


@pytest.mark.parametrize(("flags", "script", "expected"), EFFECTS)
def test_a_setting_is_seen_from_inside(node, flags, script, expected):
    done = node.docker("run", "--rm", *flags.split(), "busybox", "sh", "-c", f"{script}; true")
    assert done.stdout.startswith(expected), done


def test_an_update_is_seen_from_inside_at_once_and_after_a_restart(node):
    def limits():
        return (
            node.docker("exec", "updated", "sh", "-c", f"{MEMORY}; {CPU}; {PIDS}").stdout.replace(" 100000", "").split()
        )

    node.docker("run", "-d", "--name=updated", "--memory=32m", "--pids-limit=50", "busybox", "sleep", "600")
    node.docker("update", "--memory=64m", "--cpus=0.25", "updated")
    assert limits() == ["67108864", "25000", "50"]
    node.docker("restart", "-t", "0", "updated")
    assert limits() == ["67108864", "25000", "50"]
    node.docker("rm", "-f", "updated")


@pytest.mark.parametrize(("settings", "word"), REFUSED)
def test_what_cannot_be_honoured_is_refused_and_makes_nothing(node, settings, word):
    body = {"Image": "busybox", "Cmd": ["true"], "Volumes": {"/v": {}}, **settings}
    before = node.docker_http("GET", "/volumes")
    code, reply = node.docker_http("POST", "/containers/create?name=refused", body)
    assert (code, word in reply["message"]) == (400, True), reply
    assert node.docker_http("GET", "/containers/refused/json")[0] == 404
    assert node.docker_http("GET", "/volumes") == before


def test_unknown_fields_zero_values_and_any_case_are_taken_and_only_what_counts_is_repeated(node):
    zeros = {"BlkioWeight": 0, "CgroupParent": "", "DeviceRequests": [], "Binds": None, "MemorySwappiness": -1}
    body = {"image": "busybox", "cmd": "true", "Novel": 1, "hostconfig": {**zeros, "Novelty": True, "memory": 32 << 20}}
    code, made = node.docker_http("POST", "/v1.24/containers/create", body)
    assert code == 201, made
    shown = node.docker_http("GET", f"/containers/{made['Id']}/json")[1]
    assert (shown["HostConfig"]["Memory"], shown["Config"]["Cmd"]) == (32 << 20, ["true"])
    assert "Novel" not in json.dumps(shown)
    # As tools do that make a container anew from what they were shown.
    again = {
        **shown["Config"],
        "HostConfig": shown["HostConfig"],
        "NetworkingConfig": {"EndpointsConfig": shown["NetworkSettings"]["Networks"]},
    }
    code, copy = node.docker_http("POST", "/containers/create", again)
    assert code == 201, copy
    assert node.docker_http("GET", f"/containers/{copy['Id']}/json")[1]["HostConfig"] == shown["HostConfig"]
    node.docker("rm", made["Id"], copy["Id"])


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "word"),
    [
        ("GET", "/v1.23/version", None, 400, "too old"),
        ("GET", "/v1.45/version", None, 400, "too new"),
        ("GET", "/nowhere", None, 404, "page not found"),
        ("POST", "/containers/create", b"{", 400, "request"),
        ("POST", "/containers/create", b"[]", 400, "must be an object"),
        ("POST", "/containers/create", {"Image": "absent"}, 404, "No such image"),
        ("POST", "/containers/create?name=a/b", {"Image": "busybox"}, 400, "Invalid container name"),
        ("POST", "/containers/create", {"Image": "busybox", "HostConfig": {"NetworkMode": "x"}}, 404, "network x"),
        ("GET", "/containers/json?filters=nonsense", None, 400, "invalid filter"),
        ("GET", '/containers/json?filters={"colour":["red"]}', None, 400, "colour"),
        ("GET", "/containers/json?limit=few", None, 400, "limit"),
        ("POST", "/containers/absent/start", None, 404, "No such container"),
        ("POST", "/exec/absent/start", {}, 404, "No such exec"),
        ("GET", "/events?since=whenever", None, 400, "since"),
        ("POST", "/networks/create", {"Name": "n", "Driver": "macvlan"}, 404, "macvlan"),
        (
            "POST",
            "/networks/create",
            {"Name": "n", "Options": {"com.docker.network.bridge.enable_icc": "false"}},
            400,
            "icc",
        ),
        ("DELETE", "/networks/bridge", None, 403, "pre-defined"),
        ("POST", "/volumes/create", {"Name": "v", "DriverOpts": {"type": "nfs", "device": ":/x"}}, 400, "bind"),
        ("GET", "/services", None, 503, "not a swarm manager"),
        ("GET", "/plugins/x/json", None, 404, "not found"),
    ],
)
def test_a_bad_request_gets_dockers_status_and_its_cause(node, method, path, body, code, word):
    got, reply = node.docker_http(method, path, body)
    assert (got, word in reply["message"]) == (code, True), reply


def test_a_request_is_no_larger_than_berths_own_api_takes(node):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(node.docker_socket))
        client.sendall(b"POST /containers/create HTTP/1.1\r\nContent-Length: 9000000\r\n\r\n")
        with contextlib.suppress(OSError):
            client.sendall(b" " * 9_000_000)
        assert client.recv(4096).startswith(b"HTTP/1.1 400")


def test_the_read_only_socket_changes_nothing_and_shows_no_environment_value(node):
    assert {stat.S_IMODE(path.stat().st_mode) for path in node.folder.glob("*.sock")} == {0o600}
    node.docker("run", "-d", "--name=secretive", "--env=PASSWORD=hunter2", "busybox", "sleep", "600")
    for path in (
        "/containers/json",
        "/containers/secretive/json",
        "/containers/secretive/logs?stdout=1",
        "/info",
        "/system/df",
        "/networks",
    ):
        code, reply = node.docker_http("GET", path, read_only=True, parse=False)
        assert (code, b"hunter2" in reply) == (200, False), path
    assert "PASSWORD=" in node.docker_http("GET", "/containers/secretive/json", read_only=True)[1]["Config"]["Env"]
    for request in ("GET archive?path=/", "GET export", "GET top?ps_args=e", "POST exec", "POST attach", "POST stop"):
        method, route = request.split()
        assert node.docker_http(method, f"/containers/secretive/{route}", read_only=True)[0] == 403, request
    node.docker("rm", "-f", "secretive")
