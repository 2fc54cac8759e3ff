# SPDX-License-Identifier: Apache-2.0
"""What a job or service with an allow-list can reach."""

import signal

import pytest

from harness.checks import assert_one_line
from harness.processes import SLOWNESS, wait_until
from harness.projects import WEB, service
from harness.upstream import Upstream

NODE, ALLOWED, OTHER = "192.0.2.1", "192.0.2.2", "192.0.2.3"


@pytest.fixture
def upstream(shop, peer, serve, closing):
    """Two web servers outside the node, and a DNS server that gives the first one's address for every name."""
    shop.node.namespace.connect_to(peer, NODE, ALLOWED)
    peer.run("ip", "address", "add", OTHER, "dev", "lan")
    serve(peer, 80, lambda _: (200, {}, b""), host="0.0.0.0")
    return closing(Upstream(shop.node.namespace, ("127.0.0.1", 5300), ALLOWED))


def reached(shop, targets, *flags):
    fetch = f"timeout {SLOWNESS} wget -qO- http://$t/ >/dev/null 2>&1"
    script = f"for t in {' '.join(targets)}; do {fetch} && echo $t; done; true"
    return shop.node.sh(script, *flags).stdout.split()


def test_a_job_reaches_its_listed_host_by_name_and_no_other_even_by_address(shop, upstream):
    shop.apply({"web": service(WEB, ports=["8080:80"])})
    everything = ["allowed.test", "other.test", ALLOWED, OTHER, f"{NODE}:8080"]
    assert reached(shop, everything, "--egress", "all") == everything
    upstream.asked.clear()
    assert reached(shop, [ALLOWED, *everything], "--egress", "allowed.test") == ["allowed.test", ALLOWED]
    assert not any(b"other" in question for question in upstream.asked)
    assert reached(shop, everything, "--egress", f"{OTHER},{NODE}/32") == [OTHER, f"{NODE}:8080"]
    assert reached(shop, everything, "--egress", "none") == []
    wait_until(lambda: "egress" not in shop.node.namespace.run("nft", "list", "tables").stdout, "the rules to go")


def test_jobs_cannot_reach_each_other_even_when_listed(shop):
    job = shop.node.detach("mkdir /www; touch /www/index.html; hostname -i; exec httpd -f -h /www")
    address = wait_until(lambda: shop.node.berth("logs", job).stdout.strip(), "its address")
    wait_until(lambda: shop.node.namespace.answers(address, 80), "its server")
    assert reached(shop, [address]) == reached(shop, [address], "--egress", address) == []


def test_a_services_list_outlasts_the_daemon_and_a_firewall_reload(shop, upstream):
    watch = f"while sleep 0.1; do for t in a.listed.test {OTHER}; do wget -qO- $$t 2>/dev/null && echo $$t; done; done"
    shop.apply({"web": service(WEB), "app": service(watch, **{"x-berth": {"egress": ["*.listed.test"]}})})
    assert shop.reaches("app", "web")

    def await_more_lookups():
        before = len(upstream.asked)
        wait_until(lambda: len(upstream.asked) > before + 6, "more lookups")

    shop.node.stop(signal.SIGKILL)
    await_more_lookups()
    shop.node.start().await_backend(shop.one("app")["backend"], "ready")
    await_more_lookups()
    assert set(shop.berth("logs", "app").stdout.split()) == {"a.listed.test"}
    shop.node.namespace.run("nft", "flush", "ruleset")
    wait_until(
        lambda: "reject" in shop.node.namespace.run("nft", "list", "table", "inet", "berth_egress", check=False).stdout,
        "the rules",
    )
    assert [shop.reaches("app", target) for target in ("b.listed.test", OTHER)] == [True, False]


def test_an_address_that_is_used_again_inherits_nothing(make_shop, peer, serve, closing):
    shop = make_shop({"subnet": "10.9.0.0/30"})
    shop.node.namespace.connect_to(peer, NODE, ALLOWED)
    serve(peer, 80, lambda _: (200, {}, b""), host=ALLOWED)
    closing(Upstream(shop.node.namespace, ("127.0.0.1", 5300), ALLOWED))
    for flags, target, expected in [
        (["--egress", "a.test"], "a.test", True),
        (["--egress", "b.test"], ALLOWED, False),
        ([], "c.test", True),
    ]:
        wait_until(
            lambda: not shop.node.kept_instances() and "bth" not in shop.node.namespace.run("ip", "link").stdout,
            "the address",
        )
        assert bool(reached(shop, [target], "--retries", 5, *flags)) == expected


@pytest.mark.parametrize("backend", ["native"])
def test_egress_that_cannot_be_enforced_is_refused(make_shop):
    node = make_shop({"dns": False}).node
    for flags, message in [
        (["--egress", "none", "--network", "host"], "host's network"),
        (["--egress", "a.test"], "needs the node's resolver"),
        (["--egress", "a_b"], "not a name like"),
    ]:
        assert_one_line(node.sh("true", *flags, check=False), message, code=125)
    assert node.json("scopes")[0]["daily_spent"] == 0
