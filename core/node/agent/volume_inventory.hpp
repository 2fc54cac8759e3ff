// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// Which volumes a node has, without waiting for a backend. It errs towards naming one that is not there: a name goes
/// only when its own backend lists without it. Use it on the loop's thread.
class VolumeInventory {
 public:
  VolumeInventory(Node& node, std::function<void()> changed) : node_(node), changed_(std::move(changed)) {}
  Result<> recover();

  /// PROJECT/NAME, sorted. Nothing until the backends have first been asked, which this begins.
  std::optional<Strings> names();
  /// These may have been made. They count until their backend has been asked again.
  void suspect(const std::string& backend, const Strings& names);
  /// `done` runs once the backends have answered a question put from now on.
  void recount(std::function<void()> done = [] {});
  [[nodiscard]] bool begun() const { return counting_ || counted_; }

 private:
  using NameSet = std::set<std::string>;

  void note(const std::string& backend, const Strings& names);
  void keep(const std::string& backend, NameSet names);
  void begin();
  void finish(const std::vector<std::function<void()>>& waiting);

  Node& node_;
  std::function<void()> changed_;
  std::map<std::string, NameSet> known_;   ///< By backend.
  std::map<std::string, NameSet> recent_;  ///< Those noted since the last count began, which it may miss.
  std::vector<std::function<void()>> waiting_;
  bool counting_ = false;
  bool counted_ = false;
  EventLoop::Ticket next_;
};

}  // namespace berth::node
