# SPDX-License-Identifier: Apache-2.0
function __berth_offers
    set -l typed (commandline -opc) (commandline -ct)
    berth __complete $typed[2..]
end
complete -c berth -n 'count (__berth_offers) >/dev/null' -f -a '(__berth_offers)'
