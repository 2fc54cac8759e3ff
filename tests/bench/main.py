# SPDX-License-Identifier: Apache-2.0
"""Measures berth and its peers side by side, and fails if a target is missed."""

import argparse
import contextlib
import os
import sys

import builds
import clusters
import commands
import docker_api
import names
import networks
import pulls
import replicas
from harness.processes import scratch_folder
from measuring import Bench

BENCHMARKS = {
    "run": commands.one_job,
    "oci": commands.one_job_on_crun,
    "row": commands.jobs_in_a_row,
    "exec": commands.one_exec,
    "api": docker_api.one_container,
    "compose": docker_api.twenty_services,
    "replicas": replicas.a_hundred,
    "idle": replicas.idle_memory,
    "pull": pulls.one_image,
    "build": builds.twenty_steps,
    "context": builds.large_context,
    "bigfile": builds.large_files,
    "dns": names.answers,
    "restart": networks.restarts,
    "stream": networks.throughput,
    "cluster": clusters.a_thousand_instances,
    "growth": replicas.growth,
    "engine": clusters.engine_growth,
    "nodes": clusters.a_thousand_nodes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"some of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--alone", action="store_true", help="leave the slow peers out, as when tuning")
    options = parser.parse_args()
    if unknown := set(options.only) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()}")
    missed = []
    for name in options.only or BENCHMARKS:
        os.sync()  # Or the first sync of this benchmark would pay for the writes of the last.
        with scratch_folder() as folder, contextlib.ExitStack() as stack:
            for figure in BENCHMARKS[name](Bench(folder, stack, options.alone)):
                print(f"{name:9}{figure}", flush=True)
                missed += [figure.what] if figure.missed else []
    return f"missed: {'; '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
