# SPDX-License-Identifier: Apache-2.0
"""`berth run`, `jobs` and `logs`."""

import random
import signal
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import assert_one_line
from harness.images import Image
from harness.node import BERTH
from harness.processes import BUILD, PATIENCE, wait_until
from harness.terminal import Terminal
from oci_cases import file

EACH_BACKEND = pytest.mark.parametrize("backend", ["native", "process", "docker"])
EACH_CONTAINER = pytest.mark.parametrize("backend", ["native", "docker"])
WITH_ENGINE = True
SLEEP = "while :; do sleep 0.01; done"


@EACH_BACKEND
@pytest.mark.parametrize("code", [0, 1, 125, 127, 137, 255])
def test_streams_and_exit_code_are_the_jobs_alone(node, backend, code):
    done = node.sh(f"echo out; echo err >&2; exit {code}", "--backend", backend, check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("out\n", "err\n", code)
    job = node.last_job()
    assert (job["outcome"], job["exit_code"], job["backend"]) == ("exited", code, backend)
    logged = node.berth("logs", job["id"][:8])
    assert (logged.stdout, logged.stderr) == ("out\n", "err\n")


@EACH_BACKEND
@pytest.mark.parametrize("flags", [[], ["-d"], ["-t"]])
@pytest.mark.parametrize(("command", "code"), [("absent", 127), ("/etc/passwd", 126), ("/etc", 126), ("/script", 127)])
def test_a_command_that_cannot_run_never_started(node, folder, backend, flags, command, code):
    node.berth("image", "import", Image([file("script", "#!/no/shell\n", 0o755)]).save(folder / "app.tar"), "app")
    assert_one_line(node.berth("run", "--backend", backend, *flags, "app", command, check=False), command, code=code)
    assert node.last_job()["outcome"] == "never_started"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-u", "nobody"], 'no user "nobody"'),
        (["-v", "/no/such/source:/x"], "/no/such/source: No such file"),
        (["-v", "/etc/passwd:/bin"], "the target is a folder"),
        (["-v", "/etc:/proc/sys"], "leads into /proc"),
        (["-w", "/etc/passwd"], "Not a directory"),
        (["--cap-add", "NET_ADMN"], 'did you mean "NET_ADMIN"'),
        (["--ulimit", "nofile=9:1"], "above the hard one"),
        (["--device", "/etc/passwd"], "not a device"),
        (["--memroy", "1g"], 'unknown flag "--memroy"'),
        (["--timeout", "soon"], "--timeout"),
    ],
)
def test_a_bad_flag_is_one_line_and_leaves_nothing(node, flags, message):
    assert_one_line(node.sh("true", *flags, check=False), message, code=125)
    wait_until(lambda: not node.kept_instances(), "the instance to go")


def test_a_missing_image_or_command_names_the_remedy(node, folder):
    assert_one_line(node.sh("true", image="absent", check=False), "no image absent", "berth image import", code=125)
    unreachable = node.berth("run", "127.0.0.1:9/absent", check=False)
    assert_one_line(unreachable, "cannot pull", "Connection refused", "berth image import", code=125)
    node.berth("image", "import", Image(Cmd=None).save(folder / "bare.tar"), "bare")
    assert_one_line(node.berth("run", "bare", check=False), "has no command", code=125)
    assert_one_line(node.berth("run", check=False), "needs an image", code=125)


def test_everything_after_the_image_is_the_commands(node):
    words = ["-d", "--", "--help", "", "a b", "[x,y]", "jobs", "run", "-e", "++", "é\n"]
    printed = node.berth("run", "--rm", "busybox", "printf", "<%s>", *words).stdout
    assert printed == "".join(f"<{word}>" for word in words)
    assert node.berth("run", "--entrypoint", "echo", "busybox", "-n", "x").stdout == "x"
    assert node.berth("run", "--entrypoint", "echo", "busybox").stdout == "\n"
    assert node.berth("run", "--entrypoint", "", "busybox", "echo", "x").stdout == "x\n"


def test_an_image_may_be_named_like_a_command(node, busybox):
    node.berth("image", "import", busybox, "jobs")
    assert node.berth("run", "jobs", "echo", "x").stdout == "x\n"


