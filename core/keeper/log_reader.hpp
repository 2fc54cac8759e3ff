// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <array>

#include <berth/fd.hpp>

#include "core/keeper/log_format.hpp"

namespace berth::keeper {

struct LogRecord {
  LogStream stream;
  std::string data;
  int64_t time_ns = 0;
  int64_t missing_bytes = 0;  ///< Of its stream, just before it: rotated out before they were read, or never stored.
};

/// Where in a log to begin.
struct LogStart {
  std::optional<int64_t> tail_lines;
  int64_t since_ms = 0;
  int64_t output_offset = 0;
  int64_t errors_offset = 0;
  bool resumes = false;  ///< The client has all that is before the offsets, and needs all the rest.
};

/// Reads a log that may still be growing, across rotation.
class LogReader {
 public:
  LogReader(std::string folder, const LogStart& start);

  /// Nothing when all that has been written so far has been read. It may be called again.
  std::optional<LogRecord> next();
  /// How many of the tail's lines this log had.
  [[nodiscard]] int64_t tail_lines() const { return tail_lines_; }
  /// Just past the last record that was read.
  [[nodiscard]] const LogEnd& position() const { return at_; }

 private:
  std::optional<LogRecord> next_stored();
  std::optional<LogRecord> next_in_file();
  [[nodiscard]] std::optional<int64_t> following_file() const;

  std::string folder_;
  LogStart start_;
  Fd file_;
  LogEnd at_;
  std::array<bool, 2> begun_{};  ///< By stream, whether a record of it has been read.
  int64_t tail_lines_ = 0;
  int64_t lines_to_skip_ = 0;
};

}  // namespace berth::keeper
