# SPDX-License-Identifier: Apache-2.0
"""The trace of a backend's calls, in the node's log."""

import base64
import re

import pytest

from harness.projects import Project, service


@pytest.mark.parametrize("hosting", ["daemon", "process"])
def test_a_trace_has_each_call_of_its_backend_and_no_secret(make_node, busybox, folder, hosting):
    node = make_node(compute={"backends": {"native": {"trace": True, "hosting": hosting}}}).start()
    node.berth("image", "import", busybox, "busybox")
    assert node.sh("echo $KEY", "-e", "KEY=of-a-job").stdout == "of-a-job\n"
    (folder / "key").write_text("of-a-file")
    project = Project(node, "shop")
    app = service(environment={"KEY": "of-a-service"}, secrets=["key"])
    project.apply({"app": app}, secrets={"key": {"file": str(folder / "key")}})
    node.stop()

    log = node.log.read_text()
    calls = re.findall(r"backend (\w+): trace #(\d+): (\w+ [\w.]+) (-> \w+ in \d+\.\d ms: )?", log)
    assert {backend for backend, *_ in calls} == {"native"}
    for name in ("operation probe", "operation start", "service keeper.spawn"):
        numbers = [(number, bool(end)) for _, number, called, end in calls if called == name]
        assert (numbers[0][0], True) in numbers[1:]
    assert re.search(r'operation start \{.*"argv":\["sh","-c","echo \$KEY"\].*"KEY=\*\*\*"', log)
    assert '"content_b64":"***"' in log
    for secret in ("of-a-job", "of-a-service", "of-a-file", base64.b64encode(b"of-a-file").decode()):
        assert secret not in log
