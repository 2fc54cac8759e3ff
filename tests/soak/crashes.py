# SPDX-License-Identifier: Apache-2.0
"""Kills berth's programs at random moments under load, and checks after each kill that nothing is lost or left."""

import argparse
import contextlib
import math
import os
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import checks
import kernel
from actors import Librarian, Operator, Submitter, Violation
from harness.processes import PATIENCE, scratch_folder
from world import World

VICTIMS = {"berthd": 8, "controller": 3, "runner": 3, "CLI": 3, "keeper": 2}


class Campaign:
    def __init__(self, world, seed, victims):
        self.world, self.dice = world, random.Random(seed)
        self.victims = {kind: VICTIMS[kind] for kind in victims}
        self.actors = [
            kind(world, daemon, f"{kind.__name__.lower()}{number}")
            for number, daemon in enumerate(world.daemons)
            for kind in (Operator, Submitter, Librarian)
        ]
        self.operators = [actor for actor in self.actors if isinstance(actor, Operator)]
        self.last_kill = ""

    def look(self):
        workloads = kernel.workloads(self.world.campaign, self.world.engine)
        if found := list(checks.clashes(workloads)):
            raise Violation(found)
        return workloads

    def watch(self, tasks):
        while not all(task.done() for task in tasks):
            self.look()
            time.sleep(0.03)
        for task in tasks:
            task.result()

    def play_round(self, threads):
        dice, world = self.dice, self.world
        kind = dice.choices(*zip(*self.victims.items(), strict=True))[0]
        target = world.controller if kind == "controller" else dice.choice(world.nodes)
        # Mostly those whose work passes through the victim.
        acting = [it for it in self.actors if dice.random() < (0.65 if it.daemon is target else 0.2)]
        for actor in self.actors:
            actor.history = actor.history[-4:]
        tasks = [threads.submit(actor.act, random.Random(dice.random())) for actor in acting]
        # A native job takes a hundredth of the time of a Docker update, so each scale gets its share.
        time.sleep(delay := math.exp(dice.uniform(math.log(0.004), math.log(0.6))))
        if world.kill(kind, target, random.Random(dice.random())):
            world.counts[f"kills of a {kind}"] += 1
            world.counts["kills"] += kind != "keeper"
        self.last_kill = f"{kind} of {target.folder.name}, after {delay:.3f} s"
        self.watch(tasks)
        self.watch([threads.submit(actor.finish) for actor in acting])
        self.settle(resume=kind == "keeper")

    def settle(self, resume=False, more=lambda: []):
        deadline = time.monotonic() + PATIENCE
        while True:
            workloads, late = self.look(), time.monotonic() > deadline
            faults = [fault for actor in self.operators for fault in actor.faults(workloads)]
            if late or not faults:
                faults += [
                    fault for actor in self.actors if actor not in self.operators for fault in actor.faults(workloads)
                ]
            if late or not faults:
                faults += [*checks.leaks(self.world, workloads), *more()]
            if not faults or late:
                break
            for operator in self.operators if resume else []:
                operator.resume_halted_updates()
            time.sleep(0.03)
        if faults := faults or [fault for actor in self.actors for fault in actor.faults_at_rest(workloads)]:
            raise Violation(faults)

    def clear_away(self):
        for actor in self.operators:
            actor.services, actor.before = {}, {}
            actor.insist(["down"])
        self.settle()
        for actor in self.actors:
            if isinstance(actor, Librarian):
                actor.held = set()
        for node in self.world.nodes:
            for volume in node.json("volume", "ls"):
                node.berth("-p", volume["project"], "volume", "rm", volume["name"])

        def prune_and_look():
            for daemon in self.world.daemons:
                daemon.berth("image", "prune", "--all")
            return checks.leftovers(self.world)

        list(prune_and_look())
        self.settle(more=prune_and_look)
        self.world.controller.berth("audit", "verify")

    def report(self, violation, keep):
        self.world.counts["violations"] += 1
        print(f"after {self.world.counts['kills']} kills; the last was of the {self.last_kill}")
        print(*(line for actor in self.actors for line in actor.history), sep="\n")
        for daemon in self.world.daemons:
            print(
                daemon.folder.name,
                daemon.berth("ps", check=False).stdout,
                *daemon.log.read_text().splitlines()[-8:],
                sep="\n",
            )
            if keep:
                os.makedirs(keep, exist_ok=True)
                shutil.copy(daemon.log, f"{keep}/{daemon.folder.name}.log")
        for check, complaint in violation.args[0]:
            print(f"violation of {check}: {complaint}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="not counting those of keepers (default 1000)")
    parser.add_argument("--seed", type=int, default=1, help="it fixes the choices, though not the timing")
    parser.add_argument("--victims", nargs="+", choices=VICTIMS, default=list(VICTIMS))
    parser.add_argument("--logs", metavar="FOLDER", help="where to copy the daemons' logs after a violation")
    options = parser.parse_args()
    if options.victims == ["keeper"]:
        parser.error("kills of keepers are not counted, so name another victim too")
    with scratch_folder() as folder, contextlib.ExitStack() as stack, ThreadPoolExecutor(9) as threads:
        world = World(folder, stack)
        campaign = Campaign(world, options.seed, options.victims)
        try:
            while world.counts["kills"] < options.kills:
                campaign.play_round(threads)
            campaign.clear_away()
        except Violation as violation:
            campaign.report(violation, options.logs)
    print(", ".join(f"{world.counts[what]} {what}" for what in sorted({*world.counts, "violations"})))
    return world.counts["violations"]


if __name__ == "__main__":
    sys.exit(main())
