// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/volume_locks.hpp"

#include "support/text.hpp"

namespace berth::runtime {

VolumeLocks::Claim VolumeLocks::claim(Strings volumes) {
  std::erase_if(claims_, [](const auto& it) { return it.expired(); });
  Claim made = std::make_shared<VolumeClaim>(VolumeClaim{std::move(volumes)});
  claims_.push_back(made);
  return made;
}

void VolumeLocks::when_free(const Claim& claim, Strings written, const std::function<void()>& launch) {
  const auto holds_back = [this](const std::string& volume) { return locks_.contains(volume) && !locks_.at(volume); };
  if (std::ranges::any_of(claim->volumes, holds_back)) {
    waiting_.emplace_back([=, this] { when_free(claim, written, launch); });
    return;
  }
  for (const std::string& volume : written) {
    if (locks_.contains(volume)) *locks_.at(volume) = true;
  }
  claim->written = std::move(written);
  launch();
}

bool VolumeLocks::any_claim_has(Strings VolumeClaim::*list, const std::string& volume) const {
  return std::ranges::any_of(claims_, [&](const std::weak_ptr<VolumeClaim>& weak) {
    const Claim claim = weak.lock();
    return claim && contains((*claim).*list, volume);
  });
}

bool VolumeLocks::is_claimed(const std::string& volume) const { return any_claim_has(&VolumeClaim::volumes, volume); }

bool VolumeLocks::has_writer_on_its_way(const std::string& volume) const {
  return any_claim_has(&VolumeClaim::written, volume);
}

bool VolumeLocks::try_lock(const Strings& keys) {
  if (std::ranges::any_of(keys, [this](const std::string& key) { return locks_.contains(key); })) return false;
  for (const std::string& key : keys) locks_[key];
  return true;
}

void VolumeLocks::unlock(const std::string& key) {
  locks_.erase(key);
  wake();
}

VolumeLocks::WriteFlag VolumeLocks::watch_only(const std::string& volume) {
  WriteFlag written = locks_.at(volume) = std::make_shared<std::atomic<bool>>(false);
  wake();
  return written;
}

void VolumeLocks::wake() {
  for (const auto& retry : std::exchange(waiting_, {})) retry();
}

}  // namespace berth::runtime
