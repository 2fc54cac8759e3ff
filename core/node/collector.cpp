// SPDX-License-Identifier: Apache-2.0
#include "core/node/collector.hpp"

#include "core/base/log.hpp"
#include "core/runtime/log_history.hpp"
#include "core/store/disk.hpp"

namespace berth::node {

using namespace std::chrono_literals;

Collector::Collector(LoopCalls& node, const NodeParts& parts, JobTable& jobs, build::Cache& build_cache,
                     const NodeConfig& config)
    : node_(node), parts_(parts), jobs_(jobs), build_cache_(build_cache), config_(config) {
  timer_ = parts_.loop.after(0s, [this] { look(); });
}

bool Collector::is_short() const { return store::is_short_of_room(config_.data_dir, config_.disk); }

void Collector::look() {
  constexpr auto interval = 5s;
  timer_ = parts_.loop.after(interval, [this] { look(); });
  if (worker_.load() > 0 || !parts_.strays.has_asked_all() || !is_short()) return;
  worker_.submit([this] {
    const int64_t before_ms = now_ms() - config_.disk.keep_for_ms;
    const auto collected = collect_images(before_ms);
    collect_jobs(before_ms);
    const std::string complaint = collected ? "" : collected.error().message;
    if (std::exchange(complaint_, complaint) != complaint && !collected) log::warning("cannot make room: ", complaint);
  });
}

Result<> Collector::collect_images(int64_t before_ms) {
  if (BERTH_TRY(build_cache_.prune(before_ms, INT64_MAX)).entries > 0)
    log::info("the disk is short of room, so the unused part of the build cache was removed");
  while (is_short()) {
    const images::Pruned pruned = BERTH_TRY(parts_.images.collect(before_ms));
    if (pruned.names.empty()) break;
    log::info("the disk is short of room, so the unused image ", pruned.names.front(), " was removed");
    parts_.loop.post(parts_.changed);
  }
  return {};
}

void Collector::collect_jobs(int64_t before_ms) {
  size_t jobs = 0;
  for (; is_short() && node_.ask([&] { return jobs_.forget_oldest(before_ms); }); ++jobs) runtime::await_removed_logs();
  if (jobs > 0) log::info("the disk is short of room, so ", jobs, " old jobs and their logs were removed");
}

}  // namespace berth::node
