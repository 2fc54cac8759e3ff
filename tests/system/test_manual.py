# SPDX-License-Identifier: Apache-2.0
"""The manual's first pages are run as they are written, and all of its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile

import pytest

from harness.processes import BUILD, PATIENCE, SOURCE
from harness.registries import Registry

FIRST_PAGES = ["README.md", *sorted(f"docs/start/{page.name}" for page in SOURCE.glob("docs/start/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
MAY_VARY = {
    r"\b([0-9a-f]{16}|[0-9a-f]{64})\b": "ID",
    r"\b\d+s ago\b": "TIME",
    r"\b10\.77\.0\.[1-9]\d*\b": "ADDRESS",
    r"[\d.]+ [GT]iB free": "DISK SPACE",
    r" {2,}": "  ",
}
# `prompt` shows a command as the page does, and leaves $? as the command before set it.
PRELUDE = """
sudo() { "$@"; }
prompt() { local status=$?; printf '$ %s\\n' "$1"; return $status; }
"""


def comparable(transcript):
    for pattern, name in MAY_VARY.items():
        transcript = re.sub(pattern, name, transcript)
    return transcript.splitlines()


def script_of(blocks, node):
    """Runs the console blocks, and saves each YAML block that begins with its file's name."""
    lines = [PRELUDE]
    for kind, text in blocks:
        if kind == "yaml" and (named := re.match(r"# (\S+\.yaml)\n", text)):
            lines.append(f"printf %s {shlex.quote(text)} >{named[1]}")
        for command in re.findall(r"^\$ (.*)", text, re.M) if kind == "console" else ():
            aimed = command.replace("berth doctor", f"berth doctor --config {shlex.quote(str(node.file))}")
            lines += [f"prompt {shlex.quote(command)}", aimed]
    return "\n".join(lines)


@pytest.fixture
def home(folder, busybox):
    """The reader's folder, with the files that they have brought from Docker."""
    home = folder / "home"
    home.mkdir()
    shutil.copy(busybox, home / "app.tar")
    with tarfile.open(home / "data.tar", "w") as volume:
        volume.addfile(tarfile.TarInfo("orders.db"))
    return home


@pytest.fixture
def fresh_node(make_node, folder, busybox):
    """As the install page leaves it, but with a mirror in place of Docker Hub."""
    node = make_node(
        compute={"allow": ["native"], "dns_upstream": "127.0.0.1:5300"},
        images={"registries": {"docker.io": {"mirrors": ["http://127.0.0.1:5000"]}}},
    )
    Registry(node.namespace, folder, 5000).push(busybox, "library/busybox")
    return node.start()


@pytest.mark.parametrize("page", FIRST_PAGES)
def test_the_commands_print_what_the_page_shows(page, fresh_node, home):
    blocks = BLOCK.findall((SOURCE / page).read_text())
    shown = "".join(text for kind, text in blocks if kind == "console")
    assert shown
    printed = subprocess.run(
        fresh_node.namespace.argv("bash", "-c", script_of(blocks, fresh_node)),
        cwd=home,
        env={"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "HOME": home, "BERTH_HOST": fresh_node.env["BERTH_HOST"]},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3 * PATIENCE,
    ).stdout
    paths = {fresh_node.file: "/etc/berth/berthd.yaml", fresh_node.data: "/var/lib/berth", home: "/srv/shop"}
    for ours, readers in paths.items():
        printed = printed.replace(str(ours), readers)
    # The build has backends that the reader has not installed.
    printed = re.sub(r"^backend \w+ +skipped .*\n", "", printed, flags=re.M)
    # Nor need this machine have what only some nodes use.
    printed, shown = (re.sub(r"^(kvm|apparmor) .*\n( +remedy: .*\n)?", "", it, flags=re.M) for it in (printed, shown))
    assert comparable(printed) == comparable(shown), printed


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def links_of(page):
    """Each relative link's file and anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_relative_link_and_anchor_resolves():
    pages = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md"), *SOURCE.glob("sdk/**/*.md")]
    broken = [
        f"{page.relative_to(SOURCE)}: {os.path.relpath(target, SOURCE)}#{anchor}"
        for page in pages
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    assert set(SOURCE.glob("docs/*/*.md")) <= {target for target, _ in links_of(SOURCE / "docs/README.md")}
