# SPDX-License-Identifier: Apache-2.0
"""How a project's files are found, merged and interpolated, as the running service shows it."""

import pytest

from harness.stacks import BerthStack

APP = "services:\n  app:\n    image: box:1\n    pull_policy: never\n"
SHOW = APP + "    command: [sh, -c, 'echo $$A']\n"

# The files, the caller's environment, and what the service prints.
CASES = {
    "an env_file refers to environment": (
        {"compose.yaml": SHOW + "    env_file: e.env\n    environment: {HOST: db}", "e.env": "A=pg://${HOST}/x"},
        {},
        "pg://db/x",
    ),
    "a later env_file refers to an earlier": (
        {"compose.yaml": SHOW + "    env_file: [1.env, 2.env]", "1.env": "B=one", "2.env": "A=${B}-two"},
        {},
        "one-two",
    ),
    "an optional env_file": (
        {"compose.yaml": SHOW + "    env_file: [{path: absent, required: false}]\n    environment: {A: set}"},
        {},
        "set",
    ),
    "a raw env_file": (
        {"compose.yaml": SHOW + "    env_file: [{path: e.env, format: raw}]", "e.env": 'A="a$b"'},
        {},
        '"a$b"',
    ),
    "COMPOSE_ENV_FILES": (
        {"compose.yaml": SHOW + "    environment: {A: '${STAGE:-development}'}", "prod.env": "STAGE=production"},
        {"COMPOSE_ENV_FILES": "prod.env"},
        "production",
    ),
    "the caller's environment beats .env": (
        {"compose.yaml": SHOW + "    environment: [A]", ".env": "A=file"},
        {"A": "caller"},
        "caller",
    ),
    "COMPOSE_FILE in .env": (
        {"a.yaml": SHOW, "b.yaml": "services: {app: {environment: {A: b}}}", ".env": "COMPOSE_FILE=a.yaml:b.yaml"},
        {},
        "b",
    ),
    "COMPOSE_PROFILES": (
        {"compose.yaml": SHOW + "    profiles: [extra]\n    environment: {A: ran}"},
        {"COMPOSE_PROFILES": "extra"},
        "ran",
    ),
    "an override with another stem": (
        {"compose.yaml": SHOW, "docker-compose.override.yml": "services: {app: {environment: {A: over}}}"},
        {},
        "over",
    ),
    "null in an override clears the command": (
        {
            "compose.yaml": "services: {app: {image: 'preset:1', pull_policy: never, command: [mine]}}",
            "compose.override.yaml": "services: {app: {command: null}}",
        },
        {},
        "entrypoint echo command",
    ),
    "null in an override clears a variable": (
        {
            "compose.yaml": APP + "    command: [sh, -c, 'echo $${A-unset}']\n    environment: {A: 1}",
            "compose.override.yaml": "services: {app: {environment: {A: null}}}",
        },
        {},
        "unset",
    ),
    "several documents in a file": (
        {"compose.yaml": SHOW + "---\nservices: {app: {environment: {A: second}}}"},
        {},
        "second",
    ),
    "extends resolves paths where they are written": (
        {
            "compose.yaml": "services: {app: {extends: {file: base/base.yaml, service: app}}}",
            "base/base.yaml": SHOW + "    env_file: e.env",
            "base/e.env": "A=base",
        },
        {},
        "base",
    ),
    "include has its own .env": (
        {
            "compose.yaml": "include: [part/compose.yaml]",
            "part/compose.yaml": SHOW + "    environment: {A: $B}",
            "part/.env": "B=part",
        },
        {},
        "part",
    ),
    "nested defaults": (
        {"compose.yaml": SHOW + "    environment: {A: '${X:-${Y:+${Y}-set}}'}"},
        {"X": "", "Y": "y"},
        "y-set",
    ),
    "unquoted numbers": (
        {"compose.yaml": APP + "    command: [sh, -c, 'echo $$A $$B']\n    environment: {A: 007, B: 1.10}"},
        {},
        "7 1.1",
    ),
}


def write(stack, files):
    for name, text in files.items():
        stack.write(name, text + "\n")


@pytest.mark.parametrize("name", CASES)
def test_reading(stack, name):
    files, stack.env, expected = CASES[name]
    write(stack, files)
    stack.up(wait=False)
    assert stack.output("app") == expected


def test_a_dollar_in_an_env_file_cuts_the_value_with_a_warning(stack):
    compose = APP + "    command: [sh, -c, 'echo $$A $$PASSWORD']\n    env_file: app.env\n    environment: {A: $SECRET}"
    write(stack, {"compose.yaml": compose, ".env": "SECRET=ab$cdef", "app.env": "PASSWORD=p4$sw0rd"})
    said = stack.up(wait=False).stdout
    assert stack.output("app") == "ab p4"
    # Compose names the part that it cut. berth names the variable, since the part may be a secret's.
    warned = ("SECRET", "PASSWORD") if isinstance(stack, BerthStack) else ("cdef", "sw0rd")
    assert all(word in said for word in warned), said


# A file that starts nothing, and a word of the error.
REFUSED = {
    "a space in a variable's name": (SHOW + "    environment:\n      - MODE = production", "space"),
    "a required variable": (SHOW + "    environment: {A: '${ABSENT:?give it}'}", "give it"),
    "an unknown key": (SHOW + "    enviroment: {A: 1}", "enviroment"),
    "an undeclared volume": (SHOW + "    volumes: ['absent:/d']", "absent"),
    "a cycle of dependencies": (
        SHOW + "    depends_on: [b]\n  b: {image: 'box:1', pull_policy: never, depends_on: [app]}",
        "app",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(stack, name):
    text, word = REFUSED[name]
    write(stack, {"compose.yaml": text})
    done = stack.up(wait=False, check=False)
    assert (done.returncode != 0, stack.states()) == (True, {})
    assert word in done.stdout


def test_no_break_spaces_are_refused(stack):
    write(stack, {"compose.yaml": "services:\n\u00a0\u00a0app:\n\u00a0\u00a0\u00a0\u00a0image: box:1"})
    done = stack.up(wait=False, check=False)
    assert (done.returncode != 0, stack.states()) == (True, {})
    if isinstance(stack, BerthStack):
        assert "no-break space" in done.stdout
