// berth-init: the launcher, and the PID 1, of the native backend's containers. It is also the watchdog of a pause.
#include "plugins/common/launcher.hpp"
#include "plugins/common/pause_watchdogs.hpp"
#include "support/files.hpp"

int main(int argc, char** argv) {
  using namespace berth;
  const Strings arguments(argv + 1, argv + argc);
  if (arguments.size() != 3 || arguments[0] != "--thaw") return container::run_launcher(arguments);
  await_end_of_pause(arguments[2]);
  return write_all(3, arguments[1]) ? 0 : 1;
}
