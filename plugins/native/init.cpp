// SPDX-License-Identifier: Apache-2.0
// berth-init: the launcher, and the PID 1, of the native backend's containers. It is also the watchdog of a pause.
#include "plugins/common/launcher.hpp"
#include "support/container/container_backend.hpp"

int main(int argc, char** argv) {
  using namespace berth;
  const Strings arguments(argv + 1, argv + argc);
  const auto code = container::act_as_watchdog(arguments);
  return code ? *code : container::run_launcher(arguments);
}
