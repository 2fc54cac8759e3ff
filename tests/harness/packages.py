# SPDX-License-Identifier: Apache-2.0
"""berth's Debian packages."""

import shutil

from .builds import copy_source, flags_of_the_build, run


def as_nobody_offline(folder, *command, **env):
    run("chown", "-R", "65534:65534", folder)
    settings = {"PATH": "/usr/bin:/bin", "HOME": folder, "TMPDIR": folder, **env}
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-i"]
    return run(
        "unshare", "--net", *nobody, *(f"{name}={value}" for name, value in settings.items()), *command, cwd=folder
    )


def build_packages(folder):
    """Returns the folder that has them. With the flags of the build under test, ccache has nearly every object."""
    copy_source(folder / "source")
    shutil.copytree(run("ccache", "--get-config", "cache_dir").strip(), folder / "cache")
    flags = {f"DEB_{kind}FLAGS_SET": f"{flags_of_the_build(kind)} -O2" for kind in ("C", "CXX")}
    options = {"DEB_CPPFLAGS_SET": "", "DEB_BUILD_OPTIONS": "nocheck noautodbgsym"}
    cache = {"BERTH_CCACHE": "ON", "CCACHE_DIR": folder / "cache"}
    as_nobody_offline(folder, "source/packaging/build-packages", "out", **flags, **options, **cache)
    return folder / "out"


def needs(package):
    """The first choice of each of its dependencies."""
    return {part.split()[0] for part in run("dpkg-deb", "--field", package, "Depends").split(",") if part.strip()}
