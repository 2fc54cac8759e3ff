// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/registry_client.hpp"
#include "core/model/settings/node_config.hpp"
#include "core/model/syntax/image_name.hpp"

namespace berth::images {

/// A registry's mirrors and then the registry, each with its settings. Certificates come from the daemon's file, and
/// from the certs.d folders of Docker and Podman.
Result<std::vector<RegistryEndpoint>> endpoints_of(const std::string& registry, const RegistryConfigs& registries,
                                                   const CredentialMap& credentials);

}  // namespace berth::images
