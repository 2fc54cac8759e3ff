# SPDX-License-Identifier: Apache-2.0
"""Users. Each makes changes of one kind through one daemon, remembers what it was told, and knows what must follow.

`act` runs while something is killed. `finish` then repeats a change that went unanswered. `faults` yields the name of a
check and a complaint, for whatever is not yet as it must be.
"""

import hashlib
import itertools
import json
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import kernel
from harness.processes import wait_until
from world import CHECK_PAYLOAD

# Each service's backend, and whether it has a volume.
SERVICES = {"web": ("native", False), "db": ("native", True), "side": ("docker", False), "store": ("docker", True)}


class Violation(Exception):
    pass


class Actor:
    def __init__(self, world, daemon, name):
        self.world, self.daemon, self.name = world, daemon, name
        self.history = []

    def run(self, *arguments):
        answer = self.world.command(self.daemon, "-p", self.name, *arguments)
        self.history.append(f"{self.name}: {' '.join(map(str, arguments))} -> {str(answer)[-400:]}")
        return answer

    def change(self, kind, *arguments):
        """Returns whether it was acknowledged."""
        acknowledged = self.run(*arguments)[0] == 0
        self.world.counts.update([kind] if acknowledged else [kind, "changes that were cut off"])
        return acknowledged

    def insist(self, arguments, or_else=lambda errors: False):
        def succeeds():
            code, _, errors = self.run(*arguments)
            return code == 0 or or_else(errors)

        try:
            wait_until(succeeds, "a change to be taken")
        except TimeoutError:
            raise Violation([("lost", f"it is refused for good: {self.history[-1]}")]) from None


@dataclass(frozen=True)
class Service:
    version: int
    replicas: int = 1
    stopped: bool = False


