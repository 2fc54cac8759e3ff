# SPDX-License-Identifier: Apache-2.0
"""A real registry, and a scripted HTTP server for the faults that it cannot show."""

import base64
import contextlib
import http.server
import json
import os
import select
import socket
import struct
import subprocess
import threading
import time
import urllib.parse

import yaml

from .processes import wait_until

USER, PASSWORD = "tester", "pass:word"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


def sign_in(node, registry, password=PASSWORD):
    auth = base64.b64encode(f"{USER}:{password}".encode()).decode()
    (node.folder / "config.json").write_text(json.dumps({"auths": {f"https://{registry}/v1/": {"auth": auth}}}))


def make_certificate(folder, name, address="127.0.0.1"):
    """Self-signed, so it is its own authority. Returns the certificate and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    subprocess.run(
        [*request, "-addext", f"subjectAltName=IP:{address}", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    return certificate, key


class Registry:
    """Debian's docker-registry. Several may share a folder, and so their images."""

    def __init__(self, namespace, folder, port, host="127.0.0.1", tls=None, auth=None, client_ca=None):
        self.namespace, self.address = namespace, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
            "http": {"addr": self.address},
        }
        if tls:
            config["http"]["tls"] = {"certificate": str(tls[0]), "key": str(tls[1])}
        if client_ca:
            config["http"]["tls"]["clientcas"] = [str(client_ca)]
        if auth:
            config["auth"] = auth
        file = folder / f"registry-{port}.yaml"
        file.write_text(yaml.safe_dump(config))
        self.log = folder / f"registry-{port}.log"
        namespace.start("docker-registry", "serve", file, log=self.log)
        wait_until(lambda: namespace.answers(host, port), "the registry to listen")

    def push(self, archive, name, *flags):
        source, target = f"oci-archive:{archive}", f"docker://{self.address}/{name}"
        self.namespace.run("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", *flags, source, target)


def password_auth(folder):
    subprocess.run(["htpasswd", "-Bbc", folder / "htpasswd", USER, PASSWORD], check=True, capture_output=True)
    return {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}


def signed_token(certificate, key, scope):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    kind, name, actions = scope.split(":")
    header = {"typ": "JWT", "alg": "RS256", "x5c": ["".join(certificate.read_text().splitlines()[1:-1])]}
    access = [{"type": kind, "name": name, "actions": actions.split(",")}]
    claims = {"iss": "tests", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
    text = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key], input=text)
    return (text + b"." + encode(signature)).decode()


def proxy_into(namespace):
    """The script of an HTTP proxy that wants a password, and makes its own connections in that namespace."""

    def script(request):
        if request.headers["Proxy-Authorization"] != BASIC:
            return 407, {"Proxy-Authenticate": 'Basic realm="proxy"'}, b""
        tunnel = request.command == "CONNECT"
        url = urllib.parse.urlsplit(f"//{request.path}" if tunnel else request.path)
        with namespace.socket() as far:
            far.connect((url.hostname, url.port))
            if tunnel:
                request.begin(200, {"Location": "/the-proxys-own-header"})
            else:
                head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
                far.sendall(f"{request.command} {url.path} HTTP/1.0\r\n{head}\r\n".encode())
            others = {far: request.connection, request.connection: far}
            with contextlib.suppress(OSError):
                while data := (ready := select.select(list(others), [], [])[0][0]).recv(65536):
                    others[ready].sendall(data)
        return None

    return script


class ScriptedServer:
    """Answers each request with script(request), which returns (status, headers, body) or has answered itself."""

    def __init__(self, namespace, port, script, host="127.0.0.1"):
        self.address = f"{host}:{port}"
        self.requests = requests = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                requests.append(self)
                if answer := script(self):
                    self.begin(answer[0], {"Content-Length": len(answer[2]), **answer[1]})
                    self.wfile.write(answer[2])

            def do_POST(self):
                self.do_GET()

            def do_CONNECT(self):
                self.do_GET()

            def reset(self):
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                os.close(self.connection.detach())

            def begin(self, status, headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer((host, port), Handler, bind_and_activate=False)
        self.server.socket.close()
        self.server.socket = namespace.socket()
        self.server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.server.socket.bind((host, port))
        self.server.socket.listen(64)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()
