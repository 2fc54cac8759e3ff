"""Finds BERTH_TRY after the first item of a braced list. Returning from there does not destroy the items before it."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

NOT_CODE = re.compile(r"""R"\(.*?\)"|"(\\.|[^"\\\n])*"|//[^\n]*|'(\\.|[^'\\])'""", re.S)


@dataclass
class Bracket:
    is_block: bool
    is_list: bool
    items: int = 0


def lines_in(source):
    code, brackets = NOT_CODE.sub(lambda found: re.sub(".", "_", found[0]), source), []
    for token in re.finditer(r"[{}(),]|BERTH_TRY", code):
        before = code[max(token.start() - 100, 0) : token.start()]
        if token[0] in "{(":
            # As clang-format leaves it, only a block's brace follows a space, with no operator before that.
            is_list = token[0] == "{" and bool(re.search(r"(\S|([=(,]|\S{|return)\s+)\Z", before))
            brackets.append(Bracket(token[0] == "{" and not is_list, is_list))
        elif token[0] in "})":
            brackets.pop()
        elif token[0] == ",":
            for bracket in brackets[-1:]:
                bracket.items += 1
        else:
            inside = brackets[max((at for at, it in enumerate(brackets) if it.is_block), default=0) :]
            if any(bracket.is_list and bracket.items for bracket in inside):
                yield code.count("\n", 0, token.start()) + 1


if __name__ == "__main__":
    found = [
        f"{path}:{line}: move this BERTH_TRY out of its braces"
        for path in sys.argv[1:]
        for line in lines_in(Path(path).read_text())
    ]
    sys.exit("\n".join(found) or None)
