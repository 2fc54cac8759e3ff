# SPDX-License-Identifier: Apache-2.0
"""What programs are written against, as plain data, and the changes to it that would break them."""

import json
import re
import subprocess

import yaml

from .node import BERTH
from .processes import BUILD, SOURCE


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def flags_of(*command):
    """Of a command and each under it, from their help."""
    text = output_of(*command, "--help")
    options, _, below = text.partition("Options:")[2].partition("Subcommands:")
    flags = [flag for line in re.findall(r"^  (-[\w,-]+)", options, re.M) for flag in line.split(",")]
    names = re.findall(r"^  ([a-z][\w-]*)", below.split("\n\n")[0], re.M)
    return sorted(flags) + [f"{name} {flag}" for name in names for flag in flags_of(*command, name)]


def routes():
    found = []
    for path, methods in yaml.safe_load((SOURCE / "docs/reference/openapi.yaml").read_text())["paths"].items():
        for method, route in ((method, route) for method, route in methods.items() if method != "parameters"):
            found.append(f"{method} {path} for {route['x-access']}")
            found += [f"{method} {path}?{parameter['name']}" for parameter in route.get("parameters", [])]
    return found


def without_prose(schema):
    """A field may itself be called description, but its schema is no string."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_prose(value) for key, value in schema.items() if key != "description" or isinstance(value, dict)
    }


def schemas_in(folder):
    return {str(path.relative_to(folder)): json.loads(path.read_text()) for path in sorted(folder.rglob("*.json"))}


def todays():
    programs = (BERTH, BUILD / "bin/berthd", BUILD / "bin/berth-controller")
    return {
        "flags": [f"{program.name} {flag}" for program in programs for flag in flags_of(program)],
        "routes": routes(),
        "formats": without_prose(json.loads(output_of(BUILD / "tests/write-formats"))),
    }


def schema_breaks(old, new, place=""):
    """A schema may gain optional fields and enum values. Either end of a message may be the older one."""
    if new is None or old.get("type") != new.get("type"):
        return [f"{place} is gone, or has another type"]
    breaks = [f"{place} lost the value {value}" for value in old.get("enum", []) if value not in new.get("enum", [])]
    breaks += [
        f"{place}.{name} is required in one only" for name in {*old.get("required", [])} ^ {*new.get("required", [])}
    ]
    for name, field in old.get("properties", {}).items():
        breaks += schema_breaks(field, new.get("properties", {}).get(name), f"{place}.{name}")
    for key in ("items", "additionalProperties"):
        breaks += schema_breaks(old[key], new.get(key), f"{place}[]") if key in old else []
    return breaks


def declarations_in(header):
    """Each struct's members in order, and every other declaration, less the comments and the spacing."""
    text = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    macros = [line for line in re.findall(r"^#(?:define|pragma) .*", text, re.M) if "BERTH_ABI_MINOR" not in line]
    text = " ".join(re.sub(r'^(#.*|extern "C" {|}$)', "", text, flags=re.M).split())
    struct = r"(?:typedef )?struct (\w+) {(.*?)}([^;]*);"
    structs = {
        name: [end.strip(), *map(str.strip, body.split(";")[:-1])] for name, body, end in re.findall(struct, text)
    }
    return structs, {*macros, *map(str.strip, re.split(r";|enum {|,(?= \w+ =)|}", re.sub(struct, "", text)))}


def layout_breaks(old, new):
    """Only a struct that begins with its size may grow, and only at its end."""
    (old_structs, old_rest), (structs, rest) = declarations_in(old), declarations_in(new)
    breaks = [f"`{declaration}` has changed" for declaration in old_rest - rest]
    breaks += [f"`{declaration}` may move any member" for declaration in rest - old_rest if "pragma" in declaration]
    for name, members in old_structs.items():
        now = structs.get(name, [])
        if (now[: len(members)] if members[1] == "uint32_t size" else now) != members:
            breaks.append(f"the layout of {name} has changed")
    return breaks
