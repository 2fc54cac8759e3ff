# SPDX-License-Identifier: Apache-2.0
"""Small projects at the edges of Compose's rules.

edges.json has Docker Compose's reading of each, or null for a refusal. To record it again:

    python3 tests/system/compose/edges.py /path/to/docker-compose
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

RECORD = Path(__file__).with_suffix(".json")


@dataclass
class Case:
    files: dict  # By path. A Path in place of the text makes a symbolic link.
    env: dict = field(default_factory=dict)
    flags: tuple = ()
    cwd: str = "."

    def run(self, root, command):
        """Writes the project under `root`, and runs `command` in it. Gives the process, and its reading or None."""
        folder = root / "proj"
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(text) if isinstance(text, Path) else (folder / name).write_text(text)
        env = {"HOME": "/home/user", "PWD": str(folder / self.cwd), **self.env}
        done = subprocess.run(command, cwd=folder / self.cwd, env=env, capture_output=True, errors="replace")
        if done.returncode != 0:
            return done, None
        reading = json.loads(done.stdout.replace(str(root), "<root>"))
        # What nearly every project has, so that the record stays short.
        if reading.get("networks") == {"default": {"name": reading["name"] + "_default", "ipam": {}}}:
            del reading["networks"]
        for service in reading["services"].values():
            for key, usual in {"command": None, "entrypoint": None, "networks": {"default": None}}.items():
                if service.get(key, "") == usual:
                    del service[key]
        return done, reading


def a(keys="", top=""):
    """A file with the service a, which has these keys, and the plain service b."""
    return f"services:\n  a: {{image: i, {keys}}}\n  b: {{image: i}}\n{top}\n"


def one(keys="", top="", files=None, **env):
    return Case({"compose.yaml": a(keys, top), **(files or {})}, env)


def over(base, keys, top="", over_top="", files=None):
    override = f"services:\n  a: {{{keys}}}\n{over_top}\n"
    return Case({"compose.yaml": a(base, top), "compose.override.yaml": override, **(files or {})})


def text(content, files=None, **env):
    return Case({"compose.yaml": content, **(files or {})}, env)


def env_file(content, keys="", **env):
    return one(f"env_file: e, {keys}", files={"e": content}, **env)


def value(written, **env):
    return text(f"services:\n  a:\n    image: i\n    environment:\n      V: {written}\n", **env)


def command(line):
    return one(f"command: {json.dumps(line)}")


def user(name):
    return f"services: {{a: {{image: i, user: '{name}'}}}}"


FINDING = {
    "yml before yaml": Case({"docker-compose.yml": user("yml"), "docker-compose.yaml": user("yaml")}),
    "compose before docker-compose": Case({"compose.yml": user("new"), "docker-compose.yml": user("old")}),
    "override of another stem": text(user("base"), {"docker-compose.override.yml": user("over")}),
    "override yml first": text(user("x"), {"compose.override.yml": user("yml"), "compose.override.yaml": user("yaml")}),
    "empty override": text(user("x"), {"compose.override.yaml": ""}),
    "override of comments": text(user("x"), {"compose.override.yaml": "# nothing\n"}),
    "override with no services": text(user("x"), {"compose.override.yaml": "services:\n"}),
    "no override with -f": Case(
        {"compose.yaml": user("x"), "compose.override.yaml": user("y")}, {}, ("-f", "compose.yaml")
    ),
    "from below": Case({"compose.yaml": user("$U"), ".env": "U=top", "sub/x": ""}, cwd="sub"),
    "from below, with a .env": Case({"compose.yaml": user("$U$V"), ".env": "U=1\nV=2", "sub/.env": "U=3"}, cwd="sub"),
    "-f elsewhere": Case({"s/c.yaml": user("$U$V"), "s/.env": "U=1", ".env": "U=2\nV=3"}, {}, ("-f", "s/c.yaml")),
    "COMPOSE_FILE": Case({"x.yaml": user("x"), "y.yaml": user("y")}, {"COMPOSE_FILE": "x.yaml:y.yaml"}),
    "COMPOSE_FILE in .env": Case(
        {".env": "COMPOSE_FILE=s/x.yaml\nU=1", "s/x.yaml": user("$U$V"), "s/.env": "U=2\nV=3"}
    ),
    "separator": Case({"x": user("x"), "y": user("y")}, {"COMPOSE_FILE": "x;y", "COMPOSE_PATH_SEPARATOR": ";"}),
    "COMPOSE_ENV_FILES": text(user("$U$V$W"), {"p": "U=1\nV=1", "q": "V=2", ".env": "W=3"}, COMPOSE_ENV_FILES="p,q"),
    "COMPOSE_ENV_FILES in .env": text(user("$U"), {"p": "U=1", ".env": "COMPOSE_ENV_FILES=p\nU=2"}),
    "--env-file first": Case(
        {"compose.yaml": user("$U"), "p": "U=1", "q": "U=2"}, {"COMPOSE_ENV_FILES": "p"}, ("--env-file", "q")
    ),
    "later env file": Case(
        {"compose.yaml": user("$V"), "p": "U=1", "q": "U=2\nV=$U"}, {}, ("--env-file", "p", "--env-file", "q")
    ),
    "absent env file": text(user("x"), COMPOSE_ENV_FILES="p"),
    "no .env": text(user("x$U"), {".env": "U=1"}, COMPOSE_DISABLE_ENV_FILE="true"),
    "odd COMPOSE_DISABLE_ENV_FILE": text(user("x"), COMPOSE_DISABLE_ENV_FILE="perhaps"),
    ".env is a folder": text(user("x"), {".env/bin": ""}),
    "through a link": Case({"real/compose.yaml": a("volumes: ['./d:/d']"), "link": Path("real")}, cwd="link"),
    "name in .env": text("name: file\n" + user("$COMPOSE_PROJECT_NAME"), {".env": "COMPOSE_PROJECT_NAME=env"}),
    "name with capitals": text("name: My.Shop\n" + user("x")),
    "name of nothing": text("name: ${N:-}\n" + user("x")),
    "later name": text("name: one\n" + user("x"), {"compose.override.yaml": "name: two"}),
    "bad name": text(user("x"), COMPOSE_PROJECT_NAME="My Shop"),
    "profiles with spaces": one("profiles: [p]", COMPOSE_PROFILES="q, p"),
    "every profile": one("profiles: [p]", COMPOSE_PROFILES="*"),
    "profile of a dependency": text("services: {a: {image: i, depends_on: [b]}, b: {image: i, profiles: [p]}}"),
    "optional dependency": text(
        "services: {a: {image: i, depends_on: {b: {condition: service_started, required: false}}},"
        " b: {image: i, profiles: [p]}}"
    ),
    "optional and absent": one("depends_on: {c: {condition: service_started, required: false}}"),
    "two documents": text(f"{a('user: x, dns: [1.1.1.1]')}---\nservices: {{a: {{user: y, dns: [2.2.2.2]}}}}\n"),
    "name in a later document": text(f"{user('x')}\n---\nname: two\n"),
    "marked document": text(f"---\n{user('x')}\n...\n"),
    "an indented first line": text(f"  name: x\n{user('x')}"),
    "documents with comments": text(f"# caf\u00e9\n{user('x')}\n...\n# more\n--- # two\n{user('y')}\n"),
    "only a name": text("name: x\n"),
    "empty": text(""),
    "a list": text("- a\n"),
}

MERGING = {
    "null command": over("command: [x], entrypoint: [y]", "command: null, entrypoint: null"),
    "empty command": over("command: [x], entrypoint: [y]", "command: [], entrypoint: ''"),
    "null variable": over("environment: {A: 1, B: 2}", "environment: {A: null}"),
    "bare variable": over("environment: [A=1, B=2]", "environment: [A]"),
    "null label": over("labels: {a: b}", "labels: {a: null}"),
    "null scalar": over("user: x, ports: ['1:1'], environment: {A: 1}", "user: null, ports: null, environment: null"),
    "null test": over("healthcheck: {test: x, retries: 2}", "healthcheck: {test: null}"),
    "null service": text(user("x"), {"compose.override.yaml": "services: {a: }"}),
    "reset": over(
        "user: x, ports: ['1:1'], labels: {a: b, c: d}", "user: !reset null, ports: !reset [], labels: {a: !reset ''}"
    ),
    "reset a variable of a list": over("environment: [A=1, B=2]", "environment: {A: !reset null}"),
    "reset a service": text(a(), {"compose.override.yaml": "services: {b: !reset null}"}),
    "reset in one file": one("user: !reset x, dns: [!reset 1.1.1.1, 2.2.2.2]"),
    "override": over("ports: ['1:1'], environment: {A: 1}", "ports: !override ['2:2'], environment: !override [B=2]"),
    "override a scalar": over(
        "environment: {A: 1}, cpu_shares: 2", "environment: {A: !override 010}, cpu_shares: !override 010"
    ),
    "ports": over("ports: ['1:1', '2:2', '5']", "ports: ['0.0.0.0:1:1', '2:2/udp', '3:2', 5]"),
    "mounts": over("volumes: ['./a:/a', './b:/b']", "volumes: ['./c:/a/:ro', '/data']"),
    "devices": over("devices: ['/dev/a:/dev/x']", "devices: ['/dev/b:/dev/x', '/dev/c']"),
    "secrets": over(
        "secrets: [s, t]", "secrets: [{source: t, target: /run/secrets/s}]", "secrets: {s: {file: s}, t: {file: t}}"
    ),
    "configs": over("configs: [s]", "configs: [{source: t, target: /s}]", "configs: {s: {file: s}, t: {file: t}}"),
    "lists": over(
        "cap_add: [A], dns: 1.1.1.1, expose: [1], dns_opt: [a]",
        "cap_add: [A, B], dns: 2.2.2.2, expose: ['1', 2], dns_opt: [b]",
    ),
    "tmpfs": over("tmpfs: ['/a:size=1m']", "tmpfs: ['/a:size=2m', /b]"),
    "hosts": over("extra_hosts: {h: 1.1.1.1}", "extra_hosts: ['h=1.1.1.1', 'h=2.2.2.2', 'g:3.3.3.3']"),
    "logging": over("logging: {driver: local, options: {a: b}}", "logging: {options: {c: d}}"),
    "another log driver": over("logging: {driver: syslog, options: {a: b}}", "logging: {driver: local}"),
    "ulimits": over(
        "ulimits: {nofile: {soft: 1, hard: 2}, nproc: 3}", "ulimits: {nofile: 4, nproc: {soft: 5, hard: 6}}"
    ),
    "short dependency": over(
        "depends_on: {b: {condition: service_healthy, restart: true, required: false}}", "depends_on: [b]"
    ),
    "long dependency": over("depends_on: [b]", "depends_on: {b: {condition: service_healthy}}"),
    "networks": over("networks: {n: {aliases: [x]}}", "networks: [n, default]", "networks: {n: }"),
    "aliases": over("networks: {default: {aliases: [x]}}", "networks: {default: {aliases: [x, y]}}"),
    "hooks": over("post_start: [{command: x}]", "post_start: [{command: x}, {command: [y], environment: [A=1]}]"),
    "constraints": over(
        "deploy: {placement: {constraints: [a==b]}}", "deploy: {placement: {constraints: [a==b, c==d]}}"
    ),
    "env files": over("env_file: p", "env_file: [q, p]", files={"p": "A=p", "q": "A=q"}),
    "test": over("healthcheck: {test: [CMD, a], retries: 1}", "healthcheck: {test: b}"),
    "a variable called command": over("environment: {command: a, test: b}", "environment: {command: null}"),
    "a service called command": text(
        "services: {command: {image: i}}", {"compose.override.yaml": "services: {command: }"}
    ),
    "subnets": over(
        "",
        "",
        "networks: {default: {ipam: {config: [{subnet: 10.1.0.0/16}]}}}",
        "networks: {default: {ipam: {config: [{subnet: 10.1.0.0/16, gateway: 10.1.0.9}]}}}",
    ),
    "paths of a later file": Case(
        {"compose.yaml": a(), "s/o.yaml": a("volumes: ['./d:/d']")}, {}, ("-f", "compose.yaml", "-f", "s/o.yaml")
    ),
    "same port": one("ports: ['80:80', '80:80/tcp', {target: 80, published: '80'}]"),
    "same port twice": one("ports: ['80:80', '80:80']"),
    "same target": one("volumes: ['./a:/x', './b:/x/']"),
    "same entries": one(
        "cap_add: [A, A], dns: [1.1.1.1, 1.1.1.1], environment: [A=1, A=2], tmpfs: [/a, /a], expose: [1, 1]"
    ),
    "tmpfs on a mount": one("tmpfs: /x, volumes: ['./a:/x']"),
}

BASE = "services:\n  base: {image: i, volumes: ['./d:/d'], env_file: e, ports: ['1:1'], user: $U, depends_on: [b]}\n"
EXTENDING = {
    "in the file": text(
        "services: {a: {extends: b, dns: [1.1.1.1]}, b: {extends: {service: c}, user: b},"
        " c: {image: i, dns: [2.2.2.2]}}"
    ),
    "another file": one(
        "extends: {file: s/x.yaml, service: base}", files={"s/x.yaml": BASE, "s/e": "A=1", "s/.env": "U=no"}, U="u"
    ),
    "through two files": one(
        "extends: {file: s/x, service: m}",
        files={
            "s/x": "services: {m: {extends: {file: t/y, service: n}}}",
            "s/t/y": "services: {n: {volumes: ['./d:/d']}}",
        },
    ),
    "reset": text(
        "services: {a: {extends: b, ports: !reset [], dns: !override [1.1.1.1]},"
        " b: {image: i, ports: [1], dns: [2.2.2.2]}}"
    ),
    "null command": text("services: {a: {extends: b, command: null}, b: {image: i, command: x}}"),
    "reset reaches an earlier file": over("ports: [1]", "extends: {file: compose.yaml, service: b}, ports: !reset []"),
    "override reaches an earlier file": over(
        "ports: [1]", "extends: {file: compose.yaml, service: b}, ports: !override [2]"
    ),
    "profiles": text("services: {a: {extends: b}, b: {image: i, profiles: [p]}}"),
    "a faulty neighbour": one("extends: {file: x, service: m}", files={"x": "services: {m: {user: u}, n: {bogus: 1}}"}),
    "two documents": one(
        "extends: {file: x, service: m}", files={"x": "services: {m: {user: u}}\n---\nservices: {m: {tty: true}}"}
    ),
    "no such service": one("extends: c"),
    "no such file": one("extends: {file: x, service: m}"),
    "a circle": text("services: {a: {image: i, extends: b}, b: {extends: a}}"),
    "a long chain": text(
        "services:\n  s0: {image: i}\n" + "".join(f"  s{n + 1}: {{extends: s{n}}}\n" for n in range(20))
    ),
}

PART = """name: other
services: {p: {image: i, user: $U$V, environment: [U, V], volumes: ['./d:/d', 'vv:/v']}}
volumes: {vv: }
"""
INCLUDING = {
    "with its .env": one(top="include: [s/x]", files={"s/x": PART, "s/.env": "U=1\nV=2", ".env": "U=3"}),
    "env_file": one(top="include: [{path: s/x, env_file: e}]", files={"s/x": PART, "s/.env": "U=1", "e": "V=2"}),
    "no env_file": one(top="include: [{path: s/x, env_file: /dev/null}]", files={"s/x": PART, "s/.env": "U=1"}),
    "project_directory": one(top="include: [{path: s/x, project_directory: t}]", files={"s/x": PART, "t/.env": "U=1"}),
    "with an override": one(
        top="include: [{path: [s/x, y]}]", files={"s/x": PART, "y": "services: {p: {volumes: ['./e:/e']}}"}
    ),
    "changed by the includer": text("include: [x]\nservices: {p: {user: mine, volumes: !reset []}}", {"x": PART}),
    "null command": text("include: [x]\nservices: {a: {command: null}}", {"x": a("command: x")}),
    "extended by the includer": one("extends: p", "include: [x]", {"x": PART}),
    "twice": one(top="include: [x, y]", files={"x": "include: [z]", "y": "include: [z]", "z": PART}),
    "two of a name": one(
        top="include: [x, y]", files={"x": "services: {p: {image: x}}", "y": "services: {p: {image: y}}"}
    ),
    "nested": one(
        top="include: [s/x]", files={"s/x": "include: [t/y]", "s/t/y": PART, "s/.env": "U=1", "s/t/.env": "V=2"}
    ),
    "its env_file": one(
        top="include: [s/x]", files={"s/x": "services: {p: {image: i, env_file: e}}", "s/e": "A=$U", "s/.env": "U=1"}
    ),
    "its map of variables": one(
        top="include: [s/x]", files={"s/x": "services: {p: {image: i, environment: {U: }}}", "s/.env": "U=1"}
    ),
    "its config": one("configs: [c]", "include: [s/x]", {"s/x": "configs: {c: {environment: U}}", "s/.env": "U=1"}),
    "its build": one(top="include: [s/x]", files={"s/x": "services: {p: {build: {target: t}}}"}),
    "an empty file": one(top="include: [x]", files={"x": ""}),
    "a circle": one(top="include: [x]", files={"x": "include: [compose.yaml]"}),
}

INTERPOLATING = {
    written: value(f"'{written}'", S="s", E="")
    for written in [
        "$S ${S} $$S $$$S $ $1 $- a$",
        "${E:-d}${E-d}${U:-d}${U-d}",
        "${S:+a}${E:+b}${E+c}${U+d}",
        "${E?m}",
        "${E:?m}",
        "${U:-${V:-$S}}",
        "${U:-{a}}b",
        "${S:-{a}}b",
        "${S:-{}}b",
        "${U:-{}}",
        "${U:-{{a}}}",
        "${S:-{{a}}}",
        "${U:-a{b}",
        "${S:-a{b}",
        "${U:-a}b}",
        "${U:-$$}",
        "${U:-a:-b}",
        "${S:-${U:?m}}",
        "${U:-a?b+c}",
        "${}",
        "${S",
        "${1}",
        "${S:}",
        "${S/a/b}",
        "${ S }",
        "${S:=d}",
        "$${S",
        "$Sé",
    ]
} | {
    "a default over two lines": value('"${U:-a\\nb}"'),
    "a key": text("services: {a: {image: i, environment: [$S=v]}}", S="s"),
    "typed values": one(
        "tty: $T, read_only: $Y, scale: $N, cpus: $C, mem_limit: $M, ports: [$N]",
        T="True",
        Y="y",
        N="2",
        C=".5",
        M="1G",
    ),
    "an empty flag": one("tty: $U"),
    "an empty number": one("scale: $U"),
    "empty texts": one("user: $U, dns: [$U], network_mode: $U, restart: $U, platform: $U, pid: $U, working_dir: $U"),
    "an empty dns": one("dns: $U"),
    "an empty port": one("ports: ['$U:80', '$U:$U:81']"),
    "an empty source": one("volumes: ['$U:/d']"),
    "an empty size": one("mem_limit: $U"),
    "in a reset": one("user: !reset '${U:?m}'"),
}

VALUES = {
    written: value(written)
    for written in [
        "007",
        "08",
        "0x1F",
        "0o17",
        "0b11",
        "1_000",
        "1.10",
        "1e3",
        "1.",
        ".5",
        "+1",
        "-0",
        "1e21",
        "123456789.0",
        "12345678901234567890",
        "123456789012345678901234",
        ".inf",
        "True",
        "yes",
        "off",
        "~",
        "Null",
        "''",
        "12:30",
        "2026-01-31",
        "999999.5",
        "1000000.5",
        "!!str 007",
        "!!int '7'",
        "[a]",
        "|\n        a\n        b",
        ">-\n        a\n        b",
        '"\\u00e9\\x41\\_\\N"',
        "a #b",
        "a#b",
    ]
}

ENV_FILES = {
    content: env_file(content, S="s")
    for content in [
        "A=1\n\n# c\n  B = 2 \nexport C=3\nD: 4\n",
        "A=a #c\nB=a#c\nC='a' #c\nD= #c\nE=#c\nF=a\t#c",
        "A='$S\\n'\nB=\"$S\\n\\$S\"\nC=$S\\n",
        "A='a\nb'\nB=\"a\nb\"",
        "A='a\\'b'\nB=\"a\\\"b\"",
        "A='a\\\\'\nB='b'",
        'A="\\0101\\q\\\\n\\0"',
        "A='a'B=b",
        "A='a' b\n",
        'A="a',
        "S\nU\n",
        "A=1\nS",
        "A=1\nB=$A\nA=2\nS=t\nC=$S",
        "A B=1",
        "A.b-c[0]=1\n1A=2",
        "É=1",
        "A$=1",
        "export=1\nexport  B=2",
        "A=${U:?m}",
        "A=p4$sw0rd",
        "A=a$",
        "A=${",
        "A=`a`",
        "A=\nB=''",
        "A=a\\\nB=b",
        "A=\u00a0a\u00a0\n\u00a0B\u00a0=b",
        'A={"a": "b"}',
    ]
} | {
    "sees environment": env_file("URL=pg://${HOST}/x\nHOST=own\nB=$HOST", "environment: {HOST: db}"),
    "the shell before environment": env_file("A=$S", "environment: {S: mine}", S="s"),
    "under an unset variable": env_file("A=1\nB=$A", "environment: [A]"),
    "a later file": one("env_file: [p, q]", files={"p": "A=1\nC=1", "q": "B=$A\nA=2\nD=$A\nC\n"}),
    "raw": one("env_file: [{path: e, format: raw}]", files={"e": "A='$S' #c\n# c\n  B= b \nS\nU\n"}, S="s"),
    "unknown format": one("env_file: [{path: e, format: ini}]", files={"e": "A=1"}),
    "optional": one("env_file: [{path: e, required: false}]"),
    "absent under a profile": one("env_file: e, profiles: [p]"),
    "space before =": one("environment: ['MODE = production']"),
    "space in a key": one("environment: {'A B': c}"),
}

COMMANDS = {
    line: command(line)
    for line in [
        "a  'b c' \"d e\" f\\ g '' \"\"",
        "a && b",
        "a; b",
        "a | b",
        "a > f",
        "a 2> f",
        "a 2>&1",
        "a 2x>f",
        "a b<f",
        "a '&&' \\; \"|\"",
        "a \"b\\nc\" d\\te 'f\\ng'",
        "a `b c` d",
        "a $$(b c) d",
        "a $$(b 'c;d') e",
        "a (b)",
        "a b)",
        "a 'b",
        "a b\\",
        "a #b",
        "a\nb",
        "a \\\n b",
        "",
        " ",
        "; a",
    ]
}

KEYS = (
    {
        keys: one(keys, top)
        for top, many in {
            "": [
                "ports: ['1-2:3-4', '5-6:7', '8-9', '127.0.0.1::10', '[::1]:11:11', '12:12/UDP', '13/sctp']",
                "ports: ['::1:1:1']",
                "ports: ['0:80']",
                "ports: ['080:080']",
                "ports: ['80:80/']",
                "ports: ['80:80/xyz']",
                "ports: ['localhost:80:80']",
                "ports: ['70000:80']",
                "ports: [{target: '1', published: 2-3, protocol: udp}]",
                "ports: [{target: 1, host_ip: x}]",
                "ports: ['1-2:3-5']",
                "ports: [' 80:80']",
                "volumes: ['./a:/a:ro,rw', './b:/b:bogus', './c:/c:Z,rslave,cached']",
                "volumes: ['~/d:/d', '~:/e', '.:/f', '../g:/g', '/h/../i/:/h/', '~x:/j']",
                "volumes: ['/a:/a:ro:z']",
                "volumes: ['/a:']",
                "volumes: ['/a:ro']",
                "volumes: ['d/e:/a']",
                "volumes: [{type: bind, source: a, target: /a}]",
                "volumes: [{type: bind, source: b, target: /b, bind: {create_host_path: false}}]",
                "volumes: [{type: bind, target: /a}]",
                "volumes: [{type: disk, target: /a}]",
                "volumes: [{type: tmpfs, target: /a, tmpfs: {size: 1m, mode: 01777}}]",
                "extra_hosts: ['h=1.1.1.1,2.2.2.2', 'g:[::1]', 'f:::1', 'a:host-gateway']",
                "extra_hosts: [h]",
                "extra_hosts: {h: [2.2.2.2, 1.1.1.1]}",
                "devices: ['/dev/a', '/dev/b::r', '/dev/c:/dev/d']",
                "mem_limit: -1, memswap_limit: -1, pids_limit: -1, shm_size: 1.5gb, mem_reservation: '1 MiB'",
                "stop_grace_period: 1w1d1h1m1.5s",
                "stop_grace_period: 2000us",
                "stop_grace_period: '0'",
                "stop_grace_period: 1000µs",
                "healthcheck: {test: [a]}",
                "healthcheck: {test: NONE}",
                "healthcheck: {test: []}",
                "scale: 1, deploy: {replicas: 2}",
                "scale: -1",
                "cpus: 1, deploy: {resources: {limits: {cpus: 2}}}",
                "mem_limit: 1g, deploy: {resources: {limits: {memory: 2g}}}",
                "mem_limit: 1g, deploy: {resources: {limits: {memory: 1g}}}",
                "attach: false",
                "container_name: xy, scale: 2",
                "network_mode: host, networks: [default]",
                "network_mode: 'service:b', pid: 'service:b', volumes_from: ['b:ro']",
                "network_mode: 'service:c'",
                "links: ['b:c']",
                "links: [c]",
                "sysctls: [a=1], labels: [b, c=], group_add: [1, a]",
                "labels: {a: 1.10, b: true, c: null}",
                "depends_on: {b: {condition: soon}}",
                "pull_policy: if_not_present",
                "pull_policy: sometimes",
                "restart: no",
                "logging: {options: {max-file: 3}}",
                "networks: [n]",
                "networks: []",
                "secrets: [s]",
                "ulimits: {nofile: '1'}",
            ],
            "secrets: {s: {file: s}}": [
                f"secrets: [{{source: s, mode: {mode}}}]"
                for mode in ["0440", "'0440'", "'440'", "0o440", "440", "288", "0x120"]
            ],
            "volumes: {vv: }": [
                "volumes: ['vv:/a:nocopy', 'vv:/b:z', {type: volume, source: vv, target: /c, volume: {subpath: s}}]"
            ],
        }.items()
        for keys in many
    }
    | {
        top: one(keys, top)
        for keys, many in {
            "volumes: ['vv:/v']": [
                "volumes: {vv: {external: {name: n}}}",
                "volumes: {vv: {external: {name: n}, name: m}}",
                "volumes: {vv: {external: true, driver: local}}",
                "volumes: {vv: {driver: local, driver_opts: {o: bind, type: none, device: ./d}}}",
                "volumes: {vv: {driver_opts: {o: bind, device: ./d}}}",
                "volumes: {vv: {external: false, labels: [a=b], name: ''}}",
                "volumes: {vv: , 'a b': }",
            ],
            "configs: [c]": [
                "configs: {c: {}}",
                "configs: {c: {file: f, content: x}}",
                "configs: {c: {content: '$$a'}}",
                "configs: {c: {external: true}}",
                "configs: {c: {file: ~/f}}",
            ],
            "secrets: [s]": ["secrets: {s: {content: x}}", "secrets: {s: {environment: HOME}}"],
            "": [
                "networks: {default: {external: true}}",
                "networks: {default: {name: n, internal: true}}",
                "version: '2'",
                "bogus: 1",
                "x-top: {a: 1}",
                "volumes:",
            ],
        }.items()
        for top in many
    }
    | {
        "a name with a space": text("services: {'a b': {image: i}}"),
        "a service called x-a": text("services: {x-a: {image: i}}"),
        "two of a container's name": text(
            "services: {a: {image: i, container_name: cc}, b: {image: i, container_name: cc}}"
        ),
        "merge keys": text(
            "x-a: &a {user: a, tty: true}\nx-b: &b {user: b, image: i}\nservices: {a: {<<: [*a, *b], tty: false}}"
        ),
    }
)

CASES = {
    f"{group}: {name}": case
    for group, cases in {
        "finding": FINDING,
        "merging": MERGING,
        "extending": EXTENDING,
        "including": INCLUDING,
        "interpolating": INTERPOLATING,
        "value": VALUES,
        "env file": ENV_FILES,
        "command": COMMANDS,
        "keys": KEYS,
    }.items()
    for name, case in cases.items()
}


def record(compose):
    lines = []
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as root:
            _, reading = case.run(Path(root), [compose, *case.flags, "config", "--format", "json"])
        lines.append(f"{json.dumps(name)}: {json.dumps(reading)}")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1])
