// SPDX-License-Identifier: Apache-2.0
#include "core/keeper/keepers.hpp"

#include "core/base/clock.hpp"
#include "core/model/syntax/names.hpp"
#include "internal/failpoint.hpp"
#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::keeper {
namespace {

using namespace std::chrono_literals;

ExitRecord never_started(std::string why) {
  return {.started = false, .code = exit_launch_failed, .message = std::move(why), .time_ms = now_ms()};
}

Result<KeeperOrder> order_for(const SpawnRequest& request, const KeeperSettings& settings) {
  if (request.argv.empty()) return invalid("argv is empty");
  return KeeperOrder{.spawn = request, .open_files = settings.open_files};
}

Error no_instance(const std::string& id) { return fail(Status::not_found, "there is no instance ", printable(id)); }

}  // namespace

Result<> Keepers::recover() {
  BERTH_TRY(folders_.open());
  const Strings ids = BERTH_TRY(folders_.ids());
  const Lock lock(mutex_);
  for (const std::string& id : ids) {
    auto connection = connect_unix(cat(folder_of(id), '/', keeper_socket_file));
    if (connection) {
      watch(id, entries_[id].connection = connection.take());
    } else if (const int cause = connection.error().system_code; cause == ECONNREFUSED || cause == ENOENT) {
      entries_[id].exit = exit_left_behind(id);
    } else {
      return connection.error();
    }
  }
  return {};
}

ExitRecord Keepers::exit_left_behind(const std::string& id) const {
  const auto text = read_file(cat(folder_of(id), '/', keeper_exit_file));
  if ((!text && text.error().system_code == ENOENT) || failpoint("guessed_exit"))
    return never_started("the instance's start was interrupted");
  if (auto record = text ? parse_as<ExitRecord>(*text) : text.error()) return record.take();
  return {.message = "the instance's keeper ended without recording an exit", .time_ms = now_ms()};
}

void Keepers::watch(const std::string& id, const SharedFd& connection) {
  loop_.while_readable(connection, [this, id, connection] {
    // A keeper sends each of its few, small messages whole, so this does not wait.
    const auto status = receive_as<KeeperStatus>(connection.get(), Deadline::in(0s));
    if (status ? !status->exit : status.error().status == Status::timed_out) return true;
    record_exit(id, status ? *status->exit : exit_left_behind(id));
    changed_(id);
    return false;
  });
}

void Keepers::record_exit(const std::string& id, const ExitRecord& exit) {
  const Lock lock(mutex_);
  if (const auto found = entries_.find(id); found != entries_.end()) found->second = {.exit = exit};
  entry_changed_.notify_all();
}

Result<ClaimReply> Keepers::claim(const std::string& id) {
  if (!BERTH_TRY(folders_.claim(id))) return ClaimReply{};
  Lock lock(mutex_);
  entries_.try_emplace(id);
  lock.unlock();
  ClaimReply reply{true, folder_of(id) + "/backend"};
  BERTH_TRY(make_folders(reply.folder, 0755));
  return reply;
}

Result<SharedFd> Keepers::keep_instance(const SpawnRequest& request, const SharedFd& spare, const Deadline& deadline) {
  KeeperOrder order = BERTH_TRY(order_for(request, settings_));
  if (refuges()) order.refuges = *refuges();
  order.folder = folder_of(request.id);
  order.log_folder = cat(settings_.log_root, '/', request.id);
  order.listener = BERTH_TRY(listen_unix(cat(order.folder, '/', keeper_socket_file), 0600));
  if (spare && send_as(spare.get(), order, deadline)) return spare;
  return start_keeper(request.id, order, deadline);
}

// Starting a keeper is a fifth of an exec's cost, and every health check is an exec.
Result<SharedFd> Keepers::keep_exec(const SpawnRequest& request, const Deadline& deadline) {
  const KeeperOrder order = BERTH_TRY(order_for(request, settings_));
  Lock lock(mutex_);
  const SharedFd last = std::exchange(last_exec_, {});
  lock.unlock();
  const bool idle = last && receive_as<KeeperStatus>(last.get(), Deadline::in(0s)).value_or({}).idle;
  if (idle && send_as(last.get(), order, deadline)) return last;
  return start_keeper("execs", order, deadline);
}

Result<SharedFd> Keepers::start_keeper(const std::string& title, const std::optional<KeeperOrder>& order,
                                       const Deadline& deadline) {
  SocketPair channel = BERTH_TRY(make_socket_pair());
  static_assert(keeper_first_connection_fd == 3);
  Child keeper = BERTH_TRY(Child::spawn({settings_.program, title}, {-1, -1, -1, channel.far.get()}, false));
  const SharedFd ended = keeper.release();
  loop_.while_readable(ended, [ended] {
    Child::reap(ended.get());
    return false;
  });
  if (order) BERTH_TRY(send_as(channel.near.get(), *order, deadline));
  return std::move(channel.near);
}

Result<Keepers::Entry*> Keepers::unstarted(const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return invalid("instance ", printable(id), " has not been claimed");
  Entry& entry = found->second;
  if (entry.spawning || entry.connection || entry.exit)
    return fail(Status::conflict, "instance ", id, " has already been started or stopped");
  return &entry;
}

Result<> Keepers::fail_start(const FailRequest& request) {
  if (request.code < exit_launch_failed || request.code > exit_no_such_command)
    return invalid("the code of an instance that never started is 125, 126 or 127, not ", request.code);
  ExitRecord exit = never_started(request.message);
  exit.code = request.code;
  const Lock lock(mutex_);
  BERTH_TRY(unstarted(request.id))->exit = exit;
  entry_changed_.notify_all();
  // Without the file it still counts as never started, but with 125.
  const std::string path = cat(folder_of(request.id), '/', keeper_exit_file);
  BERTH_TRY(write_file(path + ".new", to_json(exit).text()));
  return rename_file(path + ".new", path);
}

