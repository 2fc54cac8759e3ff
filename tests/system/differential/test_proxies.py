# SPDX-License-Identifier: Apache-2.0
"""Real nginx before a service. With a static `proxy_pass` it looks the name up once."""

import pytest

from harness.stacks import box, eventually, healthy_if, once, serve

NGINX = """daemon off; pid /tmp/pid; error_log stderr; events {}
http {
  access_log off; client_body_temp_path /tmp; proxy_temp_path /tmp;
  fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
  server { listen 80; proxy_connect_timeout 1s; location / { %s } }
}"""


@pytest.fixture
def proxy(stack, deb):
    stack.write("nginx.conf", NGINX % "proxy_pass http://api:80;")
    command = ["nginx", "-e", "stderr", "-c", "/nginx.conf"]
    keys = {"ports": ["8080:80"], "volumes": ["./nginx.conf:/nginx.conf:ro"], "depends_on": ["api"]}
    return once("", **deb, command=command, user="1000", **keys)


def api(text, **keys):
    return box(f"{serve(text)}; echo up", restart="always", **keys)


def test_it_answers_again_after_a_crash_and_a_restart(stack, proxy):
    stack.up({"api": api("hello"), "proxy": proxy})
    eventually(lambda: stack.get(8080), "hello")
    for runs, step in enumerate((stack.crash, lambda name: stack.do("restart", name)), 2):
        step("api")
        stack.await_logs("api", runs)
        eventually(lambda: stack.get(8080), "hello")


def test_it_answers_after_each_update(stack, proxy):
    for version in ("one", "two", "three"):
        stack.up({"api": api(version), "proxy": proxy})
        eventually(lambda: stack.get(8080), version)


def test_an_address_that_it_holds_when_another_service_comes(stack, proxy):
    stack.up({"api": api("one"), "proxy": proxy})
    eventually(lambda: stack.get(8080), "one")
    stack.do("stop", "api")
    stack.await_states(api="exited 0")
    stack.up({"private": api("private")})
    stack.up({"api": api("two"), "proxy": proxy, "private": api("private")})
    eventually(
        lambda: stack.get(8080),
        stack.differs("An address keeps leading to its service", of_the_node=True, docker="private", berth="two"),
    )


def test_the_address_of_a_replica_that_was_scaled_away(stack):
    stack.up({"api": api("hello", scale=2), "client": box()})
    address = stack.sh("api", "hostname -i", replica=2)
    eventually(lambda: stack.fetch("client", address), "hello")
    stack.up({"api": api("hello"), "client": box()})
    stack.await_states(api="running")
    assert stack.fetch("client", address) == stack.differs(
        "An address keeps leading to its service", docker="no answer", berth="hello"
    )


def test_it_starts_before_its_upstream_is_healthy(stack, proxy):
    slow = box(
        f"until test -e /go; do sleep 0.1; done; {serve()}",
        healthcheck=healthy_if("wget -qO- 127.0.0.1", start_period="1m"),
    )
    stack.up({"api": slow, "proxy": proxy}, wait=False)
    eventually(lambda: stack.get(8080), 502)
    stack.sh("api", "touch /go")
    eventually(lambda: stack.get(8080), "hello")


def test_it_asks_dockers_resolver_by_address(stack, proxy):
    stack.write("nginx.conf", NGINX % "resolver 127.0.0.11 valid=5s; set $target api; proxy_pass http://$target:80;")
    stack.up({"api": api("hello"), "proxy": proxy})
    eventually(lambda: stack.get(8080), "hello")
