# SPDX-License-Identifier: Apache-2.0
"""Each case runs on Docker, on berth, and on Compose with berth as its engine. All must show what it states."""

import contextlib
import functools
import os

import pytest

from harness.processes import scratch_folder
from harness.sites import BerthSite, ComposeOnBerthSite, DockerSite

BACKENDS = os.environ.get("BERTH_TEST_DIFFERENTIAL_BACKENDS", "native").split()
SIDES = [
    pytest.param("reference", marks=pytest.mark.reference),
    pytest.param("compose-on-berth", marks=pytest.mark.slow),
    *(pytest.param(name, marks=[] if name == "native" else pytest.mark.other_backend) for name in BACKENDS),
]
# These depend most on how a container is made, so they always run on the oci backend too.
ALSO_ON_OCI = {
    "test_mount",
    "test_a_later_mount_below_a_bind",
    "test_pid_1_gets_only_the_signals_that_it_handles",
    "test_an_exec_has_the_services_user_groups_folder_and_environment",
    "test_pid_and_ipc_of_another_service",
    "test_network_mode_service_shares_loopback_the_name_and_the_port",
}


def pytest_generate_tests(metafunc):
    if "site" in metafunc.fixturenames:
        also = metafunc.function.__name__ in ALSO_ON_OCI and "oci" not in BACKENDS
        oci = [pytest.param("oci", marks=pytest.mark.other_backend)] if also else []
        metafunc.parametrize("site", SIDES + oci, indirect=True)


@pytest.fixture(scope="session")
def sites():
    """Gives a side's site, which all of a worker's cases share."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def site_of(side):
            folder = stack.enter_context(scratch_folder())
            makers = {"reference": DockerSite, "compose-on-berth": lambda it: ComposeOnBerthSite(it, "native")}
            site = makers[side](folder) if side in makers else BerthSite(folder, side)
            return stack.enter_context(contextlib.closing(site)).start()

        yield site_of


@pytest.fixture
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
