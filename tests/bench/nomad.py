# SPDX-License-Identifier: Apache-2.0
"""A Nomad agent that is server and client, with its state in memory, which is its fastest."""

import http.client
import json
import time

from harness.processes import Namespace, wait_until
from measuring import LONG

SETTINGS = {
    "bind_addr": "127.0.0.1",
    "disable_update_check": True,
    "log_level": "WARN",
    "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
    "client": {
        "cpu_total_compute": 1_000_000,
        "gc_max_allocs": 10_000,
        "options": {"fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"},
    },
}


class Nomad:
    def __init__(self, folder):
        self.namespace = Namespace()
        (folder / "nomad.json").write_text(json.dumps({**SETTINGS, "data_dir": str(folder / "nomad")}))
        command = ["unshare", "--mount", "nomad", "agent", "-dev", "-config", folder / "nomad.json"]
        self.process = self.namespace.start(*command, log=folder / "nomad.log")
        wait_until(lambda: self.namespace.answers("127.0.0.1", 4646), "Nomad to listen", 60)
        wait_until(lambda: [node["Status"] for node in self.ask("GET", "nodes")] == ["ready"], "its client", 60)
        self.has_job = False

    def ask(self, method, path, body=None):
        connection = http.client.HTTPConnection("nomad")
        with self.namespace.socket() as connection.sock:
            connection.sock.connect(("127.0.0.1", 4646))
            connection.request(method, f"/v1/{path}", body and json.dumps(body))
            response = connection.getresponse()
            text = response.read()
        assert response.status == 200, text
        return json.loads(text)

    def await_running(self, count):
        deadline = time.monotonic() + LONG
        while (summary := self.ask("GET", "job/bench/summary")["Summary"]["all"])["Running"] != count:
            assert time.monotonic() < deadline, summary
            time.sleep(0.1)

    def run(self, count, driver, config, logs):
        task = {"Name": "one", "Driver": driver, "Config": config, "Resources": {"CPU": 1, "MemoryMB": 10}}
        task["LogConfig"] = {"MaxFiles": 1, "MaxFileSizeMB": 1, "Disabled": not logs}
        group = {"Name": "all", "Count": count, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}}
        self.ask("POST", "jobs", {"Job": {"ID": "bench", "Type": "service", "TaskGroups": [group]}})
        self.has_job = True
        self.await_running(count)

    def close(self):
        if self.has_job:
            self.ask("DELETE", "job/bench")
            self.await_running(0)
        self.process.kill()
        self.namespace.close()
