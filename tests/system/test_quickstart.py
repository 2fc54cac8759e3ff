# SPDX-License-Identifier: Apache-2.0
import signal

import pytest
import yaml

from harness.images import Image
from harness.processes import SOURCE, end, wait_until
from harness.projects import WEB, service
from harness.registries import Registry

pytestmark = pytest.mark.packaging


def test_the_quickstart_runs_a_given_file_until_it_is_interrupted(peer, folder):
    registry = Registry(peer, folder, 5000)
    registry.push(Image().save(folder / "web.tar"), "web")
    web = service(WEB, image=f"{registry.address}/web", pull_policy="missing", ports=["8080:80"], volumes=["/data"])
    (folder / "my file.yaml").write_text(yaml.safe_dump({"services": {"web": web}}))
    settings = f"BERTH_QUICKSTART_DATA={folder}/data"
    script = peer.start(
        "env", settings, SOURCE / "packaging/quickstart", "my file.yaml", cwd=folder, log=folder / "log"
    )
    wait_until(lambda: peer.answers("127.0.0.1", 8080) or script.poll() is not None, "the page", 300)
    wait_until(lambda: "Ctrl-C" in (folder / "log").read_text() or script.poll() is not None, "the prompt")
    assert end(script, signal.SIGTERM) == 0, (folder / "log").read_text()
    assert not peer.answers("127.0.0.1", 8080)
    assert "berth" not in peer.run("ip", "link").stdout
    assert len(list(folder.glob("data/backends/native/volumes/*/*"))) == 1
