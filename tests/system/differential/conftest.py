"""Each case runs on Docker Compose and on berth, and both must show what it states."""

import contextlib
import functools
import os

import pytest

from harness.processes import scratch_folder
from harness.sites import BerthSite, DockerSite

BACKENDS = os.environ.get("BERTH_TEST_DIFFERENTIAL_BACKENDS", "native").split()
SIDES = [
    pytest.param("reference", marks=pytest.mark.reference),
    *(pytest.param(name, marks=[] if name == "native" else pytest.mark.other_backend) for name in BACKENDS),
]


@pytest.fixture(scope="session")
def sites():
    """Gives a side's site, which all of a worker's cases share."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def site_of(side):
            folder = stack.enter_context(scratch_folder())
            site = DockerSite(folder) if side == "reference" else BerthSite(folder, side)
            return stack.enter_context(contextlib.closing(site)).start()

        yield site_of


@pytest.fixture(params=SIDES)
def site(request, sites):
    site = sites(request.param)
    yield site
    site.clear()


@pytest.fixture
def stack(site):
    return site.project("shop")


@pytest.fixture
def deb(site):
    """The keys of a service that needs Debian's programs."""
    site.need_deb()
    return {"image": "deb:1"}
