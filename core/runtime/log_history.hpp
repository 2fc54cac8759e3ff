// SPDX-License-Identifier: Apache-2.0
// A container's log is those of its instances, a folder each, and it begins with those that it was handed.
#pragma once

#include <berth/start.hpp>

namespace berth::runtime {

int64_t bytes_of_log(const std::string& folder);
/// It is gone at once, but the disk's work of freeing its blocks is left to another thread.
void remove_log(const std::string& folder);
/// Waits until the disk has the room back from every log removed so far.
void await_removed_logs();

/// The newest of these instances whose logs are worth keeping: a few at least, and more while they fit the limit.
Strings trim_history(const std::string& log_root, Strings instances, const LogLimit& limit);

}  // namespace berth::runtime
