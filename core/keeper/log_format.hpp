// SPDX-License-Identifier: Apache-2.0
// A workload's log is a folder of files named 1, 2, 3 and so on. Each begins with `log_magic`, and then holds records:
// a LogRecordHead and the bytes of one read from the workload, unchanged.
#pragma once

#include <berth/backend.h>

#include <cstdint>
#include <string_view>

namespace berth::keeper {

inline constexpr std::string_view log_magic = "berthlg1";
inline constexpr uint32_t max_log_record_bytes = BERTH_MAX_LOG_RECORD;

enum class LogStream : uint32_t { output = 1, errors = 2 };

struct LogRecordHead {
  LogStream stream;
  uint32_t length;
  int64_t time_ns;
  int64_t offset;  ///< How many bytes this stream had before, so that a client can resume after old files are gone.
};
static_assert(sizeof(LogRecordHead) == 24);

/// An empty file of this name says that the log is a copy of a backend's, which may have dropped some of it first.
inline constexpr const char* log_incomplete_file = "incomplete";

/// Where a log ends.
struct LogEnd {
  int64_t file = 0;
  int64_t size = 0;  ///< Of that file.
  int64_t output_offset = 0;
  int64_t errors_offset = 0;

  int64_t& offset_of(LogStream stream) { return stream == LogStream::output ? output_offset : errors_offset; }
};

}  // namespace berth::keeper
