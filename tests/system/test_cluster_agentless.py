# SPDX-License-Identifier: Apache-2.0
"""A Docker engine on another machine, as a target with no daemon of berth's."""

import signal

import pytest

from harness.checks import assert_one_line
from harness.engine import Engine
from harness.processes import wait_until
from harness.projects import WEB, service
from harness.registries import make_certificate

pytestmark = pytest.mark.other_backend


def test_pinned_work_runs_on_an_engine_through_the_gate_and_survives_a_restart(cluster, peer, folder, closing):
    far = cluster.lan.join(peer)
    server, client = (list(map(str, make_certificate(folder, name, far))) for name in ("server", "client"))
    tls = {"tlsverify": True, "tlscacert": client[0], "tlscert": server[0], "tlskey": server[1]}
    engine = closing(Engine(folder / "engine", peer, hosts=[f"tcp://{far}:2376"], **tls)).start()
    settings = {"host": f"tcp://{far}:2376", "tls": {"ca": server[0], "cert": client[0], "key": client[1]}}
    nas = {"id": "nas", "tier": "paired", "backend": "docker", "settings": settings, "allow_compute_exec": True}
    shop, controller = cluster.start(agentless=[nas], trust={"rules": [{"tier": "trusted"}]}).shop, cluster.controller
    assert "nas is ready" in controller.berthd("--check").stdout
    controller.berth("image", "import", cluster.busybox, "app:1")
    pinned = {"x-berth": {"node": "nas"}}
    web = {"web": service(f"echo up; {WEB}", image="app:1", ports=["8080:80"], restart="always", **pinned)}
    assert_one_line(shop.apply(web, check=False), "target nas", "denied", "tier paired")
    assert "tier paired" in controller.events("refused")[0]["detail"]
    assert engine.containers() == {}

    controller.reload(trust={})
    assert_one_line(shop.apply({"web": service(image="app:1")}, check=False), "there is no node")
    assert_one_line(shop.apply({"web": service(**pinned)}, check=False), "an image with a version")
    shop.apply(web)
    row = shop.one("web")
    assert (row["node"], row["backend"], engine.containers()) == ("nas", "docker", {row["instance"]: "running"})
    assert controller.events("place")[0]["node"] == "nas"
    assert controller.namespace.answers(far, 8080)
    assert controller.sh("echo job", "--node", "nas", image="app:1").stdout == "job\n"

    controller.stop(signal.SIGKILL)
    controller.start()
    assert shop.berth("logs", "web").stdout == "up\n"
    wait_until(lambda: shop.sh("web", "true", check=False).returncode == 0, "the instance to be adopted")
    shop.await_rows("web", state="running", instance=row["instance"])
    shop.sh("web", "killall httpd", check=False)
    shop.await_rows("web", state="running", restarts=1)
    shop.berth("down")
    wait_until(lambda: not engine.containers(), "the engine to be empty")
    assert "berth0" not in controller.namespace.run("ip", "link").stdout
