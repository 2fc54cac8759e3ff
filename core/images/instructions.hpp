// SPDX-License-Identifier: Apache-2.0
// The Dockerfile instructions that change an image's settings and none of its files.
#pragma once

#include <berth/start.hpp>

#include "support/json.hpp"

namespace berth::images {

/// An image's `config` object after CMD, ENTRYPOINT, ENV, EXPOSE, HEALTHCHECK, LABEL, ONBUILD, STOPSIGNAL, USER, VOLUME
/// and WORKDIR, in order. Each text may have several lines, with comments and continuations. As in a Dockerfile, an
/// ENTRYPOINT drops a CMD that came with `settings`.
Result<Json> apply_instructions(Json settings, const Strings& texts);

}  // namespace berth::images
