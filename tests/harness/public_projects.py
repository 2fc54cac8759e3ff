# SPDX-License-Identifier: Apache-2.0
"""The Compose files of well-known products. They are other people's, so the repository does not carry them."""

from .processes import SOURCE

SHARED = next((up / "shared" for up in SOURCE.parents if (up / "shared/compose").is_dir()), SOURCE.parent / "shared")
PROJECTS = SHARED / "compose-projects"
NAMES = sorted(path.name for path in PROJECTS.glob("*") if path.is_dir())


def needs_images_at_hand(config):
    return any(it.get("pull_policy") == "never" and "build" not in it for it in config["services"].values())


def external_volumes(config):
    return [volume["name"] for volume in config.get("volumes", {}).values() if volume.get("external")]


def with_stand_ins(config):
    """Takes what `berth config` prints. Each service then runs busybox."""
    needs = [need for service in config["services"].values() for need in service.get("depends_on", {}).items()]
    one_shots = {name for name, need in needs if need["condition"] == "service_completed_successfully"}
    for name, service in config["services"].items():
        script = "true" if name in one_shots else "trap exit TERM INT QUIT; sleep 3600 & wait"
        service |= {"image": "busybox", "pull_policy": "never", "entrypoint": ["/bin/sh", "-c", script], "command": []}
        service["healthcheck"] = {"test": ["CMD", "/bin/true"], "interval": "5s", "timeout": "5m"}
        if name in one_shots or not any(other == name for other, _ in needs):
            del service["healthcheck"]
        for key in ("build", "profiles"):
            service.pop(key, None)
        for mount in (it for it in service.get("volumes", []) if it["type"] == "bind"):
            mount["bind"] = {**mount.get("bind", {}), "create_host_path": True}  # Only the Compose file is at hand.
        if not service.get("user", "0")[0].isdigit():
            service["user"] = "root"  # The stand-in has no other by name.
    return config
