# SPDX-License-Identifier: Apache-2.0
"""A pytest plugin that says which tests are slow, and runs the longest first. The quick tier is `-m "not slow"`."""

import pytest

# The longest kinds come first, so that short tests fill the end of a run and the workers finish together.
SLOW = {
    "packaging": "it builds berth again, or installs it",
    "emulated": "it boots an emulated host",
    "soak": "it repeats something many times, under load",
    "real_software": "it runs servers from Debian's packages",
    "cluster": "it waits for a cluster to notice or mend a fault",
    "other_backend": "it needs a backend other than native",
    "reference": "it is Docker Compose's side of a differential case",
    "slow": "it has one of the marks above, or takes long for another reason",
}
KIND_BY_FIXTURE = {
    "root_tar": "real_software",
    "compiler_root": "real_software",
    "deb": "real_software",
    "engine": "other_backend",
    "own_engine": "other_backend",
}


def pytest_configure(config):
    for kind, meaning in SLOW.items():
        config.addinivalue_line("markers", f"{kind}: {meaning}, so it is not in the quick tier")


def rank(item):
    return next((place for place, kind in enumerate(SLOW) if item.get_closest_marker(kind)), len(SLOW))


def pytest_itemcollected(item):
    for fixture in KIND_BY_FIXTURE.keys() & item.fixturenames:
        item.add_marker(KIND_BY_FIXTURE[fixture])
    if hasattr(item, "callspec") and item.callspec.params.get("backend", "native") != "native":
        item.add_marker("other_backend")
    if rank(item) < len(SLOW):
        item.add_marker("slow")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=rank)
