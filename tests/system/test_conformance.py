# SPDX-License-Identifier: Apache-2.0
"""`berth plugin check`: real backends pass, and each flaw fails the case that is meant for it."""

import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.checker import BACKENDS, assert_conforms, check, flagged, results
from harness.checks import assert_one_line
from harness.node import BERTH
from harness.processes import BUILD, SANITIZED, SOURCE, end, wait_until
from oci_cases import entry, tar

PROCESS = BUILD / "examples/libbackend_process.so"
FLAWED = BUILD / "tests/plugins/libbackend_flawed.so"
FLAWED_APART = BUILD / "tests/plugins/libbackend_flawed_apart.so"
FEATURES = json.loads((SOURCE / "sdk/schemas/operations/start.json").read_text())["properties"]["request"]
MOUNT_FEATURES = {"bind_propagation", "bind_seed", "tmpfs_options", "volume_subpath"}
FEATURES = sorted(set(FEATURES["properties"]) - set(FEATURES["required"]) | MOUNT_FEATURES)
# A plain process is already unconfined and on the node's network, and a workload cannot see the last two.
TRUE_OF_ANY_PROCESS = {
    "network_host",
    "privileged",
    "no_seccomp",
    "new_privileges",
    "no_default_limits",
    "labels",
    "options",
}
# These are skipped on a machine that lacks AppArmor or a journal. test_server.py runs them.
NEED_A_SERVER = {"apparmor_profile", "journal"}
CONTAINER_CASES = (
    *(f"operation.root.{name}" for name in ("stat", "read", "write", "changes", "diff")),
    *("operation.processes", "operation.update", "feature.device_rules", "roots.links", "roots.slow-reader"),
)

FLAWS = [
    ("no-reason", "probe", "gives no reason"),
    ("memory_byte", "probe", 'did you mean "memory_bytes"'),
    ("weaker-class", "probe", "isolation none, and the manifest, which must state the weakest, has container"),
    ("without-stop", "probe", '"stop" as unsupported, and that operation is required'),
    ("without-statz", "probe", 'did you mean "stats"'),
    ("without-unpause", "probe", "only one of pause and unpause"),
    ("odd-attribute", "probe", 'attribute "a b"'),
    ("crash-in-probe", "probe", "SIGSEGV during open or the first probe|probe failed"),
    ("misspelt-root", "replies", r'keeper.spawn is refused.*"rootfs" \(did you mean "root"'),
    ("lost-root", "replies", "would run on the node's own files"),
    ("misspelt-request", "replies", r'request to keeper.spawn has the unknown field "workingdir" \(did you mean'),
    ("misspelt-reply", "replies", r'reply to list .* "instances.exit.out_of_memmory" \(did you mean "out_of_memory"'),
    ("stray-message", "replies", 'events.message names "of-another-backend"'),
    ("bad-reply", "replies", "name: expected a string"),
    ("crash-in-start", "replies", "SIGABRT during start|start failed"),
    ("hang-in-start", "replies", "start did not return by its deadline"),
    ("drop-env", "arguments", "env GIVEN"),
    ("no-steps", "arguments", "did not arrive as they were sent"),
    ("shared-root", "private-root", "changed in round"),
    ("node-root", "private-root", "read /seeded/file"),
    ("clamp-code", "exit-codes", "code 125"),
    ("guess-unstarted", "exit-codes", '"started":false'),
    ("guess-oom", "exit-codes", "out_of_memory"),
    ("always-started", "missing-command", "does not exist"),
    ("crash-is-kill", "abort-or-crash", "code 139"),
    ("always-kill", "signals", "SIGUSR1"),
    ("exit-in-stop", "signals", "exited with code 7 during stop|stop failed"),
    ("no-init", "init", "PID 1"),
    ("drop-exited", "instant-exit", "lacks an instance"),
    ("forget-ids", "repeated-start", "ran again when started after destroy"),
    ("destroy-once", "repeated-ends", "a second time"),
    ("deaf", "cancel-during-start", "after it was cancelled"),
    ("one-at-a-time", "concurrent-starts", "busy"),
    ("strict-fields", "unknown-fields", "unknown field"),
    ("state-handler", "process-state", r"the handling of signals \(SIGURG\)"),
    ("state-ignore", "process-state", r"the handling of signals \(SIGVTALRM\)"),
    ("state-mask", "process-state", r"the signal mask \(SIGUSR2\)"),
    ("state-folder", "process-state", "the working folder"),
    ("state-umask", "process-state", "the umask"),
    ("state-environment", "process-state", r"the environment \(FLAWED\)"),
    ("state-limit", "process-state", r"the resource limits \(max open files\)"),
    ("state-reap", "process-state", "reaped a child"),
    ("clean-slate", "recovery", "after the host was killed"),
    ("close-kills", "close", "after close and open"),
    ("one-host", "two-owners", "another owner's"),
    ("node-root", "isolation.view", "state.db"),
    ("no-flaw", "isolation.view", "segment"),
    ("no-flaw", "isolation.powers", "capability 21"),
    ("follow-links", "isolation.links", "outside/made"),
    ("no-root", "isolation.environment", "outside/loader"),
    ("leak-descriptor", "leaks.descriptors", "2 descriptors"),
    ("leak-process", "leaks.processes", "still run"),
    ("leak-file", "leaks.files", "bytes behind"),
    ("leak-mount", "leaks.mounts", "2 mounts"),
    ("leak-cgroup", "leaks.cgroups", "^destroy left the cgroup /sys/fs/cgroup"),
    ("leak-cancelled", "leaks.cgroups", "^a cancelled start and its destroy left the cgroup"),
    ("leak-memory", "leaks.memory", "bytes behind"),
    ("stray-thread", "leaks.threads", "outlives close"),
    ("no-flaw", "operation.exec", "no exit came"),
    ("no-flaw", "operation.stats", "a busy instance"),
    ("volumes", "operation.volume.remove", "write /data/file"),
    ("lasting_root", "operation.root.list", "does not list a root"),
    ("root-shared", "operation.root.list", "another owner's root"),
    ("root-shared", "operation.root.remove", "another owner's root.remove"),
    ("root-kept", "operation.root.remove", "still has a root"),
    ("root-stale", "feature.lasting_root", "second start.*resolv.conf"),
    ("root-forgotten", "roots.recovery", "no longer listed"),
    ("root-half-made", "roots.interrupted", "first start was cancelled"),
    ("no-flaw", "operation.pause", "answers while it is paused"),
    ("no-flaw", "operation.unpause", "outlasts its limit"),
    ("no-flaw", "pauses.conflicts", "an exec in a paused instance succeeds"),
    ("no-flaw", "pauses.recovery", "after the host was killed: the pause outlasts its limit"),
    ("blind-limits", "feature.no_default_limits", "it cannot start"),
    ("memory_bytes", "feature.memory_bytes", "the workload used 128"),
    ("read_only_root", "feature.read_only_root", "was not refused"),
    ("network_none", "feature.network_none", "was not refused"),
]


