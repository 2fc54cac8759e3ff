// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/backends/plugin.hpp"

namespace berth::backends {

/// Signs that the calls in progress in one backend are being worked on. Any thread.
class CallActivity : public std::enable_shared_from_this<CallActivity> {
 public:
  using Time = Deadline::Clock::time_point;

  /// Each of the services that a backend calls is a sign for the call whose deadline it borrows, or whose instance it
  /// names.
  NamedCall watch(NamedCall services);

  void begin(const std::string& key, const std::string& operation, Time deadline);
  /// An answer is a sign for the calls of its kind that may have been waiting their turn inside the backend.
  void end(const std::string& key, bool answered);
  /// While it lives, the call with this key counts as being worked on.
  [[nodiscard]] std::shared_ptr<void> vouch_for(const std::string& key);
  [[nodiscard]] Time last_sign(const std::string& key) const;

 private:
  struct Call {
    std::string operation;
    Time deadline;
    Time began;
    Time last_sign;
    int services = 0;  ///< In progress.
  };

  void note_service(const std::string& id, Time deadline, int change);

  mutable std::mutex mutex_;
  std::map<std::string, Call> calls_;  ///< By key, of which one call runs at a time.
};

}  // namespace berth::backends
