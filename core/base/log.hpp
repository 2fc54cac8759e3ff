// SPDX-License-Identifier: Apache-2.0
// The daemon's own log, on standard error. Any thread.
#pragma once

#include <berth/services.hpp>

namespace berth::log {

void set_level(LogLevel level);
void write(LogLevel level, std::string_view message);

void debug(const auto&... parts) { write(LogLevel::debug, cat(parts...)); }
void info(const auto&... parts) { write(LogLevel::info, cat(parts...)); }
void warning(const auto&... parts) { write(LogLevel::warning, cat(parts...)); }
void error(const auto&... parts) { write(LogLevel::error, cat(parts...)); }

}  // namespace berth::log
