# SPDX-License-Identifier: Apache-2.0
"""Writes the man pages of the two YAML files from the manual's pages. Run it after a change to either."""

import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PAGES = {
    "berthd.yaml": ("berthd-yaml.md", "settings of a berth node", "berthd"),
    "berth-controller.yaml": ("controller-yaml.md", "settings of a berth controller", "berth-controller"),
}


def roff(text):
    text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text).replace("\\|", "|").replace("\\", r"\e").replace("-", r"\-")
    text = re.sub(r"`([^`]*)`|\*\*([^*]*)\*\*", lambda found: rf"\fB{found[1] or found[2]}\fR", text)
    return "\\&" + text if text.startswith((".", "'")) else text


def rows_of(table):
    heading, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines())
    for key, *middle, meaning in rows:
        notes = (f" ({name.lower()}: {value})" for name, value in zip(heading[1:], middle, strict=False))
        yield from (".TP", roff(key + "".join(notes)), roff(meaning))


def lines_of(block):
    if heading := re.match(r"(#+) (.*)", block):
        return {1: [".SH DESCRIPTION"], 2: [f'.SH "{roff(heading[2])}"'], 3: [f'.SS "{roff(heading[2])}"']}[
            len(heading[1])
        ]
    if block.startswith("|"):
        return rows_of(block)
    if block.startswith("```"):
        return [".PP", ".EX", *map(roff, block.splitlines()[1:-1]), ".EE"]
    if block.startswith("- "):
        return [line for item in block[2:].split("\n- ") for line in (r".IP \(bu 2", roff(" ".join(item.split())))]
    return [".PP", roff(" ".join(block.split()))]


def man_page(name):
    page, purpose, program = PAGES[name]
    text = (SOURCE / "docs/reference" / page).read_text()
    lines = [rf".\" Generated from docs/reference/{page} by tests/tools/man_pages.py."]
    lines += [f'.TH {roff(name.upper())} 5 "" berth "File Formats"', ".ad l", ".SH NAME", rf"{roff(name)} \- {purpose}"]
    for block in re.findall(r"^```.*?^```|^\S.*?(?=\n\n|\n\Z)", text, re.M | re.S):
        lines += lines_of(block)
    manual = roff(f"and reference/{page} in berth's manual, usually in /usr/share/doc/berth, which has the links.")
    return "\n".join([*lines, ".SH SEE ALSO", f".BR {roff(program)} (8),", manual, ""])


def path_of(name):
    return SOURCE / f"packaging/man/{name}.5"


if __name__ == "__main__":
    for name in PAGES:
        path_of(name).write_text(man_page(name))
