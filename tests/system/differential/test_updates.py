# SPDX-License-Identifier: Apache-2.0
"""Updates, scaling, and the order that dependencies give."""

import pytest

from harness.stacks import box, eventually, healthy_if, once, serve

# Each update waits until the new version has run for a while.
pytestmark = pytest.mark.slow

# It notes each query that it is sent.
SINK = box("""mkdir -p /www/cgi-bin; cd /www/cgi-bin
    printf '#!/bin/sh\\necho $QUERY_STRING >>/heard\\necho\\n' >say; chmod +x say; httpd -h /www""")


def reporter(version, **keys):
    """It tells the sink when it starts and when it stops."""
    say = f"until wget -qO /dev/null http://sink/cgi-bin/say?%s-{version}; do sleep 0.1; done"
    return box(f"trap '{say % 'stop'}; exit 0' TERM; {say % 'start'}", **keys)


def heard(stack, count):
    eventually(lambda: len(stack.sh("sink", "cat /heard 2>/dev/null || true").split()), count)
    return stack.sh("sink", "cat /heard").split()


def order_of_an_update(stack, others=(), replicas=1, **keys):
    for version, count in ((1, replicas), (2, 3 * replicas)):
        app = reporter(version, depends_on=["sink"], scale=replicas, **keys)
        stack.up({"sink": SINK, "app": app, **dict(others)})
        events = heard(stack, count)
    return events[replicas:]


STOP_FIRST, START_FIRST = ["stop-1", "start-2"], ["start-2", "stop-1"]


def test_a_lone_scheduler_stops_before_its_new_version_starts(stack):
    assert order_of_an_update(stack) == STOP_FIRST


def test_an_update_of_a_service_with_a_published_port(stack):
    assert order_of_an_update(stack, ports=["8080:80"]) == stack.differs(
        "Versions overlap where a caller needs it", docker=STOP_FIRST, berth=START_FIRST
    )


def test_an_update_of_a_service_with_a_dependant(stack):
    order = order_of_an_update(stack, {"caller": box(depends_on=["app"])})
    assert order == stack.differs("Versions overlap where a caller needs it", docker=STOP_FIRST, berth=START_FIRST)


def test_an_update_of_several_replicas(stack):
    first = order_of_an_update(stack, replicas=2)[0]
    assert first == stack.differs("Versions overlap where a caller needs it", docker="stop-1", berth="start-2")


def test_a_service_with_a_writable_volume_stops_first_though_it_has_a_port(stack):
    assert order_of_an_update(stack, ports=["8080:80"], volumes=["/data"]) == STOP_FIRST


def test_stop_first_is_honoured_though_it_has_a_port(stack):
    assert order_of_an_update(stack, ports=["8080:80"], deploy={"update_config": {"order": "stop-first"}}) == STOP_FIRST


def test_the_delay_between_replicas_in_an_update(stack):
    rolling = {"replicas": 2, "update_config": {"parallelism": 1, "delay": "4s", "order": "stop-first"}}
    for version in (1, 2):
        app = box(
            "cut -d . -f 1 /proc/uptime >/started",
            environment={"V": version},
            deploy=rolling,
            healthcheck=healthy_if("test -s /started"),
        )
        stack.up({"app": app})
    first, second = (int(stack.sh("app", "cat /started", replica=number)) for number in (1, 2))
    assert (abs(second - first) >= 4) == stack.differs(
        "Keys that Docker ignores are honoured", docker=False, berth=True
    )


def test_an_update_of_one_service_leaves_the_others_alone(stack):
    for version in (1, 2):
        stack.up(
            {
                "db": box("echo up", environment={"V": version}),
                "app": box("echo up", depends_on=["db"]),
                "other": box("echo up"),
            }
        )
        if version == 1:
            before = [stack.sh(name, "hostname") for name in ("app", "other")]
    assert stack.sh("db", "echo $V") == "2"
    assert [stack.sh(name, "hostname") for name in ("app", "other")] == before
    assert stack.logs("app") == stack.logs("other") == ["up"]


def test_scaling_keeps_the_first_replica(stack):
    stack.up({"app": box()})
    stack.sh("app", "echo kept >/mark")
    for scale in (3, 1):
        stack.up({"app": box(scale=scale)})
        stack.await_states(app=", ".join(["running"] * scale))
        assert stack.sh("app", "cat /mark", replica=1) == "kept"


def test_an_orphan_stays_until_it_is_removed(stack):
    stack.up({"app": box(), "old": box()})
    assert "old" in stack.up({"app": box()}).stdout
    assert stack.states() == {"app": "running", "old": "running"}
    stack.up(None, "--remove-orphans")
    eventually(stack.states, {"app": "running"})


def test_a_temporary_server_on_a_first_start_releases_no_dependant(stack):
    first_start = f"sleep 0.5; touch /tmp/up; sleep 1.5; rm /tmp/up; sleep 0.5; {serve('rows')}; touch /tmp/up"
    db = box(first_start, healthcheck={"test": ["CMD", "test", "-e", "/tmp/up"], "interval": "5s", "retries": 10})
    stack.up(
        {"db": db, "migrate": once("wget -qO- http://db/", depends_on={"db": {"condition": "service_healthy"}})},
        wait=False,
    )
    assert stack.output("migrate") == "rows"


def test_an_unhealthy_dependency_fails_the_up_and_starts_no_dependant(stack):
    db = box(healthcheck=healthy_if("false", retries=1))
    done = stack.up({"db": db, "app": box(depends_on={"db": {"condition": "service_healthy"}})}, check=False)
    assert (done.returncode, stack.states()) == (1, {"db": "running unhealthy", "app": "waiting"})


def test_service_healthy_on_a_service_with_no_check(stack):
    done = stack.up({"db": box(), "app": box(depends_on={"db": {"condition": "service_healthy"}})}, check=False)
    outcome = stack.differs(
        "`service_healthy` without a check is a warning", docker=(1, "waiting"), berth=(0, "running")
    )
    assert (done.returncode, stack.states()["app"]) == outcome
    assert "nohealthcheck" in done.stdout.replace(" ", "")


def test_down_stops_dependants_first(stack):
    def noting(name, **keys):
        return box(f"trap 'sleep 0.2; echo {name} >>/notes/order; exit 0' TERM; echo up", volumes=[".:/notes"], **keys)

    stack.up({"db": noting("db"), "app": noting("app", depends_on=["db"]), "web": noting("web", depends_on=["app"])})
    stack.await_logs("web", 1)
    stack.do("down")
    assert (stack.folder / "order").read_text().split() == ["web", "app", "db"]