def flawed(peer, flaw, *flags):
    return check(peer, FLAWED, "--settings", f"flaw: {flaw}", *flags)


def assert_documented(finding):
    page, section = finding["documented"].split("#")
    headings = re.findall(r"^#+ (.*)", SOURCE.joinpath("docs", *page.split("/")[-2:]).read_text(), re.MULTILINE)
    assert section in [heading.lower().replace(" ", "-") for heading in headings]
    assert finding["rule"].endswith(".")


@pytest.mark.slow
def test_the_process_example_conforms_and_every_feature_has_a_case(peer, folder):
    done = check(peer, PROCESS, "--json", "--junit", folder / "report.xml", scratch=folder)
    findings = assert_conforms(done)
    assert sorted(it["name"][8:] for it in findings if it["name"].startswith("feature.")) == sorted(FEATURES * 2)
    for finding in findings:
        assert_documented(finding)
        assert finding["applies"] == (finding["result"] == "passed")
    report = ElementTree.parse(folder / "report.xml").getroot()
    assert (len(report), len(report.findall("*/skipped"))) == (len(findings), int(report.get("skipped")))
    assert [path.name for path in folder.iterdir()] == ["report.xml"]


@pytest.mark.slow
def test_the_native_backend_conforms(peer):
    done = check(peer, BACKENDS / "libbackend_native.so", "--json")
    assert_conforms(done, "feature.memory_bytes", "feature.lasting_root", "feature.pid_of", "operation.exec")
    assert_conforms(done, "init", "process-state", "leaks.cgroups", "roots.interrupted", "pauses.recovery")
    assert_conforms(done, *CONTAINER_CASES)
    assert not flagged(done)


