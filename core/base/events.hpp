// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/base/resource_events.hpp"
#include "support/json.hpp"

namespace berth {

/// What happens on the node, for whoever is listening just then. Any thread.
class Events {
 public:
  struct Listener {
    std::string project;  ///< Empty hears all.
    Flag ready;
    std::string lines;
    bool overrun = false;
  };

  Result<std::shared_ptr<Listener>> listen(std::string project);
  /// Lines of JSON. Fails once a listener has fallen too far behind.
  Result<std::string> take(Listener& listener);

  void emit(std::string_view type, const std::string& project, const Json& details);

  /// The same happenings and more, by resource and not by project.
  ResourceEvents resources;

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Listener>> listeners_;
};

}  // namespace berth
