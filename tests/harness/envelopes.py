# SPDX-License-Identifier: Apache-2.0
"""The node protocol, written from the manual: a caller, and a tap that stands between a controller and a node."""

import base64
import contextlib
import hashlib
import json
import os
import ssl
import struct
import subprocess
import threading
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from .cluster import PORT
from .processes import PATIENCE

EVENT = 3


def tls_as(daemon, protocol):
    key, certificate = daemon.data / "identity.pem", daemon.folder / "identity.crt"
    subprocess.run(["openssl", "req", "-x509", "-key", key, "-subj", "/CN=test", "-out", certificate], check=True)
    context = ssl.SSLContext(protocol)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.load_cert_chain(certificate, key)
    return context


def read_frame(stream):
    head = stream.read(8)
    if len(head) < 8:
        raise ConnectionError
    return head[0], stream.read(struct.unpack(">I", head[4:])[0])


def frame(channel, data):
    return struct.pack(">B3xI", channel, len(data)) + data


def seal(signer, envelope):
    text = json.dumps(envelope).encode()
    key = load_pem_private_key((signer.data / "identity.pem").read_bytes(), None)
    return base64.b64encode(key.sign(b"berth call\n" + text)) + b"\n" + text


class Caller:
    """Calls a node with a controller's key."""

    def __init__(self, controller, node):
        self.controller, self.node, self.session = controller, node, ""
        self.context = tls_as(controller, ssl.PROTOCOL_TLS_CLIENT)

    def envelope(self, method="describe", **fields):
        return {
            "version": 1,
            "sender": self.controller.key,
            "addressee": self.node.id,
            "session": self.session,
            "method": method,
            "nonce": os.urandom(16).hex(),
            "expires_ms": int(time.time() * 1000) + 60_000,
            **fields,
        }

    def send(self, sealed):
        """Returns the receipt, once it has checked that the node signed it for this call."""
        plain = self.controller.namespace.socket()
        plain.settimeout(PATIENCE)
        plain.connect((self.node.address, PORT))
        with self.context.wrap_socket(plain) as secure, secure.makefile("rb") as stream:
            assert secure.version() == "TLSv1.3"
            secure.sendall(frame(EVENT, sealed))
            signature, text = read_frame(stream)[1].split(b"\n", 1)
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(self.node.key))
        key.verify(base64.b64decode(signature), b"berth reply\n" + text)
        receipt = json.loads(text)
        assert receipt["call"] == f"sha256:{hashlib.sha256(sealed).hexdigest()}"
        self.session = receipt["session"]
        return receipt

    def call(self, *method, **fields):
        return self.send(seal(self.controller, self.envelope(*method, **fields)))


class Tap:
    """It holds both keys, so it sees each call. `script(envelope, deliver)` returns the reply, or None to lose it."""

    def __init__(self, controller, node):
        self.node, self.script = node, lambda _, deliver: deliver()
        self.as_node = tls_as(node, ssl.PROTOCOL_TLS_SERVER)
        self.as_controller = tls_as(controller, ssl.PROTOCOL_TLS_CLIENT)
        self.listener = node.namespace.socket()
        self.listener.bind((node.address, PORT + 1))
        self.listener.listen()
        self.address = f"{node.address}:{PORT + 1}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.carry, args=(self.listener.accept()[0],), daemon=True).start()

    def carry(self, client):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            near = stack.enter_context(self.as_node.wrap_socket(client, server_side=True))
            plain = stack.enter_context(self.node.namespace.socket())
            plain.connect((self.node.address, PORT))
            far = stack.enter_context(self.as_controller.wrap_socket(plain))
            calls, replies = (stack.enter_context(side.makefile("rb")) for side in (near, far))

            def deliver():
                far.sendall(frame(EVENT, sealed))
                while (reply := read_frame(replies))[0] != EVENT:
                    near.sendall(frame(*reply))
                    while (piece := read_frame(calls))[1]:
                        far.sendall(frame(*piece))
                    far.sendall(frame(*piece))
                return reply[1]

            while True:
                sealed = read_frame(calls)[1]
                reply = self.script(json.loads(sealed.split(b"\n", 1)[1]), deliver)
                if reply is None:
                    return
                near.sendall(frame(EVENT, reply))

    def close(self):
        self.listener.shutdown(2)
        self.listener.close()
