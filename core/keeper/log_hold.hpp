// SPDX-License-Identifier: Apache-2.0
// When a job's attached client loses its daemon, it goes on from the job's log. So that nothing is rotated out before
// it has been read, the keeper then makes the job wait for that client, as a full pipe would.
//
// The daemon that serves the client locks the file `reader` in the log's folder, and keeps in it the number of the log
// file that it has reached.
#pragma once

#include <optional>

#include "support/files.hpp"

namespace berth::keeper {

/// Longer than a client tries to reconnect.
inline constexpr std::chrono::seconds longest_wait_for_reader{35};

struct HeldPlace {
  std::optional<int64_t> file;  ///< Unset if no reader has come yet.
  bool is_reading = false;
};
HeldPlace held_place(const std::string& log_folder);

/// The reader's side. If it cannot be written, the log may only be rotated early, which the reader notices.
class LogHold {
 public:
  explicit LogHold(const std::string& log_folder);

  void reached(int64_t file);
  /// The client is not coming back.
  void release() { reached(INT64_MAX / 2); }

 private:
  Fd file_;
  int64_t reached_ = 0;
};

}  // namespace berth::keeper
