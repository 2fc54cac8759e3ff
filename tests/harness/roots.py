# SPDX-License-Identifier: Apache-2.0
"""Root tars from Debian's packages, each made once for all the workers of a run."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

from .processes import SOURCE

# Names the folder that keeps them. A run makes one of its own unless it is given one.
ROOTS = "BERTH_TEST_ROOTS"


def debian_root(*packages):
    name = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:16]
    tar = Path(os.environ[ROOTS]) / f"{name}.tar"
    tar.parent.mkdir(parents=True, exist_ok=True)
    with tar.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tar.exists():
            partial = tar.with_suffix(".partial.tar")
            subprocess.run([SOURCE / "packaging/debian-root", partial, *packages], check=True)
            partial.rename(tar)
    return tar
