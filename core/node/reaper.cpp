// SPDX-License-Identifier: Apache-2.0
#include "core/node/reaper.hpp"

#include "core/base/log.hpp"

namespace berth::node {
namespace {

constexpr int64_t retry_ms = 2000;

}  // namespace

Reaper::Reaper(const NodeParts& parts, const std::vector<ReadyBackend>& ever_ready) : parts_(parts) {
  for (const ReadyBackend& backend : ever_ready) ever_ready_.insert(backend.name);
  watch_probes();
}

void Reaper::watch_probes() {
  parts_.registry.after_next_probe([this] {
    watch_probes();
    for (const BackendStatus& backend : parts_.registry.statuses()) {
      if (backend.state != BackendState::ready || !ever_ready_.insert(backend.name).second) continue;
      parts_.store.write_lazily({store::Change::put(backend.name, ReadyBackend{backend.name})});
    }
  });
}

void Reaper::when_clean(std::function<void()> clean) {
  waiting_.push_back(std::move(clean));
  if (!passing_) next_ = parts_.clock.after(0, [this] { begin_pass(); });
}

void Reaper::begin_pass() {
  passing_ = true;
  const auto pass = std::make_shared<Pass>(Pass{std::exchange(waiting_, {})});
  for (const std::string& name : parts_.instances.backends_in_use()) {
    if (parts_.registry.find(name) == nullptr)
      pass->failures.push_back(cat("backend ", name, " holds instances, and is not loaded"));
  }
  for (const BackendStatus& backend : parts_.registry.statuses()) {
    if (!backend.loaded()) continue;
    ++pass->unfinished;
    examine(pass, backend.name);
  }
  finish_one(pass);
}

void Reaper::examine(const PassRef& pass, const std::string& name) {
  backends::LoadedBackend& backend = *parts_.registry.find(name);
  if (parts_.registry.status_of(backend).state == BackendState::probing) {
    return parts_.registry.after_next_probe([this, pass, name] { examine(pass, name); });
  }
  parts_.strays.survey(name, [this, pass, &backend, name](const Result<>& surveyed) {
    const BackendStatus& status = parts_.registry.status_of(backend);
    const bool ready = status.state == BackendState::ready;
    // One that has never worked here can have started nothing.
    const bool matters = ready || ever_ready_.contains(name) || parts_.instances.backends_in_use().contains(name);
    const std::string trouble = !ready ? "is unavailable: " + status.reason : !surveyed ? surveyed.error().message : "";
    if (matters && !trouble.empty()) pass->failures.push_back(cat("backend ", name, ' ', trouble));
    finish_one(pass);
  });
}

void Reaper::finish_one(const PassRef& pass) {
  if (--pass->unfinished > 0) return;
  passing_ = false;
  for (const std::string& failure : pass->failures) {
    if (!contains(logged_, failure)) log::warning("the node is not known to be clean: ", failure);
  }
  if (pass->failures.empty() && !logged_.empty()) log::info("the node is clean");
  logged_ = pass->failures;
  if (!logged_.empty()) waiting_.insert(waiting_.end(), pass->waiting.begin(), pass->waiting.end());
  if (!waiting_.empty()) next_ = parts_.clock.after(logged_.empty() ? 0 : retry_ms, [this] { begin_pass(); });
  for (const auto& clean : logged_.empty() ? pass->waiting : decltype(waiting_)()) clean();
}

}  // namespace berth::node
