// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/session.hpp"

namespace berth::build {

/// An image to build on, which is then here. With no platform, any that can be run will do.
using FindBase = std::function<Result<images::ImageHandle>(const std::string& name, const std::string& platform)>;

struct Built {
  std::string source;                          ///< As in BuildResult.
  std::unique_ptr<images::ImageSource> image;  ///< To be added to the store. Null for `only_check`.
  Snapshot files;                              ///< It keeps that image's layers here.
};

/// Plans the session's request, and carries that out.
Result<Built> build_image(Session& session, const FindBase& find_base);

}  // namespace berth::build
