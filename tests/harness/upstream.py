"""A DNS server for a node's resolver to ask."""

import socket
import struct
import threading


class Upstream:
    """A DNS server that answers every UDP query with one address."""

    def __init__(self, namespace, endpoint, address):
        self.socket, self.asked, self.address = namespace.socket(socket.SOCK_DGRAM), [], socket.inet_aton(address)
        self.socket.bind(endpoint)
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            query, source = received
            question = query[12 : query.index(0, 12) + 5]
            self.asked.append(question)
            head = query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0)
            self.socket.sendto(head + question + struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + self.address, source)

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()
