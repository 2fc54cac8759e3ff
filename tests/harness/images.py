# SPDX-License-Identifier: Apache-2.0
"""Small OCI images, as dictionaries of files that a test can damage before packing."""

import hashlib
import io
import json
import tarfile

import oci_cases
from oci_cases import Case


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Image:
    """Busybox, under the given layers."""

    def __init__(self, *layers, script="true", **config):
        with tarfile.open(fileobj=io.BytesIO(oci_cases.archive(Case(script, "", list(layers), config)))) as archive:
            self.files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
        self.digest = json.loads(self.files["index.json"])["manifests"][0]["digest"]
        self.manifest = json.loads(self.blob(self.digest))
        self.layers = [layer["digest"] for layer in self.manifest["layers"]]

    @staticmethod
    def path(name):
        return f"blobs/{name.replace(':', '/')}"

    def blob(self, name):
        return self.files[self.path(name)]

    def put(self, document):
        data = json.dumps(document).encode()
        self.files[self.path(digest(data))] = data
        return {"digest": digest(data), "size": len(data)}

    def change_config(self, change):
        config = json.loads(self.blob(self.manifest["config"]["digest"]))
        change(config)
        self.manifest["config"].update(self.put(config))
        entry = {"mediaType": self.manifest["mediaType"], **self.put(self.manifest)}
        self.digest = entry["digest"]
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
        return self

    def tar(self):
        return oci_cases.tar([oci_cases.entry(name, tarfile.REGTYPE, 0o644, data) for name, data in self.files.items()])

    def save(self, path):
        path.write_bytes(self.tar())
        return path
