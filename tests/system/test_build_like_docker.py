# SPDX-License-Identifier: Apache-2.0
"""Each case is built by berth and by Debian's BuildKit, and must give the same files and settings, or fail on both."""

import bz2
import lzma
import tarfile

import pytest

from harness.dockerfiles import Contents, Link, build_on_buildkit, differences, write_context
from oci_cases import entry, file, gz, symlink, tar
from oci_cases import folder as folder_entry

pytestmark = pytest.mark.parametrize("node", ["daemon"], indirect=True)

ARCHIVE = tar(
    [
        folder_entry("listed", 0o700, uid=5),
        file("listed/setuid", "a", 0o4755, uid=7, gid=8),
        entry("listed/again", tarfile.LNKTYPE, 0o4755, linkname="listed/setuid", uid=7, gid=8),
        symlink("link", "/nowhere"),
        file("implied/deep/b", "b"),
    ]
)
FILES = {
    "a.txt": ("a", 0o600),
    "b.txt": ("b", 0o755),
    ".hidden": "hidden",
    "with space": "space",
    "né.txt": "accent",
    "dir/": (None, 0o750),
    "dir/inner/c.txt": "c",
    "dir/empty/": None,
    "dir/up": Link("../a.txt"),
    "to-dir": Link("dir"),
    "to-root": Link("/dir/inner/c.txt"),
    "outside": Link("../../../../../etc/hostname"),
    "files.tar": ARCHIVE,
    "files.tgz": gz(ARCHIVE),
    "files.xz": lzma.compress(ARCHIVE),
    "files.bz2": bz2.compress(ARCHIVE),
    "plain.gz": gz(b"no tar"),
}
USERS = "RUN mkdir -p /etc && echo app:x:12:34::/home/app:/bin/sh >>/etc/passwd && echo staff:x:56: >>/etc/group\n"
BUILT = {
    "all of it": "COPY . /to",
    "files and folders": 'COPY a.txt /new/name\nCOPY a.txt b.txt /new/\nCOPY dir /new\nCOPY ["with space", "/bin"]',
    "wildcards": "COPY *.txt [d]i? /to/\nCOPY none* a.txt /other/\nCOPY d*/inner/*.txt /deep/",
    "links in the context": "COPY to-dir /a\nCOPY to-root dir/up /b/\nCOPY ../../a.txt /c",
    "links in the image": "RUN ln -s /x/y /l && ln -s bin /m\nCOPY a.txt /l/\nCOPY dir /m\nWORKDIR /l/z",
    "relative": "WORKDIR /w\nWORKDIR x\nCOPY a.txt .\nCOPY a.txt ../b\nCOPY dir sub\nRUN pwd >here",
    "owners": USERS + "COPY --chown=app a.txt /1/a\nCOPY --chown=app:staff dir /2/b\nCOPY --chown=9 dir /3",
    "modes": "COPY --chmod=0640 a.txt /1/a\nCOPY --chmod=711 dir /2",
    "over what is there": "COPY --chown=1:1 dir /to\nRUN chmod 700 /to /to/inner\nCOPY dir /to",
    "archives": "ADD files.tar /1\nADD files.tgz /2/\nADD files.xz files.bz2 /3/\nADD plain.gz /4/\nCOPY files.tar /5/",
    "stages": "RUN mkdir /d && echo 1 >/d/f && chown 3:4 /d/f && ln /d/f /d/g && ln -s f /d/l\nFROM scratch\n"
    "COPY --from=0 /d /d\nCOPY --from=0 /d/l /followed\nCOPY --from=busybox /bin/busybox /",
    "deletions": "COPY dir /d\nRUN rm -r /d/inner /bin/yes && mkdir /d/inner && echo new >/d/inner/new\n"
    "FROM busybox\nCOPY --from=0 /d /copy",
    "a user's run": USERS + "RUN mkdir -m 777 /o\nUSER app\nRUN (id -u; id -g; echo $HOME; umask) >/o/who",
    "variables": 'ARG A=1 B\nENV C="$A x" D=${B:-d}\nENV E $C\\ y\nRUN env | grep -v ^HOSTNAME | sort >/env\n'
    "LABEL a=$D",
    "settings": 'EXPOSE 80 53/udp\nVOLUME /v\nSTOPSIGNAL SIGINT\nMAINTAINER me\nSHELL ["/bin/sh", "-ec"]\n'
    "HEALTHCHECK --interval=3s --retries=2 CMD true\nCMD a b\nENTRYPOINT c\nONBUILD RUN d\n"
    "RUN mkdir /v && touch /v/kept",
    "triggers": "ONBUILD COPY a.txt /triggered\nENV X=1\nFROM scratch AS unused\nCOPY absent /\nFROM busybox",
    "mounts": "RUN --mount=target=/m cp -a /m/dir /copy\nRUN --mount=type=tmpfs,target=/t touch /t/a\n"
    "RUN --mount=type=cache,target=/c touch /c/a\nRUN --mount=source=dir,target=/rw,rw touch /rw/a",
}
REFUSED = {
    "a missing file": "COPY absent /",
    "a link out of the context": "COPY outside /",
    "a folder over a file": "RUN touch /inner\nCOPY dir /",
    "a file over a folder": "RUN mkdir /c.txt\nCOPY dir/inner /",
    "a failing command": "RUN exit 3",
    "a missing program": 'RUN ["absent"]',
    "an unknown user": "USER absent\nRUN true",
    "a write to a bind": "RUN --mount=target=/m touch /m/a",
    "a port": "EXPOSE eighty",
    "a signal": "STOPSIGNAL SOON",
}


