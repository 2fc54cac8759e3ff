# SPDX-License-Identifier: Apache-2.0
"""A DNS server for a node's resolver to ask."""

import socket
import struct
import threading

from .lans import family_of

SO_RCVBUFFORCE = 33


class Upstream:
    """A DNS server that answers every UDP query with one address, after `delay`. Given `names`, it knows only those."""

    def __init__(self, namespace, endpoint, address, names=None, delay=0):
        self.known = names and [
            b"".join(bytes([len(it)]) + it.encode() for it in f"{name}.".split(".")) for name in names
        ]
        self.socket, self.asked, self.delay = namespace.socket(socket.SOCK_DGRAM, family_of(endpoint[0])), [], delay
        self.address, self.type = socket.inet_pton(family_of(address), address), 28 if ":" in address else 1
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        self.socket.bind(endpoint)
        self.timers = []
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, source = received
            question = query[12 : query.index(0, 12) + 5]
            self.asked.append(question)
            exists = not self.known or question[:-4].lower() in self.known
            answered = not self.known or (exists and question[-3] == self.type)
            head = query[:2] + struct.pack("!5H", 0x8180 if exists else 0x8183, 1, answered, 0, 0)
            answer = struct.pack("!3HIH", 0xC00C, self.type, 1, 60, len(self.address)) + self.address
            reply = head + question + (answer if answered else b"")
            if self.delay:
                self.timers.append(threading.Timer(self.delay, self.socket.sendto, (reply, source)))
                self.timers[-1].start()
            else:
                self.socket.sendto(reply, source)

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        for timer in self.timers:
            timer.join()
        self.socket.close()
