// SPDX-License-Identifier: Apache-2.0
#include "core/controller/ha/controller_peers.hpp"

#include "core/base/log.hpp"
#include "core/model/protocol/frames.hpp"
#include "core/rpc/image_transfer.hpp"
#include "core/rpc/splice.hpp"
#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::controller {
namespace {

using namespace std::chrono_literals;

constexpr int64_t call_time_ms = 2000;
/// How long a transfer may stall, as when the other end syncs its disk.
constexpr int64_t image_copy_timeout_ms = 120'000;
constexpr auto look_again = 50ms;

}  // namespace

ControllerPeers::ControllerPeers(const ControllerConfig& config, const trust::Identity& identity,
                                 images::Content content, KeyedTls tls)
    : config_(config),
      content_(std::move(content)),
      archive_(trust::AuditArchive::folder_in(config.data_dir)),
      key_file_(config),
      client_(identity, std::move(tls), content_),
      server_(identity) {
  // A controller that was restored from a backup may share this one's key.
  callers_ = config.cluster.controllers;
  callers_.push_back(identity.key());
  server_.set_callers(callers_);
}

Result<> ControllerPeers::listen(EventLoop& loop) {
  if (!config_.cluster.listen) return {};
  BERTH_TRY(server_.listen(*config_.cluster.listen).within("cluster.listen"));
  server_.start(loop, {[](int64_t /*epoch*/, const std::string& /*caller*/) { return Result<>(); },
                       std::bind_front(&ControllerPeers::serve, this)});
  return {};
}

bool ControllerPeers::serve(rpc::AdmittedCall& call) {
  const std::string digest = call.body["digest"].string();
  if (call.method == rpc::methods::fetch) {
    const auto fetched = receive(call.connection, digest);
    return static_cast<bool>(call.reply(fetched ? Result<Json>(Json::object()) : fetched.error()));
  }
  if (call.method == rpc::methods::retain) {
    const auto done = retain(call.caller, call.body["digests"]);
    return static_cast<bool>(call.reply(done ? Result<Json>(Json::object({{"done", *done}})) : done.error()));
  }
  if (call.method == rpc::methods::offer) {
    for (bool open = static_cast<bool>(call.reply(Json::object())); open;) {
      const auto wanted = read_frame(call.connection).value_or({});
      open = wanted && rpc::send_blob(call.connection, content_, digest, wanted->data);
    }
    return false;
  }
  if (call.method == rpc::methods::give_key || call.method == rpc::methods::take_key)
    return static_cast<bool>(call.reply(serve_key(call)));
  if (contains(std::array{rpc::methods::list_segments, rpc::methods::give_segment, rpc::methods::take_segment},
               call.method))
    return static_cast<bool>(call.reply(serve_archive(call)));
  if (call.method != rpc::methods::forward)
    return static_cast<bool>(call.reply(fail(Status::unsupported, "this is a controller, not a node")));
  if (!leading_) return static_cast<bool>(call.reply(fail(Status::unavailable, "that controller does not lead yet")));
  if (call.reply(Json::object())) serve_(call.connection, call.body["remote"].boolean());
  return false;
}

Result<> ControllerPeers::receive(Connection& connection, const std::string& digest) {
  const std::shared_lock receiving(sweeping_);
  BERTH_TRY(rpc::fetch_content(connection, content_, digest));
  const std::lock_guard lock(received_mutex_);
  received_.insert(digest);
  return {};
}

// An image that has come since the last sweep may be newer than the leader's list, so it is spared once. Returns false
// if the leader should ask again.
Result<bool> ControllerPeers::retain(const std::string& caller, const Json& digests) {
  const std::unique_lock sweeping(sweeping_, std::try_to_lock);
  const std::lock_guard lock(received_mutex_);
  const auto leader = election_ != nullptr ? election_.load()->view().leader : std::nullopt;
  if (!sweeping || leading_ || !leader || leader->key != caller) return false;
  const Strings listed = BERTH_TRY(from_json<Strings>(digests));
  std::set<std::string> kept(listed.begin(), listed.end());
  const size_t wanted = kept.size();
  kept.merge(std::exchange(received_, {}));
  images::Content::Kept needed;
  for (const std::string& digest : kept) {
    auto image = content_.load(digest);
    if (image) {
      needed.images.push_back(std::make_shared<images::Image>(image.take()));
    } else if (image.error().status != Status::not_found && !image.error().is(images::image_damaged)) {
      return image.error();
    }
  }
  for (const std::string& path : BERTH_TRY(content_.set_aside_all_but(needed))) BERTH_TRY(remove_tree(path));
  return kept.size() == wanted;
}

