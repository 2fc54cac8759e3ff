// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/manifest.hpp"
#include "core/model/settings/node_config.hpp"
#include "core/model/syntax/image_name.hpp"

namespace berth::images {

/// An image over the distribution API, from the first of its registry's mirrors that has it, or else the registry.
Result<std::unique_ptr<ImageSource>> open_registry(const ImageName& name, const RegistryConfigs& registries,
                                                   const CredentialMap& credentials, const Deadline& deadline);

/// Those of the name's repository, as the registry writes them.
Result<Strings> list_tags(const ImageName& name, const RegistryConfigs& registries, const CredentialMap& credentials,
                          const Deadline& deadline);

}  // namespace berth::images
