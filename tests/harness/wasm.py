# SPDX-License-Identifier: Apache-2.0
"""The SDK's Wasm backend, and images for it. Their module is the checker's workload, whose arguments are steps."""

import functools
import json
import tarfile

from oci_cases import OCI, base_layer, entry, file, folder, gz, tar

from .builds import run
from .images import digest
from .processes import BUILD, SOURCE, scratch_folder

PLUGIN_DIR = BUILD / "tests/wasm"
WASM = {"os": "wasip1", "architecture": "wasm"}


@functools.cache
def settings():
    """For compute.backends.wasm."""
    # Tests run side by side, and only one of them may fetch it.
    return {"wasmer": run("flock", BUILD / "wasmer.lock", SOURCE / "tests/tools/conda-tool", "wasmer=7").strip()}


def with_wasm(compute=()):
    """A node's compute section, with the backend "wasm" added."""
    compute = dict(compute)
    compute["plugin_dirs"] = [*compute.get("plugin_dirs", []), str(PLUGIN_DIR)]
    compute["backends"] = {**compute.get("backends", {}), "wasm": settings()}
    if "allow" in compute:
        compute["allow"] = [*compute["allow"], "wasm"]
    return compute


@functools.cache
def module():
    with scratch_folder() as path:
        run("clang", "--target=wasm32-wasi", "-O1", "-s", SOURCE / "sdk/conformance/workload.c", "-o", path / "module")
        return (path / "module").read_bytes()


def root_files():
    return [entry("app.wasm", tarfile.REGTYPE, 0o644, module()), folder("tmp"), file("seeded/file", "from the image")]


class Archive:
    """An OCI archive. Each image that is added to it is one platform of its index."""

    def __init__(self):
        self.blobs, self.manifests = {}, []

    def put(self, media_type, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.blobs[digest(data)] = data
        return {"mediaType": media_type, "digest": digest(data), "size": len(data)}

    def add(self, platform, config, layers):
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": config, "layers": layers}
        self.manifests.append({**self.put(manifest["mediaType"], manifest), "platform": platform})
        return self

    def add_image(self, platform, files, process):
        layer = tar(files)
        config = {**platform, "config": process, "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}}
        layers = [self.put(f"{OCI}.layer.v1.tar+gzip", gz(layer))]
        return self.add(platform, self.put(f"{OCI}.config.v1+json", config), layers)

    def add_wasm(self, *files, platform=WASM, **process):
        process = {"Entrypoint": ["/app.wasm"], "Cmd": ["echo wasm"], **process}
        return self.add_image(platform, [*root_files(), *files], process)

    def add_linux(self, architecture="amd64"):
        return self.add_image({"os": "linux", "architecture": architecture}, base_layer(), {"Cmd": ["echo", "linux"]})

    def add_artifact(self, platform=WASM, layer_type="application/wasm", count=1):
        layers = [self.put(layer_type, module())] * count
        config = {**platform, "layerDigests": [layer["digest"] for layer in layers]}
        return self.add(platform, self.put("application/vnd.wasm.config.v0+json", config), layers)

    def save(self, path):
        def index(manifests):
            return {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests}

        tops = [self.put(f"{OCI}.index.v1+json", index(self.manifests))] if self.manifests[1:] else self.manifests
        files = [file("oci-layout", '{"imageLayoutVersion":"1.0.0"}'), file("index.json", json.dumps(index(tops)))]
        for name, data in self.blobs.items():
            files.append(entry(f"blobs/{name.replace(':', '/')}", tarfile.REGTYPE, 0o644, data))
        path.write_bytes(tar(files))
        return path


def import_wasm(node, name="wasm-app"):
    node.berth("image", "import", Archive().add_wasm().save(node.folder / "wasm-app.tar"), name)


def wasm_service(text="up", **keys):
    """It logs "ok TEXT", and then waits. It has no network."""
    return {"image": "wasm-app", "pull_policy": "never", "command": [f"echo {text}", "wait"], **keys}
