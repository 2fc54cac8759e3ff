# SPDX-License-Identifier: Apache-2.0
"""Docker's clients, fetched into the build folder at their first use."""

import functools
import os
import shutil
import subprocess

from .processes import BUILD, SOURCE


def one_at_a_time(*command, **options):
    """Tests run side by side, and only one of them may fetch."""
    return subprocess.check_output(["flock", BUILD / "clients.lock", *command], text=True, **options).strip()


@functools.cache
def conda_tool(*arguments):
    return one_at_a_time(SOURCE / "tests/tools/conda-tool", *arguments)


def docker_cli():
    return conda_tool("docker-cli", "docker")


def compose_program():
    return os.environ.get("BERTH_TEST_COMPOSE") or conda_tool("docker-compose=5")


def traefik_program():
    return conda_tool("traefik=3")


def scenario_command():
    """Runs the Testcontainers scenario in tests/system/testcontainers."""
    node, folder = conda_tool("nodejs=22", "node"), BUILD / "tools/testcontainers"
    shutil.copytree(SOURCE / "tests/system/testcontainers", folder, dirs_exist_ok=True)
    env = {**os.environ, "PATH": f"{os.path.dirname(node)}:{os.environ['PATH']}"}
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"]
    one_at_a_time("npm", "install", *flags, cwd=folder, env=env)
    return [node, folder / "scenario.mjs"]
