// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/library_file.hpp"
#include "core/backends/plugin.hpp"

namespace berth::backends {

/// Loads a library into this process, for good.
Result<const berth_backend*> load_library(const LibraryFile& file);

/// Checks the struct, manifest and operations that a library exports.
Result<PluginDescription> describe_backend(const berth_backend* backend);

/// A plugin in this process. `services` answers its calls to the host.
std::unique_ptr<Plugin> host_locally(const berth_backend& backend, OpenRequest open, NamedCall services);

}  // namespace berth::backends