class Operator(Actor):
    """Keeps a project."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.services, self.versions, self.volumes = {}, itertools.count(1), {}
        self.before, self.retired, self.unanswered = {}, set(), None

    def write_file(self):
        def describe(name, service):
            backend, has_volume = SERVICES[name]
            marks = {"CAMPAIGN": self.world.campaign, "PROJECT": self.name, "SERVICE": name, "VERSION": service.version}
            return {
                "image": "busybox",
                "pull_policy": "never",
                "command": ["sleep", "36000"],
                "init": True,
                "restart": "unless-stopped",
                # Without one, each step of an update would wait for two seconds.
                "healthcheck": {
                    "test": ["CMD", "true"],
                    "start_period": "1h",
                    "start_interval": "50ms",
                    "interval": "1h",
                },
                "environment": marks,
                "volumes": [f"{name}:/data"] if has_volume else [],
                "deploy": {"replicas": service.replicas, "update_config": {"parallelism": 2}},
                "x-berth": {"backend": backend},
            }

        file = self.daemon.folder / "compose.json"
        services = {name: describe(name, service) for name, service in self.services.items()}
        file.write_text(json.dumps({"services": services, "volumes": {"db": {}, "store": {}}}))
        return file

    def choose_apply(self, dice):
        kind = "applies"
        for name in set(dice.choices(list(SERVICES), [4, 3, 1, 1], k=2)):
            old, most = self.services.get(name), {"web": 3, "side": 2}.get(name, 1)
            if old and not old.stopped and most > 1 and dice.random() < 0.4:
                self.services[name] = replace(old, replicas=old.replicas % most + 1)
            else:
                self.services[name] = Service(next(self.versions), dice.randint(1, most))
                kind = "updates" if old else kind
            self.before.pop(name, None)
        self.services = {name: replace(it, stopped=False) for name, it in self.services.items()}
        return kind, ["apply", "-f", self.write_file(), *(["--wait"] if dice.random() < 0.4 else [])]

    def choose(self, dice):
        """Changes the model, and returns the kind of change and its command."""
        verb = dice.choices(["apply", "rm", "down", "stop", "restart"], [12, 2, 1, 2, 2])[0]
        if verb == "apply" or not self.services:
            return self.choose_apply(dice)
        if verb == "down":
            self.services, self.before = {}, {}
            return "removals", ["down"]
        name = dice.choice(sorted(self.services))
        service = self.services.pop(name)
        self.retired |= self.before.pop(name, set())
        if verb == "rm":
            return "removals", ["rm", name]
        verb = "start" if service.stopped else verb
        self.services[name] = replace(service, stopped=verb == "stop")
        return "stops, starts and restarts", [verb, name]

    def act(self, dice):
        kind, arguments = self.choose(dice)
        lost = set(self.world.lost_keepers)
        self.unanswered = None if self.change(kind, *arguments) else arguments
        if "--wait" in arguments and not self.unanswered:
            self.check_wait(lost)

    def check_wait(self, lost_before):
        """All that it waited for must be running at once, but for what has been killed meanwhile."""
        workloads = kernel.workloads(self.world.campaign, self.world.engine)
        found = Counter((it.service, it.version) for it in workloads if it.project == self.name)
        missing = Counter({(name, it.version): it.replicas for name, it in self.services.items()}) - found
        if missing.total() > len(self.world.lost_keepers - lost_before):
            raise Violation([("untruthful", f"{self.name}'s --wait exited with 0, and {missing} does not run")])
        self.world.counts["waits that were checked"] += 1

    def finish(self):
        if self.unanswered:
            self.insist(self.unanswered, lambda errors: "there is no service" in errors and "rm" in self.unanswered)
        self.unanswered = None

    def resume_halted_updates(self):
        """An update rightly halts if one of its new replicas is killed."""
        for status in self.daemon.http("GET", f"/api/compute?project={self.name}")[1]:
            if (
                status["rollout"] == "failed"
                and not self.services.get(status["name"], Service(0, stopped=True)).stopped
            ):
                self.run("start", status["name"])

    def faults(self, workloads):
        ours = [it for it in workloads if it.project == self.name]
        found = Counter((it.service, it.version) for it in ours)
        wanted = Counter({(name, it.version): it.replicas for name, it in self.services.items() if not it.stopped})
        for name in SERVICES:
            has, wants = ({key: n for key, n in each.items() if key[0] == name} for each in (found, wanted))
            if has != wants:
                check = "duplicate instance" if wants and sum(has.values()) > sum(wants.values()) else "lost"
                yield check, f"{self.name} runs {has}, and was told to run {wants}"
        instances = {it.instance for it in ours}
        if instances & self.retired:
            yield "lost", f"{self.name} still runs {instances & self.retired}"
        if replaced := set().union(*self.before.values()) - instances - self.world.lost_keepers:
            yield "disturbed", f"{self.name} lost {replaced}, which nothing was to touch"
        if survivors := instances & self.world.lost_keepers:
            yield "untruthful", f"{survivors} run on without a keeper"
        if found == wanted:
            rows = [
                row for it in self.daemon.http("GET", f"/api/compute?project={self.name}")[1] for row in it["replicas"]
            ]
            shown = {(row["instance"], row["ip"]) for row in rows if row["state"] != "stopped"}
            if shown != {(it.instance, it.address) for it in ours}:
                yield "untruthful", f"{self.name} shows {rows}, and runs {ours}"

    def faults_at_rest(self, workloads):
        """Also takes note of what runs."""
        self.before, self.retired = {}, set()
        for it in (it for it in workloads if it.project == self.name):
            self.before.setdefault(it.service, set()).add(it.instance)
            if not SERVICES[it.service][1]:
                continue
            file = Path(f"/proc/{it.pid}/root/data/payload")
            digest = hashlib.sha256(file.read_bytes()).digest() if file.exists() else None
            if self.volumes.get(it.service) != digest:
                yield "volume", f"the data of {self.name}'s {it.service} has changed"
            file.write_bytes(data := os.urandom(5000))
            self.volumes[it.service] = hashlib.sha256(data).digest()


@dataclass
class Order:
    token: str
    code: int
    arguments: list
    lines: int
    answer: tuple = field(default=(), repr=False)


class Submitter(Actor):
    """Runs jobs. Each notes in a file of the machine's that it has run."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.runs = self.daemon.folder / "runs"
        self.runs.touch()
        self.orders, self.numbers = [], itertools.count()

    def act(self, dice):
        for _ in range(dice.randint(1, 3)):
            token, code = f"job-{next(self.numbers)}", dice.randint(0, 9)
            flags = ["--backend", dice.choices(["native", "docker"], [6, 1])[0], "--pull", "never"]
            if self.daemon is self.world.controller:
                flags += ["--node", dice.choice(self.world.nodes).id]  # As a bind mount demands.
            for some in (["-d"], ["--retries", "2"], ["--idempotency-key", token]):
                flags += some if dice.random() < 0.4 else []
            lines = dice.choice([0, 10, 30_000])
            pause = f"usleep {dice.choice([0, 0, 30_000, 150_000])}"
            script = f"echo {token} >>/runs; seq {lines}; {pause}; seq {lines}; exit {code}"
            arguments = ["run", *flags, "-v", f"{self.runs}:/runs", "busybox", "sh", "-c", script]
            order = Order(token, code, arguments, lines)
            order.answer = self.run(*order.arguments)
            self.orders.append(order)
            self.world.counts["jobs"] += 1

    def finish(self):
        for order in self.orders:
            if "--idempotency-key" in order.arguments and order.answer[0] not in range(10):
                order.answer = self.run(*order.arguments)

    def faults(self, _):
        runs = Counter(self.runs.read_text().split())
        if repeated := [token for token, count in runs.items() if count > 1]:
            yield "job run twice", f"{self.name}: {repeated}"
        jobs = self.daemon.http("GET", f"/api/jobs?project={self.name}")[1] if self.orders else []
        for order in self.orders:
            whole = 2 * "".join(f"{number + 1}\n" for number in range(order.lines))
            if order.answer[0] in range(10) and "-d" not in order.arguments and order.answer[1] != whole:
                yield "untruthful", f"{order} printed {len(order.answer[1])} bytes, not the {len(whole)} of its job"
            records = [job for job in jobs if f"echo {order.token} " in job["command"][-1]]
            if not self.is_truthful(order, records, runs[order.token] > 0):
                yield "untruthful", f"{order} ran {runs[order.token]} times, and is on record as {records}"

    def is_truthful(self, order, records, ran):
        told = order.answer[0] in range(10)
        if told and "-d" not in order.arguments and (order.answer[0] != order.code or not ran):
            return False
        attempts = [job for job in records if job["outcome"] not in ("refused", "never_started")]
        if not attempts:
            return not ran and (records or not told)
        job, *others = attempts
        if job["outcome"] == "unknown":
            return not others and job["instance"] in self.world.lost_keepers
        return not others and ran and (job["outcome"], job["exit_code"]) == ("exited", order.code)

    def faults_at_rest(self, _):
        self.orders = []
        return []