def test_the_docker_backend_conforms_and_leaves_the_engine_without_containers(engine):
    before = engine.containers()
    flags = ["--json", "--settings", f"host: {engine.host}"]
    # The engine must see the mounts that the checker makes.
    done = check(engine.namespace, BACKENDS / "libbackend_docker.so", *flags, within=engine.enter)
    assert_conforms(done, "feature.network", "feature.lasting_root", "feature.volume_subpath", "operation.logs")
    assert_conforms(done, *CONTAINER_CASES)
    assert flagged(done) <= {"leaks.cgroups"}  # Other tests' engines have theirs in the same folder.
    assert set(engine.containers()) <= set(before)


@pytest.mark.parametrize(("flaw", "case", "message"), FLAWS)
@pytest.mark.slow
def test_a_flaw_fails_the_case_that_is_meant_for_it(peer, folder, flaw, case, message):
    if SANITIZED and flaw == "leak-memory":
        pytest.skip("the checker counts with glibc's allocator, which a sanitizer replaces")
    never_thaws = case in ("operation.unpause", "pauses.recovery")
    slow = never_thaws or "pause" in case or flaw.startswith(("leak-", "stray-", "hang-", "deaf", "state-"))
    flags = ["--json", "--case", case, *(["--hosting", "daemon"] if slow else [])]
    done = flawed(peer, flaw, *flags, "--patience", 1 if flaw == "hang-in-start" else 3 if never_thaws else 10)
    failed = [it for it in json.loads(done.stdout) if it["result"] == "failed"]
    assert done.returncode == 1
    # Each opening has a runner of its own, and one that is closing has no services.
    assert [it["name"] for it in failed] == [case] * (1 if slow or flaw in ("one-host", "close-kills") else 2), (
        done.stdout
    )
    for finding in failed:
        assert re.search(message, finding["message"])
        if leaked := re.search(r"left the cgroup (.*)", finding["message"]):
            assert not Path(leaked[1]).exists()


def test_without_a_flaw_those_cases_pass(peer):
    pretended = ("feature.", "operation.", "pauses.", "isolation.view", "isolation.powers")
    cases = {case for flaw, case, _ in FLAWS if flaw.startswith("root-") or not case.startswith(pretended)}
    assert_conforms(flawed(peer, "root-sound", "--json", *(f"--case={case}" for case in cases)), *cases)


@pytest.mark.parametrize(
    ("library", "flaw", "case", "message"),
    [
        (FLAWED, "no-flaw", "isolation.seccomp", "workloads have no seccomp filter"),
        (FLAWED, "closed-port", "feature.ports", "runs on this machine, and its port 1 does not answer"),
        (FLAWED_APART, "state-handler", "process-state", "(SIGURG); that is harmless in a runner"),
    ],
    ids=["seccomp", "ports", "state"],
)
def test_what_is_allowed_but_worth_knowing_is_flagged_and_conforms(peer, folder, library, flaw, case, message):
    flags = ["--settings", f"flaw: {flaw}", "--case", case, "--hosting", "daemon", "--junit", folder / "report.xml"]
    done = check(peer, library, *flags)
    assert done.returncode == 0, done.stdout
    assert re.search(rf"^{case} +daemon +flagged .*{re.escape(message)}.*\n +rule: ", done.stdout, re.MULTILINE)
    assert done.stdout.endswith("3 passed, 0 failed, 0 skipped, 1 flagged\n")
    report = ElementTree.parse(folder / "report.xml").getroot()
    assert (report.get("failures"), report.get("skipped")) == ("0", "0")
    assert message in report.find(f"testcase[@name='{case}']/properties/property[@name='flagged']").get("value")
    assert message in report.find(f"testcase[@name='{case}']/system-out").text


def test_the_probe_decides_which_class_and_operations_are_checked(peer):
    flags = ["--json", "--hosting", "daemon", "--case", "isolation.powers", "--case", "operation.stats"]
    for flaw, skipped, failed in [
        ("stronger-class", "isolation.powers", "operation.stats"),
        ("without-stats", "operation.stats", "isolation.powers"),
    ]:
        found = results(flawed(peer, flaw, *flags))
        assert (found["probe"], found[skipped], found[failed]) == ("passed", "skipped", "failed")