Result<Json> ControllerPeers::ask(const store::ElectionMember& member, const char* method, Json body) {
  const rpc::Peer peer = BERTH_TRY(peer_of(member));
  return client_.call(peer, {method, {}, std::move(body)}, call_time_ms).body;
}

Result<Json> ControllerPeers::serve_key(const rpc::AdmittedCall& call) {
  if (call.method == rpc::methods::give_key) {
    // A former leader that is only now heard may have made a key that was never used.
    const auto leader = election_ != nullptr ? election_.load()->view().leader : std::nullopt;
    if (!leader || leader->key != call.caller) return fail(Status::unavailable, "the caller is not known to lead");
    BERTH_TRY(keep_key(call.body));
    return Json::object();
  }
  const std::string& id = call.body["id"].string();
  const auto key = BERTH_TRY(key_file_.read());
  if (!key || (id.empty() ? !leading_ : id != key->id()))
    return fail(Status::not_found, "that controller does not have the store's key");
  return Json::object({{"key", key->text()}});
}

Result<> ControllerPeers::keep_key(const Json& message) {
  const store::StoreKey key = BERTH_TRY(store::StoreKey::parse(message["key"].string()));
  const std::lock_guard lock(key_mutex_);
  BERTH_TRY(key_file_.keep(key));
  has_key_ = true;
  return {};
}

Result<> ControllerPeers::give_key(const store::ElectionMember& member) {
  const store::StoreKey key = BERTH_TRY(key_file_.key_for(key_id_));
  BERTH_TRY(ask(member, rpc::methods::give_key, Json::object({{"key", key.text()}})));
  return {};
}

Result<> ControllerPeers::take_key(const store::ElectionMember& member, const std::string& id) {
  return keep_key(BERTH_TRY(ask(member, rpc::methods::take_key, Json::object({{"id", id}}))));
}

Result<store::StoreKey> ControllerPeers::agree_on_key(const std::optional<std::string>& id) {
  const auto others = BERTH_TRY(election_.load()->others_now());
  auto key = key_file_.key_for(id);
  for (const store::ElectionMember& member : others) {
    if (id && !key && take_key(member, *id)) key = key_file_.key_for(id);
  }
  // One that has it may yet answer, or be elected in this one's place.
  if (!key && id && !others.empty()) return fail(Status::unavailable, key.error().message);
  if (!key) return key;
  key_id_ = key->id();
  if (!id) {
    BERTH_TRY(for_each_standby(std::bind_front(&ControllerPeers::give_key, this))
                  .within("the store cannot be encrypted until every standby has its key"));
  }
  return key;
}

Result<Json> ControllerPeers::serve_archive(const rpc::AdmittedCall& call) {
  if (call.method == rpc::methods::list_segments) {
    Strings names;
    for (const trust::AuditSegment& segment : archive_.segments()) names.push_back(segment.name);
    return Json::object({{"names", to_json(names)}});
  }
  const auto segment = trust::AuditSegment::named(call.body["name"].string());
  if (!segment) return invalid("the call names no segment of the audit log");
  if (call.method == rpc::methods::take_segment) {
    const std::string packed = BERTH_TRY(read_file(archive_.path_of(*segment)));
    return Json::object({{"data", base64_encode(packed)}});
  }
  BERTH_TRY(archive_.put(*segment, BERTH_TRY(base64_decode(call.body["data"].string()))));
  archive_.remove_before(call.body["oldest"].integer());
  return Json::object();
}

Result<> ControllerPeers::give_segment(const store::ElectionMember& member, const trust::AuditSegment& segment,
                                       int64_t oldest) {
  const std::string data = base64_encode(BERTH_TRY(read_file(archive_.path_of(segment))));
  BERTH_TRY(ask(member, rpc::methods::give_segment,
                Json::object({{"name", segment.name}, {"data", data}, {"oldest", oldest}})));
  return {};
}

Result<> ControllerPeers::share_segment(const trust::AuditSegment& segment, int64_t oldest) {
  return for_each_standby([&](const store::ElectionMember& member) { return give_segment(member, segment, oldest); });
}

