#pragma once

#include "core/model/image_name.hpp"

namespace berth {

/// What `docker login` has stored in config.json, under $DOCKER_CONFIG or ~/.docker. A credential helper that it names
/// is asked only about `registry`.
Result<CredentialMap> docker_credentials(const std::string& registry);

}  // namespace berth
