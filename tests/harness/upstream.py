# SPDX-License-Identifier: Apache-2.0
"""A DNS server for a node's resolver to ask."""

import socket
import struct
import threading


class Upstream:
    """A DNS server that answers every UDP query with one address. Given `names`, it knows only those."""

    def __init__(self, namespace, endpoint, address, names=None):
        self.known = names and [
            b"".join(bytes([len(it)]) + it.encode() for it in f"{name}.".split(".")) for name in names
        ]
        self.socket, self.asked, self.address = namespace.socket(socket.SOCK_DGRAM), [], socket.inet_aton(address)
        self.socket.bind(endpoint)
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, source = received
            question = query[12 : query.index(0, 12) + 5]
            self.asked.append(question)
            exists = not self.known or question[:-4].lower() in self.known
            answered = not self.known or (exists and question[-4:-2] == b"\0\1")
            head = query[:2] + struct.pack("!5H", 0x8180 if exists else 0x8183, 1, answered, 0, 0)
            answer = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + self.address if answered else b""
            self.socket.sendto(head + question + answer, source)

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()