def test_a_crash_names_the_call_and_the_line(peer):
    done = flawed(peer, "crash-in-list", "--case", "replies", "--hosting", "daemon")
    assert "FAILED   the host was killed by SIGSEGV during list\n" in done.stdout
    assert re.search(r"log:  follow_a_null_pointer at \S+flawed.c:\d+\n +log:  list at ", done.stdout), done.stdout


def under_gdb(peer, flaw, case, *commands):
    options = " ".join(f"-ex '{command}'" for command in ("set breakpoint pending on", *commands))
    return flawed(
        peer, flaw, "--case", case, "--under", f"gdb -nx -batch -iex 'set debuginfod enabled off' {options} --args"
    )


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="a sanitizer does not work under ptrace")
def test_a_case_runs_under_gdb(peer):
    done = under_gdb(peer, "crash-in-probe", "probe", "run", "backtrace")
    assert re.search(r"#0 .*follow_a_null_pointer .*\n#1 .* in probe ", done.stdout), done.stdout + done.stderr
    assert re.search(r"^probe +daemon +FAILED .*unfinished during open or the first probe$", done.stdout, re.MULTILINE)
    assert done.returncode == 1

    left = "print (((berth_call*)call)->deadline_ns / 1000000000 - {}) / 86400 > 7"
    commands = ("tbreak flawed.c:start", "run", left.format(int(time.monotonic())), "continue")
    done = under_gdb(peer, "no-flaw", "replies", *commands)
    assert "$1 = 1\n" in done.stdout, done.stdout + done.stderr
    assert re.search(r"^replies +daemon +passed$", done.stdout, re.MULTILINE)
    assert done.returncode == 0


def test_a_command_that_never_runs_the_case_fails_it(peer):
    done = flawed(peer, "no-flaw", "--json", "--case", "replies", "--under", "echo")
    assert (done.returncode, results(done)["replies"]) == (1, "failed")
    assert "exited with code 0 and left the case unfinished" in done.stdout


def test_the_trace_shows_both_directions_and_the_name(peer):
    done = flawed(peer, "no-flaw", "--json", "--case", "replies", "--trace", "--name", "other")
    assert_conforms(done)
    for hosting in ("daemon", "process"):
        lines = done.stderr.split(f"case replies, hosting {hosting}\n")[1].split("\ncase ")[0]
        assert re.search(r"backend other: .* start .*keeper.spawn -> ok.* start -> ok", lines, re.DOTALL), lines


def test_the_settings_are_those_of_a_nodes_file(peer):
    settings = "{library: flawed, hosting: process, flaw: no-reason}"
    findings = json.loads(check(peer, FLAWED, "--json", "--case", "probe", "--settings", settings).stdout)
    assert [(it["hosting"], it["result"]) for it in findings if it["name"] == "probe"] == [("process", "failed")]


@pytest.mark.parametrize("feature", sorted(set(FEATURES) - TRUE_OF_ANY_PROCESS - NEED_A_SERVER))
@pytest.mark.slow
def test_a_feature_that_is_declared_and_ignored_fails(peer, feature):
    done = flawed(peer, feature, "--json", "--hosting", "daemon", "--case", f"feature.{feature}", "--patience", 3)
    assert (results(done)["probe"], results(done)[f"feature.{feature}"]) == ("passed", "failed"), done.stdout


@pytest.mark.parametrize(
    ("name", "case", "message"),
    [
        ("no_entry", "exports", "does not export berth_backend_v1"),
        ("second_export", "exports", "also exports a_second_export"),
        ("wrong_abi", "manifest", "ABI 2"),
        ("no_destroy", "manifest", '"destroy"'),
        ("misspelt", "manifest", 'did you mean "priority"'),
        ("crash_on_load", "manifest", "SIGABRT"),
    ],
)
def test_a_library_of_the_wrong_shape_fails_and_says_which_rule(peer, name, case, message):
    done = check(peer, BUILD / f"tests/plugins/libbackend_{name}.so")
    assert done.returncode == 1
    assert re.search(rf"^{case} +- +FAILED .*{message}.*\n +rule: .+\n +see: +\S*abi.md#", done.stdout, re.MULTILINE)
    assert not re.search(r"^replies .*passed", done.stdout, re.MULTILINE)


def test_what_cannot_run_is_skipped_and_proves_nothing(peer):
    done = flawed(peer, "unready", "--format", "junit")
    report = ElementTree.fromstring(done.stdout)
    assert {case.get("name") for case in report if len(case) == 0} == {"exports", "manifest", "probe"}
    why = "the backend is not ready: it is <told> so"
    assert {skipped.get("message") for skipped in report.iter("skipped")} == {why}
    assert (done.returncode, done.stderr) == (3, f"berth: nothing is proven, since {why}\n")


