// SPDX-License-Identifier: Apache-2.0
// Opens a backend that has been admitted, where it is to be hosted.
#pragma once

#include "core/backends/admission.hpp"
#include "core/backends/dispatcher.hpp"
#include "core/backends/host_services.hpp"

namespace berth::backends {

/// A backend that is part of the program, as a test's is.
struct LinkedBackend {
  PluginDescription description;
  std::function<std::unique_ptr<Plugin>(NamedCall host_services)> open;
};

/// What a node's backends are opened with.
struct BackendEnvironment {
  std::string owner;
  std::string data_dir;
  std::string helper_dir;  ///< Holds the runner, the keeper, and the built-in plugin folder.
  int64_t open_files = 0;
  images::Images* images = nullptr;
  network::Network* network = nullptr;
  std::optional<LinkedBackend> linked;  ///< In place of the libraries.
  /// With this the backends are only probed: each in a runner, and with its folder in here.
  std::string trial_folder;
};

/// Finds and tries the libraries, and decides which to open, and where. It blocks, and changes nothing.
Result<Admission> survey_backends(const ComputeConfig& config, const BackendEnvironment& environment);

/// `lost` is called, on any thread, when its runner has ended.
Result<WatchedPlugin> open_backend(const Admitted& admitted, const BackendEnvironment& environment,
                                   const ServiceProviders& providers, std::function<void()> lost);

}  // namespace berth::backends
