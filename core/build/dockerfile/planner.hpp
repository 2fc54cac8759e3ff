// SPDX-License-Identifier: Apache-2.0
// core/build: Dockerfiles to images. This is its front end, which reads no file and runs nothing.
#pragma once

#include <functional>

#include "core/build/dockerfile/plan.hpp"

namespace berth::build {

struct BaseImage {
  std::string digest;
  std::string platform;
  Json config;  ///< Its whole config blob.
};

/// With no platform, any that can be run will do.
using FindImage = std::function<Result<BaseImage>(const std::string& name, const std::string& platform)>;

/// An error begins with the place in the Dockerfile. Only the images that the target needs are looked for.
Result<Plan> plan_build(const BuildRequest& request, const std::string& own_platform, const FindImage& find_image);

}  // namespace berth::build
