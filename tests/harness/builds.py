# SPDX-License-Identifier: Apache-2.0
"""Building berth, and plugins for it, as a stranger would."""

import os
import re
import shutil
import subprocess

from .processes import BUILD, SOURCE

STRICT = "-Wall -Wextra -Wno-missing-field-initializers -Werror"


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def flags_of_the_build(language):
    """With the same flags, ccache makes a second build of the whole tree a matter of linking."""
    return re.search(rf"^CMAKE_{language}_FLAGS:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def copy_source(to):
    """The files as they are now, committed or not, and nothing that was built."""
    listing = ["git", "-c", f"safe.directory={SOURCE}", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in filter(None, run(*listing, cwd=SOURCE).split("\0")):
        if (SOURCE / name).exists():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, to / name)
    return to


def build_plugin(folder, prefix):
    """Returns its library."""
    env = {**os.environ, "CFLAGS": STRICT, "CXXFLAGS": STRICT}
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", env=env)
    run("cmake", "--build", folder / "build")
    (library,) = folder.glob("build/libbackend_*.so")
    return library
