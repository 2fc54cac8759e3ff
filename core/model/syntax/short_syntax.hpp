// SPDX-License-Identifier: Apache-2.0
// Docker's one-line forms.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// TARGET[:OPTIONS], with options such as size=64m, size=10%, mode=1777, uid=0, gid=0, exec and noatime.
Result<Tmpfs> parse_tmpfs(std::string_view text);
/// SOURCE[:TARGET][:rwm]
Result<Device> parse_device(std::string_view text);
/// SOFT[:HARD]
Result<Ulimit> parse_ulimit(std::string_view text);
/// HOST:ADDRESS or HOST=ADDRESS. A host's several addresses have spaces between them.
void add_extra_host(StringMap& hosts, std::string_view text);

}  // namespace berth
