// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/syntax/image_name.hpp"

namespace berth {

/// What `docker login` or `podman login` has stored, or DOCKER_AUTH_CONFIG gives. It has every registry's, since any
/// may be the daemon's mirror, but a credential helper is asked only about the image's own.
Result<CredentialMap> stored_credentials(const ImageName& image);

/// Where `docker login` stores them. Empty if this user has no home.
std::string docker_config_file();
/// What it files a registry's under.
std::string login_key(const std::string& registry);
/// What docker-credential-HELPER prints. Nothing if it fails.
Result<std::optional<std::string>> run_credential_helper(const std::string& helper, const char* action,
                                                         const std::string& input);

}  // namespace berth
