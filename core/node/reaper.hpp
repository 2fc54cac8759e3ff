// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/parts.hpp"

namespace berth::node {

/// A backend that has been ready on this data_dir, and so may hold strays however long it is away.
struct ReadyBackend {
  static constexpr std::string_view kind = record_kinds::ready_backend;
  std::string name;
  void fields(auto& field) { field.required("name", name); }
};

/// Has every backend surveyed for strays, again and again, until the node is clean: each has given a complete listing.
/// Use it on the loop's thread.
class Reaper {
 public:
  Reaper(const NodeParts& parts, const std::vector<ReadyBackend>& ever_ready);

  /// `clean` runs after the next pass that begins from now and finds the node clean.
  void when_clean(std::function<void()> clean);

  [[nodiscard]] bool has_been_ready(const std::string& backend) const { return ever_ready_.contains(backend); }

 private:
  struct Pass {
    std::vector<std::function<void()>> waiting;
    Strings failures;
    size_t unfinished = 1;
  };
  using PassRef = std::shared_ptr<Pass>;

  void watch_probes();
  void begin_pass();
  void examine(const PassRef& pass, const std::string& name);
  void finish_one(const PassRef& pass);

  const NodeParts& parts_;
  std::set<std::string> ever_ready_;
  std::vector<std::function<void()>> waiting_;
  bool passing_ = false;
  Strings logged_;
  EventLoop::Ticket next_;
};

}  // namespace berth::node
