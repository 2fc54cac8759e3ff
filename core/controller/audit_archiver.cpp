// SPDX-License-Identifier: Apache-2.0
#include "core/controller/audit_archiver.hpp"

#include "core/base/log.hpp"

namespace berth::controller {

void AuditArchiver::look() {
  constexpr int64_t interval_ms = 1000;
  timer_ = state_.env.clock.after(interval_ms, [this] { look(); });
  const int64_t head = state_.head().index;
  if (head < due_at_ || worker_.load() > 0) return;
  worker_.submit([this, head] {
    const auto due =
        state_.audit_log.archive_oldest(head, limits_, state_.env.signer, state_.env.controller_keys, share_);
    if (due) due_at_ = *due;
    const std::string complaint = due ? "" : due.error().message;
    if (std::exchange(complaint_, complaint) != complaint && !due)
      log::warning("the audit log cannot be archived, so the store keeps growing: ", complaint);
  });
}

}  // namespace berth::controller
