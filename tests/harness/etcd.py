# SPDX-License-Identifier: Apache-2.0
"""A real etcd, each member in its own network namespace, that demands a client's certificate."""

import base64
import http.client
import json
import signal
import ssl

from .processes import Namespace, end, wait_until
from .registries import make_certificate


class Etcd:
    def __init__(self, lan, folder, size=3, **flags):
        self.folder, self.flags = folder, {name.replace("_", "-"): value for name, value in flags.items()}
        self.namespaces = [Namespace() for _ in range(size)]
        self.addresses = [lan.join(namespace) for namespace in self.namespaces]
        self.certificate, self.key = map(str, make_certificate(folder, "etcd", ",IP:".join(self.addresses)))
        tls = {"ca": self.certificate, "cert": self.certificate, "key": self.key}
        self.store = {"etcd": [f"https://{address}:2379" for address in self.addresses], "tls": tls}
        self.processes = {}
        self.start(*range(size))

    def start(self, *members):
        peers = ",".join(f"m{number}=http://{address}:2380" for number, address in enumerate(self.addresses))
        for number in members:
            client, peer = f"https://{self.addresses[number]}:2379", f"http://{self.addresses[number]}:2380"
            flags = {
                "name": f"m{number}",
                "data-dir": self.folder / f"etcd{number}",
                "listen-client-urls": client,
                "advertise-client-urls": client,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": peers,
                "cert-file": self.certificate,
                "key-file": self.key,
                "trusted-ca-file": self.certificate,
                "client-cert-auth": "true",
                **self.flags,
            }
            self.processes[number] = self.namespaces[number].start(
                "etcd", *(f"--{name}={value}" for name, value in flags.items()), log=self.folder / f"etcd{number}.log"
            )
        for number in members:
            wait_until(lambda number=number: self.call(number, "kv/range", key="eA=="), "etcd to have a quorum", 40)

    def kill(self, *members):
        for number in members:
            end(self.processes[number], signal.SIGKILL)

    def call(self, number, path, **request):
        """None unless it succeeded."""
        context = ssl.create_default_context(cafile=self.certificate)
        context.load_cert_chain(self.certificate, self.key)
        connection = http.client.HTTPConnection("etcd")
        try:
            with self.namespaces[number].socket() as plain:
                plain.settimeout(2)
                plain.connect((self.addresses[number], 2379))
                connection.sock = context.wrap_socket(plain, server_hostname=self.addresses[number])
            connection.request("POST", f"/v3/{path}", json.dumps(request))
            response = connection.getresponse()
            return json.loads(response.read()) if response.status == 200 else None
        except OSError:
            return None
        finally:
            connection.close()

    def leading_member(self):
        statuses = [self.call(number, "maintenance/status") for number in self.processes]
        return next(number for number, it in enumerate(statuses) if it["leader"] == it["header"]["member_id"])

    def put(self, key, value):
        assert self.call(0, "kv/put", key=base64.b64encode(key).decode(), value=base64.b64encode(value).decode())

    def keys(self, prefix):
        first, last = (base64.b64encode(it).decode() for it in (prefix, prefix + b"\xff"))
        found = self.call(0, "kv/range", key=first, range_end=last, keys_only=True).get("kvs", [])
        return [base64.b64decode(entry["key"]).decode() for entry in found]

    def compact(self):
        revision = self.call(0, "kv/range", key="eA==")["header"]["revision"]
        assert self.call(0, "kv/compaction", revision=revision, physical=True)

    def close(self):
        self.kill(*self.processes)
        for namespace in self.namespaces:
            namespace.close()
