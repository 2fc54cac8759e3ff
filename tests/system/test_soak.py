# SPDX-License-Identifier: Apache-2.0
"""The short form of tests/soak/run."""

import os
import sys

import pytest

from harness.builds import run
from harness.processes import SOURCE

pytestmark = pytest.mark.soak


def soak(*arguments):
    return run(
        sys.executable, "-B", *arguments, cwd=SOURCE, env={**os.environ, "PYTHONPATH": "tests:tests/tools:tests/soak"}
    )


def test_forty_kills_under_load_lose_and_leave_nothing():
    assert " 40 kills, " in soak("tests/soak/crashes.py", "--kills", "40")


@pytest.mark.emulated
def test_a_power_cut_loses_nothing_that_was_acknowledged():
    assert "0 violations" in soak("tests/soak/power.py", "--cuts", "1", "--backends", "native")
