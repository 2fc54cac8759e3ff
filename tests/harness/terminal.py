# SPDX-License-Identifier: Apache-2.0
"""A terminal to run the CLI on."""

import fcntl
import os
import pty
import select
import struct
import termios

from .processes import PATIENCE


class Terminal:
    def __init__(self):
        self.master, self.device = pty.openpty()
        self.seen = b""

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text, typing=b""):
        os.write(self.master, typing)
        while text not in self.seen:
            assert select.select([self.master], [], [], PATIENCE)[0], self.seen
            self.seen += os.read(self.master, 4096)
        self.seen = self.seen.split(text, 1)[1]

    def close(self):
        os.close(self.master)
        os.close(self.device)
