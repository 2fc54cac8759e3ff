#pragma once

#include "core/api/exchange.hpp"
#include "core/keeper/log_reader.hpp"

namespace berth {

/// From the parameters tail, since_ms, stdout_offset and stderr_offset.
Result<LogStart> log_start_of(const Exchange& exchange);

/// Sends a log, as frames or as plain pieces, until `ended()` holds and all of it has gone. `news` is readable when
/// that may have changed. The reply must already have begun.
Result<> send_log(Exchange& exchange, const std::string& folder, const LogStart& start, int news,
                  const std::function<bool()>& ended);

}  // namespace berth
