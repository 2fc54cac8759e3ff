// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/container/oci_bundle.hpp"

namespace berth::oci {

/// Changes a configuration where runsc would refuse it, or give it another meaning.
Result<> adapt_to_gvisor(Json& config, const container::MountedRoot& root);

}  // namespace berth::oci
