#pragma once

#include <berth/start.hpp>

#include "core/api/exchange.hpp"
#include "core/keeper/log_reader.hpp"
#include "core/node/node.hpp"

namespace berth {

/// From the parameters tail, since_ms, stdout_offset and stderr_offset.
Result<LogStart> log_start_of(const Exchange& exchange);

struct LogSources {
  std::vector<Strings> histories;  ///< For each replica or job, its instances' ids, oldest first.
  bool ended = false;              ///< No more will be written.
};

/// Sends logs, as frames or as plain pieces, until the sources have ended and all has gone. They are asked for again
/// when `news` is readable, or without one every so often. The reply must already have begun.
Result<> send_logs(Node& node, Exchange& exchange, const LogStart& start, int news,
                   const std::function<LogSources()>& sources);

}  // namespace berth
