// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/admission.hpp"

namespace berth::backends {

/// Finds each libbackend_*.so in the folders and tries it in a runner. A file that is reached twice counts once.
Result<std::vector<DiscoveredLibrary>> discover_backends(const Strings& folders, const std::string& runner);

}  // namespace berth::backends
