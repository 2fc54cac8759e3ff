// SPDX-License-Identifier: Apache-2.0
#include "core/store/etcd/election.hpp"

namespace berth::store {
namespace {

/// etcd is asked rather than watched, since a watch can be compacted away.
constexpr std::chrono::milliseconds interval{250};

}  // namespace

Election::Election(Etcd& etcd, ElectionMember self, Handlers handlers)
    : etcd_(etcd), self_(std::move(self)), handlers_(std::move(handlers)), thread_([this] { run(); }) {}

void Election::resign() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }
  wake_.notify_one();
  thread_.join();
  if (!view_.outage) revoke(self_.lease);
}

Election::View Election::view() {
  const std::lock_guard lock(mutex_);
  return view_;
}

Result<std::vector<ElectionMember>> Election::others_now() {
  std::vector<ElectionMember> others;
  const auto entries = BERTH_TRY(etcd_.list(etcd_.name("election/seats/")));
  for (const EtcdEntry& entry : entries) {
    const ElectionMember member = parse_as<ElectionMember>(entry.value).value_or({});
    if (member.key != self_.key || member.address != self_.address) others.push_back(member);
  }
  return others;
}

void Election::revoke(const std::string& lease) {
  if (!lease.empty()) (void)etcd_.look("lease/revoke", Json::object({{"ID", lease}}));
}

void Election::run() {
  for (std::unique_lock lock(mutex_); !over_; wake_.wait_for(lock, interval, [this] { return over_; })) {
    lock.unlock();
    const auto stepped = step();
    lock.lock();
    if (view_.outage.has_value() == static_cast<bool>(stepped))
      handlers_.report(stepped ? "etcd answers again" : stepped.error().message);
    view_.outage = stepped ? std::nullopt : std::optional(stepped.error());
  }
}

void Election::depose(const std::string& why) {
  revoke(std::exchange(self_.lease, {}));
  {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }
  handlers_.deposed(why);
}

Result<> Election::take_seat() {
  const Json granted = BERTH_TRY(etcd_.look("lease/grant", Json::object({{"TTL", etcd_.config().lease_ms / 1000}})));
  ElectionMember member = self_;
  member.lease = granted["ID"].string();
  const Json put = etcd::put(etcd_.name("election/seats/" + member.lease), to_json(member).text(), member.lease);
  BERTH_TRY(etcd_.look("kv/put", put.at(0)));
  self_.lease = member.lease;
  return {};
}

Result<> Election::step() {
  if (!self_.lease.empty()) {
    const Json renewed = BERTH_TRY(etcd_.look("lease/keepalive", Json::object({{"ID", self_.lease}})));
    if (etcd::number(renewed["result"]["TTL"]) <= 0) self_.lease.clear();
  }
  if (self_.lease.empty() && leader_lease_ == 0) BERTH_TRY(take_seat());
  const std::string leader_key = etcd_.name("election/leader");
  View seen;
  int64_t created = 0;
  const auto entries = etcd::entries_in(BERTH_TRY(etcd_.look("kv/range", etcd::keys_under(etcd_.name("election/")))));
  for (const EtcdEntry& entry : entries) {
    const ElectionMember member = parse_as<ElectionMember>(entry.value).value_or({});
    if (entry.key == leader_key) std::tie(seen.leader, created) = std::pair(member, entry.created);
    if (entry.key == leader_key || member == self_) continue;
    // An earlier life of this very controller need not be waited out: its data_dir has been taken over.
    const bool earlier_life = member.key == self_.key && member.address == self_.address && !self_.lease.empty();
    earlier_life ? revoke(entry.lease) : seen.others.push_back(member);
  }
  {
    const std::lock_guard lock(mutex_);
    std::tie(view_.leader, view_.others) = std::tie(seen.leader, seen.others);
  }
  if (leader_lease_ != 0) {
    if (created != leader_lease_ || *doubted_)
      depose(created != leader_lease_ ? "the leader's lease ran out" : "the leader cannot be sure of its last write");
  } else if (!seen.leader) {
    const Json is_vacant = etcd::list_of({etcd::was_created_at(leader_key, 0)});
    const Json claim = etcd::list_of({etcd::put(leader_key, to_json(self_).text(), self_.lease)});
    BERTH_TRY(etcd_.look("kv/txn", Json::object({{"compare", is_vacant}, {"success", claim}})));
    return step();
  } else if (seen.leader == self_) {
    leader_lease_ = created;
    handlers_.elected({leader_key, created, [doubted = doubted_] { *doubted = true; }});
  }
  return {};
}

}  // namespace berth::store
