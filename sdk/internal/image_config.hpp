// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "support/json.hpp"

namespace berth {

/// From the `config` object of an OCI or Docker image.
ImageConfig read_image_config(const Json& json);

/// A list's items or an object's keys. Null stands for an empty list, and Docker's builder has also written a lone
/// string.
Strings strings_of(const Json& json);

}  // namespace berth
