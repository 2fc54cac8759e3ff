// SPDX-License-Identifier: Apache-2.0
// berth-workloads: the one process of berth-workloads.service. That unit owns the cgroups of keepers and instances,
// which have to outlive berthd.service, and systemd takes a cgroup back when it has no process.
#include <csignal>

#include "core/base/service_unit.hpp"
#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> offer_own_cgroup() {
  const Strings lines = split(BERTH_TRY(read_file("/proc/self/cgroup")), '\n');
  const auto own = std::ranges::find_if(lines, [](const std::string& line) { return line.ends_with(".service"); });
  if (own == lines.end() || !exists(parent_of(delegation_file)))
    return invalid("it is started by berth-workloads.service");
  const std::string cgroup = own->substr(own->find('/'));
  // On v2 a cgroup has either processes or children with controllers.
  if (const std::string folder = "/sys/fs/cgroup" + cgroup; exists(folder + "/cgroup.controllers")) {
    BERTH_TRY(make_folders(folder + "/holder", 0755));
    BERTH_TRY(write_setting(folder + "/holder/cgroup.procs", "0"));
  }
  return write_file(delegation_file, cgroup + '\n', 0644);
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-workloads " BERTH_VERSION "\n") ? 0 : 1;
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  if (const auto offered = offer_own_cgroup(); !offered)
    return write_all(STDERR_FILENO, cat("berth-workloads: ", offered.error().message, '\n')) ? 2 : 1;
  notify_service_manager("READY=1");
  // Only systemd ends it: `pkill berth` must not cost the workloads their cgroups.
  for (siginfo_t signal{}; ::sigwaitinfo(&signals, &signal) != SIGTERM || signal.si_pid != 1;) continue;
  return 0;
}
