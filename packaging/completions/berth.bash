# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
_berth() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}")
}
complete -o default -F _berth berth
