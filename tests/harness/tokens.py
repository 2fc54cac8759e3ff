# SPDX-License-Identifier: Apache-2.0
"""A daemon's API over TLS, on the loopback of its namespace."""

import contextlib
import http.client
import json
import ssl
import subprocess

import yaml

from .node import BERTH
from .processes import PATIENCE
from .registries import make_certificate


class TlsApi:
    def __init__(self, folder):
        self.certificate, key = make_certificate(folder, "api")
        self.section = {"listen": "127.0.0.1:7410", "tls": {"cert": str(self.certificate), "key": str(key)}}

    def accepts(self, daemon, token):
        plain = daemon.namespace.socket()
        plain.settimeout(PATIENCE)
        plain.connect(("127.0.0.1", 7410))
        with contextlib.closing(http.client.HTTPConnection("berth")) as connection:
            context = ssl.create_default_context(cafile=self.certificate)
            connection.sock = context.wrap_socket(plain, server_hostname="127.0.0.1")
            connection.request("GET", "/api/backends", headers={"Authorization": f"Bearer {token}"})
            return {200: True, 401: False}[connection.getresponse().status]


def create_tokens(daemon, *names):
    return [daemon.berth("token", "create", "--admin", name).stdout.strip() for name in names]


class Remote:
    """A project's daemon as the holder of each kind of token sees it."""

    def __init__(self, shop, authority):
        self.shop, self.authority = shop, authority
        flags = {"admin": ["--admin"], "read-only": ["--read-only"], "project": ["--project", "shop"]}
        self.tokens = {
            scope: shop.node.berth("token", "create", *flags[scope], scope).stdout.strip() for scope in flags
        }

    def open(self, scope, method, path, body=None):
        plain = self.shop.node.namespace.socket()
        plain.settimeout(PATIENCE)
        plain.connect(("127.0.0.1", 7410))
        connection = http.client.HTTPConnection("berth")
        connection.sock = ssl.create_default_context(cafile=self.authority).wrap_socket(
            plain, server_hostname="127.0.0.1"
        )
        headers = {"Authorization": f"Bearer {self.tokens.get(scope, scope)}"} if scope else {}
        connection.request(method, path, body and json.dumps(body), {"Connection": "close", **headers})
        return connection.getresponse()

    def status(self, *request):
        with self.open(*request) as response:
            return response.status

    def apply(self, services, *flags, **sections):
        """With the project's token."""
        self.shop.file.write_text(yaml.safe_dump({"services": services, **sections}))
        return self.berth("project", "apply", "-f", self.shop.file, *flags)

    def berth(self, scope, *arguments, run=subprocess.run, **options):
        env = {
            "BERTH_HOST": "https://127.0.0.1:7410",
            "BERTH_TOKEN": self.tokens[scope],
            "BERTH_CA": str(self.authority),
        }
        command = self.shop.node.namespace.argv(BERTH, *arguments)
        options |= {"timeout": PATIENCE} if run is subprocess.run else {}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return run(command, env={**self.shop.node.env, **env}, text=True, **pipes, **options)
