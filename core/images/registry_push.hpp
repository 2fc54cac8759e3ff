// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/content.hpp"
#include "core/images/registry_client.hpp"
#include "core/model/syntax/image_name.hpp"

namespace berth::images {

/// Sends an image, or several platforms under one index, and then sets the tag. Each blob goes as it is stored, unless
/// the repository has it, so an image keeps its digest. Returns what the tag leads to. The caller keeps them leased.
Result<Descriptor> push_image(const Content& content, const std::vector<const Image*>& platforms, const ImageName& name,
                              const RegistryEndpoint& registry, const Deadline& deadline, const Progress& progress);

}  // namespace berth::images
