// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "core/keeper/log_format.hpp"

namespace berth::keeper {

/// Makes nothing until there is output, and with no folder nothing at all.
class LogWriter {
 public:
  LogWriter(std::string folder, const LogLimit& limit) : folder_(std::move(folder)), limit_(limit) {}

  /// Goes on from where an earlier writer left off, dropping anything torn after that.
  Result<> resume(const LogEnd& end);
  /// At most max_log_record_bytes. A record that cannot be written whole, as on a full disk, is left out.
  Result<> append(LogStream stream, std::string_view data, std::optional<int64_t> time_ns = {});

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] int64_t file() const { return end_.file; }
  /// Whether the next record would cost a reader who is in that file anything. The file before it counts too, if the
  /// limit allows, since its end may still be on the way to the client.
  [[nodiscard]] bool would_overtake(int64_t file) const {
    return end_.size >= limit_.file_bytes && end_.file >= file + std::max<int64_t>(limit_.files - 2, 1);
  }

 private:
  Result<> begin_file();

  std::string folder_;
  LogLimit limit_;
  Fd file_;
  LogEnd end_;
};

}  // namespace berth::keeper
