# SPDX-License-Identifier: Apache-2.0
"""BuildKit's fixtures and Buildah's conformance cases. tests/run-public-builds runs this."""

import ast
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.dockerfiles import Contents, build_on_buildkit, differences
from harness.images import Image
from harness.processes import BUILD, scratch_folder

FRONT_END = Path(os.environ["BERTH_TEST_BUILDKIT"]) / "frontend/dockerfile"
CONFORMANCE = Path(os.environ["BERTH_TEST_BUILDAH"]) / "tests/conformance"
TABLE = re.search(r"^var internalTestCases = .*?^}", (CONFORMANCE / "conformance_test.go").read_text(), re.S | re.M)[0]
NAMES = re.findall(r'^\t\tname: +"(.*)",', TABLE, re.M)
BASES = ("mirror.gcr.io/busybox", "mirror.gcr.io/alpine", "quay.io/libpod/centos:7", "quay.io/fedora/python-311")
# A program around Buildah's table of cases, which prints the case of an index after changing a copy of its context.
CASE_PROGRAM = """package main
import ("archive/tar"; "bytes"; "encoding/json"; "errors"; "fmt"; "io"; "os"; "path/filepath"; "strconv"; "strings"
        "syscall"; "testing"; "time")
type testCase struct {
  name, contextDir, dockerfile, dockerfileContents string
  tweakContextDir func(*testing.T, string, string, string) error
  buildArgs map[string]string
  shouldFailAt int
  OTHERS interface{}
}
type stand struct { OptionalBoolTrue, OptionalBoolFalse bool }
var types, require, copier stand
var testDate, can = time.Unix(1485449953, 0), true
var contextCanDoXattrs, storageCanDoXattrs = &can, &can
func (stand) NoError(_ *testing.T, err error) { if err != nil { panic(err) } }
func (stand) Lsetxattrs(path string, all map[string]string) (err error) {
  for name, value := range all { err = syscall.Setxattr(path, name, []byte(value), 0) }
  return
}
const cISUID, cISGID, cISVTX, xattrPAXRecordNamespace = 04000, 02000, 01000, "SCHILY.xattr."
func selinuxMountFlag() string { return "" }
func main() {
  index, _ := strconv.Atoi(os.Args[1])
  it := internalTestCases[index]
  if len(os.Args) > 2 && it.tweakContextDir != nil { require.NoError(nil, it.tweakContextDir(nil, os.Args[2], "", "")) }
  json.NewEncoder(os.Stdout).Encode([]interface{}{it.contextDir, it.dockerfile, it.dockerfileContents, it.buildArgs})
}
"""


def read(**question):
    return json.loads(subprocess.check_output(BUILD / "tests/read-dockerfile", input=json.dumps(question).encode()))


def dumped(instruction):
    """The texts of BuildKit's dump of it, in order."""
    keyword, arguments = instruction["keyword"].lower(), instruction["arguments"]
    if keyword == "onbuild":
        return [keyword, *dumped(read(dockerfile=arguments[0])["instructions"][0])]
    return [keyword, *instruction["flags"], *arguments]


def texts_in(line):
    texts = [word or ast.literal_eval(quoted) for word, quoted in re.findall(r'\(([^ ()]+)|("(?:[^"\\]|\\.)*")', line)]
    # It has each pair's separator too.
    return [text for place, text in enumerate(texts) if texts[0] not in ("env", "label") or place % 3 or not place]


@pytest.mark.parametrize("case", sorted((FRONT_END / "parser/testfiles").iterdir()), ids=lambda it: it.name)
def test_a_fixture_parses_alike(case):
    ours = read(dockerfile=(case / "Dockerfile").read_text())["instructions"]
    assert list(map(dumped, ours)) == list(map(texts_in, (case / "result").read_text().splitlines()))


@pytest.mark.parametrize("case", sorted((FRONT_END / "parser/testfiles-negative").iterdir()), ids=lambda it: it.name)
def test_a_broken_fixture_gives_no_instruction(case):
    assert not read(dockerfile=(case / "Dockerfile").read_text()).get("instructions")


def test_words_expand_alike():
    env = ["PWD=/home", "SHELL=bash", "KOREAN=한국어", "NULL="]
    lines = (FRONT_END / "shell/envVarTest").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if line[:2] in ("A|", "U|")]
    assert len(rows) > 100
    assert [[text, read(text=text, env=env).get("word", "error")] for _, text, _ in rows] == [row[1:] for row in rows]


def test_words_split_alike():
    env = []
    for line in (FRONT_END / "shell/wordsTest").read_text().splitlines():
        if line.startswith("ENV "):
            env.append(line[4:].lstrip())
        elif not line.startswith("#"):
            text, expected = line.split("|")
            assert read(text=text.strip(), env=env).get("words", ["error"]) == expected.lstrip().split(","), line
    assert env


@pytest.fixture(scope="module")
def case_program():
    known = ["name", "contextDir", "dockerfile", "dockerfileContents", "tweakContextDir", "buildArgs", "shouldFailAt"]
    others = set(re.findall(r"^\t\t(\w+): ", TABLE, re.M)).difference(known)
    with scratch_folder() as path:
        (path / "main.go").write_text(CASE_PROGRAM.replace("OTHERS", ", ".join(others)) + TABLE)
        env = {**os.environ, "GOCACHE": str(path / "cache"), "GOPROXY": "off"}
        subprocess.run(["go", "build", "-o", "cases", "main.go"], cwd=path, env=env, check=True)
        yield path / "cases"


@pytest.fixture(scope="module")
def builders(node, engine):
    with scratch_folder() as path:
        archive = Image().save(path / "busybox.tar")
        for name in BASES:
            node.berth("image", "import", archive, name)
        node.berth("image", "save", *BASES, "-o", archive)
        engine.docker("load", "-i", archive)
    return node, engine


@pytest.mark.parametrize("node", ["daemon"], indirect=True)
@pytest.mark.parametrize("index", range(len(NAMES)), ids=NAMES)
def test_a_case_builds_alike(builders, case_program, folder, index):
    (node, engine), context, data = builders, folder / "context", CONFORMANCE / "testdata"
    source, name, text, arguments = json.loads(subprocess.check_output([case_program, str(index)]))
    if source:
        shutil.copytree(data / source, context, symlinks=True)
    else:
        context.mkdir()
        if name:
            shutil.copy(data / name, context)
    subprocess.run([case_program, str(index), context], check=True, capture_output=True)
    # BuildKit would fetch the front end that such a line names.
    text = re.sub(r"(?m)^# ?syntax.*\n", "", text or (context / (name or "Dockerfile")).read_text())
    (folder / "Dockerfile").write_text(text)
    flags = ["-t", f"case:{index}", "-f", folder / "Dockerfile"]
    flags += [f"--build-arg={key}={value}" for key, value in (arguments or {}).items()]
    theirs, ours = build_on_buildkit(engine, context, *flags), node.berth("build", *flags, context, check=False)
    if theirs.returncode != 0 and re.search("(?i)unknown (flag|instruction)|failed to do request", theirs.stderr):
        pytest.skip(f"BuildKit lacks the syntax or the network; berth exited {ours.returncode}: {ours.stderr[-150:]}")
    assert (ours.returncode == 0) == (theirs.returncode == 0), f"{text}\n{ours.stderr}\n{theirs.stderr}"
    if ours.returncode == 0:
        images = Contents.on_berth(node, f"case:{index}"), Contents.on_docker(engine, f"case:{index}")
        assert differences(*images, text) == {}, text
