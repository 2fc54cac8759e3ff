// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/grammar.hpp"

#include <CLI/CLI.hpp>

#include "core/config/compose/file_names.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using Text = const char*;

void add(CLI::App& command, Text names, bool& value, Text meaning) { command.add_flag(names, value, meaning); }

void add(CLI::App& command, Text names, auto& value, Text type, Text meaning) {
  command.add_option(names, value, meaning)->type_name(type)->allow_extra_args(false);
}

/// CLI11 would take an empty value for none.
void add(CLI::App& command, Text names, std::optional<std::string>& value, Text type, Text meaning) {
  const auto set = [&value](const std::string& text) { value = text; };
  command.add_option_function<std::string>(names, set, meaning)->type_name(type);
}

/// CLI11 would take the word after `--flag=` as its value.
Strings with_empty_values(const CLI::App& app, const Strings& words) {
  Strings spelt;
  const CLI::App* command = &app;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_empty = word->starts_with("--") && word->find('=') == word->size() - 1;
    const std::string& name = spelt.emplace_back(word->substr(0, word->size() - (is_empty ? 1 : 0)));
    const CLI::Option* option = name.starts_with('-') ? command->get_option_no_throw(name) : nullptr;
    const auto inner = command->get_subcommands([&name](const CLI::App* it) { return it->check_name(name); });
    if (!inner.empty()) {
      command = inner.front();
    } else if (!name.starts_with('-') && command->get_prefix_command()) {
      spelt.insert(spelt.end(), word + 1, words.end());  // The rest is the workload's.
      break;
    } else if (option != nullptr && option->get_expected_min() > 0 && (is_empty || word + 1 != words.end())) {
      spelt.push_back(is_empty ? "" : *++word);
    }
  }
  return spelt;
}

}  // namespace

void add_global_flags(CLI::App& app, std::string& host, std::string& project) {
  app.add_option("-H,--host", host,
                 "The node or controller: unix://PATH, or https://HOST:PORT with BERTH_TOKEN and BERTH_CA")
      ->envname("BERTH_HOST")
      ->type_name("ADDRESS");
  app.add_option("-p,--project", project,
                 "Act in this project only (default for services and volumes: that of the Compose file here)")
      ->type_name("NAME");
  app.require_subcommand(1);
}

