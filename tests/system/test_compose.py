# SPDX-License-Identifier: Apache-2.0
"""Reading Compose files. Each expected.json is what Docker Compose printed for its folder."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from compose import edges

from harness.checks import assert_manual_lists_features, assert_one_line
from harness.node import BERTH
from harness.projects import service
from harness.public_projects import SHARED

OURS = Path(__file__).parent / "compose"
PUBLIC = Path(os.environ.get("BERTH_COMPOSE_CORPUS", SHARED / "compose"))
# The edges at which berth reads a file that Docker Compose refuses.
LENIENT = {
    "finding: override with no services",
    "finding: name of nothing",
    "finding: optional and absent",
    "merging: null test",
    "including: its config",
    "interpolating: a default over two lines",
    "value: .inf",
    "keys: volumes:",
}
# Those at which Docker Compose loses or mangles what the file says, each with a service's environment in berth.
FAITHFUL = {
    "merging: reset a variable of a list": ("a", {"B": "2"}),
    "including: its map of variables": ("p", {"U": "1"}),
    "interpolating: ${S:-{{a}}}": ("a", {"V": "s"}),
    "value: 2026-01-31": ("a", {"V": "2026-01-31"}),
    "env file: A=1\nS": ("a", {"A": "1", "S": "s"}),
}


def config(folder, *flags, project=("-p", "x"), **env):
    command = [BERTH, *project, "config", *flags]
    return subprocess.run(command, cwd=folder, env={"HOME": "/home/user", **env}, capture_output=True, text=True)


def reading(folder, *flags, **options):
    done = config(folder, "--json", *flags, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace(str(folder), "<dir>").replace(str(folder.parent), "<dir>/.."))


@pytest.mark.parametrize("name", ["all_keys", "merged"])
def test_every_form_reads_as_in_docker_compose(name):
    ours, theirs = reading(OURS / name), json.loads((OURS / name / "expected.json").read_text())
    assert ours["services"].get("short", {}).pop("x-berth", None) == (
        {"isolation": "vm"} if name == "all_keys" else None
    )
    assert ours == theirs


def test_public_files_read_as_in_docker_compose():
    if not PUBLIC.is_dir():
        pytest.skip("the public Compose files are not here; name their folder in BERTH_COMPOSE_CORPUS")
    cases = sorted(path.parent.resolve() for path in PUBLIC.glob("*/expected.json"))
    assert cases
    for case in cases:
        assert reading(case)["services"] == json.loads((case / "expected.json").read_text()), case.name


@pytest.mark.parametrize("group", sorted({name.split(":")[0] for name in edges.CASES}))
def test_edge_cases_read_as_in_docker_compose(folder, group):
    recorded = json.loads(edges.RECORD.read_text())
    assert recorded.keys() == edges.CASES.keys(), "record edges.json again"
    for number, (name, case) in enumerate(edges.CASES.items()):
        if not name.startswith(group):
            continue
        done, ours = case.run(folder / str(number), [BERTH, "config", "--json", *case.flags])
        if name in LENIENT:
            assert (recorded[name], done.returncode) == (None, 0), name
        elif name in FAITHFUL:
            which, environment = FAITHFUL[name]
            assert ours["services"][which]["environment"] == environment, name
        else:
            assert ours == recorded[name], (name, done.stderr)
        if ours is None and group != "finding":
            assert re.match(r"berth: \S+:\d+:\d+: .*\n$", done.stderr), (name, done.stderr)


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        (edges.env_file("\nPASSWORD=p4$sw0rd"), "e: line 2: PASSWORD: a $ begins a variable that is not set"),
        (edges.one(files={".env": "PASSWORD=p4$sw0rd"}), ".env: line 1: PASSWORD: a $ begins"),
        (edges.env_file("URL=${HOST}/x"), "e: line 1: URL: the variable HOST is not set"),
        (edges.command("migrate && serve"), "compose.yaml:2:26: command: no shell runs this"),
        (edges.one("volumes: ['./a:/a:readonly']"), '"readonly" is not an option for a volume'),
        (
            edges.one("secrets: [{source: s, mode: 440}]", "secrets: {s: {file: s}}"),
            "440 is decimal, and so means 0670",
        ),
        (edges.FINDING["yml before yaml"], "docker-compose.yml and docker-compose.yaml; only the first is read"),
        (edges.FINDING["through a link"], 'named after the link "link"'),
    ],
)
def test_a_surprising_rule_of_docker_compose_is_kept_and_warned_of(folder, case, warning):
    done, _ = case.run(folder, [BERTH, "config", "--json"])
    assert (done.returncode, done.stderr.count("\n")) == (0, 1), done.stderr
    assert warning in done.stderr
    assert "sw0rd" not in done.stderr


def test_one_refusal_lists_every_unsupported_key(folder):
    (folder / "compose.yaml").write_text(
        "services:\n  a:\n    image: i\n    cgroup_parent: x\n    deploy: {mode: global}\n"
        "  b:\n    build: {privileged: true}\n"
        "networks:\n  default:\n    enable_ipv4: false\n"
    )
    command = [BERTH, "-H", f"unix://{folder}/absent.sock", "apply", "-f", "compose.yaml"]
    done = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)
    assert done.returncode != 0
    assert done.stderr.splitlines() == [
        'berth: compose.yaml:10:5: network "default": enable_ipv4: "false" is not supported; use true',
        'berth: compose.yaml:4:5: service "a": cgroup_parent: berth does not support this',
        'berth: compose.yaml:5:14: service "a": mode: "global" is not supported; use replicated',
        'berth: compose.yaml:7:13: service "b": privileged: berth does not support this',
    ]


def test_the_resolved_file_reads_back_the_same(folder):
    (folder / "compose.yaml").write_text(config(OURS / "all_keys").stdout)
    again = json.loads(config(folder, "--json").stdout)
    assert again["services"] == json.loads(config(OURS / "all_keys", "--json").stdout)["services"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_read_the_same_however_they_were_saved(folder, encoding):
    place = folder / "Mon Café"
    place.mkdir()
    files = {"compose.yaml": "services:\n  a:\n    image: ${I}\n    env_file: é v\n", ".env": "I=a\n", "é v": "V=é\n"}
    for name, text in files.items():
        (place / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    read = reading(place, project=())
    assert (read["name"], read["services"]["a"]["image"], read["services"]["a"]["environment"]) == (
        "moncaf",
        "a",
        {"V": "é"},
    )


def test_the_project_name_and_profiles_come_from_the_usual_places(folder):
    (folder / "compose.yaml").write_text("name: file\nservices: {a: {image: a}, b: {image: b, profiles: [more]}}")
    assert reading(folder, project=())["name"] == "file"
    assert reading(folder, project=(), COMPOSE_PROJECT_NAME="env")["name"] == "env"
    assert list(reading(folder)["services"]) == ["a"]
    assert (
        list(reading(folder, "--profile", "more")["services"])
        == list(reading(folder, COMPOSE_PROFILES="x,more")["services"])
        == ["a", "b"]
    )


def test_a_number_that_yaml_changes_is_warned_of_without_showing_it(folder):
    (folder / "compose.yaml").write_text("services:\n  a:\n    image: a\n    environment: {PIN: 0042, OK: 42}\n")
    warnings = config(folder).stderr
    assert (warnings.count("\n"), "compose.yaml:4:24: PIN" in warnings, "0042" in warnings) == (1, True, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("enviroment: {}", 'compose.yaml:4:5: service "db": unknown key "enviroment" (did you mean "environment"?)'),
        ("image: again", 'compose.yaml:4:5: key "image" is already set on line 3'),
        ("user: ${WHO:?say who}", "compose.yaml:4:11: user: the variable WHO must be set: say who"),
        ("ports: ['80:eighty']", "is not a port"),
        ("volumes: ['data:/d']", '"data" is not under the top-level volumes'),
        ("depends_on: [db]", "depend on each other: db -> db"),
        ("depends_on: [other]", 'depends on "other"'),
        ("env_file: absent.env", "absent.env: No such file"),
        ("extends: db", "in a circle: db -> db"),
        ("environment: [MODE = production]", 'compose.yaml:4:19: service "db": the name "MODE " ends with a space'),
        ("\u00a0\u00a0user: x", "replace the no-break space"),
        ("environment:\n      - A: b", 'quote an entry that holds ": "'),
        ("healthcheck:\n      test:\u00a0x", "replace each no-break space here"),
    ],
)
def test_an_invalid_file_is_one_line(folder, text, message):
    (folder / "compose.yaml").write_text(f"services:\n  db:\n    image: db\n    {text}\n")
    assert_one_line(config(folder), message)


@pytest.mark.parametrize("backend", ["native"])
def test_what_cannot_be_honoured_is_refused_by_name_and_line_before_anything_changes(shop):
    for keys, message in [
        ({"build": {"privileged": True}}, "privileged: berth does not support this"),
        ({"logging": {"driver": "journald", "options": {"max-size": "1m"}}}, "journald takes only the option tag"),
        ({"logging": {"driver": "journald", "options": {"tag": "{{.Nmae}}"}}}, 'cannot have "{{.Nmae}}"'),
        ({"cgroup_parent": "x"}, "cgroup_parent: berth does not support this"),
        ({"networks": {"default": {"link_local_ips": ["169.254.0.9"]}}}, "link_local_ips: berth does not support this"),
        ({"logging": {"driver": "syslog"}}, '"syslog" is not supported'),
        ({"security_opt": ["seccomp:mine.json"]}, "security_opt"),
        ({"platform": "linux/s390x"}, "not linux/s390x"),
        ({"cap_add": ["FLY"]}, 'no capability "FLY"'),
        ({"sysctls": {"vm.swappiness": 1}}, "belongs to the node"),
        ({"x-berth": {"isolation": "vm"}}, "weaker than vm"),
        ({"x-berth": {"isolaton": "vm"}}, 'did you mean "isolation"'),
        ({"image": "absent"}, "no image absent"),
        ({"container_name": "x", "scale": 2}, "only one replica"),
        ({"volumes": [{"type": "bind", "source": "/no/such", "target": "/x"}]}, "/no/such"),
    ]:
        done = shop.apply({"fine": service(), "odd": {**service(), **keys}}, check=False)
        assert_one_line(done, "compose.yaml:", message)
        assert shop.ps() == []


@pytest.mark.parametrize(
    ("column", "backend_name", "local"), [(2, "native", True), (3, "docker", True), (4, "docker", False)]
)
def test_the_manual_says_which_keys_each_backend_honours(make_node, engine, column, backend_name, local):
    node = make_node(compute={"backends": {"docker": {"host": engine.host, "local": local}}}).start()
    assert_manual_lists_features(node.await_backend(backend_name, "ready"), column)
