#pragma once

#include <berth/start.hpp>

#include "core/keeper/log_format.hpp"

namespace berth {

/// Makes nothing until there is output, and with no folder nothing at all.
class LogWriter {
 public:
  LogWriter(std::string folder, const LogLimit& limit) : folder_(std::move(folder)), limit_(limit) {}

  /// At most max_log_record_bytes. A record that cannot be written whole, as on a full disk, is left out.
  Result<> append(LogStream stream, std::string_view data);

 private:
  Result<> begin_file();

  std::string folder_;
  LogLimit limit_;
  Fd file_;
  int64_t number_ = 0;
  int64_t size_ = 0;
  int64_t output_offset_ = 0;
  int64_t errors_offset_ = 0;
};

}  // namespace berth
