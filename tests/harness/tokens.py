# SPDX-License-Identifier: Apache-2.0
"""A daemon's API over TLS, on the loopback of its namespace."""

import contextlib
import http.client
import ssl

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
