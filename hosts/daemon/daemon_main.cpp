#include "hosts/daemon/daemon_main.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <csignal>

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
  std::function<Result<>()> command;
};

Result<> run(const DaemonProgram& program, const Flags& flags) {
  if (!exists(flags.path))
    return invalid("there is no file ", flags.path, "; write one holding `", program.smallest_file,
                   "`, or use --config FILE");
  if (flags.command) return flags.command();
  if (flags.identity) {
    const trust::Identity identity =
        BERTH_TRY(trust::Identity::of_daemon(BERTH_TRY(program.load(flags.path)).data_dir));
    return write_all(STDOUT_FILENO, Json::object({{"id", identity.id()}, {"key", identity.key()}}).text() + '\n');
  }
  const node::NodeProcess process{BERTH_TRY(helper_folder()), raise_open_files()};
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
  for (const FileCommand& command : program.commands) {
    const auto choose = [&flags, &command](const std::string& file) {
      flags.command = [&flags, &command, file] { return command.run(flags.path, file); };
    };
    instead.add_option_function<std::string>(command.flag, choose, command.help)->type_name("FILE");
  }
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