void add_run_flags(CLI::App& command, RunFlags& flags) {
  // The image and command are taken raw: as a positional option, CLI11 would split an argument like [a,b].
  command.prefix_command()->set_help_flag("--help", "Print this help message and exit");
  add(command, "-d,--detach", flags.detach, "Print the job's id once it has started, and leave it running");
  add(command, "-i,--interactive", flags.interactive, "Pass standard input to the job");
  add(command, "-t,--tty", flags.tty, "Give the job a terminal");
  add(command, "-q,--quiet", flags.quiet, "Show no progress while pulling");
  add(command, "--read-only", flags.read_only, "Make the root file system read-only");
  add(command, "--untrusted", flags.untrusted, "Run it in a VM, with no egress unless listed, and default limits");
  add(command, "--init", flags.init, "Run it under an init, which is the default");
  add(command, "--no-init", flags.no_init, "Run it as PID 1");
  add(command, "--no-new-privileges", flags.no_new_privileges, "Ignore set-id bits and file capabilities");
  add(command, "--rm", flags.remove, "Remove the job's files when it ends, which is always done");
  add(command, "--backend", flags.backend, "NAME", "Run on this backend");
  add(command, "--runtime", flags.runtime, "NAME", "The same, but runc also means the usual backend");
  add(command, "--platform", flags.platform, "PLATFORM", "Run the image's version for this, such as wasip1/wasm");
  add(command, "--node", flags.node, "NODE", "Run on the node with this id or host name");
  add(command, "--isolation", flags.isolation, "CLASS", "At least none, container, sandbox or vm");
  add(command, "--options", flags.options, "JSON", "Settings of the backend's own");
  add(command, "--network", flags.network, "MODE", "default, none or host");
  add(command, "--egress", flags.egress, "none|all|LIST", "What it may reach: names, *.names, addresses and CIDRs");
  add(command, "--scope", flags.scope, "NAME", "Count it against this scope's slots and budgets");
  add(command, "--retries", flags.retries, "N",
      "Try this many more times if its backend is away and it has not started");
  add(command, "--idempotency-key", flags.idempotency_key, "KEY", "If a job has this key, follow that one instead");
  add(command, "--timeout", flags.timeout, "TIME", "Stop the job after this long, such as 90s");
  add(command, "--pull", flags.pull, "WHEN:{missing,always,never}", "When to pull the image");
  add(command, "-e,--env", flags.env, "NAME[=VALUE]", "Set a variable, or pass yours on");
  add(command, "--env-file", flags.env_files, "FILE", "Read variables from a file");
  add(command, "-v,--volume", flags.volumes, "SOURCE:TARGET[:ro]", "Mount a volume, or a file or folder of the node");
  add(command, "--tmpfs", flags.tmpfs, "TARGET[:OPTIONS]", "Mount an empty folder in memory");
  add(command, "--device", flags.devices, "SOURCE[:TARGET][:rwm]", "Allow a device of the node");
  add(command, "-u,--user", flags.user, "USER[:GROUP]", "Run as this user, by name or number");
  add(command, "-w,--workdir", flags.working_dir, "FOLDER", "Start in this folder");
  add(command, "-h,--hostname", flags.hostname, "NAME", "The job's host name");
  add(command, "-m,--memory", flags.memory, "SIZE", "Limit memory, such as 256m");
  add(command, "--cpus", flags.cpus, "CORES", "Limit processor time, such as 0.5");
  add(command, "--pids-limit", flags.pids_limit, "N", "Limit processes and threads; -1 for none");
  add(command, "--disk", flags.disk, "SIZE", "Limit what it writes outside its mounts, on a backend that can");
  add(command, "--log-size", flags.log_size, "SIZE", "Keep about this much of its log");
  add(command, "--shm-size", flags.shm_size, "SIZE", "The size of /dev/shm");
  add(command, "--ulimit", flags.ulimits, "NAME=SOFT[:HARD]", "Set a resource limit, such as nofile");
  add(command, "--cap-add", flags.cap_add, "NAME", "Add a capability");
  add(command, "--cap-drop", flags.cap_drop, "NAME", "Drop a capability, or ALL");
  add(command, "--stop-signal", flags.stop_signal, "SIGNAL", "The signal that asks the job to stop");
  add(command, "--stop-timeout", flags.stop_timeout, "TIME", "How long it may take to stop (default 10s)");
  add(command, "--entrypoint", flags.entrypoint, "PROGRAM", "Replace the image's entrypoint, and drop its command");
}

void add_exec_flags(CLI::App& command, RunFlags& flags) {
  command.prefix_command();
  add(command, "-i,--interactive", flags.interactive, "Pass standard input to the command");
  add(command, "-t,--tty", flags.tty, "Give the command a terminal");
  add(command, "-e,--env", flags.env, "NAME[=VALUE]", "Set a variable");
  add(command, "-u,--user", flags.user, "USER[:GROUP]", "Run as this user");
  add(command, "-w,--workdir", flags.working_dir, "FOLDER", "Start in this folder");
  add(command, "--replica", flags.replica, "N", "Only this replica, counted from 1");
}

void parse_words(CLI::App& app, const Strings& words) {
  Strings spelt = with_empty_values(app, words);
  std::ranges::reverse(spelt);
  app.parse(spelt);
}

std::optional<Exit> run_or_exec(const Strings& words) {
  if (!contains(words, "run") && !contains(words, "exec")) return std::nullopt;
  CLI::App app;
  std::string host;
  std::string project;
  RunFlags flags;
  add_global_flags(app, host, project);
  if (contains(words, "run")) add_run_flags(*app.add_subcommand("run"), flags);
  if (contains(words, "exec")) add_exec_flags(*app.add_subcommand("exec"), flags);
  try {
    parse_words(app, words);
  } catch (const CLI::ParseError&) {
    return std::nullopt;
  }
  const auto client = Client::at(host, project);
  if (!client) return std::nullopt;
  const CLI::App& command = *app.get_subcommands().front();
  const bool takes_name = command.get_name() == "exec" || std::ranges::any_of(flags.volumes, names_volume);
  if (takes_name && project.empty() && config::may_be_in_project()) return std::nullopt;
  flags.image_and_command = command.remaining();
  return command.get_name() == "run" ? run_job(*client, flags) : exec_in_service(*client, flags);
}

}  // namespace berth
