// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/doctor/diagnosis.hpp"

namespace berth::doctor {

/// One for each row of the table in docs/reference/packaging.md. Links and rules are tried in a network namespace of
/// their own, which may load the kernel's modules for them.
std::vector<Diagnosis> examine_kernel(const NodeConfig& config);

}  // namespace berth::doctor
