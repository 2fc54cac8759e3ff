// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/roots.hpp"

#include <csignal>
#include <set>

#include "plugins/docker/engine/frames.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

/// The two streams' entries may be stored a little out of their order in time.
constexpr int last_entries = 64;

std::string name_in_listing(const Json& container) { return base_name(container["Names"].at(0).string()); }

}  // namespace

Result<> Roots::check_free(const std::string& root) const {
  if (!is_instance_id(root)) return invalid(quote(root), " is not the id of a root");
  const std::string user = files_.user_of_root(root);
  // A power cut can bring back the notes of an instance that was destroyed.
  if (user.empty() || files_.is_spent(user) || !files_.reports_of(user).of_this_boot) return {};
  return fail(Status::conflict, "root ", root, " is in use by instance ", user);
}

Result<> Roots::claim(const std::string& root, const std::string& id) {
  const std::lock_guard lock(claiming_);
  BERTH_TRY(check_free(root));
  return files_.link_root(root, id);
}

Result<Json> Roots::containers_of(const std::string& root, const Deadline& deadline) {
  const Strings labels{owner_.label_filter(), root.empty() ? root_label : cat(root_label, '=', root)};
  return engine_.containers({{"label", labels}}, deadline);
}

Result<Json> Roots::halt(const std::string& container, const Deadline& deadline) {
  const std::string path = "/containers/" + container;
  for (auto pause = 0ms;; pause = 50ms) {
    Json found = BERTH_TRY(engine_.call({"GET", path + "/json"}, deadline));
    if (!found["State"]["Running"].boolean()) return found;
    BERTH_TRY(deadline.pause(pause));
    BERTH_TRY(
        forgiving(Status::conflict, engine_.call({"POST", path + "/kill", {{"signal", cat(SIGKILL)}}}, deadline)));
  }
}

Result<> Roots::discard_log(const std::string& container, const Deadline& deadline) {
  const std::string folder = cat(BERTH_TRY(engine_.data_root(deadline)), "/containers/", container, "/local-logs");
  for (const std::string& name : BERTH_TRY(list_folder(folder))) BERTH_TRY(remove_tree(cat(folder, '/', name)));
  return {};
}

Result<int64_t> Roots::end_of_log(const Json& inspected, const Deadline& deadline) {
  if (!keeps_log(inspected)) return 0;
  const std::string& container = inspected["Id"].string();
  const StringMap query{{"stdout", "1"}, {"stderr", "1"}, {"timestamps", "1"}, {"tail", cat(last_entries)}};
  const auto answer = engine_.open({"GET", cat("/containers/", container, "/logs"), query}, deadline);
  int64_t end = 0;
  const auto note = [&end](uint32_t /*stream*/, int64_t time_ns, std::string_view /*data*/) {
    end = std::max(end, time_ns + 1);
    return Result<>();
  };
  const auto read = answer ? read_log(*answer->body, {inspected["Config"]["Tty"].boolean()}, note) : answer.error();
  if (!read && !is_damage(read.error())) return read.error();
  // The engine does not always report a torn log, and may just send none of it.
  const bool unread = !read || end == 0;
  if (unread) end = std::max(end, parse_time_ns(inspected["State"]["FinishedAt"].string()).value_or(0));
  // The engine reads nothing past an entry that a power cut tore, and times tell runs apart only while the clock goes
  // forward. Its API cannot empty a log, so that is kept for these two cases. The host has copied what it could.
  const bool clock_went_back = std::chrono::nanoseconds(end) > std::chrono::system_clock::now().time_since_epoch();
  return local_ && (unread || clock_went_back) && discard_log(container, deadline) ? 0 : end;
}

Result<Json> Roots::hand_over(const std::string& root, const std::string& id, const Json& config,
                              const Deadline& deadline) {
  Json kept;
  bool has_draft = false;
  for (const Json& container : BERTH_TRY(containers_of(root, deadline))) {
    // It is this instance's already if a crash lost this node's memory of that.
    if (owner_.instance_in(container) == id) return Json();
    const std::string name = name_in_listing(container);
    if (name == owner_.draft_of(root)) {
      has_draft = true;
      continue;
    }
    if (holds_files(container["State"].string()) && kept.is_null()) {
      Json found = BERTH_TRY(halt(name, deadline));
      if (can_run_as(found, config)) {
        kept = std::move(found);
        continue;
      }
      host_.log(LogLevel::warning, cat("instance ", id, " starts from its image again, since the engine cannot change ",
                                       "the namespaces or mounts of the container of root ", root));
    }
    BERTH_TRY(remove_container(engine_, name, deadline));
  }
  if (kept.is_null()) return kept;
  if (has_draft) BERTH_TRY(remove_container(engine_, owner_.draft_of(root), deadline));
  const int64_t log_end = BERTH_TRY(end_of_log(kept, deadline));
  BERTH_TRY(files_.note_earlier_run(id, {kept["State"]["StartedAt"].string(), log_end}));
  BERTH_TRY(engine_.call({"POST", cat("/containers/", handle_of(kept), "/rename"), {{"name", owner_.container(id)}}},
                         deadline));
  return kept;
}

Result<> Roots::take_back(const std::string& id, const Deadline& deadline) {
  const std::string name = owner_.container(id);
  BERTH_TRY(forgiving(Status::not_found, halt(name, deadline)));
  const Ask rename{"POST", cat("/containers/", name, "/rename"), {{"name", name + ".ended"}}};
  BERTH_TRY(forgiving(Status::not_found, engine_.call(rename, deadline)));
  // A request to start it may have come just before.
  return forgiving(Status::not_found, halt(name + ".ended", deadline));
}

void Roots::let_go(const std::string& id, const Json& inspected) {
  const std::string& root = inspected["Config"]["Labels"][root_label].string();
  const std::lock_guard lock(claiming_);
  // A full disk must not stop a destroy, and the next visit makes what is lacking.
  if (is_instance_id(root) && files_.user_of_root(root) == id)
    (void)files_.swap_in_stand_ins(root, id, inspected["Mounts"]);
}

Result<Json> Roots::container_of(const std::string& root, const Deadline& deadline) {
  if (!is_instance_id(root)) return invalid(quote(root), " is not the id of a root");
  Json draft;
  for (const Json& container : BERTH_TRY(containers_of(root, deadline))) {
    if (holds_files(container["State"].string())) return container;
    if (name_in_listing(container) == owner_.draft_of(root)) draft = container;
  }
  return draft;
}

Result<RootListReply> Roots::list(const Deadline& deadline) {
  const Strings linked = BERTH_TRY(files_.roots());
  std::set<std::string> roots(linked.begin(), linked.end());
  for (const Json& container : BERTH_TRY(containers_of({}, deadline))) {
    if (const std::string& root = container["Labels"][root_label].string(); is_instance_id(root)) roots.insert(root);
  }
  return RootListReply{{roots.begin(), roots.end()}};
}

Result<> Roots::remove(const std::string& root, const Deadline& deadline) {
  BERTH_TRY(check_free(root));
  const auto hold = BERTH_TRY(holds.take(root, container::RootUse::remove, deadline));
  const Json containers = BERTH_TRY(containers_of(root, deadline));
  for (const Json& container : containers) BERTH_TRY(remove_container(engine_, container["Id"].string(), deadline));
  return files_.unlink_root(root);
}

}  // namespace berth::docker
