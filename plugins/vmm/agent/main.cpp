// SPDX-License-Identifier: Apache-2.0
// berth-guest: the first process of a microVM.
#include "plugins/common/launcher.hpp"
#include "plugins/vmm/agent/agent.hpp"
#include "plugins/vmm/agent/file_tasks.hpp"
#include "plugins/vmm/agent/system.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"

namespace berth::vmm {
namespace {

Result<> serve_monitor() {
  (void)std::signal(SIGPIPE, SIG_IGN);
  BERTH_TRY(bring_up_system());
  return Agent(BERTH_TRY(open_channel())).run();
}

int export_folder(const std::string& folder) {
  const auto written = write_folder_tar(
      folder, [](std::string_view piece) { return write_all(STDOUT_FILENO, piece); }, Holes::keep);
  if (!written) (void)write_all(STDERR_FILENO, written.error().message);
  return written ? 0 : 1;
}

int run(const std::string& name, const Strings& arguments) {
  if (name == launcher_name) return container::run_launcher(arguments);
  if (name == file_task_name) return perform_file_task();
  if (name == exporter_name && arguments.size() == 1) return export_folder(arguments[0]);
  if (arguments == Strings{"--version"}) return write_all(STDOUT_FILENO, "berth-guest " BERTH_VERSION "\n") ? 0 : 1;
  if (name != "/init" || ::getpid() != 1)
    return write_all(STDERR_FILENO, "berth-guest runs inside berth's microVMs\n") ? 2 : 1;
  // The kernel panics when this process ends, and the monitor then shows the console.
  print_to_console(serve_monitor().error().message);
  return 1;
}

}  // namespace
}  // namespace berth::vmm

int main(int argc, char** argv) { return berth::vmm::run(argv[0], {argv + 1, argv + argc}); }
