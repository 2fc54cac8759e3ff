// SPDX-License-Identifier: Apache-2.0
// Apart from ContainerBackend, so that a static helper program links nothing that only the backend needs.
#include "internal/container/pause_watchdogs.hpp"
#include "support/container/container_backend.hpp"
#include "support/files.hpp"

namespace berth::container {

std::optional<int> act_as_watchdog(const Strings& arguments) {
  if (arguments.size() != 3 || arguments[0] != thaw_command) return std::nullopt;
  await_end_of_pause(arguments[2]);
  return write_all(3, arguments[1]) ? 0 : 1;
}

}  // namespace berth::container
