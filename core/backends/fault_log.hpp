// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <functional>
#include <map>

namespace berth::backends {

/// The operations in which a backend has lately crashed, hung or answered nonsense, and not worked since.
class FaultLog {
 public:
  struct Fault {
    Error error;  ///< The last.
    Deadline::Clock::time_point first;
    Deadline::Clock::time_point last;
  };

  /// Returns the error, with the cause `backend_failing` if it repeats a fault. Any error may be passed.
  Error note(const std::string& operation, Error error);
  void note_success(const std::string& operation);
  void clear() { faults_.clear(); }

  /// The one that began first, since a hang or a crash also ends the calls beside it. May be null.
  [[nodiscard]] const Fault* oldest() const;
  [[nodiscard]] const Fault* in(const std::string& operation) const;

  std::function<void()> changed = [] {};

 private:
  std::map<std::string, Fault> faults_;
};

}  // namespace berth::backends
