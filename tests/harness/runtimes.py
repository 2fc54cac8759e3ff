# SPDX-License-Identifier: Apache-2.0
"""The oci backend, and the runtimes that it is tried with."""

from .processes import BUILD

OCI_FOLDER = BUILD / "lib/berth/oci"
OCI = OCI_FOLDER / "libbackend_oci.so"
# The network stack of Debian 12's runsc does not start on a recent kernel.
RUNTIMES = {
    "runc": {"runtime": "runc"},
    "crun": {"runtime": "crun"},
    "runsc": {"runtime": "runsc", "runtime_args": ["--network=host"]},
}
# crun does not support hybrid cgroups, so it is given a machine that shows only v1.
ONLY_V1 = '! mountpoint -q /sys/fs/cgroup/unified || mount -t tmpfs hidden /sys/fs/cgroup/unified; exec "$@"'
WITHOUT_HYBRID_CGROUPS = ("unshare", "--mount", "--propagation", "slave", "sh", "-c", ONLY_V1, "sh")


def with_runtimes(*names, **more):
    """A node's `compute` section, with the library opened under each runtime's name."""
    backends = {name: {"library": "oci", **RUNTIMES[name]} for name in names}
    return {
        **more,
        "plugin_dirs": [str(OCI_FOLDER), *more.get("plugin_dirs", [])],
        "backends": backends | more.get("backends", {}),
    }
