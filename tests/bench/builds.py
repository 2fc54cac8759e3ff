# SPDX-License-Identifier: Apache-2.0
"""Builds, against Docker's BuildKit."""

import os
import statistics
import subprocess
import time

from harness.dockerfiles import write_context
from measuring import Figure, berth, kibibytes, seconds

TWENTY_STEPS = """
    FROM bench AS compiler
    WORKDIR /src
    COPY packages.txt .
    RUN busybox sort packages.txt >sorted.txt
    COPY src src
    ARG VERSION=1
    RUN busybox cat src/*.txt >app.txt
    RUN echo $VERSION >>app.txt
    RUN busybox gzip -k app.txt
    FROM bench
    ENV MODE=production
    RUN busybox mkdir -p /etc /data
    RUN echo app:x:9:9::/data:/bin/sh >>/etc/passwd
    COPY --from=compiler /src/app.txt.gz /app/
    RUN busybox gunzip /app/app.txt.gz
    RUN busybox chown app /data
    LABEL purpose=benchmark
    USER app
    EXPOSE 80
    CMD ["busybox", "cat", "/app/app.txt"]
"""


class OnBerth:
    def __init__(self, node):
        self.client, self.env, self.prune = berth(node), None, ["builder", "prune"]

    def call(self, *arguments):
        done = subprocess.run([*self.client, *map(str, arguments)], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def build(self, context):
        """In seconds. What the other side has written is on the disk first."""
        os.sync()
        return seconds(lambda: self.call("build", "--progress=plain", "-t", "app", context))

    def output(self, *command):
        return self.call("run", "--rm", "app", *command)

    def forget(self):
        self.call("image", "rm", "app")
        self.call(*self.prune)


class OnBuildKit(OnBerth):
    def __init__(self, engine):
        self.client, self.prune = engine.client, ["builder", "prune", "--all", "--force"]
        self.env = {**os.environ, "DOCKER_BUILDKIT": "1", "DOCKER_CONFIG": str(engine.folder)}


def builders_of(bench):
    return [OnBerth(bench.node()), *([] if bench.alone else [OnBuildKit(bench.engine())])]


def twenty_steps(bench):
    files = {"packages.txt": "b\na\n", **{f"src/{number}.txt": f"line {number}\n" for number in range(50)}}
    context = write_context(bench.folder / "context", TWENTY_STEPS, files)
    builders = builders_of(bench)
    cold, cached = [[] for _ in builders], [[] for _ in builders]
    for _ in range(8):
        for builder, first, again in zip(builders, cold, cached, strict=True):
            first.append(builder.build(context) * 1000)
            again.extend(builder.build(context) * 1000 for _ in range(3))
            assert len(builder.output().splitlines()) == 51
            builder.forget()
    yield Figure("20 steps with no cache, over BuildKit", "ms", *map(statistics.mean, cold), most=1 / 4)
    yield Figure("20 steps from the cache, over BuildKit", "ms", *map(statistics.mean, cached), most=1)


def large_context(bench):
    files = {f"{number // 100}/{number}.js": f"// {number}\n" * 50 for number in range(100_000)}
    context = write_context(bench.folder / "context", "FROM bench\nCOPY . /app\n", files)
    time.sleep(3)  # A file's times tell nothing while it could still change within the same tick.
    builders = builders_of(bench)
    yield Figure("a context of 100,000 files, over BuildKit", "s", *(builder.build(context) for builder in builders))
    times = [[] for _ in builders]
    for turn in range(3):
        (context / "500/50000.js").write_text(f"edit {turn}")
        for builder, taken in zip(builders, times, strict=True):
            taken.append(builder.build(context))
            assert builder.output("busybox", "cat", "/app/500/50000.js") == f"edit {turn}"
    yield Figure("the same with one file changed, over BuildKit", "s", *map(statistics.mean, times), most=1)


def large_files(bench):
    node, peaks = bench.node(), []
    context = write_context(bench.folder / "context", "FROM bench\nCOPY data /\nRUN busybox cp /data /copy\n")
    for mebibytes in (16, 1024):
        with open(context / "data", "wb") as data:
            data.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
        # Linux would count this process's own peak into that of a child, so the CLI is the child of a small one.
        command = ["time", "-f", "%M", *berth(node, "build", "-q", context)]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        peaks.append((int(done.stderr) + kibibytes(f"/proc/{node.process.pid}/status", "VmHWM")) / 1024)
    yield Figure("peak of CLI and daemon for a file of 1 GiB, over 16 MiB", "MiB", *reversed(peaks), most=1.2)
