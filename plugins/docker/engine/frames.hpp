// SPDX-License-Identifier: Apache-2.0
// The engine's formats for a container's output.
#pragma once

#include "support/reader.hpp"

namespace berth::docker {

inline constexpr uint32_t output_stream = 1;
inline constexpr uint32_t errors_stream = 2;

/// Passes on each frame whole, however it is cut into reads. A terminal's stream has no frames, and is all output.
/// A frame that carries an error of the engine's ends it with Status::failed.
Result<> read_frames(Reader& source, bool terminal,
                     const std::function<Result<>(uint32_t stream, std::string_view)>& take);

struct LogFormat {
  bool terminal = false;
  /// Engine 20.10 drops the newline of a line that is longer than one entry. It is put back.
  bool drops_newlines = false;
};

/// The same for a log that was asked for with timestamps, which are taken off.
Result<> read_log(Reader& source, const LogFormat& format,
                  const std::function<Result<>(uint32_t stream, int64_t time_ns, std::string_view)>& take);

/// Whether a log could not be read because the engine finds it broken, which will not get better.
bool is_damage(const Error& error);

/// Such as 2026-01-02T03:04:05.678Z. The engine's time for "never" gives nothing.
std::optional<int64_t> parse_time_ns(std::string_view text);

}  // namespace berth::docker
