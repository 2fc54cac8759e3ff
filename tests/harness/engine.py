"""A real Docker engine."""

import subprocess
from pathlib import Path

from .processes import Namespace, wait_until

CLIENT = "/usr/bin/docker"


class Engine:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True)
        self.namespace = Namespace()
        self.client = [CLIENT, "-H", f"unix://{self.folder}/docker.sock"]
        (self.folder / "daemon.json").write_text("{}")
        places = {"data-root": "data", "exec-root": "exec", "pidfile": "pid", "config-file": "daemon.json"}
        flags = [f"--{flag}={self.folder / name}" for flag, name in places.items()]
        # In a mount namespace too, so that its mounts go with it.
        self.namespace.start("unshare", "--mount", "dockerd", *flags, *self.client[1:], log=self.folder / "log")
        wait_until(lambda: self.docker("version", check=False).returncode == 0, "dockerd to answer", 60)

    def docker(self, *arguments, check=True):
        return subprocess.run([*self.client, *map(str, arguments)], check=check, capture_output=True, text=True)

    def close(self):
        self.namespace.close()