// Where both have a segment for the same entries, the leader's counts.
Result<> ControllerPeers::exchange_segments(const store::ElectionMember& member) {
  const Json listed = BERTH_TRY(ask(member, rpc::methods::list_segments, Json::object()));
  std::set<std::string> theirs;
  for (const Json& name : listed["names"]) theirs.insert(name.string());
  const std::vector<trust::AuditSegment> own = archive_.segments();
  for (const trust::AuditSegment& segment : own) {
    if (theirs.erase(segment.name) == 0) BERTH_TRY(give_segment(member, segment, 0));
  }
  for (const std::string& name : theirs) {
    const auto segment = trust::AuditSegment::named(name);
    if (!segment || std::ranges::any_of(own, [&](const auto& it) { return it.overlaps(*segment); })) continue;
    const Json taken = BERTH_TRY(ask(member, rpc::methods::take_segment, Json::object({{"name", name}})));
    BERTH_TRY(archive_.put(*segment, BERTH_TRY(base64_decode(taken["data"].string()))));
  }
  return {};
}

Result<rpc::Peer> ControllerPeers::peer_of(const store::ElectionMember& member) const {
  if (!contains(callers_, member.key))
    return invalid("the key of controller ", trust::id_of_key(member.key),
                   " is not under cluster.controllers: ", printable(member.key));
  if (member.address.empty()) return invalid("controller ", trust::id_of_key(member.key), " has no cluster.listen");
  return rpc::Peer{trust::id_of_key(member.key), member.key, member.address};
}

Result<bool> ControllerPeers::forward(Connection& client, bool remote) {
  const Deadline deadline = Deadline::in(std::chrono::milliseconds(config_.etcd.lease_ms) + store::Etcd::timeout);
  for (Error why = fail(Status::unavailable, "no controller leads"); !leading_;
       std::this_thread::sleep_for(look_again)) {
    const store::Election::View view = election_ != nullptr ? election_.load()->view() : store::Election::View{};
    if (view.leader && contains(view.others, *view.leader)) {
      std::unique_ptr<Connection> leader;
      const rpc::NodeCall call{rpc::methods::forward, {}, Json::object({{"remote", remote}})};
      const rpc::Answer answer = client_.call(BERTH_TRY(peer_of(*view.leader)), call, call_time_ms, &leader);
      if (leader) {
        // So that a standby which has been seen to answer can take over. The leader reports it if this fails.
        if (!has_key_) (void)take_key(*view.leader, {});
        carry(client, *leader, *view.leader);
        return true;
      }
      why = fail(Status::unavailable, "the leader, at ", view.leader->address, ": ", answer.body.error().message);
    }
    if (deadline.passed() || client.hung_up()) return view.outage.value_or(why);
  }
  return false;
}

// A leader that is paused or cut off closes nothing, so its clients are let go when another has taken its place.
void ControllerPeers::carry(Connection& client, Connection& leader, const store::ElectionMember& member) {
  const auto done = Flag::create();
  if (!done) return;
  std::thread watcher([&] {
    while (!Deadline::in(250ms).wait(done->fd()) && election_.load()->view().leader == member) continue;
    ::shutdown(leader.fd(), SHUT_RDWR);
  });
  client.set_patience({});
  leader.set_patience({});
  (void)rpc::splice(client, leader);
  done->raise();
  watcher.join();
}

Result<> ControllerPeers::give_image(const store::ElectionMember& member, const ImageId& image) {
  const rpc::Peer peer = BERTH_TRY(peer_of(member));
  // Any answer will do. One that is paused must not be given all the time that a transfer may take.
  if (const rpc::Answer answer = client_.call(peer, {.method = rpc::methods::describe}, call_time_ms);
      answer.reach != rpc::Answer::Reach::answered)
    return answer.body.error();
  BERTH_TRY(client_.call(peer, {rpc::methods::fetch, {}, to_json(image)}, image_copy_timeout_ms).body);
  return {};
}

Result<> ControllerPeers::take_image(images::Images& images, const store::ElectionMember& member,
                                     const std::string& digest) {
  std::unique_ptr<Connection> connection;
  BERTH_TRY(client_
                .call(BERTH_TRY(peer_of(member)), {rpc::methods::offer, {}, to_json(ImageId{{}, digest})}, call_time_ms,
                      &connection)
                .body);
  connection->set_patience(std::chrono::milliseconds(image_copy_timeout_ms));
  return images.fill(*BERTH_TRY(rpc::source_over(*connection, digest)));
}

