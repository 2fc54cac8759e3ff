// SPDX-License-Identifier: Apache-2.0
#include "hosts/daemon/daemon_main.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "core/store/sqlite/database.hpp"
#include "support/helper_programs.hpp"
#include "support/process.hpp"

namespace berth {
namespace {

/// Each instance costs a few descriptors. Workloads get the old limit back, since select() breaks above it.
int64_t raise_open_files() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(before);
}

struct Flags {
  std::string path;
  bool check = false;
  bool identity = false;
  bool stop_workloads = false;
  std::optional<std::string> backup;
  std::optional<std::string> restore;
  std::optional<std::string> decrypt;
  std::optional<std::string> backup_key;
  bool keep_tokens = false;
};

Result<> run(const DaemonProgram& program, const Flags& flags) {
  if (!exists(flags.path))
    return invalid("there is no file ", flags.path, "; write one holding `", program.smallest_file,
                   "`, or use --config FILE");
  for (const auto& file : {flags.backup, flags.restore, flags.decrypt, flags.backup_key}) {
    if (file && file->empty()) return invalid("a file's name is empty");
  }
  if (const auto& file = flags.backup ? flags.backup : flags.restore) {
    const engine::BackupRequest request{*file, flags.backup_key.value_or(""), flags.keep_tokens};
    return (flags.backup ? program.back_up : program.restore)(flags.path, request);
  }
  if (flags.backup_key) return invalid("--backup-key goes with --backup or --restore");
  if (flags.decrypt)
    return store::decrypt_database_copy(*flags.decrypt, store::KeyFile(BERTH_TRY(program.load(flags.path))));
  if (flags.identity) {
    const trust::Identity identity =
        BERTH_TRY(trust::Identity::of_daemon(BERTH_TRY(program.load(flags.path)).data_dir));
    return write_all(STDOUT_FILENO, Json::object({{"id", identity.id()}, {"key", identity.key()}}).text() + '\n');
  }
  const node::NodeProcess process{BERTH_TRY(helper_folder()), raise_open_files()};
  if (flags.stop_workloads) return program.stop_workloads(flags.path, process);
  return (flags.check ? program.check : program.serve)(flags.path, process);
}

}  // namespace

// By its path, since the kernel names a process after the file that it is asked to run.
Error start_afresh() {
  Strings arguments = split(read_file("/proc/self/cmdline").value_or(""), '\0');
  if (!arguments.empty()) arguments.pop_back();
  for (const std::string& path : {real_path("/proc/self/exe").value_or(""), std::string("/proc/self/exe")})
    ::execv(path.c_str(), exec_list(arguments).data());
  return cannot("start afresh");
}

void run_and_exit(std::string_view name, const std::function<Result<>()>& work) {
  Result<> outcome;
  try {
    outcome = work();
  } catch (const std::exception& exception) {
    outcome = fail(Status::failed, exception.what());
  }
  if (!outcome) (void)write_all(STDERR_FILENO, cat(name, ": ", printable(outcome.error().message), '\n'));
  std::quick_exit(outcome ? 0 : 1);
}

void keep_memory_small(EventLoop& loop) {
  static auto& timer = *new EventLoop::Ticket();
  timer = loop.after(std::chrono::seconds(10), [&loop] {
    ::malloc_trim(0);
    keep_memory_small(loop);
  });
}

int daemon_main(int argc, char** argv, const DaemonProgram& program) {
  const std::string& name = program.name;
  Flags flags{program.default_file};
  CLI::App app(program.purpose, name);
  app.set_version_flag("--version", name + " " BERTH_VERSION);
  app.add_option("-c,--config", flags.path, "Its file")->type_name("FILE")->capture_default_str();
  CLI::Option_group& instead = *app.add_option_group("Instead of running");
  instead.add_flag("--check", flags.check, program.check_help);
  instead.add_flag("--identity", flags.identity, "Print its id and public key, making the key on first use");
  if (program.stop_workloads != nullptr) {
    instead.add_flag("--stop-workloads", flags.stop_workloads,
                     "Wait for the daemon to stop, then stop its workloads in order, as for a shutdown of the machine");
  }
  const auto add_file_option = [](CLI::App& group, const char* flag, auto& file, const char* help) {
    return group.add_option(flag, file, help)->type_name("FILE");
  };
  add_file_option(instead, "--backup", flags.backup,
                  "Write the state, the images and the keys to a file. It is safe beside a running daemon.");
  CLI::Option* restore = add_file_option(instead, "--restore", flags.restore, "Fill an empty store from a backup");
  add_file_option(instead, "--decrypt", flags.decrypt,
                  "Decrypt the copy of the database that an upgrade left, so that the earlier release can use it");
  add_file_option(app, "--backup-key", flags.backup_key,
                  "With --backup or --restore: the store's key is in this file, and not in the backup");
  app.add_flag("--keep-tokens", flags.keep_tokens,
               "With --restore: trust the backup's tokens, unless known to be removed")
      ->needs(restore);
  instead.require_option(0, 1);
  app.footer(cat("Examples:\n  ", name, " --config berth.yaml --check\n  ", name, " --config berth.yaml"));
  app.failure_message(
      [&name](const CLI::App*, const CLI::Error& error) { return cat(name, ": ", error.what(), "; see --help\n"); });
  CLI11_PARSE(app, argc, argv);

  fill_standard_streams();
  ::umask(022);
  // Left alone, glibc lets each thread's heap keep twice the largest block that was ever freed.
  ::mallopt(M_TRIM_THRESHOLD, 512 << 10);
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  for (const int signal : {SIGPIPE, SIGHUP, SIGXFSZ}) (void)std::signal(signal, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);
  run_and_exit(name, [&] { return run(program, flags); });
}

}  // namespace berth
