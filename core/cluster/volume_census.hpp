#pragma once

#include "core/node/node.hpp"

namespace berth {

/// Which volumes a node has, without waiting for a backend. It errs towards naming one that is not there.
/// Use it on the loop's thread.
class VolumeCensus {
 public:
  VolumeCensus(Node& node, std::function<void()> changed) : node_(node), changed_(std::move(changed)) {}

  /// PROJECT/NAME, sorted. Nothing until the backends have first been asked, which this begins.
  std::optional<Strings> names();
  /// These may have been made. They count until the backends have been asked again.
  void suspect(const Strings& names);
  /// `done` runs once the backends have answered a question put from now on.
  void recount(std::function<void()> done = [] {});
  [[nodiscard]] bool begun() const { return counting_ || counted_; }

 private:
  void begin();
  void finish(const std::set<std::string>& explained, const std::vector<std::function<void()>>& waiting);

  Node& node_;
  std::function<void()> changed_;
  std::map<std::string, Strings> listed_;  ///< By backend.
  std::set<std::string> suspected_;
  std::vector<std::function<void()>> waiting_;
  bool counting_ = false;
  bool counted_ = false;
  EventLoop::Ticket next_;
};

}  // namespace berth
