# SPDX-License-Identifier: Apache-2.0
"""Build contexts, builds on berth and on BuildKit, and what the images then hold."""

import hashlib
import io
import json
import os
import posixpath
import re
import subprocess
import tarfile
import textwrap
from dataclasses import dataclass

# Docker's builders write these whatever the Dockerfile says.
NOISE = {"ArgsEscaped", "Image", "Hostname", "Domainname"}


@dataclass
class Link:
    target: str


def write_context(folder, dockerfile=None, files=()):
    """A file is its text or bytes, with its mode in a pair, or a Link. A name that ends with a slash is a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    if dockerfile is not None:
        (folder / "Dockerfile").write_text(textwrap.dedent(dockerfile).lstrip("\n"))
    for name, value in dict(files).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content, mode = value if isinstance(value, tuple) else (value, None)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode is not None:
            path.chmod(mode)
    return folder


def build_on_buildkit(engine, context, *flags):
    command = [*engine.client, "build", "--progress=plain", *map(str, flags), str(context)]
    env = {**os.environ, "DOCKER_BUILDKIT": "1", "DOCKER_CONFIG": str(engine.folder)}
    return subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)


def forget(files, path, *, itself):
    for name in [name for name in files if name.startswith(f"{path}/") or not path or (itself and name == path)]:
        del files[name]


def add_layer(files, layer):
    members = {posixpath.normpath(f"/{member.name}").strip("/"): member for member in layer}
    members.pop("", None)
    for path in members:
        parent, name = posixpath.split(path)
        if name == ".wh..wh..opq":
            forget(files, parent, itself=False)
        elif name.startswith(".wh."):
            forget(files, posixpath.join(parent, name[4:]), itself=True)
    for path, member in members.items():
        if posixpath.basename(path).startswith(".wh."):
            continue
        if not member.isdir() and files.get(path, {}).get("type") == "folder":
            forget(files, path, itself=True)
        entry = {"mode": oct(member.mode & 0o7777), "owner": f"{member.uid}:{member.gid}", "type": "other"}
        entry |= {key: value for key, value in member.pax_headers.items() if key.startswith("SCHILY.xattr.")}
        if member.isdir():
            entry["type"] = "folder"
        elif member.issym():
            entry |= {"type": "link", "target": member.linkname}
        elif member.isfile() or member.islnk():
            data = layer.extractfile(member).read()
            entry |= {"type": "file", "content": data if len(data) < 200 else hashlib.sha256(data).hexdigest()}
        files[path] = entry


@dataclass
class Contents:
    """Of the one image in what `docker save` or `berth image save` wrote."""

    files: dict
    config: dict
    layers: list

    @classmethod
    def of(cls, saved):
        files, layers = {}, []
        with tarfile.open(fileobj=io.BytesIO(saved)) as archive:
            (manifest,) = json.load(archive.extractfile("manifest.json"))
            for name in manifest["Layers"] or []:
                with tarfile.open(fileobj=io.BytesIO(archive.extractfile(name).read())) as layer:
                    layers.append(layer.getmembers())
                    add_layer(files, layer)
            return cls(files, json.load(archive.extractfile(manifest["Config"])), layers)

    @classmethod
    def on_berth(cls, node, name):
        return cls.of(node.berth("image", "save", name, text=False).stdout)

    @classmethod
    def on_docker(cls, engine, name):
        return cls.of(subprocess.check_output([*engine.client, "save", name]))

    @property
    def settings(self):
        own = {key: value for key, value in self.config["config"].items() if value and key not in NOISE}
        return {key: value for key, value in {**own, "Author": self.config.get("author")}.items() if value}

    def text(self, path):
        return self.files[path]["content"].decode()


def differences(ours, buildkits, dockerfile):
    """By path or setting, both values. BuildKit 0.8 leaves the mount points of a RUN in its layer."""
    theirs = {**buildkits.files, **buildkits.settings}
    own = {**ours.files, **ours.settings}
    for leftover in ("proc", "sys", "dev", "etc", "run", "run/secrets", *re.findall(r"target=/([\w/]+)", dockerfile)):
        if leftover not in own:
            theirs.pop(leftover, None)
    return {
        key: (own.get(key), theirs.get(key)) for key in own.keys() | theirs.keys() if own.get(key) != theirs.get(key)
    }


def steps_in(progress):
    """How each step of `--progress plain` ended, by its title."""
    titles, ends = {}, {}
    for number, text in re.findall(r"^#(\d+) (.*)", progress, re.MULTILINE):
        titles.setdefault(number, re.sub(r"^\[.*?\] ", "", text))
        if ended := re.fullmatch(r"(done|cached|failed) [\d.]+s", text):
            ends[titles[number]] = ended[1]
    return ends


class Builder:
    """Builds the image "app" on a daemon, from one folder."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder

    def write(self, dockerfile=None, files=()):
        return write_context(self.folder, dockerfile, files)

    def __call__(self, dockerfile=None, *flags, files=(), check=True, **options):
        done = self.daemon.berth("build", "-t", "app", *flags, self.write(dockerfile, files), check=check, **options)
        done.steps, done.digest = steps_in(done.stderr), done.stdout.strip().rpartition(" ")[2]
        return done

    def refused(self, dockerfile=None, *flags, **options):
        """Its last line."""
        done = self(dockerfile, *flags, check=False, **options)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return done.stderr.splitlines()[-1]

    def contents(self):
        return Contents.on_berth(self.daemon, "app")