@EACH_CONTAINER
def test_the_environment_is_only_what_was_asked_for(node, folder, backend):
    (folder / "vars").write_bytes("\ufeffA=file\r\n# note\r\n\r\n  B= two 'words' \r\n".encode())
    flags = ["--env-file", folder / "vars", "-e", "A=x=y", "-e", "MINE", "-e", "UNSET", "-e", "L=[1,2]", "-h", "box"]
    done = node.berth("run", "--backend", backend, *flags, "busybox", "env", env={**node.env, "MINE": "passed"})
    expected = ["A=x=y", "B= two 'words' ", "HOME=/root", "HOSTNAME=box", "L=[1,2]", "MINE=passed", "PATH=/bin"]
    assert sorted(done.stdout.splitlines()) == expected


@EACH_BACKEND
def test_binary_input_and_output_pass_unchanged(node, backend):
    data = b"x" * 17_000 + random.Random(1).randbytes(5_000_000)
    assert node.sh("cat", "-i", "--backend", backend, input=data, text=False).stdout == data
    assert node.berth("logs", node.last_job()["id"], text=False).stdout == data
    assert node.sh("cat", "--backend", backend, input="not read").stdout == ""
    assert node.sh("echo early", "-i", "--backend", backend, input=data, text=False).stdout == b"early\n"


def test_a_slow_reader_loses_nothing_though_the_log_is_capped(node):
    client = node.spawn("run", "busybox", "head", "-c", 50_000_000, "/dev/zero")
    assert client.stdout.read(1) == b"\0"
    time.sleep(0.3)
    assert node.last_job()["outcome"] == "running"
    assert len(client.stdout.read()) == 50_000_000 - 1
    client.communicate()
    assert sum(path.stat().st_size for path in node.data.glob(f"logs/{node.last_job()['id']}/*")) < 32_000_000


def test_closing_the_output_ends_the_job(node):
    client = node.spawn("run", "busybox", "yes")
    client.stdout.read(2)
    client.stdout.close()
    assert (client.stderr.read(), client.wait(PATIENCE)) == (b"", 141)
    assert node.wait(node.last_job()["id"])["outcome"] == "aborted"