def test_another_workload_runs_the_cases_whose_steps_it_has(peer, folder):
    script = b'#!/busybox sh\nfor step; do case $step in "exit "*) $step;; *) echo unknown; exit;; esac; done\n'
    files = {"busybox": Path("/bin/busybox").read_bytes(), "workload": script}
    (folder / "own.tar").write_bytes(tar([entry(name, b"0", 0o755, data) for name, data in files.items()]))
    done = check(peer, PROCESS, "--json", "--image", folder / "own.tar", "--hosting", "process")
    found = results(done)
    assert done.returncode == 0, done.stdout
    assert [found[case] for case in ("exit-codes", "instant-exit")] == ["passed"] * 2
    assert [found[case] for case in ("signals", "feature.tty", "recovery")] == ["skipped"] * 3
    assert "the workload lacks the step wait" in done.stdout


def test_another_workload_is_not_excused_from_what_it_can_show(peer, folder):
    """It is as the built-in one would be on WASI: it has no step `self`, and no signal handlers."""
    script = b"""#!/busybox sh
        for step; do case $step in
          "exit "*) $step;;
          wait) echo ok; exec /busybox sleep 600;;
          "read "*) if [ -e ${step#* } ]; then echo ok text; else echo error; fi;;
          "write "*) echo ok;;
          *) echo unknown; exit;;
        esac; done"""
    files = {"busybox": Path("/bin/busybox").read_bytes(), "workload": script}

    def verdicts(flaw):
        (folder / "own.tar").write_bytes(tar([entry(name, b"0", 0o755, data) for name, data in files.items()]))
        cases = ["--case", "private-root", "--case", "signals"]
        found = results(flawed(peer, flaw, "--json", "--image", folder / "own.tar", "--hosting", "daemon", *cases))
        return found["private-root"], found["signals"]

    assert verdicts("always-kill") == ("skipped", "failed")
    files["seeded/file"] = b"text"
    assert verdicts("hidden-files") == ("failed", "passed")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--case", "recovry"], 'did you mean "recovery"'),
        (["--settings", "{flwa: x}"], '--settings:1:2: unknown key "flwa"'),
        (["--under", "gdb"], "--under needs --case"),
        (["--under", "gdb", "--case", "leaks"], "the name of one case"),
        (["--name", "No Good"], '--name: "No Good"'),
        (["--image", "/etc/passwd"], "--image: "),
        (["--junit", "/absent/report.xml"], "/absent/report.xml"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(peer, flags, message):
    done = check(peer, FLAWED, "--json", *flags)
    assert_one_line(done, message, code=2)


def test_a_file_that_is_missing_or_misnamed_or_no_library(peer, folder):
    assert_one_line(check(peer, folder / "absent.so"), "absent.so", code=2)
    assert "file must be libbackend_process.so" in check(peer, shutil.copy(PROCESS, folder / "other.so")).stdout
    (folder / "libbackend_text.so").write_text("words " * 100)
    assert "not an ELF file" in check(peer, folder / "libbackend_text.so").stdout


def test_an_interrupted_run_cleans_up(peer, folder):
    (scratch := folder / "scratch").mkdir()
    command = ["env", f"TMPDIR={scratch}", BERTH, "plugin", "check", BACKENDS / "libbackend_native.so"]
    running = peer.start(*command, log=folder / "log")
    wait_until(lambda: "exit-codes" in (folder / "log").read_text(), "a few cases")
    assert end(running, signal.SIGINT) == 3
    assert "the check was interrupted" in (folder / "log").read_text()
    assert not list(scratch.iterdir())


def test_without_root_the_library_is_still_checked(folder):
    folder.chmod(0o755)
    subprocess.run(["cmake", "--install", BUILD, "--component", "berth", "--prefix", folder], capture_output=True)
    command = [folder / "bin/berth", "plugin", "check", "--json", shutil.copy(PROCESS, folder)]
    done = subprocess.run(command, user=65534, group=65534, cwd="/", env={}, capture_output=True, text=True)
    assert (done.returncode, results(done)["manifest"], results(done)["replies"]) == (3, "passed", "skipped")
    assert "chroot needs root" in done.stderr
