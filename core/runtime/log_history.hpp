// A container's log is those of its instances, a folder each, and it begins with those that it was handed.
#pragma once

#include <berth/start.hpp>

namespace berth::runtime {

/// The newest of these instances whose logs are worth keeping: a few at least, and more while they fit the limit.
Strings trim_history(const std::string& log_root, Strings instances, const LogLimit& limit);

}  // namespace berth::runtime