// One that does not answer is waited for until its lease has run out. It is then no standby, and catches up on its
// return.
Result<> ControllerPeers::for_each_standby(const std::function<Result<>(const store::ElectionMember&)>& give) {
  const Deadline deadline = Deadline::in(std::chrono::milliseconds(config_.etcd.lease_ms) + store::Etcd::timeout);
  const auto standbys = BERTH_TRY(election_.load()->others_now());
  for (const store::ElectionMember& member : standbys) {
    for (auto given = give(member); !given; given = give(member)) {
      if (!contains(BERTH_TRY(election_.load()->others_now()), member)) break;
      if (given.error().status != Status::unavailable || deadline.passed())
        return fail(Status::unavailable, "the standby at ", member.address,
                    " could not be given it: ", given.error().message);
      std::this_thread::sleep_for(5 * look_again);
    }
  }
  return {};
}

Result<> ControllerPeers::share(const ImageId& image) {
  return for_each_standby([&](const store::ElectionMember& member) { return give_image(member, image); });
}

Result<> ControllerPeers::exchange_images(images::Images& images, const store::ElectionMember& member) {
  Result<> outcome;
  for (const std::string& digest : images.wanted()) {
    if (content_.load(digest)) {
      BERTH_TRY(give_image(member, {{}, digest}));
    } else if (const auto taken = is_digest(digest) ? take_image(images, member, digest) : Result<>(); !taken) {
      outcome = taken.error().within("this controller lacks image ", digest);
    }
  }
  return outcome;
}

/// Returns whether the standby now has nothing else.
Result<bool> ControllerPeers::trim(store::Store& store, const store::ElectionMember& member,
                                   const std::set<std::string>& kept) {
  BERTH_TRY(store.commit({}));  // So that a failover brings back no record whose lease has ended.
  const Json body = Json::object({{"digests", to_json(Strings(kept.begin(), kept.end()))}});
  const auto reply = client_.call(BERTH_TRY(peer_of(member)), {rpc::methods::retain, {}, body}, call_time_ms).body;
  if (!reply) return reply.error().status == Status::unsupported ? Result<bool>(true) : reply.error();
  return (*reply)["done"].boolean();
}

// Each standby is brought level once in each of its lives. It may also have what this one missed while it was away.
void ControllerPeers::keep_in_step(images::Images& images, store::Store& store) {
  std::set<std::string> level;
  std::map<std::string, std::set<std::string>> trimmed_to;
  // As for the leader's own images, nothing goes until this store has been in use for a while.
  const int64_t started_ms = now_ms();
  const std::set<std::string> at_start = images.wanted();
  bool has_changed = false;
  const auto update = [&](const store::ElectionMember& member) -> Result<> {
    if (!level.contains(member.lease)) {
      trimmed_to.clear();
      BERTH_TRY(give_key(member).within("the store's key"));
      const auto archived = exchange_segments(member).within("the audit log's archive");
      BERTH_TRY(exchange_images(images, member));
      BERTH_TRY(archived);
      level.insert(member.lease);
    }
    const int64_t before_ms = now_ms() - config_.disk.keep_for_ms;
    const std::set<std::string> kept = images.wanted(before_ms);
    has_changed = has_changed || kept != at_start;
    if (!has_changed || before_ms < started_ms) return {};
    if (trimmed_to.contains(member.lease) && trimmed_to.at(member.lease) == kept) return {};
    trimmed_to.erase(member.lease);
    if (BERTH_TRY(trim(store, member, kept))) trimmed_to[member.lease] = kept;
    return {};
  };
  for (std::string complaint;; std::this_thread::sleep_for(250ms)) {
    for (const store::ElectionMember& member : election_.load()->view().others) {
      const auto exchanged = update(member);
      if (exchanged) continue;
      if (std::exchange(complaint, exchanged.error().message) != exchanged.error().message)
        log::warning("the standby at ", member.address, " is not in step: ", complaint);
      std::this_thread::sleep_for(2s);
    }
  }
}

void ControllerPeers::lead(images::Images& images, store::Store& store, Serve serve) {
  images.before_naming(std::bind_front(&ControllerPeers::share, this));
  serve_ = std::move(serve);
  const std::lock_guard no_sweep_under_way(received_mutex_);
  leading_ = true;
  std::thread([this, &images, &store] { keep_in_step(images, store); }).detach();
}

}  // namespace berth::controller