@EACH_CONTAINER
def test_a_terminal_has_its_size_keys_and_job_control_and_is_restored(node, closing, backend):
    terminal = closing(Terminal())
    terminal.resize(31, 99)
    before = termios.tcgetattr(terminal.device)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device)
    client = node.spawn("run", "--backend", backend, "-it", "-u", "app", "busybox", "sh", **streams)
    terminal.expect(b"$ ")
    terminal.expect(b"/dev/pts/0\r\n31 99\r\nxterm", b"tty; stty size; echo $TERM >/dev/stdout\n")
    terminal.resize(40, 120)
    client.send_signal(signal.SIGWINCH)
    terminal.expect(b"resized\r\n", b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; echo re''sized\n")
    terminal.expect(b"asleep\r\n", b"sh -c 'echo a\"\"sleep; exec sleep 99'\n")
    terminal.expect(b"$ ", b"\x03")
    terminal.expect(b"exit 6", b"exit 6\n")
    assert client.wait(PATIENCE) == 6
    assert termios.tcgetattr(terminal.device) == before


@EACH_BACKEND
def test_a_terminal_needs_none_at_the_client(node, backend):
    assert node.sh("test -t 1 && echo yes >&2", "-t", "--backend", backend, text=False).stdout == b"yes\r\n"


@EACH_BACKEND
def test_a_timeout_stops_and_then_kills(node, backend):
    flags = ["--timeout", "2s", "--stop-timeout", "0.5s", "--backend", backend]
    done = node.sh(f"trap 'echo asked' TERM; {SLEEP}", *flags, check=False)
    assert (done.stdout, done.returncode) == ("asked\n", 124)
    assert (node.last_job()["outcome"], node.last_job()["exit_code"]) == ("timed_out", 137)


def test_an_interrupt_is_passed_on_and_a_second_kills(node):
    client = node.spawn("run", "busybox", "sh", "-c", f"trap 'echo caught' INT; echo ready; {SLEEP}")
    for line in (b"ready\n", b"caught\n"):
        assert client.stdout.readline() == line
        client.send_signal(signal.SIGINT)
    client.communicate()
    assert (client.returncode, node.last_job()["outcome"]) == (137, "aborted")


def test_abort_sends_the_images_stop_signal(node, folder):
    image = Image(script=f"trap 'exit 9' USR1; echo ready; {SLEEP}", StopSignal="SIGUSR1")
    node.berth("image", "import", image.save(folder / "app.tar"), "app")
    job = node.berth("run", "-d", "app").stdout.strip()
    node.await_log(job, "ready")
    node.berth("abort", job)
    assert (node.job(job)["outcome"], node.job(job)["exit_code"]) == ("aborted", 9)


@EACH_CONTAINER
def test_logs_follow_tail_and_since(node, folder, backend):
    job = node.detach(
        "seq 3; until [ -e /in/go ]; do sleep 0.01; done; echo last", "-v", f"{folder}:/in", "--backend", backend
    )
    node.await_log(job, "3")
    follower = node.spawn("logs", "-f", "--tail", "1", job)
    assert follower.stdout.readline() == b"3\n"
    (folder / "go").touch()
    assert follower.communicate() == (b"last\n", b"")
    assert node.berth("logs", "--since", "1h", job).stdout == "1\n2\n3\nlast\n"
    assert node.berth("logs", "--since", "2999-01-01", job).stdout == ""
    assert node.http("GET", f"/api/jobs/{job}/logs?tail=1") == (200, b"last\n")
    assert_one_line(node.berth("logs", "nonesuch", check=False), 'no job "nonesuch"', "berth jobs")


def test_a_project_sees_only_its_own_jobs(node):
    job = node.berth("-p", "shop", "run", "-d", "busybox", "true").stdout.strip()
    assert [each["id"] for each in node.json("-p", "shop", "jobs")] == [job]
    assert job in node.berth("jobs").stdout
    assert_one_line(node.berth("-p", "default", "logs", job, check=False), "no job")


def test_jobs_at_once_each_get_their_own_output(node):
    with ThreadPoolExecutor(30) as threads:
        outputs = list(threads.map(lambda n: node.sh(f"echo {n}; hostname -i").stdout.split(), range(60)))
    assert [number for number, _ in outputs] == [str(n) for n in range(60)]
    assert len({address for _, address in outputs}) == 60


def test_every_commands_help_has_an_example(node):
    image_commands = [f"image {name}" for name in ("import", "pull", "ls", "rm", "prune")]
    for command in ("", "run", "stats", "attach", "jobs", "logs", "abort", "backends", "image", *image_commands):
        assert f"Examples:\n  berth {command}" in node.berth(*command.split(), "--help").stdout
    assert_one_line(node.berth("job", check=False), 'did you mean "jobs"')
    assert_one_line(node.berth(check=False), "name a command")


def test_closed_standard_streams_do_not_cross_with_the_connection(node):
    command = f"exec '{BERTH}' run -i busybox sh -c 'cat; echo out; exit 3' <&- >&-"
    assert subprocess.run(["sh", "-c", command], env=node.env, timeout=PATIENCE, check=False).returncode == 3


@pytest.mark.parametrize(
    "flags",
    [
        "-e A=b -e C=d,e --env=F=[g,h] -u 7:8 -w /tmp --hostname x --read-only --rm",
        "-eA=b --entrypoint= -m=8m",
        "--entrypoint sh -h a --hostname b",
        "-e -x --pids-limit -1",
        "-iq --retries x",
        "--pull sometimes",
        "--user",
        "--read-only=false --",
    ],
)
def test_the_static_front_reads_a_line_as_the_whole_cli_does(node, flags):
    line = ["run", *flags.split(), "busybox", "sh", "-c", "echo $A $C $F $PWD; id -u; touch /x"]
    front, whole = (
        subprocess.run([program, *line], env=node.env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        for program in (BERTH, BUILD / "lib/berth/berth-cli")
    )
    assert (front.returncode, front.stdout, front.stderr) == (whole.returncode, whole.stdout, whole.stderr)


def test_a_flag_with_an_empty_value_does_not_take_the_next_word(node):
    line = ["--entrypoint=", "--workdir=", "--pull", "never", "busybox", "echo", "--user="]
    assert node.berth("run", *line).stdout == "--user=\n"
