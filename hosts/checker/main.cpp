// SPDX-License-Identifier: Apache-2.0
// berth-plugin-check: what `berth plugin check` runs.
#include <sys/mount.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "core/model/syntax/names.hpp"
#include "hosts/checker/cgroup_trees.hpp"
#include "hosts/checker/machine.hpp"
#include "hosts/checker/suite.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

enum ExitCode { conforms = 0, does_not_conform = 1, cannot_check = 2, unproven = 3 };

constexpr int usual_patience_seconds = 20;

void say(int fd, std::string_view text) { (void)write_all(fd, text); }

/// Not /tmp, which may be a tmpfs that overlayfs cannot write to.
Result<std::string> make_scratch_folder() {
  const char* parent = std::getenv("TMPDIR");
  std::string path = cat(parent != nullptr ? parent : "/var/tmp", "/berth-check-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) return cannot("make the folder ", path);
  return real_path(path);
}

/// Removing a folder that still has a mount would delete what is mounted.
void remove_scratch_folder(const std::string& folder) {
  for (const std::string& point : mounts_in(folder)) ::umount2(point.c_str(), MNT_DETACH);
  if (mounts_in(folder).empty()) (void)remove_tree(folder);
}

void prepare_process() {
  ::umask(022);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  (void)std::signal(SIGPIPE, SIG_IGN);
  sigset_t later;
  ::sigemptyset(&later);
  ::sigaddset(&later, SIGINT);
  ::sigaddset(&later, SIGTERM);
  ::sigprocmask(SIG_BLOCK, &later, nullptr);
}

Result<ExitCode> check(const CheckOrder& order) {
  BERTH_TRY(open_file(order.library, O_RDONLY));
  const std::string helper_dir = BERTH_TRY(helper_folder());
  BackendUnderTest backend{
      .library = cat(BERTH_TRY(real_path(parent_of(order.library))), '/', base_name(order.library)),
      .helper_dir = helper_dir,
      .owner = new_id(),
      .timeout = std::chrono::seconds(order.timeout_seconds > 0 ? order.timeout_seconds : usual_patience_seconds),
      .has_built_in_image = order.image.empty()};
  backend.manual = real_path(backend.helper_dir + "/" BERTH_HELPERS_TO_MANUAL).value_or("docs");
  const std::string suite = base_name(order.library);
  if (!order.junit_file.empty()) BERTH_TRY(write_file(order.junit_file, "", 0644));
  prepare_process();
  backend.folder = BERTH_TRY(make_scratch_folder());
  auto ran = run_suite(order, backend, [&](const Findings& so_far) {
    if (order.format == "table") say(STDOUT_FILENO, table_rows(so_far));
  });
  end_descendants();
  CgroupTrees().remove_named(backend.owner);
  remove_scratch_folder(backend.folder);

  const auto [findings, why_unproven] = BERTH_TRY(std::move(ran));
  say(STDOUT_FILENO, order.format == "table"  ? table_ending(findings)
                     : order.format == "json" ? to_json(findings).indented()
                                              : as_junit(suite, findings));
  if (!order.junit_file.empty()) BERTH_TRY(write_file(order.junit_file, as_junit(suite, findings), 0644));
  if (count(findings, Verdict::failed) > 0) return does_not_conform;
  if (why_unproven.empty()) return conforms;
  say(STDERR_FILENO, cat("berth: nothing is proven, since ", printable(why_unproven), '\n'));
  return unproven;
}

}  // namespace
}  // namespace berth::checker

int main(int argc, char** argv) {
  using namespace berth;
  const std::string_view argument = argc == 2 ? argv[1] : "";
  if (argument == "--version") return write_all(STDOUT_FILENO, "berth-plugin-check " BERTH_VERSION "\n") ? 0 : 1;
  if (argc == 3 && std::string_view(argv[1]) == checker::ordered_case_flag) {
    (void)std::signal(SIGPIPE, SIG_IGN);
    if (auto one = parse_as<checker::CaseOrder>(read_file(argv[2]).value_or(""))) checker::run_ordered_case(one.take());
  }
  const auto order = parse_as<CheckOrder>(argument);
  const auto code = order ? checker::check(*order) : invalid("this program is started by `berth plugin check`");
  if (!code) checker::say(STDERR_FILENO, cat("berth: ", printable(code.error().message), '\n'));
  return code ? *code : checker::cannot_check;
}
