// SPDX-License-Identifier: Apache-2.0
#include "core/store/etcd/upkeep.hpp"

#include "support/text.hpp"

namespace berth::store {
namespace {

constexpr std::chrono::seconds look_interval{1};
/// History stays for at least this long, so that a backup can read one revision to its end.
constexpr std::chrono::seconds history_time{5};
/// So a quiet etcd keeps its history for much longer. etcd's file stays as large as the most that it ever held.
constexpr int64_t revisions_worth_compacting = 250;

}  // namespace

Result<> check_etcd(Etcd& etcd) {
  if (const auto reached = etcd.confirm_quorum(); !reached) {
    const Error& why = reached.error();
    if (why.status != Status::unavailable || why.is(gateway_refused) || !etcd.is_healthy()) return why;
    return fail(Status::unavailable,
                "etcd is healthy, but its JSON gateway fails; under --client-cert-auth the gateway shows etcd's own "
                "certificate as a client, so that needs the key usage clientAuth as well as serverAuth: ",
                why.message);
  }
  const Strings alarms = BERTH_TRY(etcd.alarms());
  return alarms.empty() ? Result<>() : fail(Status::unavailable, explain_alarm(alarms.front()));
}

StoreHealth EtcdUpkeep::health() {
  const std::lock_guard lock(mutex_);
  return health_;
}

void EtcdUpkeep::run(const std::stop_token& stop) {
  std::condition_variable_any never;
  while (!stop.stop_requested()) {
    StoreHealth seen = look();
    std::unique_lock lock(mutex_);
    health_ = std::move(seen);
    never.wait_for(lock, stop, look_interval, [] { return false; });
  }
}

StoreHealth EtcdUpkeep::look() {
  const auto status = etcd_.look("maintenance/status", Json::object());
  if (!status) return {.problems = {status.error().message}};
  StoreHealth health{.bytes = etcd::number((*status)["dbSize"])};
  // Asking for the alarms is a write to etcd's log, and the status has a line for each.
  if (const Json& errors = (*status)["errors"]; errors.size() > 0) {
    health.alarms = etcd_.alarms().value_or({});
    for (const std::string& alarm : health.alarms) health.problems.push_back(explain_alarm(alarm));
    if (health.alarms.empty()) health.problems.push_back("etcd: " + printable(errors.at(0).string()));
  }
  if (etcd_.config().compact) compact(etcd::number((*status)["header"]["revision"]));
  if (!compaction_failure_.empty()) health.warnings.push_back(compaction_failure_);
  return health;
}

void EtcdUpkeep::compact(int64_t revision) {
  marks_.emplace_back(Deadline::in(history_time), revision);
  int64_t old = 0;
  for (; marks_.front().first.passed(); marks_.pop_front()) old = marks_.front().second;
  if (old - compacted_ < revisions_worth_compacting) return;
  const auto done = etcd_.look("kv/compaction", Json::object({{"revision", cat(old)}}));
  const bool is_gone = done || done.error().is(revision_compacted);
  if (is_gone) compacted_ = old;
  compaction_failure_ = is_gone ? "" : "cannot compact the history: " + done.error().message;
}

}  // namespace berth::store
