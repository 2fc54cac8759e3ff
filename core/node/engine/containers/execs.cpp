// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/execs.hpp"

#include <csignal>

#include "core/model/syntax/names.hpp"
#include "core/policy/services/containers.hpp"
#include "core/runtime/commands.hpp"
#include "support/launch.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// A backend does not say when a command has started, but one that cannot be run ends at once.
constexpr auto time_to_fail = 100ms;
constexpr auto time_to_start_exec = 1h;
constexpr auto time_to_ask_about_exec = 5min;

}  // namespace

Result<Execs::Entry*> Execs::entry_of(const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return fail(Status::not_found, "No such exec instance: ", printable(id));
  return &found->second;
}

Result<ReplicaRecord> Execs::enter(const engine::ExecSession& session, std::string_view action) {
  return node_.ask([&]() -> Result<ReplicaRecord> {
    const ContainerPlace place = BERTH_TRY(locate_running(node_, session.container, operations::exec.name));
    if (place.replica->paused)
      return fail(Status::conflict, "container ", place.name(), " is paused; unpause it before exec");
    place.announce(node_, cat(action, ": ", join(session.command.argv, " ")), {{"execID", session.id}});
    return *place.replica;
  });
}

Result<std::string> Execs::create(engine::ExecSession session) {
  const Strings& argv = session.command.argv;
  if (argv.empty() || contains(join(argv), '\0')) return invalid("exec needs a command, with no zero byte");
  const std::string id = session.id = policy::long_id(new_id() + new_id());
  BERTH_TRY(enter(session, "exec_create"));
  const std::lock_guard lock(mutex_);
  if (next_sweep_.passed()) {
    std::erase_if(entries_, [](const auto& it) { return !it.second.session.running && it.second.forgotten.passed(); });
    next_sweep_ = Deadline::in(1min);
  }
  entries_[id] = {std::move(session), Deadline::in(time_to_start_exec)};
  return id;
}

void Execs::conclude(const std::string& id, std::optional<int> exit_code) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(id);
  entry.session.running = false;
  // With no word from the backend, it was killed with its container.
  entry.session.exit_code = exit_code.value_or(128 + SIGKILL);
  if (entry.console->failure_to_start() == exit_launch_failed) entry.session.exit_code = exit_not_executable;
  entry.forgotten = Deadline::in(time_to_ask_about_exec);
  node_.loop().post([this, session = entry.session] {
    if (const auto place = locate(node_, session.container))
      place->announce(node_, "exec_die", {{"execID", session.id}, {"exitCode", cat(*session.exit_code)}});
    drop_console(session.id);
  });
}

void Execs::drop_console(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto entry = entry_of(id);
  const std::shared_ptr<Console> console = entry ? std::move((*entry)->console) : nullptr;
  lock.unlock();
}

Result<> Execs::start(engine::Client* client, const std::string& id, std::optional<TerminalSize> size) {
  engine::ExecSession session = BERTH_TRY(find(id));
  if (session.started) return fail(Status::conflict, "exec ", id, " has already been started");
  const ReplicaRecord replica = BERTH_TRY(enter(session, "exec_start"));
  if (session.command.tty && size) session.command.tty = size;
  ExecRequest request = runtime::exec_request(replica, session.command);
  const bool with_input = client != nullptr && session.command.open_stdin;
  std::shared_ptr<Console> console;
  {
    const std::lock_guard lock(mutex_);
    Entry& entry = *BERTH_TRY(entry_of(id));
    if (entry.session.started) return fail(Status::conflict, "exec ", id, " has already been started");
    std::tie(console, request.streams) =
        BERTH_TRY(Console::open(with_input, true, [this, id](std::optional<int> code) { conclude(id, code); }));
    entry.console = console;
    entry.session.started = entry.session.running = true;
  }
  std::optional<Console::Seat> seat;
  if (client != nullptr) seat.emplace(console, *client);
  BERTH_TRY(node_.call_backend(replica.backend, operations::exec, replica.instance, std::move(request), 30s));
  // A client that is attached reads the cause in the command's errors.
  if (const auto code =
          client == nullptr && console->has_ended(time_to_fail) ? console->failure_to_start() : std::nullopt) {
    return invalid("cannot run ", quote(session.command.argv.front()), ": ",
                   code == exit_no_such_command ? "no such command in the container"
                                                : "check that it is executable, and its user and working folder");
  }
  if (client == nullptr) return {};
  BERTH_TRY(client->begin_output());
  return seat->carry(with_input ? Console::Seat::Input::ends_the_workloads : Console::Seat::Input::unused);
}

Result<> Execs::resize(const std::string& id, TerminalSize size) {
  const std::lock_guard lock(mutex_);
  Entry& entry = *BERTH_TRY(entry_of(id));
  if (entry.session.command.tty) entry.session.command.tty = size;
  if (entry.console) entry.console->resize(size);
  return {};
}

Result<engine::ExecSession> Execs::find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  return BERTH_TRY(entry_of(id))->session;
}

}  // namespace berth::node
