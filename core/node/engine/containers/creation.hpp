// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/engine/containers/lookup.hpp"

namespace berth::node {

/// As ContainerApi::create(). It blocks, so it is not for the loop's thread.
Result<std::string> create_container(Node& node, engine::NewContainer asked);

// These are for the loop's thread.
/// The checks of a standalone container's record that need nothing else.
Result<> validate_standalone(const ServiceRecord& record);
/// Fails if it is no name for a container, or another has it.
Result<> check_name_is_free(Node& node, const std::string& name);

}  // namespace berth::node