class Librarian(Actor):
    """Pulls and removes images, and reads each one's files once it has it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.held, self.unread, self.unanswered = set(), set(), None

    def act(self, dice):
        name = dice.choice(sorted(self.world.payloads))
        self.held ^= {name}
        self.unread = self.held & {name}
        kind, verb = ("pulls", "pull") if name in self.held else ("removals", "rm")
        self.unanswered = None if self.change(kind, "image", verb, name) else ["image", verb, name]

    def finish(self):
        if self.unanswered:
            self.insist(self.unanswered, lambda errors: "there is no image" in errors and "rm" in self.unanswered)
        self.unanswered = None
        for name in self.unread:
            read = ["run", "--backend", "native", "--retries", "5", "--pull", "never", name, "sh", "-c", CHECK_PAYLOAD]
            if (answer := self.run(*read))[1].split()[:1] != [self.world.payloads[name]]:
                raise Violation([("image", f"{self.name} pulled {name}, and reading it gives {answer}")])
        self.unread = set()

    def faults(self, _):
        listed = {row["name"] for row in self.daemon.http("GET", "/api/images")[1]} & set(self.world.payloads)
        if listed != self.held:
            yield "image", f"{self.name} has {listed}, and should have {self.held}"

    def faults_at_rest(self, _):
        return []
