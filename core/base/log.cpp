// SPDX-License-Identifier: Apache-2.0
#include "core/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>

#include "support/text.hpp"

namespace berth::log {
namespace {

/// The journal adds the time itself, and takes the level from a prefix.
bool writes_to_journal() {
  static const bool found = [] {
    const char* stream = std::getenv("JOURNAL_STREAM");
    struct stat ours {};
    return stream != nullptr && ::fstat(STDERR_FILENO, &ours) == 0 && cat(ours.st_dev, ':', ours.st_ino) == stream;
  }();
  return found;
}

spdlog::logger& logger() {
  // Never destroyed: threads may still log while the process exits.
  static auto* const instance = [] {
    auto* made = new spdlog::logger("berth", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(writes_to_journal() ? "%v" : "%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *instance;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels.at(static_cast<size_t>(level));
}

}  // namespace

void set_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

void write(LogLevel level, std::string_view message) {
  constexpr std::array priorities{"<7>", "<6>", "<4>", "<3>"};
  if (!logger().should_log(to_spdlog(level))) return;
  const std::string line =
      cat(writes_to_journal() ? priorities.at(static_cast<size_t>(level)) : "", printable(message));
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

}  // namespace berth::log
