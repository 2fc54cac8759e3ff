# SPDX-License-Identifier: Apache-2.0
"""What a daemon has stored, read and changed behind its back."""

import base64
import contextlib
import json
import os
import sqlite3
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def edit_records(daemon, kind, **fields):
    """Sets those fields in every record of the kind. The daemon must be stopped."""
    cipher = AESGCM(base64.b64decode((daemon.data / "store.key").read_text()))
    (path,) = daemon.data.glob("*.db")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for key, value in database.execute("SELECT key, value FROM records WHERE kind = ?", (kind,)).fetchall():
            heading, _, encoded = value.rpartition(":")
            sealed, name, nonce = base64.b64decode(encoded), f"{kind}/{key}".encode(), os.urandom(12)
            record = {**json.loads(cipher.decrypt(sealed[:12], sealed[12:], name)), **fields}
            encoded = base64.b64encode(nonce + cipher.encrypt(nonce, json.dumps(record).encode(), name)).decode()
            database.execute("REPLACE INTO records VALUES (?, ?, ?)", (kind, key, f"{heading}:{encoded}"))


def remove_database(daemon):
    for path in daemon.data.glob("*.db*"):
        path.unlink()


def spellings(text, depth=2):
    """As it is, in hexadecimal, and as it shows inside base64 of base64, wherever that begins."""
    found = {text, text.hex().encode()}
    for skipped in range(3) if depth else ():
        whole = text[skipped:][: (len(text) - skipped) // 3 * 3]
        found |= spellings(base64.b64encode(whole), depth - 1)
    return found


def files_with(secret, *places):
    """The files in these places that hold it in any spelling."""
    wanted = spellings(secret.encode())
    # os.walk passes over a folder that is removed under it, as those of instances are.
    below = [Path(top, name) for place in places for top, folders, files in os.walk(place) for name in folders + files]
    paths = [*places, *below]
    found = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            data = os.readlink(path).encode() if path.is_symlink() else path.read_bytes() if path.is_file() else b""
            found += [path] if any(spelling in data for spelling in wanted) else []
    return found
