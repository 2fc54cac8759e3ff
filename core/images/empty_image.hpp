// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/manifest.hpp"

namespace berth::images {

/// What work with no image is given, so that it is pinned, placed and stored as any other. It has no layers, and it
/// alone is for `no_platform`.
class EmptyImage : public ImageSource {
 public:
  static const ImageId& id();
  static const Descriptor& config();

  Result<std::string> root() override;
  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override;
};

}  // namespace berth::images
