// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/image_name.hpp"

namespace berth {

/// What `docker login` or `podman login` has stored, or DOCKER_AUTH_CONFIG gives. It has every registry's, since any
/// may be the daemon's mirror, but a credential helper is asked only about the image's own.
Result<CredentialMap> stored_credentials(const ImageName& image);

}  // namespace berth
