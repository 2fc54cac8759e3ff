# SPDX-License-Identifier: Apache-2.0
"""The manual's list of differences, and the cases that show them."""

import re
from pathlib import Path

from harness.processes import SOURCE


def test_the_manual_lists_exactly_the_differences_that_the_cases_state():
    listed = re.findall(r"^### (.*)", (SOURCE / "docs/reference/docker-differences.md").read_text(), re.M)
    cases = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    assert listed
    assert sorted(listed) == sorted(set(re.findall(r'\.differs\(\s*"([^"]*)"', cases)))
