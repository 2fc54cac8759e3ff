// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/plugin.hpp"
#include "core/images/images.hpp"
#include "core/keeper/keepers.hpp"
#include "core/network/network.hpp"

namespace berth::backends {

/// What stands behind one backend's services. One that is null is unavailable, as they are during `berthd --check`.
struct ServiceProviders {
  keeper::Keepers* keepers = nullptr;
  images::Images* images = nullptr;
  network::Network* network = nullptr;
  std::function<void(const std::string& id)> changed;
  /// Hears a short, printable line. Whether the instance is this backend's has not been checked.
  std::function<void(const MessageRequest& message)> message;
};

/// Answers a backend's calls to the services that its manifest lists.
NamedCall host_services(const Manifest& manifest, const ServiceProviders& providers);

}  // namespace berth::backends