@pytest.fixture(scope="module")
def both(node, engine, busybox):
    archive = busybox.with_name("saved.tar")
    node.berth("image", "tag", "busybox", "base-of-builds")
    node.berth("image", "save", "base-of-builds", "-o", archive)
    engine.docker("load", "-i", archive)
    return node, engine


def build_on_both(both, folder, text):
    (node, engine), text = both, f"FROM busybox\n{text}\n".replace("FROM busybox", "FROM base-of-builds")
    context = write_context(folder, text.replace("from=busybox", "from=base-of-builds"), FILES)
    return node.berth("build", "-t", "case", context, check=False), build_on_buildkit(engine, context, "-t", "case")


@pytest.mark.parametrize("name", BUILT)
def test_it_gives_the_same_image(both, folder, name):
    ours, theirs = build_on_both(both, folder, BUILT[name])
    assert (ours.returncode, theirs.returncode) == (0, 0), ours.stderr + theirs.stderr
    assert differences(Contents.on_berth(both[0], "case"), Contents.on_docker(both[1], "case"), BUILT[name]) == {}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_alike(both, folder, name):
    ours, theirs = build_on_both(both, folder, REFUSED[name])
    assert (ours.returncode, theirs.returncode) == (1, 1), ours.stderr + theirs.stderr
    assert f"Dockerfile:{2 + REFUSED[name].count(chr(10))}: " in ours.stderr.splitlines()[-1]


def test_no_cache_empties_a_cache_mount_alike(both, folder):
    node, engine = both
    text = "FROM base-of-builds\nARG N\nRUN --mount=type=cache,target=/c echo $N >>/c/seen && cp /c/seen /\n"
    context = write_context(folder, text)
    for number, flags, seen in ((1, [], "1"), (2, [], "1 2"), (3, ["--no-cache"], "3"), (4, [], "3 4")):
        arguments = ("-t", "case", f"--build-arg=N={number}", *flags)
        node.berth("build", *arguments, context)
        assert build_on_buildkit(engine, context, *arguments).returncode == 0
        ours = node.sh("cat /seen", image="case").stdout
        theirs = engine.docker("run", "--rm", "--network=none", "case", "cat", "/seen").stdout
        assert (ours.split(), theirs.split()) == (seen.split(), seen.split())
