#include "hosts/berth/front/flag_table.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

constexpr auto run_table = std::to_array<RunFlag>({
    {"-d,--detach", &RunFlags::detach, "", "Print the job's id once it has started, and leave it running"},
    {"-i,--interactive", &RunFlags::interactive, "", "Pass standard input to the job"},
    {"-t,--tty", &RunFlags::tty, "", "Give the job a terminal"},
    {"-q,--quiet", &RunFlags::quiet, "", "Show no progress while pulling"},
    {"--read-only", &RunFlags::read_only, "", "Make the root file system read-only"},
    {"--untrusted", &RunFlags::untrusted, "", "Run it in a VM, with no egress unless listed, and default limits"},
    {"--init", &RunFlags::init, "", "Run it under an init, which is the default"},
    {"--no-init", &RunFlags::no_init, "", "Run it as PID 1"},
    {"--no-new-privileges", &RunFlags::no_new_privileges, "", "Ignore set-id bits and file capabilities"},
    {"--rm", &RunFlags::remove, "", "Remove the job's files when it ends, which is always done"},
    {"--backend", &RunFlags::backend, "NAME", "Run on this backend"},
    {"--node", &RunFlags::node, "NODE", "Run on the node with this id or host name"},
    {"--isolation", &RunFlags::isolation, "CLASS", "At least none, container, sandbox or vm"},
    {"--options", &RunFlags::options, "JSON", "Settings of the backend's own"},
    {"--network", &RunFlags::network, "MODE", "default, none or host"},
    {"--egress", &RunFlags::egress, "none|all|LIST", "What it may reach: names, *.names, addresses and CIDRs"},
    {"--scope", &RunFlags::scope, "NAME", "Count it against this scope's slots and budgets"},
    {"--retries", &RunFlags::retries, "N", "Try this many more times if its backend is away and it has not started"},
    {"--idempotency-key", &RunFlags::idempotency_key, "KEY", "If a job has this key, follow that one instead"},
    {"--timeout", &RunFlags::timeout, "TIME", "Stop the job after this long, such as 90s"},
    {"--pull", &RunFlags::pull, "WHEN:{missing,always,never}", "When to pull the image"},
    {"-e,--env", &RunFlags::env, "NAME[=VALUE]", "Set a variable, or pass yours on"},
    {"--env-file", &RunFlags::env_files, "FILE", "Read variables from a file"},
    {"-v,--volume", &RunFlags::volumes, "SOURCE:TARGET[:ro]", "Mount a volume, or a file or folder of the node"},
    {"--tmpfs", &RunFlags::tmpfs, "TARGET[:OPTIONS]", "Mount an empty folder in memory"},
    {"--device", &RunFlags::devices, "SOURCE[:TARGET][:rwm]", "Allow a device of the node"},
    {"-u,--user", &RunFlags::user, "USER[:GROUP]", "Run as this user, by name or number"},
    {"-w,--workdir", &RunFlags::working_dir, "FOLDER", "Start in this folder"},
    {"-h,--hostname", &RunFlags::hostname, "NAME", "The job's host name"},
    {"-m,--memory", &RunFlags::memory, "SIZE", "Limit memory, such as 256m"},
    {"--cpus", &RunFlags::cpus, "CORES", "Limit processor time, such as 0.5"},
    {"--pids-limit", &RunFlags::pids_limit, "N", "Limit processes and threads; -1 for none"},
    {"--disk", &RunFlags::disk, "SIZE", "Limit what it writes outside its mounts, on a backend that can"},
    {"--log-size", &RunFlags::log_size, "SIZE", "Keep about this much of its log"},
    {"--shm-size", &RunFlags::shm_size, "SIZE", "The size of /dev/shm"},
    {"--ulimit", &RunFlags::ulimits, "NAME=SOFT[:HARD]", "Set a resource limit, such as nofile"},
    {"--cap-add", &RunFlags::cap_add, "NAME", "Add a capability"},
    {"--cap-drop", &RunFlags::cap_drop, "NAME", "Drop a capability, or ALL"},
    {"--stop-signal", &RunFlags::stop_signal, "SIGNAL", "The signal that asks the job to stop"},
    {"--stop-timeout", &RunFlags::stop_timeout, "TIME", "How long it may take to stop (default 10s)"},
    {"--entrypoint", &RunFlags::entrypoint, "PROGRAM", "Replace the image's entrypoint, and drop its command"},
});

constexpr auto exec_table = std::to_array<RunFlag>({
    {"-i,--interactive", &RunFlags::interactive, "", "Pass standard input to the command"},
    {"-t,--tty", &RunFlags::tty, "", "Give the command a terminal"},
    {"-e,--env", &RunFlags::env, "NAME[=VALUE]", "Set a variable"},
    {"-u,--user", &RunFlags::user, "USER[:GROUP]", "Run as this user"},
    {"-w,--workdir", &RunFlags::working_dir, "FOLDER", "Start in this folder"},
    {"--replica", &RunFlags::replica, "N", "Only this replica, counted from 1"},
});

class PlainReader {
 public:
  explicit PlainReader(std::span<const RunFlag> table) : table_(table) {}

  bool turn_on(std::string_view name) {
    const RunFlag* flag = find(name);
    const auto* member = flag != nullptr ? std::get_if<bool RunFlags::*>(&flag->member) : nullptr;
    if (member != nullptr) flags.*(*member) = true;
    return member != nullptr;
  }

  bool set(std::string_view name, std::string_view value) {
    const RunFlag* flag = find(name);
    if (flag == nullptr || value.empty() || value.starts_with('-') || value.starts_with('[')) return false;
    if (const auto* list = std::get_if<Strings RunFlags::*>(&flag->member)) {
      (flags.*(*list)).emplace_back(value);
      return true;
    }
    if (std::holds_alternative<bool RunFlags::*>(flag->member) || contains(given_, flag)) return false;
    given_.push_back(flag);
    if (const auto* text = std::get_if<std::string RunFlags::*>(&flag->member)) flags.*(*text) = value;
    if (const auto* text = std::get_if<std::optional<std::string> RunFlags::*>(&flag->member)) flags.*(*text) = value;
    return true;
  }

  RunFlags flags;

 private:
  [[nodiscard]] const RunFlag* find(std::string_view name) const {
    for (const RunFlag& flag : table_) {
      if (const auto [first, second] = cut(flag.names, ','); first == name || second == name) return &flag;
    }
    return nullptr;
  }

  std::span<const RunFlag> table_;
  std::vector<const RunFlag*> given_;
};

}  // namespace

std::span<const RunFlag> flags_of_run() { return run_table; }
std::span<const RunFlag> flags_of_exec() { return exec_table; }

std::optional<RunFlags> read_plain_flags(std::span<const RunFlag> table, std::span<char*> words) {
  PlainReader reader(table);
  for (; !words.empty() && words[0][0] == '-'; words = words.subspan(1)) {
    const std::string_view word = words[0];
    if (const auto [name, value] = cut(word, '='); value && word.starts_with("--")) {
      if (!reader.set(name, *value)) return std::nullopt;
    } else if (word == "-it" || word == "-ti") {
      reader.flags.interactive = reader.flags.tty = true;
    } else if (!reader.turn_on(word)) {
      if (words.size() < 2 || !reader.set(word, words[1])) return std::nullopt;
      words = words.subspan(1);
    }
  }
  reader.flags.image_and_command.assign(words.begin(), words.end());
  return std::move(reader.flags);
}

}  // namespace berth