Result<SpawnReply> Keepers::spawn(const SpawnRequest& request, const Deadline& deadline) {
  Lock lock(mutex_);
  Entry& entry = *BERTH_TRY(unstarted(request.id));  // It stays while it is spawning.
  entry.spawning = true;
  const SharedFd spare = std::exchange(spare_, {});
  lock.unlock();

  const auto connection = keep_instance(request, spare, deadline);
  const auto status = connection ? receive_as<KeeperStatus>(connection->get(), deadline) : connection.error();
  if (!connection || (status && status->exit)) {
    const ExitRecord exit = connection ? *status->exit : never_started(connection.error().message);
    record_exit(request.id, exit);
    return fail(Status::failed, exit.message);
  }
  lock.lock();
  entry = {.connection = *connection};
  entry_changed_.notify_all();
  watch(request.id, *connection);
  if (!status) return status.error().within("the keeper did not answer");
  return SpawnReply{request.id, status->pid};
}

Result<Keepers::Entry*> Keepers::await(Lock& lock, const std::string& id, const Deadline& deadline,
                                       bool (*is_ready)(const Entry&)) {
  for (;;) {
    const auto found = entries_.find(id);
    if (found == entries_.end()) return nullptr;
    if (is_ready(found->second)) return &found->second;
    if (deadline.passed()) return fail(Status::timed_out, "the keeper of instance ", id, " does not respond");
    entry_changed_.wait_until(lock, std::min(deadline.at, Deadline::in(1h).at));
  }
}

Result<> Keepers::stop(const StopRequest& request, const Deadline& deadline) {
  if (request.signal < 1 || request.signal >= NSIG) return invalid(request.signal, " is not a signal");
  Lock lock(mutex_);
  Entry* entry = BERTH_TRY(await(lock, request.id, deadline, [](const Entry& it) { return !it.spawning; }));
  if (entry == nullptr) return no_instance(request.id);
  if (!entry->connection) {
    if (!entry->exit) entry->exit = never_started("the instance was stopped before it started");
    return {};
  }
  const auto sent = send_as(entry->connection.get(), KeeperCommand{.signal = request.signal}, Deadline::in(0s));
  return !sent && sent.error().system_code != EPIPE ? sent : Result<>();
}

Result<> Keepers::attach(const AttachRequest& request, const Deadline& deadline) {
  Lock lock(mutex_);
  const Entry* entry = BERTH_TRY(await(lock, request.id, deadline, [](const Entry& it) { return !it.spawning; }));
  if (entry == nullptr) return no_instance(request.id);
  if (!entry->connection) return fail(Status::conflict, "instance ", request.id, " is not running");
  return send_as(entry->connection.get(), KeeperCommand{.attach = request.streams}, Deadline::in(0s));
}

Result<ProcessReply> Keepers::process(const InstanceRef& instance, const Deadline& deadline) {
  if (!is_instance_id(instance.id)) return no_instance(instance.id);
  const auto connection = connect_unix(cat(folder_of(instance.id), '/', keeper_socket_file));
  const auto status = connection ? receive_as<KeeperStatus>(connection->get(), deadline) : connection.error();
  if (!status || !status->process) return fail(Status::conflict, "instance ", instance.id, " is not running");
  return ProcessReply{status->process, folder_of(instance.id) + "/backend"};
}

Result<SpawnReply> Keepers::exec(const SpawnRequest& request, const Deadline& deadline) {
  if (!request.streams || !request.streams->control) return invalid("an exec needs a control stream");
  const SharedFd connection = BERTH_TRY(keep_exec(request, deadline));
  const auto status = BERTH_TRY(receive_as<KeeperStatus>(connection.get(), deadline));
  const Lock lock(mutex_);
  last_exec_ = connection;
  return SpawnReply{request.id, status.pid};
}

Result<> Keepers::destroy(const std::string& id, const Deadline& deadline) {
  // A full disk is no reason to keep it.
  if (auto marked = folders_.spend(id); !marked && marked.error().status == Status::invalid) return marked;
  if (auto stopped = stop({id, SIGKILL}, deadline); !stopped && stopped.error().status != Status::not_found)
    return stopped;
  Lock lock(mutex_);
  BERTH_TRY(await(lock, id, deadline, [](const Entry& it) { return it.exit.has_value(); }));
  lock.unlock();
  // The exit record goes last, so that a crash in between does not turn it into a guess.
  BERTH_TRY(remove_tree(folder_of(id) + "/backend"));
  BERTH_TRY(folders_.remove(id));
  lock.lock();
  entries_.erase(id);
  if (spare_) return {};
  lock.unlock();
  SharedFd spare = start_keeper("spare-for-a-start", {}, deadline).value_or({});
  lock.lock();
  spare_ = std::move(spare);
  return {};
}

ListReply Keepers::list(const Strings& ids) {
  ListReply reply{.complete = true};
  const auto add = [&reply](const std::string& id, const Entry& entry) {
    const Phase phase = entry.exit ? Phase::exited : entry.connection ? Phase::running : Phase::starting;
    reply.instances.push_back({.id = id, .state = phase, .exit = entry.exit});
  };
  const Lock lock(mutex_);
  if (ids.empty()) {
    for (const auto& [id, entry] : entries_) add(id, entry);
  }
  for (const std::string& id : ids)
    if (const auto found = entries_.find(id); found != entries_.end()) add(id, found->second);
  return reply;
}

}  // namespace berth::keeper
