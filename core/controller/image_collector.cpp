// SPDX-License-Identifier: Apache-2.0
#include "core/controller/image_collector.hpp"

#include "core/base/log.hpp"
#include "core/store/disk.hpp"

namespace berth::controller {

ImageCollector::ImageCollector(EventLoop& loop, images::Images& images, const DaemonConfig& config)
    : loop_(loop), images_(images), config_(config), kept_(images.wanted()) {
  look();
}

void ImageCollector::look() {
  constexpr std::chrono::seconds interval{2};
  timer_ = loop_.after(interval, [this] {
    look();
    if (worker_.load() > 0) return;
    worker_.submit([this] {
      const auto collected = collect();
      const std::string complaint = collected ? "" : collected.error().message;
      if (std::exchange(complaint_, complaint) != complaint && !collected)
        log::warning("cannot collect images: ", complaint);
    });
  });
}

Result<> ImageCollector::collect() {
  const int64_t before_ms = now_ms() - config_.disk.keep_for_ms;
  // A controller that was started on the wrong store must not delete what the right one needs, unless it is put to use.
  if (std::set<std::string> wanted = images_.wanted(before_ms); wanted != kept_ && before_ms >= started_ms_) {
    BERTH_TRY(images_.expire(before_ms));
    kept_ = std::move(wanted);
  }
  while (before_ms >= started_ms_ && store::is_short_of_room(config_.data_dir, config_.disk)) {
    const images::Pruned pruned = BERTH_TRY(images_.collect(before_ms));
    if (pruned.names.empty()) break;
    log::info("the disk is short of room, so the unused image ", pruned.names.front(), " was removed");
  }
  return {};
}

}  // namespace berth::controller
